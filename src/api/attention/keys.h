#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "kernels/attention/schedule.h"
#include "runtime/key.h"

namespace warpkiln::api {

/// Every field of a problem but its formulas, of which it holds only whether they are there. The same in any process.
std::array<std::uint64_t, 4> words_of(const kernels::AttentionProblem& problem);

/// `kernel` is a string literal.
runtime::Key key_of(std::string_view kernel, const kernels::AttentionProblem& problem,
                    const kernels::AttentionSchedule& schedule);

}  // namespace warpkiln::api
