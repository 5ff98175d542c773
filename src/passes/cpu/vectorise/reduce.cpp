#include "passes/cpu/vectorise/reduce.h"

#include <cstdint>
#include <limits>

#include "support/integers.h"

namespace warpkiln::passes::cpu {
namespace {

using ir::Opcode;
using ir::Value;
using ir::Values;

template <typename Integer>
std::int64_t loser(Opcode combine) {
  return combine == Opcode::minimum ? std::numeric_limits<Integer>::max() : std::numeric_limits<Integer>::min();
}

/// A vector that changes nothing it is combined with.
Value neutral(Loops& loops, Opcode combine, DType element) {
  const ir::Type type = loops.vector(held_as(element));
  const bool compares = combine == Opcode::minimum || combine == Opcode::maximum;
  if (numeric::is_float(element))
    return loops.constant(type, compares ? std::numeric_limits<double>::quiet_NaN() : -0.0);
  if (!compares) return loops.constant(type, 0);
  const std::int64_t value = element == DType::i64   ? loser<std::int64_t>(combine)
                             : element == DType::i32 ? loser<std::int32_t>(combine)
                                                     : loser<std::uint8_t>(combine);
  return loops.value(Opcode::constant, type, {}, {{"value", value}});
}

/// Combines `total` with every vector of a row.
Value combine_row(Loops& loops, Opcode combine, const ir::Type& source, const VectorAt& vector_at, const Index& row,
                  Value total) {
  const int columns = source.shape[1];
  return loops.repeat(divide_up(columns, loops.lanes()), {total}, [&](const Index& step, const Values& before) {
    const Index column = step * loops.lanes();
    const Value after = loops.apply(combine, {before[0], vector_at(row, column)});
    if (columns % loops.lanes() == 0) return Values{after};
    const Value left = loops.splat((Index(columns) - column).value(loops, DType::i32));
    const Value inside = loops.apply(Opcode::less, {loops.lane_numbers(), left});
    return Values{loops.apply(Opcode::select, {inside, after, before[0]})};
  })[0];
}

/// Combines the lanes that agree modulo `width`.
Value fold_lanes(Loops& loops, Opcode combine, Value vector, int width) {
  for (int distance = loops.lanes() / 2; distance >= width; distance /= 2) {
    vector = loops.apply(combine, {vector, loops.pick({vector}, [&](int lane) { return lane ^ distance; })});
  }
  return vector;
}

/// Each vector of the result is a combination of whole vectors of the source.
void reduce_vectors(Loops& loops, Opcode combine, const ir::Type& source, const VectorAt& vector_at,
                    const StoredTile& result) {
  const int lanes = loops.lanes();
  const int vectors = divide_up(result.columns, lanes);
  const bool down = result.rows != source.shape[0];
  const int parts = source.count() / (result.rows * result.columns);
  // Several totals at a time, so that none waits for its own last step.
  int together = 4;
  while (vectors % together != 0) --together;

  loops.repeat(result.rows, [&](const Index& row) {
    loops.repeat(vectors / together, [&](const Index& group) {
      const Index left = group * (together * lanes);
      const Values initial(together, neutral(loops, combine, source.element));
      const Values totals = loops.repeat(parts, initial, [&](const Index& part, const Values& before) {
        const Index part_row = down ? row + part * result.rows : row;
        const Index part_left = down ? left : left + part * result.columns;
        Values after;
        for (int index = 0; index < together; ++index) {
          after.push_back(loops.apply(combine, {before[index], vector_at(part_row, part_left + index * lanes)}));
        }
        return after;
      });
      const Index start = result.at(row, left);
      for (int index = 0; index < together; ++index) loops.write(result.buffer, start + index * lanes, totals[index]);
    });
  });
}

}  // namespace

void reduce(Loops& loops, Opcode combine, const ir::Type& source, const VectorAt& vector_at, const StoredTile& result) {
  const bool within_vectors = result.columns != source.shape[1] && loops.lanes() % result.columns == 0;
  if (!within_vectors) return reduce_vectors(loops, combine, source, vector_at, result);
  loops.fill(result, [&](const Index& row, const Index&) {
    const Value total = combine_row(loops, combine, source, vector_at, row, neutral(loops, combine, source.element));
    return fold_lanes(loops, combine, total, result.columns);
  });
}

Value any_true(Loops& loops, const ir::Type& source, const VectorAt& vector_at) {
  const Value none = neutral(loops, Opcode::bit_or, DType::boolean);
  const Value total = loops.repeat(source.shape[0], {none}, [&](const Index& row, const Values& before) {
    return Values{combine_row(loops, Opcode::bit_or, source, vector_at, row, before[0])};
  })[0];
  return loops.value(Opcode::pick, ir::scalar_type(DType::boolean), {fold_lanes(loops, Opcode::bit_or, total, 1)},
                     {{"indices", ir::Integers{0}}});
}

}  // namespace warpkiln::passes::cpu
