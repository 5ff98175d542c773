#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "ir/argument.h"
#include "ir/ir.h"

namespace warpkiln::runtime {

/// All that a launch needs to know of a kernel. It is flat, so that the disk cache can keep its bytes.
struct Signature {
  static constexpr int max_parameters = 64;
  static constexpr int max_tensor_maps = 16;

  struct Parameter {
    DType element = DType::i32;
    bool is_tensor = false;
    std::int16_t rank = 0;
  };

  struct TensorMap {
    int parameter = 0;
    int rows = 0;
    int columns = 0;
    int swizzle_bytes = 0;
  };

  int threads = 1;
  int shared_bytes = 0;
  int private_bytes = 0;
  int starts_early = 0;  ///< 1 if the kernel itself waits for the one before it.
  int parameter_count = 0;
  int tensor_map_count = 0;
  std::array<Parameter, max_parameters> parameters{};
  std::array<TensorMap, max_tensor_maps> tensor_maps{};
};

/// Of Lane IR.
Signature signature_of(const ir::Kernel& kernel);

/// A launch's arguments as emitted source takes them. It is meant for the stack, and touches only what it uses.
class PackedArguments {
 public:
  static constexpr std::size_t tensor_map_bytes = 128;

  PackedArguments(const Signature& signature, std::span<const ir::Argument> arguments);
  PackedArguments(const PackedArguments&) = delete;
  PackedArguments& operator=(const PackedArguments&) = delete;

  /// One for each argument's value, then one for each tensor map, which the caller must fill.
  void** pointers() { return pointers_.data(); }
  void* tensor_map(int index) { return tensor_maps_[index].data(); }

 private:
  using Words = std::array<std::int64_t, 1 + 2 * ir::max_rank>;

  alignas(
      tensor_map_bytes) std::array<std::array<std::byte, tensor_map_bytes>, Signature::max_tensor_maps> tensor_maps_;
  std::array<Words, Signature::max_parameters> values_;
  std::array<void*, Signature::max_parameters + Signature::max_tensor_maps> pointers_;
};

}  // namespace warpkiln::runtime
