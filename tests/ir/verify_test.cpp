#include "ir/verify.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/examples.h"
#include "ir/text.h"

namespace warpkiln::ir {
namespace {

using testing::HasSubstr;
using testing::Not;

// Values of each kind for the cases to use.

constexpr std::string_view tile_prelude =
    R"(tile kernel k(%t: tensor f32[?x?], %c: tensor i32[8], %i: i32, %x: f32, %p: bool) {
  %a = constant value=0.0 : f32[8x4]
  %b = constant value=0.0 : f32[4x8]
  %h = constant value=0.0 : f16[8x4]
  %n = iota axis=0 : i32[4x8]
  %m = less %n, %n : bool[4x8]
  %r = ring depth=2 : ring
)";

constexpr std::string_view async_prelude = R"(#l = registers (0,1), lanes (1,0)
#t = registers (1,0), lanes (0,1)
#f = lanes (0,0)
#s = offsets (0,1) (1,0)
#holes = registers (0,2)
async kernel k(%t: tensor f32[?x?], %i: i32, %p: bool) {
  %r = ring depth=2 : ring
  %a = constant value=0.0 : f32[2x2] #l
  %b = transpose %a : f32[2x2] #t
  %s = to_shared %a : shared f32[2x2] #s
  %d = start_dot %a, %s : pending f32[2x2] #l
)";

constexpr std::string_view lane_prelude =
    R"(lane kernel k(%t: tensor f16[?x?], %c: tensor i32[8], %i: i32, %x: f32, %p: bool) {
  %s = allocate offset=0 space="shared" : buffer f16[64]
  %bar = allocate offset=128 space="shared" : buffer i64[1]
  %own = allocate space="private" : buffer f16[64]
  %map = tensor_map %t box=[8, 8] swizzle_bytes=0 : tensor_map
  %a = constant value=0.0 : f16[8]
  %b = constant value=0.0 : f16[4]
  %d = constant value=0.0 : f32[4]
)";

struct Case {
  std::string_view ops;  ///< With `;` between lines.
  std::string_view rule;
};

std::string first_line(const Kernel& kernel) {
  const std::string report = verify(kernel).value_or("sound");
  return report.substr(0, report.find('\n'));
}

Kernel with_ops(std::string_view prelude, std::string_view ops) {
  std::string text = std::string(prelude).append(ops).append("\n}");
  std::replace(text.begin(), text.end(), ';', '\n');
  return parse(text);
}

void expect_rules(std::string_view prelude, std::initializer_list<Case> cases) {
  ASSERT_EQ(verify(with_ops(prelude, "")), std::nullopt);
  for (const auto& [ops, rule] : cases) EXPECT_EQ(first_line(with_ops(prelude, ops)), rule) << ops;
}

TEST(Verify, AcceptsTheExamples) {
  for (const std::string_view text : examples) EXPECT_EQ(verify(parse(text)), std::nullopt);
}

TEST(Verify, ShowsTheOpAmongItsNeighbours) {
  std::string ops;
  for (int count = 0; count < 100; ++count) ops += count == 50 ? "%y = add %i, %x : i32;" : "sync;";
  const std::string report = verify(with_ops(tile_prelude, ops)).value_or("");
  EXPECT_THAT(report,
              HasSubstr("add: the operands must have one element type\nits operands are i32, f32\ntile kernel k("));
  EXPECT_THAT(report, HasSubstr("  sync\n  %11 = add %2, %3 : i32  // <-- here\n  sync\n"));
  EXPECT_THAT(report, Not(HasSubstr("iota")));
}

TEST(Verify, TheKernel) {
  const auto rule = [](const std::string& head) { return first_line(parse("tile kernel " + head + " {\n}")); };
  for (const std::string& name :
       {std::string("\"a(){}b\""), std::string("\"\""), std::string("1st"), std::string(201, 'a')}) {
    EXPECT_EQ(rule(name + "()"), "the kernel's name must be an identifier of at most 200 characters");
  }
  EXPECT_EQ(rule("k() warps=0"), "the attribute `warps` must be from 1 to 32, not 0");
  EXPECT_EQ(rule("k() ping_pong=1.0"), "the attribute `ping_pong` must be an integer");
  EXPECT_EQ(rule("k(%a: f32[2x2])"), "the kernel's arguments must be tensors and scalars");
  EXPECT_EQ(rule("k(%a: tensor f32)"), "a tensor must have from 1 to 5 axes");
  EXPECT_EQ(rule("k(%a: tensor f32[-2])"), "a tensor's extents must not be negative");
  EXPECT_EQ(rule("k(%a: tensor f32[?] align -8)"), "an alignment must be from 0 to 4096");
  EXPECT_EQ(rule("k(%a: f32 align 8)"), "only a tensor may have an alignment");
  EXPECT_EQ(rule("k() note=\"free\""), "sound");
}

