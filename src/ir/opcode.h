#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace warpkiln::ir {

enum class Level : std::uint8_t { tile, async, lane };

/// How many elements of a row share one scale, in `scaled_dot` and `unpack`.
inline constexpr int scale_block = 32;
/// Under these scales every e2m1 value is a normal e5m2 or zero.
inline constexpr int least_folded_scale = 127 - 13, greatest_folded_scale = 127 + 13;

/// Written as (operands) {attributes} [regions] -> results.
enum class Opcode : std::uint8_t {
  // Scalars, and tiles or vectors element by element. Operands have one type, unless said otherwise. Integers wrap.

  /// {value}: that number in every element. An integer vector may have {values} instead, one each.
  constant,
  add,
  subtract,
  multiply,
  /// Integers round toward zero. Floats may be 2 units in the last place off, and 1 / x may take subnormals for 0.
  divide,
  /// Of integers.
  remainder,
  /// A NaN loses to a number.
  minimum,
  /// A NaN loses to a number.
  maximum,
  /// Of integers or booleans, like the next two.
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  /// Keeps the sign.
  shift_right,
  negate,
  absolute,
  /// To about 2^-22, and exact at 0. A subnormal result may be 0.
  exp2,
  /// To about 2^-22.
  log2,
  /// To about 2^-22, or with {rough} to whatever the target's instruction gives.
  tanh,
  /// (a, b, c): a x b + c, rounded once. Nothing else is ever fused.
  multiply_add,
  /// Gives booleans, like the next three.
  less,
  less_equal,
  equal,
  not_equal,
  /// (condition, if_true, if_false). The condition has the result's shape.
  select,
  /// To the result's element type, to nearest even; to an integer, toward zero. The compiler may skip a narrowing.
  convert,
  /// The same, but the author's own rounding: it always happens.
  round_to,

  // The launch.

  /// -> i32
  block_index,
  /// -> i32
  block_count,
  /// (tensor) {axis} -> i32
  size,
  /// (tensor) {axis} -> i64, in elements
  stride,

  // Control. Each region ends in a `yield`.

  /// (begin, end, initial...) [(index, carried...) yields next...] -> final... The index is an i32 and steps by 1.
  for_range,
  /// (condition, initial...) [(carried...) yields condition, next...] -> final...
  while_loop,
  /// (condition) [yields results...] [yields results...]
  if_else,
  /// (boolean tile) [...] [...]: the first region runs at least for the rows that hold a true. It may run for others
  /// too, so it must do them no harm.
  if_any,
  /// [yields scalars...]: one thread runs the region, and the whole block gets the results.
  once,
  yield,

  // Memory by index. An index is an i32 or i64, counts elements, and is a multiple of the length of a vector moved on a
  // GPU.

  /// -> a buffer of the block's own, full of zeros.
  local,
  /// (buffer or tensor, index) -> a scalar, or in Lane IR a vector of consecutive elements. On a CPU, {held} keeps
  /// a vector of f32 in a register for all its uses.
  read,
  /// (buffer or tensor, index, value). Above Lane IR, only inside `once`.
  write,
  /// (buffer or tensor, index, i32) -> the old value. It acquires and releases. Above Lane IR, only inside `once`.
  /// Or, anywhere and with no result, (tensor, a tile of indices, a tile of i32): each value but 0 is added to the
  /// 64-bit integer whose low word is at its index, and whose high word follows.
  atomic_add,
  /// (buffer or tensor, index, i32). Any number of threads may repeat it. It takes tiles too, and then skips each 0.
  atomic_maximum,
  /// What the block did to its `local` buffers before is seen after.
  sync,

  // Tiles.

