#include <algorithm>
#include <array>

#include "ir/verify_op.h"
#include "support/error.h"

namespace warpkiln::ir {
namespace {

bool is_integer(DType element) { return !numeric::is_float(element) && element != DType::boolean; }

bool same_layout(const Type& first, const Type& second) {
  return first.layout == second.layout ||
         (first.layout && second.layout && layout::equivalent(*first.layout, *second.layout));
}

bool same_elements(const Type& first, const Type& second) {
  return first.element == second.element && first.shape == second.shape;
}

bool is_tile_or_shared(const Type& type) { return type.is_tile() || type.kind == Kind::shared; }

// Element by element.

void check_constant(const CheckedOp& checked) {
  checked.expect_counts(0, 1);
  const Type& type = checked.result();
  const Attributes& attributes = checked.op.attributes;
  expect(type.kind == Kind::value, "the result must be a scalar, a vector or a tile");
  if (attributes.has("values")) {
    expect(type.is_vector() && !numeric::is_float(type.element) && length(checked.integers("values")) == type.count(),
           "`values` must give each element of an integer vector");
  } else if (numeric::is_float(type.element)) {
    expect(std::get_if<double>(attributes.find("value")) != nullptr, "a float's `value` must be a real number");
  } else {
    expect(std::get_if<std::int64_t>(attributes.find("value")) != nullptr, "an integer's `value` must be an integer");
  }
}

/// Returns the element type that the operands from `first_alike` on have in common.
DType check_elementwise(const CheckedOp& checked, int operands, int first_alike = 0) {
  checked.expect_counts(operands, 1);
  const Type& result = checked.result();
  const DType element = checked.operand(first_alike).element;
  for (int index = 0; index < operands; ++index) {
    const Type& operand = checked.operand(index);
    expect(operand.kind == Kind::value && result.kind == Kind::value,
           "the op takes and gives scalars, vectors or tiles");
    expect(operand.shape == result.shape, "the operands must have the result's shape");
    expect(same_layout(operand, result), "the operands must have the result's layout");
    expect(index < first_alike || operand.element == element, "the operands must have one element type");
  }
  return element;
}

DType check_arithmetic(const CheckedOp& checked, int operands, int first_alike = 0) {
  const DType element = check_elementwise(checked, operands, first_alike);
  expect(checked.result().element == element, "the result must have the operands' element type");
  return element;
}

// Control.

using ValueSpan = std::span<const Value>;

ValueSpan yielded(const Block& region) { return region.ops.back().operands; }

bool same_types(const Kernel& kernel, ValueSpan first, ValueSpan second) {
  return std::equal(first.begin(), first.end(), second.begin(), second.end(),
                    [&](Value a, Value b) { return kernel.type(a) == kernel.type(b); });
}

bool starts_with_scalar(const Kernel& kernel, ValueSpan values, DType element) {
  return !values.empty() && kernel.type(values[0]) == scalar_type(element);
}

void expect_scalars(const Kernel& kernel, ValueSpan values) {
  for (const Value value : values) expect(kernel.type(value).is_scalar(), "only scalars may be handed on");
}

void check_carried(const CheckedOp& checked, ValueSpan initial, ValueSpan arguments, ValueSpan next) {
  const Values& results = checked.op.results;
  expect(same_types(checked.kernel, initial, results), "the initial values must have the results' types");
  expect(same_types(checked.kernel, arguments, results), "the carried values must have the results' types");
  expect(same_types(checked.kernel, next, results), "the yielded values must have the results' types");
}

void check_for_range(const CheckedOp& checked) {
  const Op& op = checked.op;
  checked.expect_counts(2 + length(op.results), length(op.results), 1);
  checked.expect_scalar(0, DType::i32);
  checked.expect_scalar(1, DType::i32);
  const Block& body = op.regions[0];
  expect(starts_with_scalar(checked.kernel, body.arguments, DType::i32), "the region's first argument must be an i32");
  check_carried(checked, ValueSpan(op.operands).subspan(2), ValueSpan(body.arguments).subspan(1), yielded(body));
}

void check_while_loop(const CheckedOp& checked) {
  const Op& op = checked.op;
  checked.expect_counts(1 + length(op.results), length(op.results), 1);
  checked.expect_scalar(0, DType::boolean);
  const Block& body = op.regions[0];
  expect(starts_with_scalar(checked.kernel, yielded(body), DType::boolean), "the region must yield a condition first");
  check_carried(checked, ValueSpan(op.operands).subspan(1), body.arguments, yielded(body).subspan(1));
}

/// For an op whose regions take nothing and yield its results.
void check_plain_regions(const CheckedOp& checked, int operands, int regions) {
  checked.expect_counts(operands, length(checked.op.results), regions);
  for (const Block& region : checked.op.regions) {
    expect(region.arguments.empty(), "the region must have no arguments");
    expect(same_types(checked.kernel, yielded(region), checked.op.results),
           "the yielded values must have the results' types");
  }
}

void check_role(const CheckedOp& checked) {
  checked.expect_counts(0, 0, 1);
  check_plain_regions(checked, 0, 1);
  expect(checked.is_outermost, "the op must be in the outermost block");
  expect_count(checked.op.attributes, "first_warp", 0, 63);
  expect_count(checked.op.attributes, "warps", 1, 32);
  expect_optional_count(checked.op.attributes, "registers", 1, 256);
}

// Memory by index.

/// Checks the memory and the index, and the type of what is moved: the last operand or the result.
const Type& check_access(const CheckedOp& checked, int operands, int results) {
  checked.expect_counts(operands, results);
  const Type& memory = checked.operand(0);
  expect(memory.kind == Kind::buffer || memory.kind == Kind::tensor, "operand 0 must be a buffer or a tensor");
  checked.expect_index(1);
  const Type& moved = operands == 3 ? checked.operand(2) : checked.result();
  expect((moved.is_scalar() || moved.is_vector()) && moved.element == memory.element,
         "the value must be a scalar or vector of the memory's element type");
  return moved;
}

void expect_one_writer(const CheckedOp& checked) {
  expect(checked.kernel.level == Level::lane || checked.in_one_thread, "above Lane IR, the op must be inside `once`");
}

// Tiles.

void expect_fold(const Type& small, const Type& large) {
  if (!large.layout) return;
  expect(layout::can_fold(*large.layout, small.extents()) &&
             layout::equivalent(*small.layout, layout::fold(*large.layout, small.extents())),
         "the smaller tile's layout must be the fold of the larger's");
}

void check_broadcast(const CheckedOp& checked) {
  checked.expect_counts(1, 1);
  const Type& source = checked.operand(0);
  const Type& result = checked.result();
  expect(source.is_scalar() || source.is_tile(), "the operand must be a scalar or a tile");
  expect((result.is_tile() || result.is_vector()) && result.element == source.element,
         "the result must be a tile or vector of the operand's element type");
  if (source.is_scalar()) return;
  for (const int axis : {0, 1}) {
    expect(source.shape[axis] == 1 || source.shape[axis] == result.shape[axis],
           "each extent must be 1 or the result's");
  }
  expect_fold(source, result);
}

void check_reduce(const CheckedOp& checked) {
  checked.expect_counts(1, 1);
  const Type& source = checked.operand(0);
  const Type& result = checked.result();
  expect(source.is_tile() && result.is_tile() && source.element == result.element,
         "the operand and the result must be tiles of one element type");
  const auto shrinks = [&](int axis) {
    return source.shape[axis] % result.shape[axis] == 0 && source.shape[1 - axis] == result.shape[1 - axis];
  };
  expect(shrinks(0) || shrinks(1), "one extent must shrink to a divisor, and the other stay");
  expect(expect_combine(checked) != "add" || source.element != DType::boolean, "the op is not for booleans");
  expect_fold(result, source);
}

void check_transpose(const CheckedOp& checked) {
  checked.expect_counts(1, 1);
  const Type& source = checked.operand(0);
  const Type& result = checked.result();
  expect(is_tile_or_shared(source), "the operand must be a tile");
  expect(result.kind == source.kind && result.element == source.element &&
             result.shape == Shape{source.shape[1], source.shape[0]},
         "the result must be the operand with its extents exchanged");
  expect(!source.layout || layout::equivalent(*result.layout, layout::transpose(*source.layout)),
         "the result must have the transposed layout");
}

void check_dot(const CheckedOp& checked, Kind gives) {
  checked.expect_counts(std::clamp(checked.operand_count(), 2, 3), 1);
  const Type& a = checked.operand(0);
  const Type& b = checked.operand(1);
  const Type& result = checked.result();
  expect(is_tile_or_shared(a) && is_tile_or_shared(b), "`a` and `b` must be tiles");
  expect(result.kind == gives && result.shape.size() == 2,
         gives == Kind::pending ? "the result must be pending" : "the result must be a tile");
  expect(a.shape[1] == b.shape[0] && result.shape[0] == a.shape[0] && result.shape[1] == b.shape[1],
         "the shapes must be [M,K], [K,N] and [M,N]");
  expect(numeric::is_float(a.element) && numeric::is_float(b.element) && numeric::is_float(result.element),
         "the op is for floats");
  if (checked.operand_count() == 2) return;
  const Type& sum = checked.operand(2);
  expect((sum.kind == Kind::value || sum.kind == gives) && same_elements(sum, result) && same_layout(sum, result),
         "the accumulator must have the result's type");
}

/// Returns the shape of the values that the codes stand for.
Shape check_scaled(const CheckedOp& checked, const Type& codes, const Type& scales) {
  const bool packed = codes.element == DType::u8;
  expect(is_tile_or_shared(codes) && (packed || codes.element == DType::e4m3 || codes.element == DType::e5m2),
         "scaled codes must be a tile of u8, e4m3 or e5m2");
  expect(packed || !checked.op.attributes.has("folded"), "only e2m1 codes can be folded");
  expect(scales.is_tile() &&
             (scales.element == DType::i32 || (scales.element == DType::u8 && checked.op.code == Opcode::scaled_dot)),
         "the scales must be a tile of i32, or for scaled_dot of u8");
  Shape values{codes.shape[0], codes.shape[1] * (packed ? 2 : 1)};
  expect(values == Shape{scales.shape[0], scales.shape[1] * scale_block},
         "each 32 elements of a row must have one scale");
  return values;
}

void check_unpack(const CheckedOp& checked) {
  checked.expect_counts(2, 1);
  const Type& result = checked.result();
  expect(result.is_tile() && result.shape == check_scaled(checked, checked.operand(0), checked.operand(1)) &&
             numeric::is_float(result.element),
         "the result must be a tile with a float for each code");
}

void check_scaled_dot(const CheckedOp& checked) {
  const std::array scaled{expect_count(checked.op.attributes, "a_scaled", 0, 1),
                          expect_count(checked.op.attributes, "b_scaled", 0, 1)};
  const int factors = 2 + scaled[0] + scaled[1];
  checked.expect_counts(std::clamp(checked.operand_count(), factors, factors + 1), 1);
  expect(factors > 2, "at least one operand must be scaled");
  const auto shape_of = [&](int side) {
    const Type& factor = checked.operand(side);
    if (scaled.at(side) != 0) return check_scaled(checked, factor, checked.operand(2 + side * scaled[0]));
    expect(factor.is_tile() && numeric::is_narrow_float(factor.element) && factor.element != DType::e2m1 &&
               factor.element != DType::e8m0,
           "an operand with no scales must be a tile of fp8, bf16 or f16");
    return factor.shape;
  };
  const Shape a = shape_of(0);
  const Shape b = shape_of(1);
  expect(a[1] == b[1] && checked.result() == tile_type(DType::f32, a[0], b[0]),
         "the shapes must be [M,K], [N,K] and, in f32, [M,N]");
  expect(checked.operand_count() == factors || checked.operand(factors) == checked.result(),
         "the accumulator must have the result's type");
}

void check_finder(const Kernel& kernel, const Block& finder, int axes) {
  const auto are_coordinates = [&](const Values& values) {
    return length(values) == axes &&
           std::ranges::all_of(values, [&](Value value) { return kernel.type(value) == scalar_type(DType::i32); });
  };
  expect(!finder.ops.empty() && are_coordinates(finder.arguments) && are_coordinates(finder.ops.back().operands),
         "a finder must take and yield an i32 for each axis but the last");
  for (const Op& op : std::span(finder.ops).first(finder.ops.size() - 1)) {
    expect(is_pure(op.code) && op.results.size() == 1 && kernel.type(op.result()).is_scalar(),
           "a finder may hold only pure ops on scalars");
  }
}

int finders(const CheckedOp& checked) { return checked.op.regions.empty() ? 0 : 1; }

/// Checks a tensor, an i32 for each of its axes and any finder. Returns how many operands those are.
int check_position(const CheckedOp& checked) {
  checked.expect_kind(0, Kind::tensor);
  const int rank = length(checked.operand(0).shape);
  expect(rank >= 2, "the tensor must have at least 2 axes");
  for (int axis = 0; axis < rank; ++axis) checked.expect_scalar(1 + axis, DType::i32);
  for (const Block& finder : checked.op.regions) check_finder(checked.kernel, finder, rank - 1);
  return 1 + rank;
}

void check_load(const CheckedOp& checked) {
  const int position = check_position(checked);
  const bool has_ring = checked.operand_count() > position;
  checked.expect_counts(position + (has_ring ? 1 : 0), 1, finders(checked));
  if (has_ring) checked.expect_kind(position, Kind::ring);
  const Type& result = checked.result();
  expect(result.is_tile() || (has_ring && result.kind == Kind::shared), "the result must be a tile, or a ring's slot");
  expect(result.element == checked.operand(0).element, "the tile must have the tensor's element type");
}

void check_prefetch(const CheckedOp& checked) {
  if (checked.kernel.level != Level::lane) {
    checked.expect_counts(check_position(checked), 0, finders(checked));
    for (const char* extent : {"rows", "columns"}) expect_count(checked.op.attributes, extent, 1, 1 << 15);
    return expect(!checked.in_one_thread, "`once` and `post` may hold only scalar ops");
  }
  if (checked.operand_count() == 1) {
    checked.expect_counts(1, 0);
    return checked.expect_kind(0, Kind::tensor_map);
  }
  checked.expect_counts(2, 0);
  checked.expect_kind(0, Kind::tensor);
  checked.expect_index(1);
  expect_optional_count(checked.op.attributes, "bytes", 16, 1 << 20);
  expect(checked.op.attributes.count_or("bytes", 0) % 16 == 0, "`bytes` must be a multiple of 16");
}

void check_gather(const CheckedOp& checked) {
  checked.expect_kind(0, Kind::tensor);
  checked.expect_counts(1 + length(checked.operand(0).shape), 1);
  const Type& result = checked.result();
  expect((result.is_scalar() || result.is_tile()) && result.element == checked.operand(0).element,
         "the result must be a scalar or tile of the tensor's element type");
  for (int index = 1; index < checked.operand_count(); ++index) {
    expect(checked.operand(index) == result.with(DType::i32),
           "each index must be an i32 of the result's shape and layout");
  }
}

/// Returns false if the atomic op is of scalars.
bool check_scatter(const CheckedOp& checked) {
  if (checked.operand_count() != 3 || !checked.operand(1).is_tile()) return false;
  checked.expect_counts(3, 0);
  if (checked.op.code != Opcode::atomic_maximum || checked.operand(0).kind != Kind::buffer)
    checked.expect_kind(0, Kind::tensor);
  expect(checked.operand(0).element == DType::i32 && checked.operand(1).element == DType::i32 &&
             checked.operand(2) == checked.operand(1),
         "the tensor must be of i32, and the indices and values tiles of i32 with one shape and layout");
  return true;
}

void check_store(const CheckedOp& checked) {
  const int position = check_position(checked);
  checked.expect_counts(position + 1, 0, finders(checked));
  expect(checked.operand(position).is_tile(), "the last operand must be a tile");
  expect(checked.operand(position).element == checked.operand(0).element,
         "the tile must have the tensor's element type");
  expect_optional_count(checked.op.attributes, "staged", 0, 1);
  expect(!checked.op.attributes.has("adds") || checked.operand(0).element == DType::f32, "only f32 can be added");
}

/// For an op that gives the same tile in another place.
void check_move(const CheckedOp& checked) {
  checked.expect_counts(1, 1);
  const Opcode code = checked.op.code;
  const Type& source = checked.operand(0);
  if (code == Opcode::from_shared) {
    expect(source.kind == Kind::shared, "the operand must be shared");
  } else {
    expect(code == Opcode::in_registers ? is_tile_or_shared(source) : source.is_tile(), "the operand must be a tile");
  }
  if (code == Opcode::to_shared) {
    expect(checked.result().kind == Kind::shared, "the result must be shared");
  } else {
    expect(checked.result().is_tile(), "the result must be a tile");
  }
  expect(same_elements(source, checked.result()), "the result must have the operand's shape and element type");
}

void expect_shelved(const Type& type) {
  expect(type.is_tile() && type.element == DType::f32, "the shelf is for tiles of f32");
}

/// A `fill` from another ring.
void check_relay(const CheckedOp& checked) {
  checked.expect_counts(2, 0);
  checked.expect_kind(0, Kind::ring);
  checked.expect_kind(1, Kind::ring);
  expect(checked.integers("order").size() == 4, "`order` must be 4 numbers");
}

void check_await(const CheckedOp& checked) {
  checked.expect_counts(checked.operand_count(), checked.operand_count());
  expect_count(checked.op.attributes, "in_flight", 0, 63);
  for (int index = 0; index < checked.operand_count(); ++index) {
    checked.expect_kind(index, Kind::pending);
    expect(checked.result(index) == checked.operand(index).with(Kind::value), "each result must be its operand's tile");
  }
}

}  // namespace

void check_tile_op(const CheckedOp& checked) {
  const Op& op = checked.op;
  switch (op.code) {
    case Opcode::constant: return check_constant(checked);
    case Opcode::add:
    case Opcode::subtract:
    case Opcode::multiply:
    case Opcode::divide: return expect(check_arithmetic(checked, 2) != DType::boolean, "the op is not for booleans");
    case Opcode::negate:
    case Opcode::absolute: return expect(check_arithmetic(checked, 1) != DType::boolean, "the op is not for booleans");
    case Opcode::multiply_add:
      return expect(check_arithmetic(checked, 3) != DType::boolean, "the op is not for booleans");
    case Opcode::minimum:
    case Opcode::maximum: check_arithmetic(checked, 2); return;
    case Opcode::remainder:
    case Opcode::shift_left:
    case Opcode::shift_right: return expect(is_integer(check_arithmetic(checked, 2)), "the op is for integers");
    case Opcode::bit_and:
    case Opcode::bit_or:
    case Opcode::bit_xor: return expect(!numeric::is_float(check_arithmetic(checked, 2)), "the op is not for floats");
    case Opcode::exp2:
    case Opcode::tanh:
    case Opcode::log2: return expect(numeric::is_float(check_arithmetic(checked, 1)), "the op is for floats");
    case Opcode::less:
    case Opcode::less_equal:
    case Opcode::equal:
    case Opcode::not_equal:
      check_elementwise(checked, 2);
      return expect(checked.result().element == DType::boolean, "the result must be boolean");
    case Opcode::select:
      check_arithmetic(checked, 3, 1);
      return expect(checked.operand(0).element == DType::boolean, "the condition must be boolean");
    case Opcode::convert:
    case Opcode::round_to: check_elementwise(checked, 1); return;

    case Opcode::block_index:
    case Opcode::block_count: checked.expect_counts(0, 1); return checked.expect_scalar_result(DType::i32);
    case Opcode::size:
    case Opcode::stride:
      checked.expect_counts(1, 1);
      checked.expect_kind(0, Kind::tensor);
      expect_count(op.attributes, "axis", 0, length(checked.operand(0).shape) - 1);
      return checked.expect_scalar_result(op.code == Opcode::size ? DType::i32 : DType::i64);

    case Opcode::for_range: return check_for_range(checked);
    case Opcode::while_loop: return check_while_loop(checked);
    case Opcode::if_else: check_plain_regions(checked, 1, 2); return checked.expect_scalar(0, DType::boolean);
    case Opcode::if_any:
      check_plain_regions(checked, 1, 2);
      return expect(checked.operand(0).is_tile() && checked.operand(0).element == DType::boolean,
                    "the condition must be a boolean tile");
    case Opcode::once: check_plain_regions(checked, 0, 1); return expect_scalars(checked.kernel, op.results);
    case Opcode::yield:
      checked.expect_counts(checked.operand_count(), 0);
      for (const Value value : op.operands) {
        expect(checked.kernel.type(value).kind == Kind::value, "regions carry only scalars, vectors and tiles");
      }
      return;

    case Opcode::local:
      checked.expect_counts(0, 1);
      return expect(checked.result().kind == Kind::buffer, "the result must be a buffer");
    case Opcode::read: check_access(checked, 2, 1); return;
    case Opcode::write: check_access(checked, 3, 0); return expect_one_writer(checked);
    case Opcode::atomic_add:
      if (check_scatter(checked)) return;
      check_access(checked, 3, 1);
      checked.expect_scalar(2, DType::i32);
      checked.expect_scalar_result(DType::i32);
      return expect_one_writer(checked);
    case Opcode::atomic_maximum:
      if (check_scatter(checked)) return;
      check_access(checked, 3, 0);
      return checked.expect_scalar(2, DType::i32);
    case Opcode::sync:
    case Opcode::take_turn:
    case Opcode::pass_turn: return checked.expect_bare();

    case Opcode::iota:
      checked.expect_counts(0, 1);
      expect_count(op.attributes, "axis", 0, 1);
      return expect(checked.result().is_tile() && checked.result().element == DType::i32,
                    "the result must be a tile of i32");
    case Opcode::broadcast: return check_broadcast(checked);
    case Opcode::reduce: return check_reduce(checked);
    case Opcode::transpose: return check_transpose(checked);
    case Opcode::dot: return check_dot(checked, Kind::value);
    case Opcode::scaled_dot: return check_scaled_dot(checked);
    case Opcode::unpack: return check_unpack(checked);
    case Opcode::ring:
      checked.expect_counts(0, 1);
      expect_count(op.attributes, "depth", 1, 64);
      expect(checked.is_outermost, "the op must be in the outermost block");
      return expect(checked.result().kind == Kind::ring, "the result must be a ring");
    case Opcode::load: return check_load(checked);
    case Opcode::gather: return check_gather(checked);
    case Opcode::store: return check_store(checked);
    case Opcode::prefetch: return check_prefetch(checked);
    case Opcode::in_registers:
    case Opcode::convert_layout:
    case Opcode::to_shared:
    case Opcode::from_shared: return check_move(checked);
    case Opcode::shelve: checked.expect_counts(1, 0); return expect_shelved(checked.operand(0));
    case Opcode::unshelve: checked.expect_counts(0, 1); return expect_shelved(checked.result());

    case Opcode::start_dot: return check_dot(checked, Kind::pending);
    case Opcode::await: return check_await(checked);
    case Opcode::fill:
      if (op.attributes.has("order")) return check_relay(checked);
      checked.expect_counts(check_position(checked) + 1, 0, finders(checked));
      return checked.expect_kind(checked.operand_count() - 1, Kind::ring);
    case Opcode::deposit: checked.expect_counts(1, 0); return checked.expect_kind(0, Kind::ring);
    case Opcode::preread: checked.expect_counts(1, 0); return checked.expect_kind(0, Kind::shared);
    case Opcode::receive:
      checked.expect_counts(1, 1);
      checked.expect_kind(0, Kind::ring);
      return expect(checked.result().kind == Kind::shared, "the result must be shared");
    case Opcode::release:
      checked.expect_counts(2, 0);
      checked.expect_kind(0, Kind::ring);
      return checked.expect_kind(1, Kind::shared);
    case Opcode::post:
      checked.expect_counts(1, 0, 1);
      checked.expect_kind(0, Kind::ring);
      expect(op.regions[0].arguments.empty(), "the region must have no arguments");
      return expect_scalars(checked.kernel, yielded(op.regions[0]));
    case Opcode::collect:
      checked.expect_counts(1, length(op.results));
      checked.expect_kind(0, Kind::ring);
      return expect_scalars(checked.kernel, op.results);
    case Opcode::role: return check_role(checked);
    default: fail<InternalError>("the verifier has no rules for `{}`", info(op.code).name);
  }
}

}  // namespace warpkiln::ir