TEST(Verify, WhatOnlyAPassCouldGetWrong) {
  const Kernel sound = with_ops(tile_prelude, "%y = negate %x : f32");
  const auto after = [&](const auto& damage) {
    Kernel kernel = sound;
    damage(kernel.body.ops.back());
    return first_line(kernel);
  };
  EXPECT_EQ(after([](Op& op) { op.operands[0] = {}; }),
            "negate: operand 0 is not in scope: it comes later, or from inside a loop or branch");
  EXPECT_EQ(after([](Op& op) { op.operands = op.results; }),
            "negate: operand 0 is not in scope: it comes later, or from inside a loop or branch");
  EXPECT_EQ(after([](Op& op) { op.results = op.operands; }), "negate: a value must be defined only once");
  EXPECT_EQ(after([](Op& op) { op.results[0] = {1000}; }), "negate: a value must have a type");
  const auto nest = [](Op& op) {
    for (int depth = 0; depth <= max_nesting; ++depth) {
      Block region{{}, {op, Op{Opcode::yield}}};
      op = {Opcode::if_else, {{4}}, {}, {}, {region}};
    }
  };
  EXPECT_EQ(after(nest), "if_else: regions may be nested at most 256 deep");
}

TEST(Verify, ScopesAndTypes) {
  // clang-format off
  expect_rules(tile_prelude, {
    {"once {; %y = negate %x : f32; yield; }; %z = negate %y : f32", "negate: operand 0 is not in scope: it comes later, or from inside a loop or branch"},
    {"%y = once : f32 {; yield %y; }", "yield: operand 0 is not in scope: it comes later, or from inside a loop or branch"},
    {"for_range %i, %i (%j: i32) {; yield; }; %z = negate %j : i32", "negate: operand 0 is not in scope: it comes later, or from inside a loop or branch"},
    {"%y = elect : bool", "elect: the op is not legal at the tile level"},
    {"yield", "yield: a yield may only end a region"},
    {"once {; yield; yield; }", "yield: a yield may only end a region"},
    {"once {; }", "once: a region must end in a yield"},
    {"%y = negate %x, %x : f32", "negate: the number of operands must be 1, not 2"},
    {"%y, %z = negate %x : f32, f32", "negate: the number of results must be 1, not 2"},
    {"sync {; yield; }", "sync: the number of regions must be 0, not 1"},
    {"%y = iota axis=0 : i32[0x4]", "iota: a tile must have two extents from 1 to 4096, and at most 2^20 elements"},
    {"%y = iota axis=0 : i32[4096x4096]", "iota: a tile must have two extents from 1 to 4096, and at most 2^20 elements"},
    {"%y = iota axis=0 : i32[4]", "iota: only Lane IR has vectors"},
    {"%y = transpose %a : shared f32[4x8]", "transpose: only Async IR has pending and shared tiles"},
    {"%y = local : buffer i32[?]", "local: a buffer must have one extent, from 1 to 2^26"},
    {"%y = negate %x note=[1] : f32", "sound"},
  });
  // clang-format on
}

