#pragma once

#include <memory>
#include <string>

#include "runtime/cuda_driver.h"
#include "runtime/program.h"

namespace warpkiln::runtime::cuda {

/// `name` is the cubin's entry point.
std::unique_ptr<const Executable> load_executable(const gpu::Gpu& gpu, const Program& program, const std::string& name);

}  // namespace warpkiln::runtime::cuda
