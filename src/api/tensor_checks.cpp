#include "api/tensor_checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

#include "api/strided_copy.h"
#include "api/tensor_overlap.h"
#include "numeric/dtype.h"
#include "numeric/element.h"
#include "support/error.h"

namespace warpkiln::api {
namespace {

constexpr std::int64_t length_limit = std::int64_t{1} << 31;
/// More than any machine can address, and little enough that sums of a few such never overflow.
constexpr std::int64_t reach_limit_bytes = std::int64_t{1} << 59;

std::string list_text(const std::array<std::int64_t, Tensor::max_rank>& values, int count) {
  return fmt::format("[{}]", fmt::join(std::span(values).first(count), ", "));
}

const Tensor& of_rank(std::string_view name, const Tensor& tensor, int rank, std::string_view axes) {
  require(tensor.rank == rank, "{} must have the {} axes {}, but has {}", name, rank, axes, tensor.rank);
  return tensor;
}

}  // namespace

std::string shape_text(const Tensor& tensor) { return list_text(tensor.shape, tensor.rank); }

std::string location_text(Location location) {
  return location.memory == Memory::host ? "host memory"
                                         : fmt::format("{}:{}", kind_of_gpu(location.memory), location.index);
}

bool is_empty(const Tensor& tensor) {
  const auto shape = std::span(tensor.shape).first(tensor.rank);
  return std::find(shape.begin(), shape.end(), 0) != shape.end();
}

bool same_shape(const Tensor& first, const Tensor& second) {
  return first.rank == second.rank &&
         std::equal(first.shape.begin(), first.shape.begin() + first.rank, second.shape.begin());
}

bool is_aligned_size(std::int64_t elements, DType dtype) {
  return elements * numeric::bytes(dtype) % alignment_bytes == 0;
}

bool has_aligned_rows(const Tensor& tensor) {
  constexpr std::int64_t stride_limit_bytes = std::int64_t{1} << 40;
  const int last = tensor.rank - 1;
  if (is_empty(tensor) || tensor.strides[last] != 1 || !is_aligned_size(tensor.shape[last], tensor.dtype) ||
      reinterpret_cast<std::uintptr_t>(tensor.data) % alignment_bytes != 0) {
    return false;
  }
  for (int axis = 0; axis < last; ++axis) {
    if (tensor.shape[axis] == 1) continue;
    const std::int64_t stride_bytes = tensor.strides[axis] * numeric::bytes(tensor.dtype);
    if (stride_bytes <= 0 || stride_bytes >= stride_limit_bytes || stride_bytes % alignment_bytes != 0) return false;
  }
  return true;
}

void check_float(std::string_view name, DType dtype) {
  if (dtype == DType::f32 || dtype == DType::f16 || dtype == DType::bf16) return;
  fail<TypeError>("{} must be f32, f16 or bf16, but is {}; convert it first", name, numeric::name(dtype));
}

void check_integers(std::string_view name, const Tensor& tensor) {
  if (tensor.dtype == DType::i32 || tensor.dtype == DType::i64) return;
  fail<TypeError>("{} must be i32 or i64, but is {}; convert it first", name, numeric::name(tensor.dtype));
}

void check_integer_or_tensor(std::string_view name, const IntegerOrTensor& value, std::int64_t count) {
  const Tensor* tensor = std::get_if<Tensor>(&value);
  if (tensor == nullptr) return;
  check_integers(name, *tensor);
  if (tensor->rank == 0 || (tensor->rank == 1 && (tensor->shape[0] == count || tensor->shape[0] == 1))) return;
  fail<ArgumentError>("{} must be a number or have the shape [{}], but has {}", name, count, shape_text(*tensor));
}

bool is_on_host(const IntegerOrTensor& value) {
  const Tensor* tensor = std::get_if<Tensor>(&value);
  return tensor == nullptr || tensor->location.memory == Memory::host;
}

std::int64_t integer_on_host(const IntegerOrTensor& value, std::int64_t row, std::int64_t column) {
  const Tensor* tensor = std::get_if<Tensor>(&value);
  if (tensor == nullptr) return std::get<std::int64_t>(value);
  const auto step = [&](int axis) {
    return axis < tensor->rank && tensor->shape[axis] > 1 ? tensor->strides[axis] : 0;
  };
  return numeric::load_integer(tensor->data, row * step(0) + column * step(1), tensor->dtype);
}

std::int64_t check_offsets(std::string_view name, const Tensor& starts, std::int64_t tokens) {
  check_integers(name, starts);
  if (starts.rank != 1 || starts.shape[0] == 0) {
    fail<ArgumentError>("{} must have the shape [batch + 1], but has {}; for lengths 3 and 5, write [0, 3, 8]", name,
                        shape_text(starts));
  }
  if (starts.location.memory != Memory::host) return 0;
  const auto at = [&](std::int64_t index) { return integer_on_host(starts, index); };
  require(at(0) == 0, "{} must start at 0, but starts at {}; for lengths 3 and 5, write [0, 3, 8]", name, at(0));
  std::int64_t longest = 0;
  for (std::int64_t index = 1; index < starts.shape[0]; ++index) {
    require(at(index) >= at(index - 1),
            "{} must never fall, but element {} is {}, after {}; write the running sums of the lengths", name, index,
            at(index), at(index - 1));
    require(at(index) <= tokens, "{} must stay within the {} tokens, but element {} is {}", name, tokens, index,
            at(index));
    longest = std::max(longest, at(index) - at(index - 1));
  }
  return longest;
}

void check_length(std::string_view name, std::int64_t length) {
  require(length >= 1 && length < length_limit, "{} must be from 1 to 2^31 - 1, but is {}", name, length);
}

Operand::Operand(std::string_view name, const Tensor& tensor, int rank, std::string_view axes)
    : Operand(name, of_rank(name, tensor, rank, axes)) {}

Operand::Operand(std::string_view name, const Tensor& tensor) : name_(name), tensor_(&tensor) {
  const int rank = tensor.rank;
  require(rank >= 0 && rank <= Tensor::max_rank, "{} may have at most {} axes, but has {}", name, Tensor::max_rank,
          rank);
  for (int axis = 0; axis < rank; ++axis) {
    if (tensor.shape[axis] < 0 || tensor.shape[axis] >= length_limit) {
      fail<ArgumentError>("{} must have lengths from 0 to 2^31 - 1, but its shape is {}", name, shape_text(tensor));
    }
  }
  if (is_empty(tensor)) return;
  require(tensor.data != nullptr, "{} is not empty and so must have data, but its pointer is null", name);

  const std::int64_t element_bytes = numeric::bytes(tensor.dtype);
  extent_.end = element_bytes;
  for (int axis = 0; axis < rank; ++axis) {
    std::int64_t reach = 0;
    if (__builtin_mul_overflow((tensor.shape[axis] - 1) * element_bytes, tensor.strides[axis], &reach) ||
        reach <= -reach_limit_bytes || reach >= reach_limit_bytes) {
      fail<ArgumentError>("{} must lie within the address space, but has the shape {} and the strides {}", name,
                          shape_text(tensor), list_text(tensor.strides, rank));
    }
    (reach < 0 ? extent_.begin : extent_.end) += reach;
  }
}

void check_on_host_or_with(const Operand& array, const Operand& first) {
  const Location location = array.tensor().location;
  if (location.memory == Memory::host || location == first.tensor().location) return;
  fail<ArgumentError>("{} must be on the host or with {}, which is in {}, but is in {}", array.name(), first.name(),
                      location_text(first.tensor().location), location_text(location));
}

void check_same_type(const Operand& operand, const Operand& first) {
  if (operand.tensor().dtype == first.tensor().dtype) return;
  fail<TypeError>("{} must have the type of {}, {}, but is {}", operand.name(), first.name(),
                  numeric::name(first.tensor().dtype), numeric::name(operand.tensor().dtype));
}

void check_shape(const Operand& operand, const Tensor& wanted) {
  if (same_shape(operand.tensor(), wanted)) return;
  fail<ArgumentError>("{} must have the shape {}, but has {}", operand.name(), shape_text(wanted),
                      shape_text(operand.tensor()));
}

void check_same_location(const Operand& operand, const Operand& first) {
  if (operand.tensor().location == first.tensor().location) return;
  fail<ArgumentError>("{} must be on the same device as {}, which is in {}, but is in {}", operand.name(), first.name(),
                      location_text(first.tensor().location), location_text(operand.tensor().location));
}

Operand checked_workspace(const Tensor& workspace) {
  const Operand checked("workspace", workspace, 1, "[bytes]");
  require(is_dense(workspace), "workspace must be contiguous, but has the stride {}", workspace.strides[0]);
  return checked;
}

void check_writable(const Operand& output) {
  if (!overlaps_itself(output)) return;
  const Tensor& tensor = output.tensor();
  fail<ArgumentError>("{} is written and so must not overlap itself, but has the shape {} and the strides {}",
                      output.name(), shape_text(tensor), list_text(tensor.strides, tensor.rank));
}

void check_apart(const Operand& output, const Operand& other) {
  require(!overlap(output, other), "{} is written and so must not overlap {}, but they share memory", output.name(),
          other.name());
}

}  // namespace warpkiln::api
