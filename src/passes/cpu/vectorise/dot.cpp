#include "passes/cpu/vectorise/dot.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "support/integers.h"

namespace warpkiln::passes::cpu {
namespace {

using ir::Opcode;
using ir::Value;
using ir::Values;

/// The part of the result whose sums stay in registers for the whole depth.
struct RegisterBlock {
  int rows = 1;
  int vectors = 1;
};

/// Of one step in depth, in multiply-adds.
double step_cost(RegisterBlock block) {
  constexpr int in_flight = 8;  // Two units, each four cycles deep.
  constexpr double read_cost = 0.25;
  if (block.rows == 0 || block.vectors == 0) return 0;
  const int reads = block.rows + block.vectors;
  return std::max({block.rows * block.vectors, reads, in_flight}) + read_cost * (reads + 1);
}

double cost(RegisterBlock block, int rows, int vectors) {
  // Blocks of a second size are more code for the host's compiler, so they have to earn their place.
  constexpr double remainder_penalty = 1.03;
  const auto strip_cost = [&](int width) {
    const int whole_blocks = rows / block.rows;
    return whole_blocks * step_cost({block.rows, width}) + step_cost({rows % block.rows, width});
  };
  const int whole_strips = vectors / block.vectors;
  double total = whole_strips * strip_cost(block.vectors) + strip_cost(vectors % block.vectors);
  if (rows % block.rows != 0) total *= remainder_penalty;
  if (vectors % block.vectors != 0) total *= remainder_penalty;
  return total;
}

RegisterBlock choose_block(int rows, int vectors, const target::Target& target) {
  // Beside the sums: a row of b, an element of a, and a product unless it is fused.
  const int spare = target.fused_multiply_add ? 1 : 2;
  RegisterBlock best;
  for (int width = 1; width <= vectors; ++width) {
    for (int height = 1; height <= rows && (height + 1) * width + spare <= target.registers; ++height) {
      if (cost({height, width}, rows, vectors) < cost(best, rows, vectors)) best = {height, width};
    }
  }
  return best;
}

Value add_product(Loops& loops, Value a, Value b, Value sum) {
  if (loops.target().fused_multiply_add) return loops.apply(Opcode::multiply_add, {a, b, sum});
  return loops.apply(Opcode::add, {loops.apply(Opcode::multiply, {a, b}), sum});
}

/// Each step in depth adds the outer product of a column of a and a row of b.
void multiply_block(Loops& loops, const Dot& dot, const Index& top, const Index& left, RegisterBlock block) {
  const int lanes = loops.lanes();
  Values initial;
  for (int row = 0; row < block.rows; ++row) {
    for (int vector = 0; vector < block.vectors; ++vector) {
      initial.push_back(dot.initial(top + row, left + vector * lanes));
    }
  }
  const Values sums = loops.repeat(dot.a.columns, initial, [&](const Index& depth, const Values& before) {
    const Index a_start = dot.a.at(top, depth);
    const Index b_start = dot.b.at(depth, left);
    Values b_row;
    for (int vector = 0; vector < block.vectors; ++vector) {
      b_row.push_back(loops.hold_vector(dot.b.buffer, b_start + vector * lanes));
    }
    Values after;
    for (int row = 0; row < block.rows; ++row) {
      const Value a = loops.splat(loops.read_scalar(dot.a.buffer, a_start + dot.a.at(row, 0)));
      for (const Value b : b_row) after.push_back(add_product(loops, a, b, before[after.size()]));
    }
    return after;
  });
  const Index start = dot.result.at(top, left);
  for (int index = 0; index < length(sums); ++index) {
    loops.write(dot.result.buffer, start + dot.result.at(index / block.vectors, index % block.vectors * lanes),
                sums[index]);
  }
}

/// Rows go in the inner loop, so that a strip of b stays in the nearest cache.
void multiply_by_outer_products(Loops& loops, const Dot& dot) {
  const int rows = dot.result.rows;
  const int vectors = divide_up(dot.result.columns, loops.lanes());
  const RegisterBlock block = choose_block(rows, vectors, loops.target());
  const int strips = vectors / block.vectors;
  const int blocks = rows / block.rows;

  const auto multiply_strip = [&](const Index& strip, int width) {
    const Index left = strip * (block.vectors * loops.lanes());
    loops.repeat(blocks, [&](const Index& step) {
      if (width == block.vectors) dot.meanwhile(strip * blocks + step, strips * blocks);
      multiply_block(loops, dot, step * block.rows, left, {block.rows, width});
    });
    if (rows % block.rows != 0) multiply_block(loops, dot, blocks * block.rows, left, {rows % block.rows, width});
  };
  loops.repeat(strips, [&](const Index& strip) { multiply_strip(strip, block.vectors); });
  if (vectors % block.vectors != 0) multiply_strip(strips, vectors % block.vectors);
}

/// Lane i of the result is the sum of the lanes of vector i. There are as many vectors as lanes.
Value sum_each(Loops& loops, Values vectors) {
  while (vectors.size() > 1) {
    Values halved;
    for (int index = 0; index < length(vectors); index += 2) {
      const Values pair{vectors[index], vectors[index + 1]};
      halved.push_back(loops.apply(Opcode::add, {loops.pick(pair, [](int lane) { return 2 * lane; }),
                                                 loops.pick(pair, [](int lane) { return 2 * lane + 1; })}));
    }
    vectors = std::move(halved);
  }
  return vectors[0];
}

/// The products of a row of a with `count` columns of b, one in each lane.
Value inner_products(Loops& loops, const Dot& dot, const Index& row, const Index& left, int count) {
  const int lanes = loops.lanes();
  const Value zero = loops.constant(loops.vector(DType::f32), 0);
  Values sums = loops.repeat(dot.a.columns / lanes, Values(count, zero), [&](const Index& step, const Values& before) {
    const Index depth = step * lanes;
    const Value a = loops.read_vector(dot.a.buffer, dot.a.at(row, depth));
    const Index b_start = dot.b.at(depth, left);
    Values after;
    for (int column = 0; column < count; ++column) {
      const Value b = loops.read_vector(dot.b.buffer, b_start + dot.b.at(0, column));
      after.push_back(add_product(loops, a, b, before[column]));
    }
    return after;
  });
  sums.resize(lanes, zero);
  return sum_each(loops, sums);
}

/// The same with a computed b. There are too few rows and strips to spread other work over, so the depth is cut up too.
Value computed_products(Loops& loops, const Dot& dot, const ComputedFactor& b, const Index& row, const Index& left,
                        int count, const std::function<void(const Index&, int)>& meanwhile) {
  const int lanes = loops.lanes();
  const int steps = dot.a.columns / b.run;
  const int parts = std::gcd(steps, 16);
  const auto add_run = [&](const Index& step, Values sums) {
    Values a;
    for (int first = 0; first < b.run; first += lanes) {
      a.push_back(loops.pick({loops.read_vector(dot.a.buffer, dot.a.at(row, step * b.run + first))}, b.order));
    }
    for (int column = 0; column < count; ++column) {
      const Values vectors = b.vectors(step, left + column);
      for (int at = 0; at < length(a); ++at) sums[column] = add_product(loops, a[at], vectors[at], sums[column]);
    }
    return sums;
  };
  const Value zero = loops.constant(loops.vector(DType::f32), 0);
  Values sums = loops.repeat(parts, Values(count, zero), [&](const Index& part, const Values& so_far) {
    meanwhile(part, parts);
    return loops.repeat(steps / parts, so_far, [&](const Index& step, const Values& before) {
      return add_run(part * (steps / parts) + step, before);
    });
  });
  sums.resize(lanes, zero);
  return sum_each(loops, sums);
}

void multiply_by_inner_products(Loops& loops, const Dot& dot) {
  const int lanes = loops.lanes();
  const int rows = dot.result.rows;
  const int strips = dot.result.columns / lanes;
  const auto multiply_strip = [&](const Index& strip, int count) {
    const Index left = strip * lanes;
    loops.repeat(rows, [&](const Index& row) {
      const auto meanwhile = [&](const Index& part, int parts) {
        if (count == lanes) dot.meanwhile((strip * rows + row) * parts + part, strips * rows * parts);
      };
      if (!dot.computed_b) meanwhile(0, 1);
      const Value products = dot.computed_b
                                 ? computed_products(loops, dot, *dot.computed_b, row, left, count, meanwhile)
                                 : inner_products(loops, dot, row, left, count);
      const Value sums = loops.apply(Opcode::add, {products, dot.initial(row, left)});
      loops.write(dot.result.buffer, dot.result.at(row, left), sums);
    });
  };
  loops.repeat(strips, [&](const Index& strip) { multiply_strip(strip, lanes); });
  if (dot.result.columns % lanes != 0) multiply_strip(strips, dot.result.columns % lanes);
}

}  // namespace

void multiply(Loops& loops, const Dot& dot) {
  if (dot.computed_b || dot.b.column_major) {
    multiply_by_inner_products(loops, dot);
  } else {
    multiply_by_outer_products(loops, dot);
  }
}

}  // namespace warpkiln::passes::cpu
