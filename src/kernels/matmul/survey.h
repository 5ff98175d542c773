#pragma once

#include "kernels/matmul/arguments.h"

namespace warpkiln::kernels {

/// Sets the verdict, and copies the scales to `survey`, where the copy engine can reach them whatever their rows were.
void survey_scales(const MatmulArguments& with);

}  // namespace warpkiln::kernels
