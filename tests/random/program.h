// A program grows from its stores backward: each tile is asked for by shape, and is a load or an op on further tiles.
// C++ leaves the order of a call's arguments open, so no call here has two arguments that throw dice.
#pragma once

#include <algorithm>
#include <deque>
#include <utility>

#include "lang/kernel.h"
#include "lang/skew.h"
#include "random/dice.h"
#include "random/tensors.h"

namespace warpkiln::test {

using lang::Value;

struct Tile {
  Value value;
  double bound = 0;  ///< No element's magnitude is larger.
};

struct Extents {
  int rows, columns;
};

inline constexpr int max_trips = 4;
inline constexpr int modulus = 13;
/// A product of two such tiles, or a few hundred of them summed, is still exact in f32.
inline constexpr double loose_bound = 4096;

/// All integers up to this are exact.
inline double exact_range(DType dtype) { return dtype == DType::bf16 ? 256 : dtype == DType::f16 ? 2048 : 0x1p24; }

/// Unlike clamping, a remainder keeps an error in sight.
inline Tile at_most(const Tile& tile, double bound) {
  if (tile.bound <= bound) return tile;
  return {convert(convert(tile.value, DType::i32) % modulus, DType::f32), modulus - 1};
}

inline Tile as(DType dtype, const Tile& tile, double bound = loose_bound) {
  const Tile small = at_most(tile, std::min(bound, exact_range(dtype)));
  return {convert(small.value, dtype), small.bound};
}

class Generator {
 public:
  Generator(Dice& dice, const lang::Team& team, Launch& launch) : dice_(dice), team_(team), launch_(launch) {
    for (int count = 0; count < 2; ++count) {
      launch_.scalars.push_back(dice_.one_in(6) ? 0 : dice_.between(1, max_trips));
      counts_.push_back(lang::scalar_argument(DType::i32));
    }
    for (int count = dice_.pick({0, 2, 4, 4}); count > 0; --count) {
      const int depth = dice_.between(1, 3);
      rings_.push_back({lang::ring(depth), depth});
    }
  }

  /// Blocks share out the jobs in one of three ways, and each job has its own slice of every output.
  void write_program() {
    launch_.blocks = dice_.between(1, 2);
    const int way = dice_.below(4);
    jobs_ = way < 2 ? launch_.blocks : dice_.between(1, 3);
    if (way < 2) return write_job(lang::block_index());
    if (way == 2) {
      const Value trips = (jobs_ - 1 - lang::block_index() + lang::block_count()) / lang::block_count();
      return for_range(0, trips,
                       [&](const Value& trip) { write_job(trip * lang::block_count() + lang::block_index()); });
    }
    launch_.arrays.push_back(dense_matrix(DType::i32, 1, 1));
    const lang::GlobalTensor counter = lang::tensor_argument(DType::i32, {1, 1});
    Value ticket = 0;
    const auto draw = [&] { lang::once([&] { ticket = atomic_add(counter, 0, 1); }); };
    draw();
    lang::while_loop([&] { return ticket < jobs_; },
                     [&] {
                       write_job(ticket);
                       draw();
                     });
  }

 private:
  struct RingUse {
    lang::Ring ring;
    int depth = 0;
    int bytes = 0;
    DType dtype{};
    bool taken = false;
  };

  using Maker = Tile (Generator::*)(Extents);

  void write_job(const Value& job) {
    job_ = job;
    position_ = job;
    for (int stores = dice_.pick({1, 1, 2}); stores > 0; --stores) {
      ops_left_ = dice_.between(2, 6);
      const Extents extents =
          dice_.one_in(8) ? Extents{any_extent(), any_extent()} : Extents{team_rows(), any_extent()};
      if (dice_.one_in(5)) {
        loop([&](const Value& trip) { write_store(extents, trip, max_trips); });
      } else {
        write_store(extents, 0, 1);
      }
      if (dice_.one_in(2)) forget_tiles();
    }
    forget_tiles();
    job_ = position_ = Value();
  }

  void write_store(Extents extents, const Value& slice, int slices) {
    const Tile tile = make(extents);
    const DType dtype = any_float();
    const Window window =
        random_window(dice_, launch_, Use::output, dtype, {jobs_, slices, extents.rows, extents.columns});
    const bool may_stage = window.row >= 0 && window.column >= 0;
    const lang::Route route = may_stage && dice_.one_in(2) ? lang::Route::staged : lang::Route::direct;
    store(window.tensor, any_place({job_, slice, window.row, window.column}), as(dtype, tile, 0x1p24).value, route);
  }

  // Choices.

