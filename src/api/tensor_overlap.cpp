#include "api/tensor_overlap.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>

#include "numeric/dtype.h"

namespace warpkiln::api {
namespace {

/// The byte offsets that a view can reach from its lowest address: sums of up to `most` times each `stride`.
class Offsets {
 public:
  /// The axes of a tensor that is not empty, and the bytes of one element.
  void add(const Tensor& tensor) {
    const std::int64_t element_bytes = numeric::bytes(tensor.dtype);
    add({.stride = 1, .most = element_bytes - 1});
    for (int axis = 0; axis < tensor.rank; ++axis) {
      if (tensor.shape[axis] == 1) continue;
      add({.stride = std::abs(tensor.strides[axis]) * element_bytes, .most = tensor.shape[axis] - 1});
    }
  }

  /// Whether each stride steps over all that the smaller ones reach, so that no offset is reached twice.
  [[nodiscard]] bool are_distinct() const {
    for (int index = 0; index < count_; ++index) {
      if (terms_[index].stride <= reach(index)) return false;
    }
    return true;
  }

  /// Tries the multiples of the largest stride first. That takes a few steps for slices and transposes; a view
  /// contrived enough to use up `steps` is taken to reach the offset.
  [[nodiscard]] bool may_reach(std::int64_t offset) const {
    int steps = 1 << 20;
    return may_reach(offset, count_, steps);
  }

  /// Makes one term of those with the same stride, which reaches the same offsets with less to search.
  void merge_equal_strides() {
    int kept = 0;
    for (int index = 0; index < count_; ++index) {
      if (kept > 0 && terms_[kept - 1].stride == terms_[index].stride) {
        terms_[kept - 1].most += terms_[index].most;
      } else if (terms_[index].stride != 0) {
        terms_[kept++] = terms_[index];
      }
    }
    count_ = kept;
  }

 private:
  struct Term {
    std::int64_t stride;
    std::int64_t most;
  };

  void add(Term term) {
    if (term.most == 0) return;
    int index = count_++;
    for (; index > 0 && terms_[index - 1].stride > term.stride; --index) terms_[index] = terms_[index - 1];
    terms_[index] = term;
  }

  /// The largest sum of the first `count` terms.
  [[nodiscard]] std::int64_t reach(int count) const {
    std::int64_t sum = 0;
    for (int index = 0; index < count; ++index) sum += terms_[index].stride * terms_[index].most;
    return sum;
  }

  bool may_reach(std::int64_t offset, int count, int& steps) const {
    if (count == 0) return offset == 0;
    const Term term = terms_[count - 1];
    const std::int64_t rest = reach(count - 1);
    for (std::int64_t times = std::min(term.most, offset / term.stride);
         times >= 0 && offset - times * term.stride <= rest; --times) {
      if (--steps < 0 || may_reach(offset - times * term.stride, count - 1, steps)) return true;
    }
    return false;
  }

  std::array<Term, 2 * (Tensor::max_rank + 1)> terms_{};  ///< By rising stride.
  int count_ = 0;
};

}  // namespace

bool overlaps_itself(const Operand& operand) {
  if (is_empty(operand.tensor())) return false;
  Offsets offsets;
  offsets.add(operand.tensor());
  return !offsets.are_distinct();
}

bool overlap(const Operand& a, const Operand& b) {
  if (is_empty(a.tensor()) || is_empty(b.tensor())) return false;
  const auto distance = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(b.tensor().data) -
                                                  reinterpret_cast<std::uintptr_t>(a.tensor().data));
  if (distance >= a.extent().end - b.extent().begin || distance <= a.extent().begin - b.extent().end) return false;

  // They share a byte if a way up from a's lowest byte meets a way down from b's highest.
  Offsets offsets;
  offsets.add(a.tensor());
  offsets.add(b.tensor());
  offsets.merge_equal_strides();
  return offsets.may_reach(distance + b.extent().end - 1 - a.extent().begin);
}

}  // namespace warpkiln::api
