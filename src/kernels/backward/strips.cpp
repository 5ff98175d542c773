#include "kernels/backward/strips.h"

#include "kernels/attention/sequences.h"
#include "kernels/tiling.h"

namespace warpkiln::kernels {

using lang::Value;

Strips::Strips(const SweepArguments& arguments)
    : with_(arguments),
      ragged_(arguments.problem.ragged()),
      transposed_(arguments.sweep.transposed()),
      own_(transposed_ ? arguments.k : arguments.q),
      all_heads_(ragged_ ? own_.size(1) : own_.size(0) * own_.size(1)),
      in_head_(tiles_in_head(arguments, own_, arguments.schedule.rows)) {}

/// Under a causal mask the last queries and the first keys take longest.
Strip Strips::locate(const Value& ticket) const {
  const int splits = with_.sweep.splits();
  const auto [head, turn] = head_turn(ticket / splits, all_heads_, in_head_, with_.last_heads);
  Strip strip = numbered(head / own_.size(1), head % own_.size(1), transposed_ ? turn : in_head_ - 1 - turn);
  strip.column = ticket % splits * with_.schedule.width(with_.schedule.columns);
  return strip;
}

Strip Strips::numbered(const Value& batch, const Value& head, const Value& number) const {
  if (!ragged_) {
    Strip strip = from_row(batch, head, number * with_.schedule.rows);
    strip.number = number;
    return strip;
  }
  const Tokens queries{with_.q_starts, with_.q.size(2)};
  const Tokens keys{with_.k_starts, with_.k.size(2)};
  const SequenceTile found =
      find_sequence(transposed_ ? keys : queries, transposed_ ? queries : keys, number, with_.schedule.rows);
  return {.batch = found.batch,
          .head = head,
          .number = number,
          .row = found.row,
          .own = {found.end - found.length, found.length},
          .other = {found.other_start, found.other_length}};
}

Strip Strips::from_row(const Value& batch, const Value& head, const Value& row) const {
  const auto run_of = [&](const lang::GlobalTensor& starts, const lang::GlobalTensor& tensor) -> TokenRun {
    if (!ragged_) return {0, tensor.size(2)};
    const Tokens tokens{starts, tensor.size(2)};
    const Value start = tokens.start(batch);
    return {start, tokens.start(batch + 1, start) - start};
  };
  const TokenRun queries = run_of(with_.q_starts, with_.q);
  const TokenRun keys = run_of(with_.k_starts, with_.k);
  return {.batch = batch,
          .head = head,
          .row = row,
          .own = transposed_ ? keys : queries,
          .other = transposed_ ? queries : keys};
}

RowPlace Strips::rows_of(const Strip& strip, const TokenRun& run, const Value& head, const Value& row) const {
  return ragged_ ? RowPlace{0, head, run.start + row} : RowPlace{strip.batch, head, row};
}

RowPlace Strips::others(const Strip& strip, const Value& head, const Meeting& meeting) const {
  if (!ragged_) return {strip.batch, head, meeting.first};
  return {strip.other.start + meeting.begin, head, meeting.first - meeting.begin};
}

RowPlace Strips::output(const Strip& strip) const {
  if (!ragged_) return {strip.batch, strip.head, strip.row};
  return {strip.own.start + strip.own.length - 1, strip.head, own_.size(2) - strip.own.length + strip.row};
}

}  // namespace warpkiln::kernels