  DType any_float() { return dice_.pick({DType::f32, DType::f16, DType::bf16}); }
  DType any_half() { return dice_.pick({DType::f16, DType::bf16}); }
  int team_rows() { return team_.warps * (team_.warps == 4 && dice_.one_in(5) ? 32 : 16); }
  int any_extent() { return dice_.one_in(5) ? dice_.pick({1, 4, 8, 24, 40}) : any_depth(); }
  int any_depth() { return dice_.pick({16, 16, 32, 32, 48, 64, 80}); }

  /// Now and then its rows are reordered, and some sent outside the tensor.
  lang::Place any_place(const lang::Coordinates& start) {
    if (!dice_.one_in(5)) return start;
    return {start, [swap = dice_.between(1, 7), gap = dice_.between(3, 9), turn = position_](lang::Coordinates row) {
              row.back() = where((row.back() + turn) % gap == 0, -1, row.back() ^ swap);
              return row;
            }};
  }

  /// A ring that no tile in scope came through, if there is one and shared memory has room.
  lang::Ring any_ring(Extents extents, DType dtype) {
    const int bytes = extents.rows * extents.columns * numeric::bytes(dtype);
    for (RingUse& use : rings_) {
      const int growth = std::max(bytes * use.depth - use.bytes, 0);
      if (use.taken || (use.bytes > 0 && use.dtype != dtype) || growth > ring_bytes_left_ || dice_.one_in(3)) continue;
      ring_bytes_left_ -= growth;
      use = {use.ring, use.depth, use.bytes + growth, dtype, true};
      return use.ring;
    }
    return {};
  }

  void forget_tiles() {
    known_.clear();
    for (RingUse& use : rings_) use.taken = false;
  }

  // Scopes.

  template <typename Body>
  void in_scope(const Body& body) {
    const std::size_t outside = known_.size();
    body();
    known_.resize(outside);
  }

  template <typename Body>
  void loop(const Body& body) {
    const Value trips = dice_.one_in(3) ? Value(dice_.between(1, max_trips)) : counts_[dice_.below(2)];
    const bool with_index = !dice_.one_in(4);
    const Value outside = position_;
    Value index = 0;
    const auto trip = [&](const Value& at) {
      position_ = outside + at;
      in_scope([&] { body(at); });
      position_ = outside;
    };
    ++loop_depth_;
    if (with_index) {
      const int begin = dice_.pick({0, 0, 1, -2});
      for_range(begin, trips + begin, [&](const Value& at) { trip(at - begin); });
    } else {
      lang::while_loop([&] { return index < trips; },
                       [&] {
                         trip(index);
                         index += 1;
                       });
    }
    --loop_depth_;
  }

  // Tiles.

  Tile make(Extents extents) {
    if (ops_left_ <= 0 || dice_.one_in(6)) return leaf(extents);
    --ops_left_;
    const auto maker = dice_.pick<Maker>({
        &Generator::product,
        &Generator::product,
        &Generator::product,
        &Generator::combination,
        &Generator::combination,
        &Generator::selection,
        &Generator::with_reduction,
        &Generator::with_reduction,
        &Generator::partial_reduction,
        &Generator::transposition,
        &Generator::conversion,
        &Generator::recurrence,
        &Generator::summed_products,
        &Generator::chained_products,
        &Generator::branch,
        &Generator::some_rows,
    });
    return known_.emplace_back((this->*maker)(extents));
  }

  Tile make_f32(Extents extents) { return as(DType::f32, make(extents)); }

  Tile leaf(Extents extents) {
    for (const Tile& tile : known_) {
      if (tile.value.rows() == extents.rows && tile.value.columns() == extents.columns && dice_.one_in(3)) return tile;
    }
    if (!dice_.one_in(6)) return known_.emplace_back(loaded(extents, any_float()));
    if (dice_.one_in(3)) return {lang::full(extents.rows, extents.columns, 2, any_float()), 2};
    const Value numbers = lang::row_numbers(extents.rows) * 3 + lang::column_numbers(extents.columns) + position_;
    return {convert(numbers % modulus, DType::f32), modulus - 1};
  }

  /// Loads that differ with their position, which soon lies outside the tensor.
  using Source = std::function<Value(const Value& position)>;

  Source source(Extents extents, DType dtype) {
    const bool transposed = dice_.one_in(3);
    if (transposed) std::swap(extents.rows, extents.columns);
    const int slices = dice_.between(0, 3);
    std::vector<int> sizes{extents.rows, extents.columns};
    if (slices > 0) sizes.insert(sizes.begin(), slices + 1);
    const Window window = random_window(dice_, launch_, Use::input, dtype, sizes);
    const lang::Ring ring = any_ring(extents, dtype);
    return [=, this](const Value& position) {
      const std::vector<Value> at = slices > 0 ? std::vector<Value>{position, window.row, window.column}
                                               : std::vector<Value>{position + window.row, window.column};
      const Value tile = load(window.tensor, any_place(at), extents.rows, extents.columns, ring);
      return transposed ? transpose(tile) : tile;
    };
  }