TEST(Verify, Arithmetic) {
  // clang-format off
  expect_rules(tile_prelude, {
    {"%y = constant value=0 : ring", "constant: the result must be a scalar, a vector or a tile"},
    {"%y = constant value=0 : f32", "constant: a float's `value` must be a real number"},
    {"%y = constant value=0.0 : i32", "constant: an integer's `value` must be an integer"},
    {"%y = constant values=[1] : i32", "constant: `values` must give each element of an integer vector"},
    {"%y = negate %t : tensor f32[?x?]", "negate: the op takes and gives scalars, vectors or tiles"},
    {"%y = add %a, %x : f32[8x4]", "add: the operands must have the result's shape"},
    {"%y = add %a, %h : f32[8x4]", "add: the operands must have one element type"},
    {"%y = add %h, %h : f32[8x4]", "add: the result must have the operands' element type"},
    {"%y = add %p, %p : bool", "add: the op is not for booleans"},
    {"%y = remainder %x, %x : f32", "remainder: the op is for integers"},
    {"%y = bit_or %x, %x : f32", "bit_or: the op is not for floats"},
    {"%y = exp2 %i : i32", "exp2: the op is for floats"},
    {"%y = less %i, %i : i32", "less: the result must be boolean"},
    {"%y = select %i, %x, %x : f32", "select: the condition must be boolean"},
    {"%y = convert %a : f16[4x8]", "convert: the operands must have the result's shape"},
    {"%y = block_index : i64", "block_index: the result must be a scalar i32"},
    {"%y = size %i axis=0 : i32", "size: operand 0 must be a tensor"},
    {"%y = size %t axis=2 : i32", "size: the attribute `axis` must be from 0 to 1, not 2"},
    {"%y = stride %t axis=0 : i32", "stride: the result must be a scalar i64"},
  });
  // clang-format on
}

TEST(Verify, ControlAndMemory) {
  // clang-format off
  expect_rules(tile_prelude, {
    {"for_range %i, %x (%j: i32) {; yield; }", "for_range: operand 1 must be a scalar i32"},
    {"for_range %i, %i {; yield; }", "for_range: the region's first argument must be an i32"},
    {"%y = for_range %i, %i, %i : f32 (%j: i32, %z: f32) {; yield %z; }", "for_range: the initial values must have the results' types"},
    {"%y = for_range %i, %i, %x : f32 (%j: i32) {; yield %x; }", "for_range: the carried values must have the results' types"},
    {"%y = for_range %i, %i, %x : f32 (%j: i32, %z: f32) {; yield %j; }", "for_range: the yielded values must have the results' types"},
    {"while_loop %p {; yield; }", "while_loop: the region must yield a condition first"},
    {"if_else %p (%j: i32) {; yield; } else {; yield; }", "if_else: the region must have no arguments"},
    {"%y = if_else %p : f32 {; yield %x; } else {; yield; }", "if_else: the yielded values must have the results' types"},
    {"%y = if_else %p : ring {; yield %r; } else {; yield %r; }", "yield: regions carry only scalars, vectors and tiles"},
    {"if_any %p {; yield; } else {; yield; }", "if_any: the condition must be a boolean tile"},
    {"%y = once : f32[8x4] {; yield %a; }", "once: only scalars may be handed on"},
    {"once {; %y = negate %a : f32[8x4]; yield; }", "negate: `once` and `post` may hold only scalar ops"},
    {"once {; if_else %p {; sync; yield; } else {; yield; }; yield; }", "sync: `once` and `post` may hold only scalar ops"},
    {"%y = local : i32", "local: the result must be a buffer"},
    {"%y = read %i, %i : i32", "read: operand 0 must be a buffer or a tensor"},
    {"%y = read %c, %x : i32", "read: operand 1 must be an index, a scalar i32 or i64"},
    {"%y = read %c, %i : f32", "read: the value must be a scalar or vector of the memory's element type"},
    {"write %c, %i, %i", "write: above Lane IR, the op must be inside `once`"},
    {"%y = atomic_add %c, %i, %i : i32", "atomic_add: above Lane IR, the op must be inside `once`"},
    {"atomic_add %c, %n, %n; atomic_maximum %c, %n, %n", "sound"},
    {"atomic_add %c, %n, %i", "atomic_add: the tensor must be of i32, and the indices and values tiles of i32 with one shape and layout"},
    {"atomic_maximum %t, %i, %x", "atomic_maximum: operand 2 must be a scalar i32"},
  });
  // clang-format on
}

