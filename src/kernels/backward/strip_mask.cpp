#include "kernels/backward/strip_mask.h"

#include "kernels/backward/row_terms.h"
#include "kernels/tiling.h"

namespace warpkiln::kernels {

using lang::Value;

StripMask::StripMask(const SweepArguments& arguments, const Strip& strip)
    : with_(arguments),
      strip_(strip),
      transposed_(arguments.sweep.transposed()),
      rows_(arguments.schedule.rows),
      step_(arguments.schedule.step),
      seq_q_((transposed_ ? strip.other : strip.own).length),
      seq_k_((transposed_ ? strip.own : strip.other).length),
      position_(first_position(arguments, strip.batch, seq_q_, seq_k_)),
      band_(arguments, position_, seq_q_, seq_k_),
      sinks_(arguments.problem.sink_tokens ? band_.near(arguments.sink_tokens) : 0) {
  if (transposed_) band_ = band_.transposed();
  const Value row_end = strip.row + minimum(rows_, strip.own.length - strip.row);
  band_begin_ = band_.start(strip.row);
  band_end_ = band_.reach(row_end);
  sinks_met_ = 0;
  if (with_.problem.sink_tokens && transposed_) {
    band_end_ = where(strip.row < sinks_, seq_q_, band_end_);
  } else if (with_.problem.sink_tokens) {
    sinks_met_ = clamp(band_end_, 0, sinks_);
    band_begin_ = maximum(band_begin_, sinks_met_);
  }
  if (transposed_) band_begin_ = band_begin_ & -row_terms_alignment;

  sink_meetings_ = tiles_over(sinks_met_, step_);
  meetings_ = sink_meetings_ + tiles_over(band_end_ - band_begin_, step_);
  clear_begin_ = minimum(sink_meetings_ + tiles_over(band_.start(row_end - 1) - band_begin_, step_), meetings_);
  clear_end_ = clamp(sink_meetings_ + (band_.reach(strip.row + 1) - band_begin_) / step_, clear_begin_, meetings_);
  // Rows past the last key would count in a share of dQ.
  if (with_.sweep.shares_d_q()) clear_end_ = where(row_end - strip.row < rows_, clear_begin_, clear_end_);
}

Meeting StripMask::meeting(const Value& number) const {
  const Value& length = strip_.other.length;
  const Value begin = band_begin_ + (number - sink_meetings_) * step_;
  const Value first = with_.problem.ragged() ? minimum(begin, length - step_) : begin;
  if (transposed_ || !with_.problem.sink_tokens) return {first, begin, length};
  const Value sink = number < sink_meetings_;
  return {where(sink, minimum(number * step_, sinks_met_ - step_), first), where(sink, number * step_, begin),
          where(sink, sinks_met_, length)};
}

void StripMask::for_each_masked(const Value& head, const Visit& visit) const {
  if (with_.sweep.needs_map()) return for_each_mapped(head, partly_seen, visit);
  const Value clear = clear_end_ - clear_begin_;
  for_range(0, meetings_ - clear,
            [&](const Value& turn) { visit(meeting(where(turn < clear_begin_, turn, turn + clear))); });
}

void StripMask::for_each_clear(const Value& head, const Visit& visit) const {
  if (with_.sweep.needs_map()) return for_each_mapped(head, wholly_seen, visit);
  for_range(clear_begin_, clear_end_, [&](const Value& number) { visit(meeting(number)); });
}

void StripMask::for_each_mapped(const Value& head, int shift, const Visit& visit) const {
  for_range(0, map_words(), [&](const Value& word) {
    const Value both = element_of(with_.block_map, {strip_.batch, head, strip_.number, word});
    for_each_block_in(word, both >> shift & word_mask, [&](const Value& number) { visit(meeting(number)); });
  });
}

Value StripMask::may_see(const Meeting& meeting) const {
  const Value in_band = (meeting.first < band_end_) & (band_begin_ - meeting.first < step_);
  return (in_band | (meeting.first < sinks_met_)) & (strip_.row < strip_.own.length);
}

ScoreFrame StripMask::frame(const Value& head, const Value& first) const {
  return {.batch = strip_.batch,
          .head = head,
          .query = transposed_ ? first : strip_.row,
          .position = position_,
          .queries = transposed_ ? step_ : rows_,
          .keys = transposed_ ? rows_ : step_,
          .transposed = transposed_};
}

Value StripMask::seen(const Value& head, const Meeting& meeting) const {
  const AttentionProblem& problem = with_.problem;
  const Value rows = strip_.row + lang::row_numbers(rows_);
  const Value columns = lang::column_numbers(step_);
  const auto column_of = [&](const Value& other) { return clamp(other, meeting.begin, meeting.end) - meeting.first; };

  Value end = band_.reach(rows + 1);
  if (problem.sink_tokens && transposed_) end = where(rows < sinks_, seq_q_, end);
  Value shown = columns < column_of(where(lang::row_numbers(rows_) < strip_.own.length - strip_.row, end, 0));
  if (problem.sink_tokens && !transposed_) {
    const Value among_sinks = (columns >= column_of(0)) & (columns < column_of(sinks_));
    shown = shown & (among_sinks | (columns >= column_of(band_.start(rows))));
  } else if (problem.ragged() || (transposed_ ? problem.causal : problem.left_window)) {
    shown = shown & (columns >= column_of(band_.start(rows)));
  }
  return problem.needs_block_map() ? shown & seen_by_user(with_, frame(head, meeting.first), key(meeting)) : shown;
}

Value StripMask::map_word(const Value& head, const Value& word) const {
  const Value first = word * blocks_in_word;
  const Value all = minimum(strip_.own.length - strip_.row, rows_) * step_;
  return map_word_from(first, meetings_, [&](const Value& number) -> SeenScores {
    return {reduce(row_sums(where(seen(head, meeting(number)), 1, 0)), lang::Combine::add, 0), all};
  });
}

}  // namespace warpkiln::kernels