  Tile loaded(Extents extents, DType dtype) { return {source(extents, dtype)(position_), input_bound}; }

  Tile operand(Extents extents, DType dtype, int computed_one_in) {
    return dice_.one_in(computed_one_in) ? as(dtype, make(extents), 2 * modulus) : loaded(extents, dtype);
  }

  struct Factors {
    Value a, b;
    double bound;
  };

  Factors factors(Extents extents) {
    const int depth = dice_.one_in(10) ? any_extent() : any_depth();
    const DType dtype = dice_.one_in(16) ? DType::f32 : any_half();
    const Tile a = operand({extents.rows, depth}, dtype, 2);
    const Tile b = operand({depth, extents.columns}, dice_.one_in(16) ? any_float() : dtype, 5);
    return {dice_.one_in(5) ? in_registers(a.value) : a.value, b.value, a.bound * b.bound * depth};
  }

  /// A narrow type now and then, if it can hold `bound`.
  DType sum_type(double bound) {
    const DType dtype = any_float();
    return bound <= exact_range(dtype) ? dtype : DType::f32;
  }

  Tile product(Extents extents) {
    const auto [a, b, bound] = factors(extents);
    if (dice_.one_in(2)) return {dot(a, b, sum_type(bound)), bound};
    const Tile addend = make_f32(extents);
    return {dot(a, b, convert(addend.value, sum_type(bound + addend.bound))), bound + addend.bound};
  }

  Tile combine(const Tile& wide_left, const Tile& wide_right) {
    const int kind = dice_.below(6);
    const Tile left = at_most(wide_left, 2048);
    const Tile right = at_most(wide_right, 2048);
    const double bound = std::max(left.bound * right.bound, left.bound + right.bound) + (kind == 5 ? left.bound : 0);
    const DType dtype = sum_type(bound);
    const Value a = convert(left.value, dtype);
    const Value b = convert(right.value, dtype);
    switch (kind) {
      case 0: return {a + b, left.bound + right.bound};
      case 1: return {a - absolute(b), left.bound + right.bound};
      case 2: return {a * b, bound};
      case 3: return {minimum(a, b) - a, left.bound + right.bound};
      case 4: return {maximum(a, -b), std::max(left.bound, right.bound)};
      default: return {multiply_add(a, b, a), bound};
    }
  }

  Tile combination(Extents extents) {
    const Tile left = make(extents);
    return combine(left, make(extents));
  }

  Tile selection(Extents extents) {
    const Tile a = make_f32(extents);
    const Tile b = make_f32(extents);
    const Value diagonal = lang::column_numbers(extents.columns) <= lang::row_numbers(extents.rows) + position_;
    const Value chosen = dice_.one_in(2) ? a.value < 1.0 : dice_.one_in(2) ? diagonal : diagonal & (b.value != 0.0);
    return {where(chosen, a.value, b.value), std::max(a.bound, b.bound)};
  }

  Tile reduced(const Tile& tile, int axis, int extent) {
    const auto combine =
        dice_.pick({lang::Combine::add, lang::Combine::add, lang::Combine::minimum, lang::Combine::maximum});
    const Tile small = at_most(tile, loose_bound);
    const int terms = (axis == 0 ? tile.value.rows() : tile.value.columns()) / extent;
    const double bound = small.bound * (combine == lang::Combine::add ? terms : 1);
    return {reduce(convert(small.value, sum_type(bound)), combine, axis, extent), bound};
  }

  /// A tile combined with a row or a column, which is its own reduction or another tile's.
  Tile with_reduction(Extents extents) {
    const Tile tile = make(extents);
    const int axis = dice_.pick({0, 1, 1});
    if (dice_.one_in(2)) return combine(tile, reduced(tile, axis, 1));
    const Extents other = axis == 0 ? Extents{team_rows(), extents.columns} : Extents{extents.rows, any_extent()};
    return combine(tile, reduced(make(other), axis, 1));
  }

  Tile partial_reduction(Extents extents) {
    const int axis = extents.rows < 64 && dice_.one_in(2) ? 0 : 1;
    const int extent = axis == 0 ? extents.rows : extents.columns;
    if (extent > 48) return combination(extents);
    (axis == 0 ? extents.rows : extents.columns) =
        extent < 16 ? (extent == 1 || 16 % extent == 0 ? 32 : 2 * extent) : extent * dice_.between(2, 3);
    return reduced(make(extents), axis, extent);
  }

  Tile transposition(Extents extents) {
    const Tile tile = make({extents.columns, extents.rows});
    return {transpose(tile.value), tile.bound};
  }

