#include "kernels/backward/pairing.h"

#include "support/integers.h"

namespace warpkiln::kernels {

using lang::Value;

Pairing::Pairing(const SweepArguments& arguments, const lang::GlobalTensor& by_query, const lang::GlobalTensor& by_key,
                 int dim)
    : schedule_(arguments.schedule),
      own_(arguments.sweep.transposed() ? by_key : by_query),
      other_(arguments.sweep.transposed() ? by_query : by_key),
      width_(schedule_.width(dim)),
      own_ring_(lang::ring(schedule_.slice > 0 ? schedule_.depth : 1)),
      other_ring_(lang::ring(schedule_.depth)),
      column_ring_(lang::ring(schedule_.depth)) {}

Pairing Pairing::of_keys(const SweepArguments& arguments) {
  return {arguments, arguments.q, arguments.k, arguments.problem.dim};
}

Pairing Pairing::of_values(const SweepArguments& arguments) {
  return {arguments, arguments.d_out, arguments.v, arguments.problem.dim_v};
}

Value Pairing::hold(const RowPlace& own) const {
  if (schedule_.slice > 0) return {};
  const Value rows = load(own_, own.at(0), schedule_.rows, width_, own_ring_);
  return schedule_.in_registers ? in_registers(rows) : rows;
}

Pairing::Product Pairing::multiply(const Value& held, const RowPlace& own, const RowPlace& others) const {
  const int slice = schedule_.slice;
  if (slice == 0) {
    const Value right = load(other_, others.at(0), schedule_.step, width_, other_ring_);
    return {dot(held, transpose(right)), right};
  }
  Value sums = lang::full(schedule_.rows, schedule_.step, 0);
  lang::for_range(0, divide_up(width_, slice), [&](const Value& part) {
    const Value left = load(own_, own.at(part * slice), schedule_.rows, slice, own_ring_);
    sums = dot(left, transpose(load(other_, others.at(part * slice), schedule_.step, slice, other_ring_)), sums);
  });
  return {sums};
}

Value Pairing::columns_of(const Value& whole, const RowPlace& others, const Value& column, int count) const {
  if (whole.defined() && count == width_) return whole;
  return load(other_, others.at(column), schedule_.step, count, column_ring_);
}

}  // namespace warpkiln::kernels
