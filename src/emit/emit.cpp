#include "emit/emit.h"

#include "emit/dialects.h"
#include "support/error.h"

namespace warpkiln::emit {

std::string source(const ir::Kernel& kernel, const target::Target& target) {
  ensure(kernel.level == ir::Level::lane, "only Lane IR can be emitted");
  if (target.language == target::Language::hip) return hip_source(kernel, target);
  if (target.language == target::Language::glsl) return glsl_source(kernel, target);
  return target.language == target::Language::cuda ? cuda_source(kernel, target) : cpp_source(kernel, target);
}

}  // namespace warpkiln::emit
