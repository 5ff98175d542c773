#include "runtime/host_compiler.h"

#if defined(__x86_64__)
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

#include <array>
#include <optional>

#include "runtime/compiler.h"
#include "runtime/compiler_program.h"
#include "support/error.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/process.h"

namespace warpkiln::runtime {
namespace {

constexpr std::array flags = {
    "-std=c++17",
    // The passes have done the blocking and vectorising: -O2 takes half as long again, and gives no faster code.
    "-O1",
    "-fexpensive-optimizations",  // Without it GCC leaves out vzeroupper, which slows down the caller's SSE code.
#if defined(__x86_64__)
    "-march=native",
#else
    "-mcpu=native",
#endif
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-fwrapv",
    "-fno-exceptions",
    "-w",
    "-pipe",
    "-fPIC",
    "-shared",
    // Reading the C++ library and the start files would be most of the link.
    "-nostdlib",
    "-lgcc",
    "-lm",
    "-lc",
};

class HostCompiler final : public Compiler {
 public:
  explicit HostCompiler(std::string path) : path_(std::move(path)) {}

  [[nodiscard]] std::string identity() const override { return file_identity(path_); }

  [[nodiscard]] Binary compile(const std::string& source) const override {
    return CompilerProgram{"C++", path_, "kernel.cpp"}.run(source, flags);
  }

 private:
  std::string path_;
};

}  // namespace

std::string processor_identity() {
#if defined(__x86_64__)
  std::string identity;
  constexpr std::array<std::array<unsigned, 2>, 5> leaves{{{1, 0}, {7, 0}, {7, 1}, {13, 0}, {0x80000001, 0}}};
  for (const auto& [leaf, subleaf] : leaves) {
    unsigned a = 0;
    unsigned b = 0;
    unsigned c = 0;
    unsigned d = 0;
    __get_cpuid_count(leaf, subleaf, &a, &b, &c, &d);
    if (leaf == 1) b = 0;  // It tells which core is asking.
    identity += fmt::format("{:x}.{:x}.{:x}.{:x} ", a, b, c, d);
  }
  return identity;
#else
  return fmt::format("{:x} {:x}", getauxval(AT_HWCAP), getauxval(AT_HWCAP2));
#endif
}

std::unique_ptr<Compiler> find_host_compiler() {
  if (const auto chosen = environment("WARPKILN_CXX")) {
    if (const auto path = find_program(*chosen)) return std::make_unique<HostCompiler>(*path);
    fail<DeviceError>("no C++ compiler: WARPKILN_CXX is \"{}\", which is not a program", *chosen);
  }
  for (const char* name : {"c++", "g++", "clang++"}) {
    if (const auto path = find_program(name)) return std::make_unique<HostCompiler>(*path);
  }
  throw DeviceError("no C++ compiler: PATH has no c++, g++ or clang++, and WARPKILN_CXX is not set");
}

SharedLibrary load_host_binary(const std::string& binary) {
  std::optional<SharedLibrary> library;
  try {
    in_scratch_folder([&](const std::string& folder) {
      // The loader hands back an earlier library of the same path, so the path tells the contents.
      library.emplace(put_file(fmt::format("{}/{}.so", folder, digest(binary)), binary));
    });
  } catch (const DeviceError&) {
    // No folder can be written, as in a read-only container. This comes last since it holds a descriptor for good.
    const std::optional<std::string> path = file_in_memory(binary);
    if (!path) throw;
    library.emplace(*path);
  }
  return *library;
}

}  // namespace warpkiln::runtime
