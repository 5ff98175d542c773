#pragma once

#include <string>

#include "ir/ir.h"
#include "runtime/compiler.h"
#include "runtime/signature.h"
#include "target/target.h"

namespace warpkiln::runtime {

struct Program {
  Signature signature;
  std::string binary;
};

/// From the disk cache if it is there. Otherwise it is lowered, emitted, compiled and put there.
Program obtain_program(ir::Kernel kernel, const target::Target& target, const Compiler& compiler);

/// For the devices that run IR, and so obtain no program.
void count_compile();

}  // namespace warpkiln::runtime
