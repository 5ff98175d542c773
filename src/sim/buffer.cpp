#include "sim/buffer.h"

#include <algorithm>
#include <cstdlib>
#include <functional>

#include "numeric/dtype.h"
#include "sim/violation.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::sim {

Buffer::Buffer(const ir::Type& type, Space space, int offset)
    : space(space), element(type.element), element_bytes(numeric::bytes(element)), offset(offset), end_(type.count()) {
  ensure(element_bytes > 0, "the simulator has no buffers of elements narrower than a byte");
}

Buffer::Buffer(const ir::Type& type, const ir::TensorArgument& tensor)
    : space(Space::global),
      element(type.element),
      element_bytes(numeric::bytes(element)),
      rank(length(type.shape)),
      tensor(tensor) {
  ensure(element_bytes > 0, "the simulator has no tensors of elements narrower than a byte");
  if (std::count(tensor.sizes.begin(), tensor.sizes.begin() + rank, 0) > 0) return;

  std::vector<std::pair<std::int64_t, std::int64_t>> axes;
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t reach = (tensor.sizes[axis] - 1) * tensor.strides[axis];
    begin_ += std::min<std::int64_t>(reach, 0);
    if (reach != 0) axes.emplace_back(std::abs(tensor.strides[axis]), tensor.sizes[axis]);
  }
  std::sort(axes.begin(), axes.end());
  std::int64_t span = 1;
  bool nested = true;
  bool dense = true;
  for (const auto& [stride, size] : axes) {
    nested = nested && stride >= span;
    dense = dense && stride == span;
    span += (size - 1) * stride;
  }
  end_ = begin_ + span;
  if (nested && !dense) sparse_axes_.assign(axes.rbegin(), axes.rend());
}

bool Buffer::in_gap(std::int64_t index) const {
  std::int64_t rest = index - begin_;
  for (const auto& [stride, size] : sparse_axes_) {
    if (rest / stride >= size) return true;
    rest %= stride;
  }
  return rest != 0;
}

void Buffer::check_bounds(int lane, std::int64_t index, std::int64_t count) const {
  if (index < begin_ || index > end_ - count) {
    violate(lane, "out of bounds: {} elements at index {} of a {} that spans [{}, {})", count, index,
            space == Space::global ? "tensor" : "buffer", begin_, end_);
  }
  if (!sparse_axes_.empty() && (in_gap(index) || in_gap(index + count - 1))) {
    violate(lane, "out of bounds: {} elements at index {} reach between the elements of a strided tensor", count,
            index);
  }
}

bool Buffer::overlaps(const Buffer& other) const {
  const std::less<> before;
  return space == Space::global && other.space == Space::global &&
         before(host_address(begin_), other.host_address(other.end_)) &&
         before(other.host_address(other.begin_), host_address(end_));
}

}  // namespace warpkiln::sim
