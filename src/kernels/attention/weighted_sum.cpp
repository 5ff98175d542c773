#include "kernels/attention/weighted_sum.h"

#include "lang/shelf.h"

namespace warpkiln::kernels {

WeightedSum::WeightedSum(int rows, int columns, int settle_blocks, bool transposed, bool shelved)
    : settle_blocks_(settle_blocks),
      transposed_(transposed),
      shelved_(shelved),
      recent_(transposed ? lang::full(columns, rows, 0) : lang::full(rows, columns, 0)) {
  if (settle_blocks == 0) return;
  set_settled(recent_);
  owed_ = turned(lang::full(rows, 1, 1));
  blocks_left_ = settle_blocks;
}

void WeightedSum::add(const lang::Value& weights, const lang::Value& values) {
  recent_ = transposed_ ? dot(transpose(values), transpose(weights), recent_) : dot(weights, values, recent_);
}

void WeightedSum::scale(const lang::Value& factor) {
  recent_ *= turned(factor);
  if (settle_blocks_ > 0) owed_ *= turned(factor);
}

void WeightedSum::settle_if_due() {
  if (settle_blocks_ == 0) return;
  blocks_left_ = blocks_left_ - 1;
  if_then(blocks_left_ == 0, [&] {
    set_settled(held());
    recent_ *= 0.0;  // The assembler would keep true zeros in the registers that the loop's counters need.
    owed_ = lang::full(owed_.rows(), owed_.columns(), 1);
    blocks_left_ = settle_blocks_;
  });
}

lang::Value WeightedSum::held() const {
  if (settle_blocks_ == 0) return recent_;
  return multiply_add(shelved_ ? lang::unshelve(recent_.rows(), recent_.columns()) : settled_, owed_, recent_);
}

void WeightedSum::set_settled(const lang::Value& sum) {
  if (shelved_) return lang::shelve(sum);
  settled_ = sum;
}

}  // namespace warpkiln::kernels