TEST(Verify, Tiles) {
  // clang-format off
  expect_rules(tile_prelude, {
    {"%y = iota axis=0 : f32[2x2]", "iota: the result must be a tile of i32"},
    {"%y = broadcast %t : f32[2x2]", "broadcast: the operand must be a scalar or a tile"},
    {"%y = broadcast %x : f16[2x2]", "broadcast: the result must be a tile or vector of the operand's element type"},
    {"%y = broadcast %a : f32[8x8]", "broadcast: each extent must be 1 or the result's"},
    {"%y = reduce %a combine=\"add\" : f32", "reduce: the operand and the result must be tiles of one element type"},
    {"%y = reduce %a combine=\"add\" : f32[8x3]", "reduce: one extent must shrink to a divisor, and the other stay"},
    {"%y = reduce %a combine=\"add\" : f32[1x1]", "reduce: one extent must shrink to a divisor, and the other stay"},
    {"%y = reduce %a : f32[8x1]", "reduce: the attribute `combine` must be a string"},
    {"%y = reduce %a combine=\"mean\" : f32[8x1]", "reduce: `combine` must be add, minimum or maximum"},
    {"%y = reduce %m combine=\"add\" : bool[4x1]", "reduce: the op is not for booleans"},
    {"%y = transpose %x : f32", "transpose: the operand must be a tile"},
    {"%y = transpose %a : f32[8x4]", "transpose: the result must be the operand with its extents exchanged"},
    {"%y = dot %a, %t : f32[8x8]", "dot: `a` and `b` must be tiles"},
    {"%y = dot %a, %b : f32", "dot: the result must be a tile"},
    {"%y = dot %a, %a : f32[8x4]", "dot: the shapes must be [M,K], [K,N] and [M,N]"},
    {"%y = dot %a, %n : f32[8x8]", "dot: the op is for floats"},
    {"%y = dot %a, %b, %a : f32[8x8]", "dot: the accumulator must have the result's type"},
    {"%y = dot %h, %b : bf16[8x8]", "sound"},
    {"%y = ring depth=0 : ring", "ring: the attribute `depth` must be from 1 to 64, not 0"},
    {"%y = ring depth=1 : i32", "ring: the result must be a ring"},
    {"for_range %i, %i (%j: i32) {; %y = ring depth=1 : ring; yield; }", "ring: the op must be in the outermost block"},
    {"%y = gather %t, %n, %n : f32[4x8]; %z = gather %c, %i : i32", "sound"},
    {"%y = gather %n, %n : i32[4x8]", "gather: operand 0 must be a tensor"},
    {"%y = gather %t, %n : f32[4x8]", "gather: the number of operands must be 3, not 2"},
    {"%y = gather %c, %n : f32[4x8]", "gather: the result must be a scalar or tile of the tensor's element type"},
    {"%y = gather %t, %n, %i : f32[4x8]", "gather: each index must be an i32 of the result's shape and layout"},
    {"%y = load : f32[2x2]", "load: operand 0 must be a tensor"},
    {"%y = load %c, %i : i32[2x2]", "load: the tensor must have at least 2 axes"},
    {"%y = load %t, %i : f32[2x2]", "load: operand 2 must be a scalar i32"},
    {"%y = load %t, %i, %i, %i : f32[2x2]", "load: operand 3 must be a ring"},
    {"%y = load %t, %i, %i : f32", "load: the result must be a tile, or a ring's slot"},
    {"%y = load %t, %i, %i : f16[2x2]", "load: the tile must have the tensor's element type"},
    {"%y = load %t, %i, %i : f32[2x2] (%row: i32) {\nyield %row, %row\n}",
     "load: a finder must take and yield an i32 for each axis but the last"},
    {"%y = load %t, %i, %i : f32[2x2] (%row: i32) {\n%z = read %c, %row : i32\nyield %z\n}",
     "load: a finder may hold only pure ops on scalars"},
    {"store %t, %i, %i, %x", "store: the last operand must be a tile"},
    {"store %t, %i, %i, %h", "store: the tile must have the tensor's element type"},
    {"store %t, %i, %i, %a staged=2", "store: the attribute `staged` must be from 0 to 1, not 2"},
    {"%y = in_registers %a : f16[8x4]", "in_registers: the result must have the operand's shape and element type"},
  });
  // clang-format on
}

