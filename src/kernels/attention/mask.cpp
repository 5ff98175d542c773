// Sums of positions are arranged so that none overflows while each length is below 2^31.
#include "kernels/attention/mask.h"

#include <limits>

#include "kernels/attention/runs.h"
#include "kernels/tiling.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

constexpr double hidden = -std::numeric_limits<double>::infinity();

}  // namespace

AttentionMask::AttentionMask(const AttentionArguments& arguments, const Jobs& jobs, const Job& job)
    : with_(arguments),
      jobs_(jobs),
      job_(job),
      queries_(arguments.schedule.queries),
      keys_(arguments.schedule.keys),
      seq_q_(jobs.seq_q(job)),
      seq_k_(jobs.seq_k(job)),
      frame_(jobs.frame(job)),
      band_(arguments, frame_.position, seq_q_, seq_k_) {
  const AttentionProblem& problem = arguments.problem;
  const Value row_end = job.row + minimum(arguments.schedule.tile_queries(), seq_q_ - job.row);
  sinks_ = problem.sink_tokens ? clamp(band_.reach(row_end), 0, band_.near(arguments.sink_tokens)) : 0;
  sink_blocks_ = problem.sink_tokens ? tiles_over(sinks_, keys_) : 0;
  window_start_ = problem.sink_tokens ? maximum(band_.start(job.row), sinks_) : band_.start(job.row);
  blocks_ = sink_blocks_ + (maximum(band_.reach(row_end) - window_start_, 1) - 1) / keys_ + 1;
  begin_ = 0;
  end_ = blocks_;
  if (arguments.schedule.split_keys) {
    part_blocks_ = blocks_in_run(arguments, blocks_, jobs.most_parts(job));
    begin_ = job.part * part_blocks_;
    end_ = minimum(begin_ + part_blocks_, blocks_);
  }
  opening_ = end_ - 1;
  clear_begin_ = problem.left_window ? clamp(sink_blocks_ + tiles_over(band_.start(row_end - 1) - window_start_, keys_),
                                             begin_, opening_)
                                     : begin_;
  // Each row must see a key in a masked block, or the fast softmax has no reference for it. If the first row has none
  // on its left, its last key counts as cut.
  const Value clear_keys = band_.reach(job.row + 1) - window_start_ - where(clear_begin_ == 0, 1, 0);
  clear_end_ = problem.causal ? clamp(sink_blocks_ + clear_keys / keys_, clear_begin_, opening_) : opening_;
}

KeyBlock AttentionMask::open() {
  if (!with_.problem.needs_block_map()) return block(opening_);
  last_clear_ = -1;
  first_word_ = opening_ / blocks_in_word;
  for_range(begin_ / blocks_in_word, opening_ / blocks_in_word + 1, [&](const Value& word) {
    const auto last_of = [&](const Value& bits, const Value& otherwise) {
      return where(bits != 0, word * blocks_in_word + highest_bit(bits), otherwise);
    };
    const Value both = read_map(word);
    const Value clear = both >> wholly_seen & word_mask;
    opening_ = last_of(clear | (both & word_mask), opening_);
    last_clear_ = last_of(clear, last_clear_);
    first_word_ = where(both != 0, minimum(first_word_, word), first_word_);
  });
  return block(opening_);
}

KeyBlock AttentionMask::block(const Value& number) const {
  const Value in_window = window_start_ + (number - sink_blocks_) * keys_;
  const Value key = with_.problem.ends_on_a_block() ? minimum(in_window, seq_k_ - keys_) : in_window;
  if (!with_.problem.sink_tokens) return {key, in_window, seq_k_};
  const Value sink = number < sink_blocks_;
  return {where(sink, minimum(number * keys_, sinks_ - keys_), key), where(sink, number * keys_, in_window),
          where(sink, sinks_, seq_k_)};
}

