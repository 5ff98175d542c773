#include "kernels/attention_jobs.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

/// Starts come from the device unchecked, so they are held within the tensor.
Value start_of(const lang::Tensor& starts, const Value& sequence, const Value& least, const lang::Tensor& tensor) {
  return convert(clamp(element_of(starts, {sequence}), least, tensor.size(2)), DType::i32);
}

}  // namespace

Jobs::Jobs(const AttentionArguments& arguments)
    : arguments_(arguments),
      splits_(value_splits(arguments.problem, arguments.schedule)),
      all_heads_(arguments.q.size(0) * arguments.q.size(1)),
      tiles_(arguments.problem.ragged()
                 ? arguments.q.size(2) / arguments.schedule.queries + arguments.q_starts.size(0) + 1
                 : (arguments.q.size(2) - 1) / arguments.schedule.queries + 1) {}

/// Heads go one at a time, so that their keys and values stay in the cache and long and short tiles mix. The last few
/// go together, so that the call ends on short tiles. The last rows go first: under a causal mask they take longest.
Job Jobs::locate(const Tickets::Ticket& ticket) const {
  const Value number = ticket.number / splits_;
  const Value early_heads = all_heads_ - arguments_.last_heads;
  const Value first = minimum(number / tiles_, early_heads);
  const Value width = where(first == early_heads, arguments_.last_heads, 1);
  const Value rest = number - first * tiles_;
  const Value place = first + rest % width;
  Job job = at(place / arguments_.q.size(1), place % arguments_.q.size(1), tiles_ - 1 - rest / width);
  job.ticket = ticket;
  job.column = ticket.number % splits_ * value_columns(arguments_.problem, arguments_.schedule);
  return job;
}

Job Jobs::at(const Value& batch, const Value& head, const Value& tile) const {
  Job job{.batch = batch,
          .head = head,
          .kv_head = head / (arguments_.q.size(1) / arguments_.k.size(1)),
          .tile = tile,
          .row = tile * arguments_.schedule.queries};
  if (arguments_.problem.ragged()) find_sequence(job);
  return job;
}

void Jobs::find_sequence(Job& job) const {
  const AttentionArguments& with = arguments_;
  const int queries = with.schedule.queries;
  const auto q_start = [&](const Value& sequence) { return start_of(with.q_starts, sequence, 0, with.q); };
  const Value last = with.q_starts.size(0) - 1;
  Value low = -1;
  Value high = last;
  const auto halve = [&] {
    const Value middle = high - (high - low) / 2;
    const Value reached = q_start(middle) / queries + middle < job.tile;
    low = where(reached, middle, low);
    high = where(reached, high, middle - 1);
  };
  lang::while_loop([&] { return low < high; }, halve);

  job.batch = maximum(low, 0);
  const Value first = where(low < 0, 0, q_start(job.batch));
  job.row = (job.tile - first / queries - low - 1) * queries;
  job.q_end = where(low == last, with.q.size(2), start_of(with.q_starts, low + 1, first, with.q));
  job.seq_q = job.q_end - first;
  job.k_start = start_of(with.k_starts, job.batch, 0, with.k);
  job.seq_k = start_of(with.k_starts, low + 1, job.k_start, with.k) - job.k_start;
}

Job Jobs::idle() const { return {.batch = arguments_.problem.ragged() ? Value(0) : arguments_.q.size(0)}; }

Value Jobs::seq_q(const Job& job) const { return arguments_.problem.ragged() ? job.seq_q : arguments_.q.size(2); }

Value Jobs::seq_k(const Job& job) const { return arguments_.problem.ragged() ? job.seq_k : arguments_.k.size(2); }

Value Jobs::first_position(const Job& job) const {
  Value position = arguments_.diagonal + arguments_.from_the_end * (seq_k(job) - seq_q(job));
  if (arguments_.problem.q_offsets) {
    const Value far = convert(Value(1), DType::i64) << 40;  // Beyond every key, and short of overflow.
    position += clamp(element_of(arguments_.q_offsets, {job.batch}), -far, far);
  }
  return position;
}

/// That of an idle job stays past the end.
Value Jobs::kv_batch(const Job& job) const {
  return arguments_.problem.shared_kv ? job.batch / arguments_.q.size(0) : job.batch;
}

Jobs::Place Jobs::in_q(const Job& job) const {
  if (arguments_.problem.ragged()) return {0, job.head, job.q_end - job.seq_q + job.row, 0};
  return {job.batch, job.head, job.row, 0};
}

Jobs::Place Jobs::in_k(const Job& job, const KeyBlock& block) const {
  if (arguments_.problem.ragged()) return {0, job.kv_head, job.k_start + block.key, 0};
  return {kv_batch(job), job.kv_head, block.key, 0};
}

Jobs::Place Jobs::in_v(const Job& job, const KeyBlock& block) const {
  if (arguments_.problem.ragged())
    return {job.k_start + block.begin, job.kv_head, block.key - block.begin, column(job)};
  if (arguments_.problem.v_column_major) return {kv_batch(job), job.kv_head, column(job), block.key};
  return {kv_batch(job), job.kv_head, block.key, column(job)};
}

Jobs::Place Jobs::in_out(const Job& job) const {
  if (!arguments_.problem.ragged()) return {job.batch, job.head, job.row, column(job)};
  // A sequence that ends at 0 has no rows, so any view will do, but a staged store takes no negative coordinate.
  return {maximum(job.q_end - 1, 0), job.head, arguments_.q.size(2) - job.seq_q + job.row, column(job)};
}

}  // namespace warpkiln::kernels