  Tile conversion(Extents extents) {
    const Tile tile = make(extents);
    if (dice_.one_in(2)) return as(any_float(), tile);
    // An exact number rounds alike everywhere, to an integer that its own type holds.
    const Tile odd = as(DType::f32, tile, 64);
    return {convert(round_to(odd.value * 511.0, any_half()), DType::f32), odd.bound * 516};
  }

  Tile recurrence(Extents extents) {
    if (loop_depth_ >= 2) return combination(extents);
    const DType dtype = any_float();
    constexpr double bound = 2 * modulus;
    Value state = as(dtype, make(extents), bound).value;
    loop([&](const Value&) {
      const Tile old = known_.emplace_back(Tile{state, bound});
      state = as(dtype, combine(old, make(extents)), bound).value;
    });
    return {state, bound};
  }

  Tile summed_products(Extents extents) {
    if (loop_depth_ >= 2) return product(extents);
    Tile sum = dice_.one_in(2) ? make_f32(extents) : Tile{lang::full(extents.rows, extents.columns, 0), 0};
    loop([&](const Value&) {
      const auto [a, b, bound] = factors(extents);
      sum = {dot(a, b, sum.value), sum.bound + max_trips * bound};
    });
    return sum;
  }

  /// A loop in which one dot feeds the next, with or without skew.
  Tile chained_products(Extents extents) {
    if (loop_depth_ >= 2) return product(extents);
    const DType dtype = any_half();
    const int depth = any_depth();
    const int middle = any_depth();
    Value first = operand({extents.rows, depth}, dtype, 4).value;
    if (dice_.one_in(3)) first = in_registers(first);
    const Source second = source({depth, middle}, dtype);
    const Source third = source({middle, extents.columns}, dtype);
    const bool rescales = dice_.one_in(2);

    Value sum = lang::full(extents.rows, extents.columns, 0);
    Value link;
    Value linked_at;
    const lang::Skew skew(!dice_.one_in(3), [&] { sum = dot(link, third(linked_at), sum); });
    const auto step = [&](const Value& position, bool is_first) {
      const Value front = dot(first, second(position));
      if (!is_first) skew.after_front();
      const Value largest = row_maxima(front);
      link = as(dtype, {front - largest, 0x1p24}).value;
      if (rescales) if_any(largest > 40.0, [&] { sum *= where(largest > 40.0, -1.0, 1.0); });
      linked_at = position;
      skew.after_middle();
    };
    step(position_, true);
    loop([&](const Value&) { step(position_ + 1, false); });
    skew.drain();
    return {sum, (max_trips + 1.0) * middle * modulus * input_bound};
  }

  Tile branch(Extents extents) {
    const Value condition = (position_ + counts_[dice_.below(2)]) % 2 == 0;
    const DType dtype = any_float();
    Tile result = as(dtype, leaf(extents));
    const auto assign = [&] {
      in_scope([&] {
        const Tile tile = as(dtype, make(extents));
        result = {tile.value, std::max(result.bound, tile.bound)};
      });
    };
    if_then(condition, assign, dice_.one_in(2) ? lang::Body(assign) : lang::Body());
    return result;
  }

  Tile some_rows(Extents extents) {
    Tile tile = make_f32(extents);
    const Value chosen = make_f32({extents.rows, 1}).value == 2.0;
    if_any(chosen, [&] { tile.value = where(chosen, 1.0 - tile.value, tile.value); });
    return {tile.value, tile.bound + 1};
  }

  Dice& dice_;
  lang::Team team_;
  Launch& launch_;

  std::deque<Value> counts_;
  std::vector<RingUse> rings_;
  int ring_bytes_left_ = 40 << 10;
  int jobs_ = 1;
  Value job_;
  Value position_;          ///< The job plus the indices of the loops around.
  std::deque<Tile> known_;  ///< In scope. A deque, since moving a `Value` would hide it from the loops around.
  int ops_left_ = 0;
  int loop_depth_ = 0;
};

struct Program {
  ir::Kernel kernel;
  Launch launch;
};

/// A tile program with its schedule and data. All its values are integers that their types hold exactly, so every order
/// of summation gives the same bits, and so does keeping more precision than was asked for.
inline Program random_program(unsigned seed) {
  Dice dice(seed);
  lang::Team team{.warps = dice.pick({4, 4, 4, 8, 8, 12}), .producer_warps = dice.pick({0, 4})};
  team.ping_pong = team.warps > 4 && dice.one_in(2);
  Dice timing(~seed);
  const lang::Overlap overlap{timing.one_in(2), timing.one_in(2), timing.pick({0, 1, 3}), timing.one_in(2),
                              timing.one_in(2)};
  Program program;
  const auto write = [&] { Generator(dice, team, program.launch).write_program(); };
  program.kernel = lang::build_kernel("random", team, write, {overlap});
  return program;
}

}  // namespace warpkiln::test