TEST(Verify, AsyncIr) {
  // clang-format off
  expect_rules(async_prelude, {
    {"%y = negate %a : f32[2x2]", "negate: a tile in Async IR must have a layout"},
    {"%y = negate %i : i32 #l", "negate: only a tile in Async IR may have a layout"},
    {"%y = iota axis=0 : i32[1x4] #holes", "iota: in a layout, the bases leave holes in the atom"},
    {"%y = iota axis=0 : i32[4x2] #l", "iota: a layout must cover its tile"},
    {"%y = iota axis=0 : i32[2x2] #s", "iota: only a shared tile's layout may be of offsets"},
    {"%y = to_shared %a : shared f32[2x2] #l", "to_shared: a shared tile's layout must be of offsets"},
    {"%y = add %a, %b : f32[2x2] #l", "add: the operands must have the result's layout"},
    {"%y = transpose %a : f32[2x2] #l", "transpose: the result must have the transposed layout"},
    {"%y = reduce %a combine=\"add\" : f32[2x1] #t", "reduce: the smaller tile's layout must be the fold of the larger's"},
    {"%y = iota axis=0 : i32[1x1] #l; %z = broadcast %y : i32[2x2] #l", "broadcast: the smaller tile's layout must be the fold of the larger's"},
    {"%y = iota axis=0 : i32[1x1] #f; %z = broadcast %y : i32[2x2] #l", "sound"},
    {"%y = load %t, %i, %i : shared f32[2x2] #s", "load: the result must be a tile, or a ring's slot"},
    {"%y = to_shared %a : f32[2x2] #l", "to_shared: the result must be shared"},
    {"%y = from_shared %a : f32[2x2] #l", "from_shared: the operand must be shared"},
    {"%y = convert_layout %s : f32[2x2] #l", "convert_layout: the operand must be a tile"},
    {"%y = convert_layout %a : shared f32[2x2] #s", "convert_layout: the result must be a tile"},
    {"%y = start_dot %a, %s : f32[2x2] #l", "start_dot: the result must be pending"},
    {"%y = start_dot %a, %s, %d : pending f32[2x2] #t", "start_dot: the accumulator must have the result's type"},
    {"%y = start_dot %d, %s : pending f32[2x2] #l", "start_dot: a pending tile may only be awaited, or be a started dot's accumulator"},
    {"role first_warp=0 warps=1 {; %y = await %d in_flight=0 : f32[2x2] #l; yield; }", "await: a pending tile must be used in its own block"},
    {"%y = await %a in_flight=0 : f32[2x2] #l", "await: operand 0 must be a pending tile"},
    {"%y = await %d in_flight=0 : f32[2x2] #t", "await: each result must be its operand's tile"},
    {"await in_flight=-1", "await: the attribute `in_flight` must be from 0 to 63, not -1"},
    {"fill %t, %i, %i, %i", "fill: operand 3 must be a ring"},
    {"%y = receive %r : f32[2x2] #l", "receive: the result must be shared"},
    {"release %r, %a", "release: operand 1 must be a shared tile"},
    {"post %r {; yield %a; }", "post: only scalars may be handed on"},
    {"post %r {; take_turn; yield; }", "take_turn: `once` and `post` may hold only scalar ops"},
    {"%y = collect %r : f32[2x2] #l", "collect: only scalars may be handed on"},
    {"role warps=4 {; yield; }", "role: the attribute `first_warp` must be an integer"},
    {"role first_warp=0 warps=1 {; role first_warp=0 warps=1 {; yield; }; yield; }", "role: the op must be in the outermost block"},
  });
  // clang-format on
}

