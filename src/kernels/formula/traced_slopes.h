#pragma once

#include <vector>

#include "kernels/formula/traced_formula.h"

namespace warpkiln::kernels {

/// The derivative of a recipe's result by each of its steps, whose `values` have been recorded. It is undefined where
/// the result does not vary smoothly with the step: integers, booleans, and what is only compared or rounded.
std::vector<lang::Value> slopes_of(const std::vector<Step>& steps, const std::vector<lang::Value>& values);

}  // namespace warpkiln::kernels
