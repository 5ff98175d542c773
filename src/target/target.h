#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/type.h"

namespace warpkiln::target {

enum class Language : std::uint8_t { cpp, cuda, hip, glsl };

/// What multiplies tiles.
enum class MatrixUnit : std::uint8_t {
  vectors,    ///< Plain multiply-adds.
  warp,       ///< Each warp, from registers, in order: mma.sync.
  warpgroup,  ///< Four warps together, from shared memory, in the background: wgmma.
  wave,       ///< Each warp, from registers, in order: WMMA or MFMA.
};

/// What moves tiles from global to shared memory when their addresses allow.
enum class CopyEngine : std::uint8_t {
  none,
  threads,    ///< Each thread starts 16 bytes: cp.async.
  tensor,     ///< One thread starts a whole box: TMA.
  registers,  ///< Each thread reads 16 bytes early, and writes them when they are needed.
  mover,      ///< Each warp starts a box of padded rows: the tensor data mover.
};

/// The instruction of a `MatrixUnit::wave`, which gives 16 x 16 sums.
struct WaveInstruction {
  int depth = 16;  ///< Of the contraction.
  /// Both halves of the warp hold all of each operand, and the rows of the sums alternate between them.
  bool replicated = false;
  bool transposed_reads = false;  ///< Shared memory can transpose an operand on its way out.
};

struct VulkanAbilities;

struct Target {
  std::string name;
  Language language = Language::cpp;
  MatrixUnit matrix_unit = MatrixUnit::vectors;
  CopyEngine copy_engine = CopyEngine::none;
  int lanes = 1;         ///< In a warp.
  int shared_bytes = 0;  ///< The most that a block may have.
  int registers = 0;     ///< Of a multiprocessor; on a CPU, the vector registers of a core.
  int vector_bytes = 0;  ///< The widest access of one thread.
  /// Whether `multiply_add` is one instruction.
  bool fused_multiply_add = true;
  /// Whether it has an instruction for a rough `tanh`, which is known to be good to 2^-16 of the result.
  bool rough_tanh = false;
  /// Whether it has `exchange`, by which lanes a fixed distance apart trade values with no `shuffle`.
  bool exchanges_lanes = false;
  /// Whether it has `permute_bytes`, and multiplies bf16 in pairs.
  bool works_on_packed_words = false;
  /// Whether its compiler moves every address that it can out of a loop, even if it must then spill it.
  bool hoists_addresses = false;
  WaveInstruction wave{};
  const VulkanAbilities* vulkan = nullptr;  ///< Only with Language::glsl.

  [[nodiscard]] bool is_gpu() const { return language != Language::cpp; }
};

/// "cpu" is this machine's processor. Throws `ArgumentError`, listing the names, for an unknown one.
const Target& named(std::string_view name);
std::vector<std::string> names();

/// The best target for an NVIDIA GPU of this compute capability, or null if it is too old.
const Target* for_nvidia(int major, int minor);

}  // namespace warpkiln::target
