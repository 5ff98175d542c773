#include "kernels/attention/score_frame.h"

namespace warpkiln::kernels {

using lang::Value;

Value ScoreFrame::heads() const { return packed_heads > 1 ? head + lang::row_numbers(queries) % packed_heads : head; }

Value ScoreFrame::query_steps() const {
  if (packed_heads > 1) return lang::row_numbers(queries) / packed_heads;
  return transposed ? lang::column_numbers(queries) : lang::row_numbers(queries);
}

Value ScoreFrame::key_steps() const { return transposed ? lang::row_numbers(keys) : lang::column_numbers(keys); }

Value first_position(const ScoreArguments& arguments, const Value& batch, const Value& seq_q, const Value& seq_k) {
  Value position = arguments.diagonal + arguments.from_the_end * (seq_k - seq_q);
  if (arguments.problem.q_offsets) {
    const Value far = convert(Value(1), DType::i64) << 40;  // Beyond every key, and short of overflow.
    position += clamp(element_of(arguments.q_offsets, {batch}), -far, far);
  }
  return position;
}

Value load_scores(const lang::GlobalTensor& tensor, const ScoreTensor& kind, const ScoreFrame& frame, const Value& key,
                  lang::Ring through) {
  const Value batch = spread(tensor, 0, frame.batch);
  if (frame.packed_heads > 1) {
    const auto find_row = [&](const lang::Coordinates& row) -> lang::Coordinates {
      return {batch, spread(tensor, 1, frame.head + row[2] % frame.packed_heads),
              kind.per_query ? frame.query + row[2] / frame.packed_heads : 0};
    };
    return load(tensor, lang::Place({0, 0, 0, key}, find_row), frame.queries, frame.keys, through);
  }
  const Value head = spread(tensor, 1, frame.head);
  const Value query = kind.per_query ? frame.query : 0;
  const int queries = kind.per_query ? frame.queries : 1;
  return frame.transposed ? load(tensor, {batch, head, key, query}, frame.keys, queries, through)
                          : load(tensor, {batch, head, query, key}, queries, frame.keys, through);
}

Formula::Inputs formula_inputs(const ScoreFrame& frame, const Value& key) {
  return {.batch = frame.batch,
          .head = frame.heads(),
          .query = frame.query + frame.query_steps(),
          .key = key + frame.key_steps()};
}

Value seen_by_user(const ScoreArguments& arguments, const ScoreFrame& frame, const Value& key) {
  const auto from_tensor = [&] { return load_scores(arguments.mask, *arguments.problem.mask, frame, key); };
  if (!arguments.mask_mod) return from_tensor();
  const Value from_formula = arguments.mask_mod(formula_inputs(frame, key));
  return arguments.problem.mask ? from_formula & from_tensor() : from_formula;
}

}  // namespace warpkiln::kernels
