#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/ir.h"
#include "target/target.h"

namespace warpkiln::passes {

struct Pass {
  std::string_view name;
  ir::Level takes;
  ir::Level leaves;
  /// Returns whether it changed the kernel.
  bool (*run)(ir::Kernel&, const target::Target&);
};

/// The passes that take Tile IR to Lane IR for this target, in order.
std::span<const Pass> pipeline(const target::Target& target);

struct RunOptions {
  std::vector<std::string> skip;
  /// Called after each pass, to dump or time it.
  std::function<void(const Pass&, const ir::Kernel&, bool changed, double seconds)> observe;
};

/// Runs the pipeline from the kernel's level to the end of `level`, and verifies after each pass. Async IR and Lane IR
/// are taken to be as this function leaves them. A schedule that the target cannot meet is an `ArgumentError`.
void lower(ir::Kernel& kernel, const target::Target& target, ir::Level level = ir::Level::lane,
           const RunOptions& options = {});

/// Runs one pass of the target's pipeline and verifies. An unknown name or the wrong level is an `ArgumentError`.
bool run_pass(std::string_view name, ir::Kernel& kernel, const target::Target& target, const RunOptions& options = {});

}  // namespace warpkiln::passes
