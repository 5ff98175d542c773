#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "runtime/compiler.h"
#include "runtime/compiler_program.h"
#include "support/error.h"
#include "support/files.h"
#include "support/process.h"

namespace warpkiln::runtime {
namespace {

constexpr std::string_view clang_advice =
    "install clang 22 and lld 22 (on Debian, clang-22 and lld-22), or name a clang in WARPKILN_HIP_CLANG";

constexpr std::array hip_flags = {
    "-std=c++20",
    "-O3",
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    "-w",
    // The source needs nothing of ROCm's, and the runtime loads a bare code object.
    "-nogpuinc",
    "-nogpulib",
    "--offload-device-only",
    "--no-gpu-bundle-output",
    "-mcode-object-version=5",  // ROCm loads version 6 only from 6.3 on.
    "-Rpass-analysis=kernel-resource-usage",
    "-fno-caret-diagnostics",
    "-fno-diagnostics-show-option",
};

/// clang begins each line of its report with the place of the kernel, in a temporary file.
std::string without_places(std::string log) {
  constexpr std::string_view remark = ": remark: ";
  for (std::size_t at = log.find(remark); at != std::string::npos; at = log.find(remark)) {
    const std::size_t line = log.rfind('\n', at) + 1;
    log.erase(line, at + remark.size() - line);
  }
  return log;
}

class HipCompiler final : public Compiler {
 public:
  HipCompiler(std::string path, std::string_view architecture, HipOutput output)
      : path_(std::move(path)), architecture_flag_(fmt::format("--offload-arch={}", architecture)), output_(output) {}

  [[nodiscard]] std::string identity() const override { return file_identity(path_); }

  [[nodiscard]] Binary compile(const std::string& source) const override {
    std::vector<const char*> all_flags(hip_flags.begin(), hip_flags.end());
    all_flags.push_back(architecture_flag_.c_str());
    if (output_ == HipOutput::assembly) all_flags.push_back("-S");
    try {
      Binary binary = CompilerProgram{"HIP", path_, "kernel.hip"}.run(source, all_flags);
      binary.log = without_places(std::move(binary.log));
      return binary;
    } catch (const DeviceError& error) {
      fail<DeviceError>("{}\nIf this clang is older than 22 or has no lld, {}", error.what(), clang_advice);
    }
  }

 private:
  std::string path_;
  std::string architecture_flag_;
  HipOutput output_;
};

}  // namespace

std::string find_hip_clang() {
  if (const auto chosen = environment("WARPKILN_HIP_CLANG")) {
    if (const auto path = find_program(*chosen)) return *path;
    fail<DeviceError>("no HIP compiler: WARPKILN_HIP_CLANG is \"{}\", which is not a program", *chosen);
  }
  // Builtins change between versions, so the one that the source is written for comes first.
  const std::array<std::string, 3> names{"clang-22", environment("ROCM_PATH").value_or("/opt/rocm") + "/llvm/bin/clang",
                                         "clang"};
  for (const std::string& name : names) {
    if (const auto path = find_program(name)) return *path;
  }
  fail<DeviceError>("no HIP compiler: {}", clang_advice);
}

std::unique_ptr<Compiler> find_hip_compiler(std::string_view architecture, HipOutput output) {
  return std::make_unique<HipCompiler>(find_hip_clang(), architecture, output);
}

}  // namespace warpkiln::runtime
