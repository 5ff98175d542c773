#include "runtime/compile.h"

#include "emit/emit.h"
#include "passes/pipeline.h"
#include "runtime/compiler.h"
#include "runtime/vulkan/shaderc.h"
#include "warpkiln/error.h"

namespace warpkiln::runtime {
namespace {

std::unique_ptr<Compiler> find_compiler(const target::Target& target, std::string_view architecture) {
  if (target.language == target::Language::cpp) return find_host_compiler();
  if (target.language == target::Language::glsl) return vulkan::find_shaderc();
  if (architecture.empty()) architecture = target.name;
  return target.language == target::Language::hip ? find_hip_compiler(architecture) : find_nvrtc(architecture);
}

}  // namespace

std::string missing_compiler(const target::Target& target) {
  try {
    find_compiler(target, {});
    return "";
  } catch (const DeviceError& error) {
    return error.what();
  }
}

Binary compile(const std::string& source, const target::Target& target, std::string_view architecture) {
  return find_compiler(target, architecture)->compile(source);
}

std::string amd_assembly(const std::string& source, const target::Target& target) {
  return find_hip_compiler(target.name, HipOutput::assembly)->compile(source).bytes;
}

Binary compile(ir::Kernel kernel, const target::Target& target, std::string_view architecture) {
  passes::lower(kernel, target);
  return compile(emit::source(kernel, target), target, architecture);
}

}  // namespace warpkiln::runtime