TEST(Verify, LaneIr) {
  // clang-format off
  expect_rules(lane_prelude, {
    {"%y = broadcast %x : f32[2x2]", "broadcast: Lane IR has no tiles"},
    {"%y = broadcast %x : f32[0]", "broadcast: a vector must have from 1 to 2^16 elements"},
    {"%y = allocate space=\"private\" : f32", "allocate: the result must be a buffer"},
    {"%y = allocate space=\"heap\" : buffer f32[1]", "allocate: `space` must be shared or private"},
    {"%y = allocate space=\"shared\" : buffer f32[1]", "allocate: the attribute `offset` must be an integer"},
    {"%y = pick %a, %d indices=[0] : f16", "pick: the operands must be scalars or vectors of the result's element type"},
    {"%y = pick %a indices=0 : f16", "pick: the attribute `indices` must be a list of integers"},
    {"%y = pick %a indices=[0, 1] : f16", "pick: the result must have one element an index"},
    {"%y = pick %a, %b indices=[12] : f16", "pick: an index is out of range"},
    {"%y = bitcast %s : f16[64]", "bitcast: the op takes and gives a scalar or a vector"},
    {"%y = bitcast %p : u8", "bitcast: the op is not for booleans"},
    {"%y = bitcast %a : f32[2]", "bitcast: the result must have as many bits as the operand"},
    {"%y = shuffle %a, %i : f16[8]", "shuffle: the op is for 32-bit elements"},
    {"%y = shuffle %x, %i : i32", "shuffle: the result must have the operand's type"},
    {"%y = vote_any %i : bool", "vote_any: operand 0 must be a scalar bool"},
    {"sync_threads %i threads=48", "sync_threads: `threads` must be whole warps"},
    {"%y = cooperative_multiply %a, %a, %d : f32[4]", "cooperative_multiply: operand 0 must be a matrix"},
    {"%y = cooperative_convert %a : matrix bf16[8x8]", "cooperative_convert: the sums must be a vector of f32"},
    {"%y = cooperative_convert %d : matrix f16[8]", "cooperative_convert: a matrix must be in Lane IR, with two extents up to 256"},
    {"prefetch %s", "prefetch: operand 0 must be a tensor_map"},
    {"set_registers count=28 grow=0", "set_registers: `count` must be a multiple of 8"},
    {"barrier_init %bar, %i count=0", "barrier_init: the attribute `count` must be from 1 to 1048575, not 0"},
    {"barrier_arrive %s, %i", "barrier_arrive: a barrier must be in a buffer of i64"},
    {"barrier_wait %bar, %i, %p", "barrier_wait: operand 2 must be a scalar i32"},
    {"%y = shared_address %own, %i : i32", "shared_address: the buffer must be in shared memory"},
    {"%y = tensor_map %c box=[1, 8] swizzle_bytes=0 : tensor_map", "tensor_map: the tensor must have at least 2 axes"},
    {"%y = tensor_map %t box=[8, 8] swizzle_bytes=0 : i32", "tensor_map: the result must be a tensor_map"},
    {"%y = tensor_map %t box=[8, 257] swizzle_bytes=0 : tensor_map", "tensor_map: `box` must be two extents from 1 to 256"},
    {"%y = tensor_map %t box=[8, 8] swizzle_bytes=16 : tensor_map", "tensor_map: `swizzle_bytes` must be 0, 32, 64 or 128"},
    {"for_range %i, %i (%j: i32) {; %y = tensor_map %t : tensor_map; yield; }", "tensor_map: the op must be in the outermost block"},
    {"tensor_load %map, %s, %i, %bar, %i, %i", "tensor_load: the number of operands must be 7, not 6"},
    {"tensor_store %t, %s, %i, %i, %i", "tensor_store: operand 0 must be a tensor_map"},
    {"copy_async %s, %i, %t, %i, %i", "copy_async: operand 4 must be a scalar bool"},
    {"copy_wait", "copy_wait: the attribute `in_flight` must be an integer"},
    {"store_matrix %s, %i, %d", "store_matrix: the matrices must be 2, 4 or 8 16-bit elements"},
    {"%y = mma %a, %a, %d : f32[4]", "mma: `a` and `b` must be 8 and 4 elements, all f16 or all bf16"},
    {"%y = mma %a, %b, %b : f16[4]", "mma: the accumulator and the result must be 4 f32"},
    {"%y = wgmma_fence %a : f16[4]", "wgmma_fence: each result must be a vector of its operand's type"},
    {"%y = wgmma %a, %i type=\"f32\" : f32[4]", "wgmma: `type` must be f16, bf16, e4m3 or e5m2"},
    {"%y = wgmma %a, %i type=\"bf16\" : f32[4]", "wgmma: `a` in registers must be 16 bytes of `type`"},
    {"%y = wgmma %i, %i type=\"f16\" : f32[4]", "wgmma: the attribute `a_high` must be an integer"},
    {"%y = wgmma %a, %i type=\"f16\" b_high=0 b_transposed=0 : f16[4]", "wgmma: the result must be a multiple of 4 f32, up to 128"},
    {"%y = wgmma %a, %i, %d type=\"f16\" b_high=0 b_transposed=0 : f32[8]", "wgmma: the accumulator must have the result's type"},
  });
  // clang-format on
}

TEST(Verify, HasRulesForEveryOp) {
  for (int code = 0; code <= static_cast<int>(Opcode::cooperative_convert); ++code) {
    for (const Level level : {Level::tile, Level::async, Level::lane}) {
      // No op has no operands and two regions.
      const Block region{{}, {Op{Opcode::yield}}};
      const Op op{.code = static_cast<Opcode>(code), .regions = {region, region}};
      EXPECT_NE(verify(Kernel{.name = "k", .level = level, .body = {{}, {op}}}), std::nullopt) << info(op.code).name;
    }
  }
}

}  // namespace
}  // namespace warpkiln::ir