void AttentionMask::for_each_masked(const Visit& visit) const {
  if (with_.problem.needs_block_map()) return for_each_mapped(partly_seen, visit);
  const Value on_the_right = with_.problem.causal ? opening_ - clear_end_ : 0;
  for_range(0, on_the_right + (clear_begin_ - begin_), [&](const Value& step) {
    const Value number = opening_ - 1 - step;
    visit(block(with_.problem.left_window ? where(step < on_the_right, number, step - on_the_right + begin_) : number));
  });
}

void AttentionMask::for_each_clear(const Visit& visit) const {
  if (with_.problem.needs_block_map()) return for_each_mapped(wholly_seen, visit);
  for_range(0, clear_end_ - clear_begin_, [&](const Value& step) { visit(block(clear_end_ - 1 - step)); });
}

/// Without the bits of other jobs' blocks.
Value AttentionMask::read_map(const Value& word) const {
  const Value both = element_of(with_.block_map, {job_.batch, job_.head / frame_.packed_heads, job_.tile, word});
  if (!with_.schedule.split_keys) return both;
  const auto below = [&](const Value& end) {
    return (Value(1) << clamp(end - word * blocks_in_word, 0, blocks_in_word)) - 1;
  };
  const Value own = below(end_) ^ below(begin_);
  return both & (own | own << wholly_seen);
}

void AttentionMask::for_each_mapped(int shift, const Visit& visit) const {
  const Value last = opening_ / blocks_in_word;
  for_range(first_word_, last + 1, [&](const Value& word) {
    // The last clear block counts as masked, so that every row has seen a key before the others come.
    const Value moved = where((word == last_clear_ / blocks_in_word) & (last_clear_ >= 0),
                              Value(1) << (last_clear_ & (blocks_in_word - 1)), 0);
    const Value bits =
        (read_map(word) >> shift ^ moved) & where(word == last, (Value(1) << opening_ % blocks_in_word) - 1, word_mask);
    for_each_block_in(word, bits, [&](const Value& number) { visit(block(number)); });
  });
}

AttentionMask::Columns AttentionMask::columns_seen(const KeyBlock& block) const {
  const AttentionProblem& problem = with_.problem;
  const Value rows = job_.row + frame_.query_steps();
  const auto column_of = [&](const Value& key) { return minimum(key, block.end) - block.key; };
  const Value end = column_of(band_.reach(rows + 1));
  if (problem.blocks_are_aligned()) return {Value(), end};
  const Value first = problem.sink_tokens ? where(block.begin < sinks_, 0, band_.start(rows)) : band_.start(rows);
  return {column_of(maximum(first, block.begin)), end};
}

/// Whether the rules may hide some of the block from each row.
Value AttentionMask::cut_rows(const KeyBlock& block) const {
  const auto [begin, end] = columns_seen(block);
  return broadcast(begin.defined() ? (end < keys_) | (begin > 0) : end < keys_, queries_, 1);
}

Value AttentionMask::seen_by_rule(const KeyBlock& block) const {
  const auto [begin, end] = columns_seen(block);
  const Value columns = lang::column_numbers(keys_);
  return begin.defined() ? (columns < end) & (columns >= begin) : columns < end;
}

Value AttentionMask::hide(const Value& scores, const KeyBlock& block) const {
  Value shown =
      with_.problem.needs_block_map() ? where(seen_by_user(with_, frame_, block.key), scores, hidden) : scores;
  if_any(cut_rows(block), [&] { shown = where(seen_by_rule(block), shown, hidden); });
  return shown;
}

Value AttentionMask::map_word(const Value& word) const {
  const Value first = word * blocks_in_word;
  const Value rows = jobs_.real_rows(job_);
  return map_word_from(first, blocks_, [&](const Value& number) -> SeenScores {
    const KeyBlock at = block(number);
    const Value by_row =
        row_sums(broadcast(where(seen_by_rule(at) & seen_by_user(with_, frame_, at.key), 1, 0), queries_, keys_));
    return {reduce(where(lang::row_numbers(queries_) < rows, by_row, 0), lang::Combine::add, 0), rows * keys_};
  });
}

}  // namespace warpkiln::kernels
