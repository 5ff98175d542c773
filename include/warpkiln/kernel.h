// Your own kernels, in the tile language of "warpkiln/lang.h":
//
//     const Kernel twice("twice", {.warps = 4}, [] {
//       const auto x = tensor_argument(DType::f32, {any_size, 64});
//       const auto y = tensor_argument(DType::f32, {any_size, 64});
//       const Value row = block_index() * 64;
//       store(y, {row, 0}, 2 * load(x, {row, 0}, 64, 64));
//     });
//     twice.launch(blocks, {x, y}, {.device = "sim:sm_90a"});
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "warpkiln/lang.h"    // IWYU pragma: export
#include "warpkiln/tensor.h"  // IWYU pragma: export

namespace warpkiln::lang {

/// What a launch passes for a `tensor_argument` or a `scalar_argument`. A tensor may have any strides.
using Argument = std::variant<Tensor, std::int64_t, double>;

struct LaunchOptions {
  /// One of `devices()`. By default, where the data is. Host tensors given to a GPU are copied there and back.
  std::string device{};
  /// The stream to queue the work on. Null is the default stream.
  void* stream = nullptr;
};

/// The forms that a kernel takes on its way to a binary.
enum class Stage : std::uint8_t {
  tile,    ///< Whole tiles.
  async,   ///< On NVIDIA and AMD: with layouts, rings and roles.
  lane,    ///< One thread's instructions.
  source,  ///< CUDA, HIP, GLSL or C++.
  report,  ///< What NVIDIA's or AMD's compiler says of that source, such as its registers and spills.
};

/// A program for every device. Copies are cheap, and threads may share one.
class Kernel {
 public:
  /// Runs `program`, and does not keep it. The name is an identifier, as in C.
  Kernel(std::string_view name, const Team& team, const Body& program, Site site = {});
  /// A move is a copy too, so that no `Kernel` is ever empty.
  Kernel(const Kernel&) = default;
  Kernel& operator=(const Kernel&) = default;
  ~Kernel() = default;

  /// Runs `blocks` blocks, in any order. What they do not store to is left as it was.
  ///
  /// With tensors on a GPU the call returns once the work is queued; otherwise once it is done. The first call on each
  /// device compiles. Throws the errors of "warpkiln/error.h".
  void launch(int blocks, std::span<const Argument> arguments, const LaunchOptions& options = {}, Site site = {}) const;
  void launch(int blocks, std::initializer_list<Argument> arguments, const LaunchOptions& options = {},
              Site site = {}) const;

  /// For people to read, as its form may change. `target` is a chip such as "sm_90a", which need not be present, or a
  /// device. Tensors are taken to have aligned rows.
  [[nodiscard]] std::string show(Stage stage, std::string_view target) const;

 private:
  struct Built;
  std::shared_ptr<const Built> built_;
};

/// What a schedule may depend on.
struct Chip {
  std::string target;    ///< As "sm_90a", "gfx942", "vulkan" or "cpu".
  int cores = 1;         ///< Multiprocessors, or threads.
  int shared_bytes = 0;  ///< The most that a block may have. 0 on a CPU, where rings take none.
};

/// Throws `DeviceError` if the device is missing.
Chip chip_of(std::string_view device);

}  // namespace warpkiln::lang
