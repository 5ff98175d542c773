#include "kernels/attention_jobs.h"

#include "kernels/sequences.h"

namespace warpkiln::kernels {

using lang::Value;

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
  if (!arguments_.problem.ragged()) return job;
  const SequenceTile found =
      find_sequence({arguments_.q_starts, arguments_.q.size(2)}, {arguments_.k_starts, arguments_.k.size(2)}, tile,
                    arguments_.schedule.queries);
  job.batch = found.batch;
  job.row = found.row;
  job.q_end = found.end;
  job.seq_q = found.length;
  job.k_start = found.other_start;
  job.seq_k = found.other_length;
  return job;
}

Job Jobs::idle() const { return {.batch = arguments_.problem.ragged() ? Value(0) : arguments_.q.size(0)}; }

Value Jobs::seq_q(const Job& job) const { return arguments_.problem.ragged() ? job.seq_q : arguments_.q.size(2); }

Value Jobs::seq_k(const Job& job) const { return arguments_.problem.ragged() ? job.seq_k : arguments_.k.size(2); }

ScoreFrame Jobs::frame(const Job& job) const {
  return {.batch = job.batch,
          .head = job.head,
          .query = job.row,
          .position = first_position(arguments_, job.batch, seq_q(job), seq_k(job)),
          .queries = arguments_.schedule.queries,
          .keys = arguments_.schedule.keys};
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
