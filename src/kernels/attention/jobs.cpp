#include "kernels/attention/jobs.h"

#include "kernels/attention/pages.h"
#include "kernels/attention/sequences.h"
#include "kernels/tiling.h"

namespace warpkiln::kernels {

using lang::Coordinates;
using lang::Place;
using lang::Value;

Jobs::Jobs(const AttentionArguments& arguments)
    : with_(arguments),
      heads_(with_.q.size(1) / packed_),
      all_heads_(with_.q.size(0) * heads_),
      tiles_(tiles_in_head(with_, with_.q, queries_)),
      parts_(with_.schedule.split_keys && !has_part_list(problem_, with_.schedule) ? with_.part_outs.size(1) : 1) {}

/// The last rows go first: under a causal mask they take longest.
Job Jobs::locate(const Tickets::Ticket& ticket) const {
  const auto [head, turn] = head_turn(ticket.number / splits_ / parts_, all_heads_, tiles_, with_.last_heads);
  Value batch = head / heads_;
  Value own_head = head % heads_;
  if (problem_.bias && problem_.bias->per_query && !problem_.ragged()) {
    // A head's bias is far larger than its keys, so the sequences that share one go together.
    const Value shared = (with_.bias.size(0) == 1) & (with_.bias.size(1) > 1);
    batch = where(shared, head % with_.q.size(0), batch);
    own_head = where(shared, head / with_.q.size(0), own_head);
  }
  Job job = at(batch, own_head * packed_, tiles_ - 1 - turn);
  job.ticket = ticket;
  job.column = first_column(ticket.number);
  if (with_.schedule.split_keys) job.part = ticket.number / splits_ % parts_;
  return job;
}

Job Jobs::at(const Value& batch, const Value& head, const Value& tile) const {
  Job job{.batch = batch,
          .kv_head = head / (with_.q.size(1) / with_.k.size(1)),
          .head = head,
          .tile = tile,
          .row = tile * queries_};
  if (!problem_.ragged()) {
    if (problem_.kv_lengths) job.seq_k = cached_keys(batch);
    return job;
  }
  const Tokens queries{with_.q_starts, with_.q.size(2)};
  const SequenceTile found = problem_.k_starts
                                 ? find_sequence(queries, {with_.k_starts, with_.k.size(2)}, tile, queries_)
                                 : find_sequence(queries, tile, queries_);
  job.batch = found.batch;
  job.row = found.row;
  job.q_end = found.end;
  job.seq_q = found.length;
  if (problem_.k_starts) job.k_start = found.other_start;
  job.seq_k = problem_.k_starts ? found.other_length : where(found.is_spare, 0, cached_keys(found.batch));
  return job;
}

Value Jobs::first_column(const Value& number) const {
  return number % splits_ * value_columns(problem_, with_.schedule);
}

Job Jobs::idle() const { return {.batch = problem_.ragged() ? Value(0) : with_.q.size(0)}; }

/// Lengths come from the device unchecked, so they are held within the cache.
Value Jobs::cached_keys(const Value& batch) const {
  const Value room = problem_.page_table ? with_.k.size(2) * with_.page_table.size(1) : with_.k.size(2);
  return problem_.kv_lengths ? convert(clamp(element_of(with_.kv_lengths, {batch}), 0, room), DType::i32) : room;
}

Value Jobs::seq_q(const Job& job) const { return problem_.ragged() ? job.seq_q : with_.q.size(2); }

Value Jobs::seq_k(const Job& job) const {
  return problem_.ragged() || problem_.kv_lengths ? job.seq_k : cached_keys(job.batch);
}

Value Jobs::real_rows(const Job& job) const { return clamp(seq_q(job) - job.row, 0, queries_) * packed_; }

ScoreFrame Jobs::frame(const Job& job) const {
  return {.batch = job.batch,
          .head = job.head,
          .query = job.row,
          .position = first_position(with_, job.batch, seq_q(job), seq_k(job)),
          .queries = with_.schedule.queries,
          .keys = with_.schedule.keys,
          .packed_heads = packed_};
}

Value Jobs::most_parts(const Job& job) const {
  const Value room = with_.part_outs.size(1);
  return problem_.ragged() ? where(job.seq_q <= with_.part_outs.size(2) / packed_, room, 1) : room;
}

/// Of a ragged batch, only sequences of one tile have a slot.
Value Jobs::slot_of(const Job& job) const {
  const Value head = job.batch * heads_ + job.head / packed_;
  return problem_.ragged() ? head : head * tiles_ + job.tile;
}

Job Jobs::in_slot(const Value& slot) const {
  const Value head = problem_.ragged() ? slot : slot / tiles_;
  const Value batch = head / heads_;
  const Value tile = problem_.ragged() ? first_tile({with_.q_starts, with_.q.size(2)}, batch, queries_) : slot % tiles_;
  return at(batch, head % heads_ * packed_, tile);
}

/// That of an idle job stays past the end.
Value Jobs::kv_batch(const Job& job) const { return problem_.shared_kv ? job.batch / with_.q.size(0) : job.batch; }

Place Jobs::with_packed_heads(const Coordinates& start) const {
  if (packed_ == 1) return start;
  return {start, [first = start[2], packed = packed_, queries = queries_](const Coordinates& row) -> Coordinates {
            const Value query = (row[2] - first) / packed;
            return {row[0], where(query < queries, row[1] + (row[2] - first) % packed, -1), first + query};
          }};
}

Place Jobs::in_cache(const Job& job, const KeyBlock& block, const Value& column) const {
  const auto find_row = [table = with_.page_table, page_size = with_.k.size(2), block](const Coordinates& row) {
    const Coordinates kept{where((row[2] >= block.begin) & (row[2] < block.end), row[0], -1), row[1], row[2]};
    return table.defined() ? in_pages(table, page_size, kept) : kept;
  };
  return {{job.batch, job.kv_head, block.key, column}, find_row};
}

Value Jobs::shift(const Job& job) const {
  return with_.schedule.shift_odd_heads ? (job.kv_head & 1) * -half_sector : 0;
}

Place Jobs::in_q(const Job& job) const {
  if (problem_.ragged()) return with_packed_heads({0, job.head, job.q_end - job.seq_q + job.row, shift(job)});
  return with_packed_heads({job.batch, job.head, job.row, shift(job)});
}

Place Jobs::in_k(const Job& job, const KeyBlock& block) const {
  if (problem_.page_table) return in_cache(job, block, 0);
  if (problem_.k_starts) return {0, job.kv_head, job.k_start + block.key, shift(job)};
  return {kv_batch(job), job.kv_head, block.key, shift(job)};
}

Place Jobs::in_v(const Job& job, const KeyBlock& block) const {
  if (problem_.finds_values()) return in_cache(job, block, column(job));
  if (problem_.k_starts) return {job.k_start + block.begin, job.kv_head, block.key - block.begin, column(job)};
  if (problem_.v_column_major) return {kv_batch(job), job.kv_head, column(job), block.key};
  return {kv_batch(job), job.kv_head, block.key, column(job)};
}

Place Jobs::in_results(const Job& job, const Value& column) const {
  if (!problem_.ragged()) return with_packed_heads({job.batch, job.head, job.row, column});
  // A sequence that ends at 0 has no rows, so any view will do, but a staged store takes no negative coordinate.
  return with_packed_heads({maximum(job.q_end - 1, 0), job.head, with_.q.size(2) - job.seq_q + job.row, column});
}

}  // namespace warpkiln::kernels
