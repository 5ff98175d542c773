#include "runtime/vulkan/shaderc.h"

#include <dlfcn.h>

#include <optional>
#include <string>
#include <vector>

#include "runtime/cache_slot.h"
#include "runtime/program.h"
#include "runtime/vulkan/api.h"
#include "support/error.h"
#include "support/files.h"
#include "support/process.h"
#include "support/shared_library.h"
#include "support/version.h"

namespace warpkiln::runtime::vulkan {
namespace {

SharedLibrary open_shaderc() {
  const std::optional<std::string> chosen = environment("WARPKILN_SHADERC");
  std::string reason;
  for (const std::string& name :
       chosen ? std::vector{*chosen} : std::vector<std::string>{"libshaderc_shared.so.1", "libshaderc.so.1"}) {
    try {
      return SharedLibrary(name);
    } catch (const DeviceError& error) {
      reason = error.what();
    }
  }
  fail<DeviceError>("Vulkan kernels need shaderc; install it, or set WARPKILN_SHADERC to its library: {}", reason);
}

/// The part of shaderc.h that is used.
class Shaderc {
 public:
  struct Output {
    bool succeeded;
    Binary binary;
  };

  Shaderc() {
    const SharedLibrary library = open_shaderc();
    library.bind(make_compiler_, "shaderc_compiler_initialize");
    library.bind(make_options_, "shaderc_compile_options_initialize");
    library.bind(release_options_, "shaderc_compile_options_release");
    library.bind(set_environment_, "shaderc_compile_options_set_target_env");
    library.bind(compile_, "shaderc_compile_into_spv");
    library.bind(preprocess_, "shaderc_compile_into_preprocessed_text");
    library.bind(status_, "shaderc_result_get_compilation_status");
    library.bind(length_, "shaderc_result_get_length");
    library.bind(bytes_, "shaderc_result_get_bytes");
    library.bind(log_, "shaderc_result_get_error_message");
    library.bind(release_result_, "shaderc_result_release");
    // glslang's tables of built-in functions last as long as any compiler does, and take long to make.
    static const Handle first = make_compiler_();
    compiler_ = first;
  }

  [[nodiscard]] std::string path() const {
    Dl_info found{};
    return dladdr(reinterpret_cast<void*>(compile_), &found) != 0 ? found.dli_fname : "";
  }

  [[nodiscard]] Output compile(const std::string& source) const { return run(compile_, source); }

  [[nodiscard]] bool knows(std::string_view extension) const {
    return run(preprocess_, fmt::format("#version 460\n#ifndef {}\n#error\n#endif\n", extension)).succeeded;
  }

 private:
  using Release = void (*)(Handle);
  using Translate = Handle (*)(Handle compiler, const char* source, std::size_t bytes, int stage, const char* file,
                               const char* entry_point, Handle options);

  [[nodiscard]] Output run(Translate translate, const std::string& source) const {
    constexpr int vulkan_environment = 0, compute_shader = 2;
    const std::unique_ptr<OpaqueObject, Release> options(make_options_(), release_options_);
    set_environment_(options.get(), vulkan_environment, version_1_3);
    const std::unique_ptr<OpaqueObject, Release> result(
        translate(compiler_, source.data(), source.size(), compute_shader, "kernel.comp", "main", options.get()),
        release_result_);
    if (result == nullptr) fail<DeviceError>("shaderc is out of memory");
    return {status_(result.get()) == 0, {std::string(bytes_(result.get()), length_(result.get())), log_(result.get())}};
  }

  Handle (*make_compiler_)(){};
  Handle (*make_options_)(){};
  void (*set_environment_)(Handle options, int kind, Word version){};
  Translate compile_{}, preprocess_{};
  int (*status_)(Handle result){};
  std::size_t (*length_)(Handle result){};
  const char* (*bytes_)(Handle result){};
  const char* (*log_)(Handle result){};
  Release release_options_{}, release_result_{};
  Handle compiler_{};
};

class ShaderCompiler final : public Compiler {
 public:
  [[nodiscard]] std::string identity() const override { return file_identity(shaderc_.path()); }

  [[nodiscard]] Binary compile(const std::string& source) const override {
    Shaderc::Output output = shaderc_.compile(source);
    if (!output.succeeded) fail<DeviceError>("{} failed:\n{}", shaderc_.path(), output.binary.log);
    return std::move(output.binary);
  }

 private:
  Shaderc shaderc_;
};

constexpr std::string_view khr_matrices = "GL_KHR_cooperative_matrix";
constexpr std::string_view nv_matrices = "GL_NV_cooperative_matrix2";
constexpr std::string_view bfloat16 = "GL_EXT_bfloat16";

/// Those of the three that shaderc lacks. They are kept on disk, so that a machine with no shaderc asks for the kernels
/// that this one compiles.
std::string unknown_extensions() {
  constexpr std::string_view label = "shaderc-extensions";
  std::optional<Shaderc> shaderc;
  try {
    check_compilers_are_allowed();
    shaderc.emplace();
  } catch (const DeviceError&) {
    return CacheSlot(label, source_digest).read_from_any_maker().value_or("");
  }
  const CacheSlot slot(label, source_digest, file_identity(shaderc->path()));
  if (std::optional<std::string> kept = slot.read()) return *std::move(kept);
  std::string unknown;
  for (const std::string_view extension : {khr_matrices, nv_matrices, bfloat16}) {
    if (!shaderc->knows(extension)) unknown += fmt::format("{}\n", extension);
  }
  // With no entry at all, nothing is taken to be unknown.
  if (!unknown.empty() || slot.read_from_any_maker()) slot.write(unknown, shaderc->path(), ".txt");
  return unknown;
}

}  // namespace

std::unique_ptr<Compiler> find_shaderc() { return std::make_unique<ShaderCompiler>(); }

bool keep_to_shaderc(target::VulkanAbilities& abilities) {
  if (abilities.matrices.empty()) return false;
  const std::string unknown = unknown_extensions();
  const auto lacks = [&](std::string_view extension) { return unknown.find(extension) != std::string::npos; };
  const std::string before = target::describe(abilities);
  if (lacks(khr_matrices)) abilities.matrices.clear();
  if (lacks(nv_matrices)) abilities.matrix_conversions = false;
  if (lacks(bfloat16)) {
    std::erase_if(abilities.matrices, [](const target::CooperativeShape& shape) { return shape.input == DType::bf16; });
  }
  return target::describe(abilities) != before;
}

}  // namespace warpkiln::runtime::vulkan
