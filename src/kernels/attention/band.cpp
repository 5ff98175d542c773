// Sums of positions are arranged so that none overflows while each length is below 2^31.
#include "kernels/attention/band.h"

#include <utility>

namespace warpkiln::kernels {

using lang::Value;

Band::Band(const ScoreArguments& arguments, const Value& position, const Value& seq_q, const Value& seq_k)
    : has_left_(arguments.problem.left_window),
      has_right_(arguments.problem.causal),
      rows_(seq_q),
      columns_(seq_k),
      left_edge_(near(position - arguments.left)),
      right_edge_(near(position + arguments.right)) {}

Value Band::start(const Value& row) const {
  return has_left_ ? maximum(row + minimum(left_edge_, columns_ - row), 0) : 0;
}

Value Band::reach(const Value& row_end) const {
  return has_right_ ? row_end + minimum(right_edge_, columns_ - row_end) : columns_;
}

Value Band::near(const Value& column) const { return convert(clamp(column, -rows_, columns_), DType::i32); }

Band Band::transposed() const {
  Band turned = *this;
  std::swap(turned.has_left_, turned.has_right_);
  std::swap(turned.rows_, turned.columns_);
  turned.left_edge_ = -right_edge_;
  turned.right_edge_ = -left_edge_;
  return turned;
}

}  // namespace warpkiln::kernels
