// Pipelines, and how arguments reach them: as 8-byte words in one uniform buffer, which each launch rewrites in turn.
#pragma once

#include <span>
#include <string>

#include "runtime/program.h"
#include "runtime/vulkan/heap.h"

namespace warpkiln::runtime::vulkan {

class Launcher {
 public:
  explicit Launcher(Context& context);

  /// What the driver makes of the SPIR-V is kept in the disk cache, beside it.
  [[nodiscard]] Owned make_pipeline(const std::string& name, const std::string& spirv) const;
  void launch(Handle pipeline, const Signature& signature, int blocks, std::span<const ir::Argument> arguments) const;

 private:
  Context& context_;
  Buffer arguments_;
  Owned set_layout_, pool_, layout_;
  Handle set_{};
};

}  // namespace warpkiln::runtime::vulkan
