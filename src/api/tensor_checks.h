// Checks that every public function makes of its tensors. They allocate nothing unless they throw.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "warpkiln/tensor.h"

namespace warpkiln::api {

/// As "[2, 128, 8, 64]".
std::string shape_text(const Tensor& tensor);
/// How the names of the devices with this memory begin.
inline std::string_view kind_of_gpu(Memory memory) {
  if (memory == Memory::vulkan) return "vulkan";
  return memory == Memory::hip ? "hip" : "cuda";
}
/// As "host memory" or "cuda:0".
std::string location_text(Location location);

bool is_empty(const Tensor& tensor);
bool same_shape(const Tensor& first, const Tensor& second);

/// The widest loads and the copy engines take only addresses and sizes that are multiples of this.
inline constexpr int alignment_bytes = 16;
bool is_aligned_size(std::int64_t elements, DType dtype);
/// Whether the last axis is contiguous, and each row starts and ends at such a multiple.
bool has_aligned_rows(const Tensor& tensor);

/// f32, f16 or bf16.
void check_float(std::string_view name, DType dtype);

/// i32 or i64.
void check_integers(std::string_view name, const Tensor& tensor);
/// A tensor has one element, or `count`.
void check_integer_or_tensor(std::string_view name, const IntegerOrTensor& value, std::int64_t count);
bool is_on_host(const IntegerOrTensor& value);
/// A number, or an axis with one element or none, serves every index.
std::int64_t integer_on_host(const IntegerOrTensor& value, std::int64_t row, std::int64_t column = 0);
/// Where runs of `tokens` start, and where the last ends. Returns the longest's length, or 0 if the host cannot read
/// it.
std::int64_t check_offsets(std::string_view name, const Tensor& starts, std::int64_t tokens);

/// For a length that is given as a number: it is from 1 to the limit of a tensor's.
void check_length(std::string_view name, std::int64_t length);

/// The bytes from a tensor's lowest address to just past its highest, counted from `data`.
struct Extent {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// A tensor that has been found to be a sound view: of the right rank, with lengths within the limit, with data unless
/// it is empty, and with addresses that fit in 64 bits.
class Operand {
 public:
  /// `axes` names the axes for a message, as "[batch, heads]".
  Operand(std::string_view name, const Tensor& tensor, int rank, std::string_view axes);
  /// Of any rank.
  Operand(std::string_view name, const Tensor& tensor);

  [[nodiscard]] std::string_view name() const { return name_; }
  [[nodiscard]] const Tensor& tensor() const { return *tensor_; }
  [[nodiscard]] Extent extent() const { return extent_; }

 private:
  std::string_view name_;
  const Tensor* tensor_;
  Extent extent_;
};

void check_same_location(const Operand& operand, const Operand& first);
/// For a small array, which is copied if it is on the host.
void check_on_host_or_with(const Operand& array, const Operand& first);
void check_same_type(const Operand& operand, const Operand& first);
void check_shape(const Operand& operand, const Tensor& wanted);

/// It has one axis, with no gaps. The call checks it as an output too.
Operand checked_workspace(const Tensor& workspace);

/// No two elements of an output may share a byte.
void check_writable(const Operand& output);

/// Views that only interleave, such as two slices of one packed buffer, are apart.
void check_apart(const Operand& output, const Operand& other);

}  // namespace warpkiln::api
