#include "target/target.h"

#include <fmt/format.h>

#include "support/error.h"

namespace warpkiln::target {
namespace {

Target host() {
  Target cpu{.name = "cpu", .registers = 16, .vector_bytes = 16};
#if defined(__x86_64__)
  cpu.fused_multiply_add = __builtin_cpu_supports("fma");
  if (__builtin_cpu_supports("avx2")) cpu.vector_bytes = 32;
  if (__builtin_cpu_supports("avx512f")) {
    cpu.vector_bytes = 64;
    cpu.registers = 32;
  }
#elif defined(__aarch64__)
  cpu.registers = 32;
#endif
  return cpu;
}

Target nvidia(const char* name, MatrixUnit matrix_unit, CopyEngine copy_engine, int shared_kibibytes) {
  return {.name = name,
          .language = Language::cuda,
          .matrix_unit = matrix_unit,
          .copy_engine = copy_engine,
          .lanes = 32,
          .shared_bytes = shared_kibibytes * 1024,
          .registers = 65536,
          .vector_bytes = 16,
          .rough_tanh = matrix_unit == MatrixUnit::warpgroup,  // The others have it too, but PTX promises only 2^-11.
          .works_on_packed_words = true};
}

/// `registers` counts those of the four SIMDs that a block may spread over.
Target amd(const char* name, int lanes, CopyEngine copy_engine, int shared_kibibytes, int registers,
           WaveInstruction wave) {
  return {.name = name,
          .language = Language::hip,
          .matrix_unit = MatrixUnit::wave,
          .copy_engine = copy_engine,
          .lanes = lanes,
          .shared_bytes = shared_kibibytes * 1024,
          .registers = registers,
          .vector_bytes = 16,
          .exchanges_lanes = true,
          .hoists_addresses = true,
          .wave = wave};
}

const std::vector<Target>& all() {
  static const std::vector<Target> targets{
      host(),
      nvidia("sm_90a", MatrixUnit::warpgroup, CopyEngine::tensor, 227),
      nvidia("sm_80", MatrixUnit::warp, CopyEngine::threads, 163),
      nvidia("sm_86", MatrixUnit::warp, CopyEngine::threads, 99),
      amd("gfx1100", 32, CopyEngine::registers, 64, 196608, {.replicated = true}),
      amd("gfx1201", 32, CopyEngine::registers, 64, 196608, {}),
      amd("gfx942", 64, CopyEngine::registers, 64, 131072, {}),
      amd("gfx1250", 32, CopyEngine::mover, 320, 131072, {.depth = 32, .transposed_reads = true}),
  };
  return targets;
}

}  // namespace

const Target& named(std::string_view name) {
  for (const Target& target : all()) {
    if (target.name == name) return target;
  }
  fail<ArgumentError>("target must be one of {}, but is \"{}\"", fmt::join(names(), ", "), name);
}

std::vector<std::string> names() {
  std::vector<std::string> found;
  for (const Target& target : all()) found.push_back(target.name);
  return found;
}

const Target* for_nvidia(int major, int minor) {
  if (major < 8) return nullptr;
  if (major == 9 && minor == 0) return &named("sm_90a");
  const bool small_shared_memory = (major == 8 && minor != 0 && minor != 7) || major >= 12;
  return &named(small_shared_memory ? "sm_86" : "sm_80");
}

}  // namespace warpkiln::target
