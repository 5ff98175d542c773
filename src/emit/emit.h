#pragma once

#include <string>

#include "ir/ir.h"
#include "target/target.h"

namespace warpkiln::emit {

/// Lane IR as source in the target's language, with no headers. The entry point has the kernel's name and C linkage.
///
/// In CUDA it takes the kernel's arguments by value, then one 128-byte map for each `tensor_map` op in order. Compile
/// it with --fmad=false. In HIP it takes the arguments alike, and declares its own shared memory.
///
/// In GLSL it is `main`. A uniform buffer holds the number of blocks and then the arguments, each number in 8 bytes.
///
/// In C++ it is `void name(const void* const* arguments, int block_index, int block_count, void* memory)`: a pointer to
/// each argument's value, and the kernel's `private_bytes` of memory at a multiple of 64. Compile it with
/// -std=c++17 -ffp-contract=off -fwrapv -fno-strict-aliasing.
std::string source(const ir::Kernel& kernel, const target::Target& target);

}  // namespace warpkiln::emit