  /// {axis} -> i32: each element's row (0) or column (1).
  iota,
  /// (a scalar, or a tile whose extents are 1 or the result's). In Lane IR, a scalar to a vector.
  broadcast,
  /// (tile) {combine = "add", "minimum" or "maximum"}: one axis shrinks to a divisor W of its extent, often 1, and
  /// elements whose positions agree modulo W are combined in any order.
  reduce,
  /// (tile or shared)
  transpose,
  /// (a [M,K], b [K,N], optional accumulator [M,N]). The result's type is the least precision of the sums.
  dot,
  /// (a [M,K], b [N,K], a's scales if {a_scaled}, b's if {b_scaled}, optional accumulator) {optional folded} -> f32
  /// [M,N]: a times the transpose of b. A scaled operand and its scales are as `unpack` takes them, but the scales may
  /// also be u8. A plain one is of fp8, bf16 or f16.
  scaled_dot,
  /// (codes, scales: i32 [R,K/32]) {optional folded} -> floats [R,K]: each code's value times its e8m0 scale. The codes
  /// are fp8 [R,K], or u8 [R,K/2] with two e2m1 in each, the low half first. `folded` promises that they are e2m1, and
  /// that no scale is outside `least_folded_scale` to `greatest_folded_scale`.
  unpack,
  /// {depth} -> ring. Declared in the outermost block.
  ring,
  /// (tensor, an i32 for each axis, optional ring) [optional finder] -> the tile that starts there and spans the last
  /// two axes. What lies outside the tensor, on any axis, is 0. No kernel loads what it stores.
  ///
  /// A finder takes a row's coordinates on every axis but the last, and yields those at which it really lies, as a page
  /// table does. It holds only pure ops on scalars.
  load,
  /// (tensor, for each axis an i32 of the result's shape, which may be a scalar's) -> the elements there, or 0 outside
  /// the tensor. No kernel gathers what it stores.
  gather,
  /// (tile): the same tile, held in registers for the dots that use it.
  in_registers,
  /// (tile of f32): keeps it out of registers, for `unshelve`. A kernel has one shelf, for tiles of one shape. It lies
  /// in shared memory, where each thread has its own elements and so waits for no other. Only for NVIDIA and AMD.
  shelve,
  /// -> the tile that was shelved last.
  unshelve,
  /// (tensor, an i32 for each axis, tile) {optional staged} [optional finder]. What lies outside the tensor is dropped.
  /// With staged = 1 it may go by way of shared memory, and no coordinate may be negative.
  store,
  /// (tensor, an i32 for each axis) {rows, columns}: a hint that the tile will soon be loaded. It may have a finder. In
  /// Lane IR it is of a (tensor map), or (tensor, index): of one element, which may be out of bounds, or of {bytes}.
  prefetch,

  // Async IR.

  /// (tile)
  convert_layout,
  /// (tile) {optional buffer} -> shared. Ops that name the same buffer share it, and any other has its own.
  to_shared,
  /// (shared) -> tile
  from_shared,
  /// (a, b, optional accumulator, which may be pending) -> pending
  start_dot,
  /// (pending...) {in_flight} -> tiles. Waits for all started dots but the newest `in_flight`.
  await,
  /// (tensor, an i32 for each axis, ring) [optional finder]: waits for the ring's next slot to be free, and starts a
  /// load into it.
  /// (ring, ring) {shape, order} is a relay, which moves the first ring's next tile to the second.
  fill,
  /// (ring): where a fill waits in registers, writes it to its slot.
  deposit,
  /// (ring) -> shared: waits for the ring's next slot to be full.
  receive,
  /// (shared): starts to read the first slice of a later dot's second operand.
  preread,
  /// (ring, shared): this warp has done with the slot.
  release,
  /// (ring) [yields scalars...]: one thread runs the region and puts the results in the ring's next slot.
  post,
  /// (ring) -> the scalars in the ring's next slot, which is then released.
  collect,
  /// Waits until the warpgroup before this one has passed the turn.
  take_turn,
  pass_turn,
  /// {first_warp, warps, optional registers} [...]: only those warps run the region. Roles run side by side, and
  /// one with nothing to do still has its warps.
  role,

  // Lane IR on any target.

  /// -> i32
  thread_index,
  /// {space = "shared" or "private"} -> a buffer of undefined contents. A shared one lies at {offset} bytes.
  allocate,
  /// (scalars or vectors of one element type...) {indices} -> those elements of the operands laid end to end. One index
  /// may give a scalar.
  pick,
  /// (scalar or vector) -> the same bits, element 0 lowest. Not of booleans.
  bitcast,

  // Lane IR on CPUs.

  /// (a vector, as many i32): in each lane, the vector's element at that index modulo its length.
  look_up,

  // Lane IR on GPUs. Every lane of the warp runs the first four together.

  /// (a 32-bit scalar or a vector of them, lane) -> that lane's value.
  shuffle,
  /// (boolean) -> whether it is true in any lane.
  vote_any,
  /// -> true in one lane, always the same.
  elect,
  sync_warp,
  /// (id) {threads}: arrives at a named barrier and waits.
  sync_threads,
  /// (id) {threads}: arrives and goes on.
  arrive_threads,

  // Lane IR on NVIDIA GPUs, each one PTX instruction. A barrier is (shared buffer of i64, index).

