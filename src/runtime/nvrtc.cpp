#include <dlfcn.h>

#include <cstring>
#include <vector>

#include "runtime/compiler.h"
#include "runtime/nvrtc_search.h"
#include "support/error.h"
#include "support/files.h"
#include "support/integers.h"
#include "support/shared_library.h"

namespace warpkiln::runtime {
namespace {

using Result = int;
using Handle = struct OpaqueProgram*;

/// The part of nvrtc.h that is used.
struct Nvrtc {
  const char* (*error_string)(Result){};
  Result (*create)(Handle*, const char* source, const char* name, int headers, const char* const*,
                   const char* const*){};
  Result (*destroy)(Handle*){};
  Result (*compile)(Handle, int count, const char* const* options){};
  Result (*log_size)(Handle, std::size_t*){};
  Result (*log)(Handle, char*){};
  Result (*cubin_size)(Handle, std::size_t*){};
  Result (*cubin)(Handle, char*){};
  int major = 0;
  int minor = 0;

  explicit Nvrtc(const std::string& path) {
    const SharedLibrary library(path);
    library.bind(error_string, "nvrtcGetErrorString");
    library.bind(create, "nvrtcCreateProgram");
    library.bind(destroy, "nvrtcDestroyProgram");
    library.bind(compile, "nvrtcCompileProgram");
    library.bind(log_size, "nvrtcGetProgramLogSize");
    library.bind(log, "nvrtcGetProgramLog");
    library.bind(cubin_size, "nvrtcGetCUBINSize");
    library.bind(cubin, "nvrtcGetCUBIN");
    Result (*version)(int*, int*) = nullptr;
    library.bind(version, "nvrtcVersion");
    check(version(&major, &minor));
    // NVRTC opens this by its bare name, which fails outside the loader's path unless it is loaded already.
    dlopen(fmt::format("{}/libnvrtc-builtins.so.{}.{}", parent_folder(path), major, minor).c_str(), RTLD_NOW);
  }

  void check(Result result) const {
    if (result != 0) fail<DeviceError>("NVRTC failed with {}", error_string(result));
  }

  std::string fetch(Handle program, Result (*size)(Handle, std::size_t*), Result (*contents)(Handle, char*)) const {
    std::size_t bytes = 0;
    check(size(program, &bytes));
    std::string text(bytes, '\0');
    check(contents(program, text.data()));
    return text;
  }
};

class NvrtcCompiler final : public Compiler {
 public:
  NvrtcCompiler(std::string path, std::string_view architecture)
      : path_(std::move(path)), architecture_(architecture) {}

  [[nodiscard]] std::string identity() const override { return file_identity(path_); }

  [[nodiscard]] Binary compile(const std::string& source) const override {
    const Nvrtc nvrtc(path_);
    const std::string architecture = "--gpu-architecture=" + architecture_;
    std::vector options{architecture.c_str(), "--std=c++17", "--fmad=false", "-default-device", "--ptxas-options=-v"};
    // NVRTC's own cache would start the driver, and its hits have no report from ptxas.
    if (std::pair(nvrtc.major, nvrtc.minor) >= std::pair(12, 9)) options.push_back("--no-cache");

    Handle program = nullptr;
    nvrtc.check(nvrtc.create(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr));
    const std::unique_ptr<Handle, Result (*)(Handle*)> owner(&program, nvrtc.destroy);
    const Result result = nvrtc.compile(program, length(options), options.data());
    std::string log = nvrtc.fetch(program, nvrtc.log_size, nvrtc.log);
    log.resize(std::strlen(log.c_str()));
    if (result != 0) {
      fail<DeviceError>("NVRTC {}.{} failed for {} with {}\n{}", nvrtc.major, nvrtc.minor, architecture_,
                        nvrtc.error_string(result), log);
    }
    return {nvrtc.fetch(program, nvrtc.cubin_size, nvrtc.cubin), log};
  }

 private:
  std::string path_;
  std::string architecture_;
};

}  // namespace

std::unique_ptr<Compiler> find_nvrtc(std::string_view architecture, int driver_major) {
  return std::make_unique<NvrtcCompiler>(nvrtc_path(driver_major), architecture);
}

}  // namespace warpkiln::runtime