  /// (low, high, selector), vectors of i32: prmt. Bits 4j to 4j + 2 of the selector choose byte j of the result among
  /// the eight of the other two; if bit 4j + 3 is set, that byte's top bit fills it.
  permute_bytes,
  /// griddepcontrol. The kernel may have started while the one before it on the stream still runs. This waits for the
  /// end of that one, unless {no_wait}, and lets the next start likewise, unless {holds_next}. A `read` that is {early}
  /// need not follow it.
  await_launches,
  /// {count, grow}: setmaxnreg.
  set_registers,
  /// (barrier) {count}
  barrier_init,
  /// (barrier) {optional bytes, optional after_copies}: with those, arrive.expect_tx and cp.async.mbarrier.arrive.
  barrier_arrive,
  /// (barrier, parity): loops until it passes.
  barrier_wait,
  /// fence.proxy.async on shared memory.
  fence_proxy,
  /// (shared buffer, index) -> i32, in bytes. Offset 0 lies at a multiple of 1024.
  shared_address,
  /// (tensor) {box = [rows, columns], swizzle_bytes = 0, 32, 64 or 128} -> tensor_map. Only in the outermost block: the
  /// launcher encodes it.
  tensor_map,
  /// (tensor_map, shared buffer, index, barrier, an i32 for each axis, outermost first): TMA.
  tensor_load,
  /// (tensor_map, shared buffer, index, an i32 for each axis, outermost first): TMA.
  tensor_store,
  tensor_store_commit,
  /// {in_flight, optional reads_only}
  tensor_store_wait,
  /// (shared buffer, index, tensor, index, valid): cp.async of 16 bytes; zeros, and no read, unless valid.
  copy_async,
  copy_commit,
  /// {in_flight}
  copy_wait,
  /// (shared buffer, index) {transposed} -> 2, 4 or 8 16-bit elements: ldmatrix.
  load_matrix,
  /// (shared buffer, index, 2, 4 or 8 16-bit elements) {optional transposed}: stmatrix.
  store_matrix,
  /// (a: 8 f16 or bf16, b: 4 of the same, c: 4 f32) -> 4 f32: mma.sync.m16n8k16.
  mma,
  /// (vectors...) -> the same vectors, now fit to be a wgmma's `a` or accumulator.
  wgmma_fence,
  /// (a, b, optional accumulator) {type, optional b_type, b_high, b_transposed, and for a shared `a`: a_high,
  /// a_transposed} -> N / 2 f32, in flight: m64nNk16, or k32 in fp8. `b` is the low word of a descriptor and `b_high`
  /// the high one.
  /// `a` is the like, or 16 bytes in registers.
  wgmma,
  wgmma_commit,
  /// (vectors in flight...) {in_flight} -> the same vectors, readable if the wait covers them.
  wgmma_wait,

  // Lane IR on AMD GPUs, whose kernels name their `chip`. Every lane of the wave runs each of these.

  /// (a 32-bit scalar or a vector of them) {distance} -> the value of the lane whose number differs by that xor.
  exchange,
  /// (a, b, c) -> a x b + c over 16 x 16 sums: the chip's WMMA or MFMA. `a` and `b` are 4, 8 or 16 f16 or bf16, and `c`
  /// is 4 or 8 f32.
  wave_mma,
  /// (shared buffer, index) -> 8 16-bit elements: ds_load_tr16_b128. Each 8 lanes read 8 x 8 and get its transpose.
  load_transposed,
  /// (shared buffer, index, tensor, index, rows, columns, row stride) {box = [rows, columns], pad_every_bytes,
  /// pad_bytes}: the tensor data mover copies a box, with zeros past the given rows and columns. One copy a wave.
  mover_load,
  /// {in_flight}: waits for all the wave's `mover_load`s but the newest `in_flight`.
  mover_wait,
  /// A hint: the assembler moves no matrix instruction and no memory access across it.
  keep_order,

  // Lane IR on Vulkan. Every lane of the subgroup runs each of these. A matrix of sums is a vector of f32: the lane's
  // own elements, in an order that the device chooses.

  /// (shared buffer, index) {use = "a", "b" or "sums", stride, by_columns, and for sums their shape} -> a matrix.
  cooperative_load,
  /// (a, b, sums) -> a x b + sums
  cooperative_multiply,
  /// (sums) -> the same matrix, as an `a`; it needs VK_NV_cooperative_matrix2. Or (a vector of the result's type) ->
  /// the `a` in which the lane has those elements.
  cooperative_convert,
};

enum class Effect : std::uint8_t {
  elementwise,  ///< None, and each element of the result depends on the same element of the operands alone.
  none,         ///< It may be shared, moved or dropped.
  reads,        ///< It may be dropped if unused, but not shared or moved.
  regions,      ///< Those of the ops inside.
  writes,       ///< It stays.
};

struct OpInfo {
  std::string_view name;
  unsigned levels;  ///< A bit for each `Level` at which the op is legal.
  Effect effect;

  [[nodiscard]] bool legal_at(Level level) const { return (levels >> static_cast<unsigned>(level) & 1U) != 0; }
};

const OpInfo& info(Opcode code);
std::optional<Opcode> opcode_named(std::string_view name);

inline bool is_elementwise(Opcode code) { return info(code).effect == Effect::elementwise; }
inline bool is_pure(Opcode code) { return is_elementwise(code) || info(code).effect == Effect::none; }

}  // namespace warpkiln::ir
