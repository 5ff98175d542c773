#include <algorithm>
#include <bit>

#include "ir/verify_op.h"
#include "numeric/fp8.h"
#include "support/error.h"

namespace warpkiln::ir {
namespace {

constexpr int max_barrier_count = (1 << 20) - 1;

bool is_half(DType element) { return element == DType::f16 || element == DType::bf16; }

void check_allocate(const CheckedOp& checked) {
  checked.expect_counts(0, 1);
  expect(checked.result().kind == Kind::buffer, "the result must be a buffer");
  const std::string& space = checked.text("space");
  expect(space == "shared" || space == "private", "`space` must be shared or private");
  if (space == "shared") expect_count(checked.op.attributes, "offset", 0, 1 << 20);
}

void check_pick(const CheckedOp& checked) {
  checked.expect_counts(std::max(checked.operand_count(), 1), 1);
  const Type& result = checked.result();
  std::int64_t available = 0;
  for (int index = 0; index < checked.operand_count(); ++index) {
    const Type& operand = checked.operand(index);
    expect(operand.kind == Kind::value && operand.element == result.element,
           "the operands must be scalars or vectors of the result's element type");
    available += operand.count();
  }
  const Integers& indices = checked.integers("indices");
  expect(result.kind == Kind::value && result.count() == length(indices), "the result must have one element an index");
  for (const std::int64_t index : indices) expect(index >= 0 && index < available, "an index is out of range");
}

void check_bitcast(const CheckedOp& checked) {
  checked.expect_counts(1, 1);
  const Type& source = checked.operand(0);
  const Type& result = checked.result();
  expect(source.kind == Kind::value && result.kind == Kind::value, "the op takes and gives a scalar or a vector");
  expect(source.element != DType::boolean && result.element != DType::boolean, "the op is not for booleans");
  expect(source.count() * numeric::bits(source.element) == result.count() * numeric::bits(result.element),
         "the result must have as many bits as the operand");
}

/// A buffer in shared memory, and the index after it.
void expect_shared_place(const CheckedOp& checked, int first) {
  checked.expect_kind(first, Kind::buffer);
  const Op& allocation = *checked.definitions[checked.op.operands[first].id];
  expect(allocation.attributes.text("space") == "shared", "the buffer must be in shared memory");
  checked.expect_index(first + 1);
}

void expect_barrier(const CheckedOp& checked, int first) {
  expect_shared_place(checked, first);
  expect(checked.operand(first).element == DType::i64, "a barrier must be in a buffer of i64");
}

/// A Vulkan device's warps may be narrow, but there only the whole block meets.
void expect_meeting(const CheckedOp& checked) {
  const int threads = expect_count(checked.op.attributes, "threads", 1, 1024);
  expect(threads % 32 == 0 || threads == checked.kernel.attributes.count_or("threads", 0),
         "`threads` must be whole warps");
}

void check_tensor_map(const CheckedOp& checked) {
  checked.expect_counts(1, 1);
  checked.expect_kind(0, Kind::tensor);
  expect(checked.operand(0).shape.size() >= 2, "the tensor must have at least 2 axes");
  expect(checked.result().kind == Kind::tensor_map, "the result must be a tensor_map");
  expect(checked.is_outermost, "the op must be in the outermost block");
  const Integers& box = checked.integers("box");
  expect(box.size() == 2 && std::min(box[0], box[1]) >= 1 && std::max(box[0], box[1]) <= 256,
         "`box` must be two extents from 1 to 256");
  const int swizzle = expect_count(checked.op.attributes, "swizzle_bytes", 0, 128);
  expect(swizzle == 0 || swizzle == 32 || swizzle == 64 || swizzle == 128, "`swizzle_bytes` must be 0, 32, 64 or 128");
}

/// The coordinates start at operand `first_coordinate`.
void check_tensor_copy(const CheckedOp& checked, int first_coordinate) {
  checked.expect_kind(0, Kind::tensor_map);
  const Type& tensor = checked.kernel.type(checked.definitions[checked.op.operands[0].id]->operands[0]);
  checked.expect_counts(first_coordinate + length(tensor.shape), 0);
  expect_shared_place(checked, 1);
  for (int index = first_coordinate; index < checked.operand_count(); ++index) checked.expect_scalar(index, DType::i32);
}

void expect_matrices(const Type& type) {
  expect(type.is_vector() && numeric::bits(type.element) == 16 &&
             (type.count() == 2 || type.count() == 4 || type.count() == 8),
         "the matrices must be 2, 4 or 8 16-bit elements");
}

void check_mma(const CheckedOp& checked) {
  checked.expect_counts(3, 1);
  const DType element = checked.operand(0).element;
  expect(is_half(element) && checked.operand(0) == vector_type(element, 8) &&
             checked.operand(1) == vector_type(element, 4),
         "`a` and `b` must be 8 and 4 elements, all f16 or all bf16");
  expect(checked.operand(2) == vector_type(DType::f32, 4) && checked.result() == checked.operand(2),
         "the accumulator and the result must be 4 f32");
}

void check_wgmma(const CheckedOp& checked) {
  checked.expect_counts(std::clamp(checked.operand_count(), 2, 3), 1);
  const Attributes& attributes = checked.op.attributes;
  const std::optional<DType> element = numeric::dtype_named(checked.text("type"));
  expect(element && (is_half(*element) || numeric::is_fp8(*element)), "`type` must be f16, bf16, e4m3 or e5m2");
  const DType a_type = element.value_or(DType::f16);
  expect(
      !attributes.has("b_type") || (numeric::is_fp8(a_type) &&
                                    numeric::is_fp8(numeric::dtype_named(checked.text("b_type")).value_or(DType::f16))),
      "only fp8 types mix");
  const auto expect_descriptor = [&](int index, std::string_view high, std::string_view transposed) {
    checked.expect_scalar(index, DType::i32);
    expect_count(attributes, high, -max_count - 1, 2 * max_count + 1);
    expect_count(attributes, transposed, 0, is_half(a_type) ? 1 : 0);
  };
  if (const Type& a = checked.operand(0); a.is_vector()) {
    expect(a == vector_type(a_type, 16 / numeric::bytes(a_type)), "`a` in registers must be 16 bytes of `type`");
  } else {
    expect_descriptor(0, "a_high", "a_transposed");
  }
  expect_descriptor(1, "b_high", "b_transposed");
  const Type& result = checked.result();
  expect(result.is_vector() && result.element == DType::f32 && result.count() % 4 == 0 && result.count() <= 128,
         "the result must be a multiple of 4 f32, up to 128");
  expect(checked.operand_count() == 2 || checked.operand(2) == result, "the accumulator must have the result's type");
}

void expect_moved_words(const CheckedOp& checked) {
  expect(checked.operand(0).kind == Kind::value && numeric::bits(checked.operand(0).element) == 32,
         "the op is for 32-bit elements");
  expect(checked.result() == checked.operand(0), "the result must have the operand's type");
}

void check_wave_mma(const CheckedOp& checked) {
  checked.expect_counts(3, 1);
  const Type& a = checked.operand(0);
  expect(a.is_vector() && is_half(a.element) && (a.count() == 4 || a.count() == 8 || a.count() == 16) &&
             checked.operand(1) == a,
         "`a` and `b` must be alike: 4, 8 or 16 elements of f16 or bf16");
  expect(
      checked.operand(2) == vector_type(DType::f32, a.count() == 4 ? 4 : 8) && checked.result() == checked.operand(2),
      "the accumulator and the result must be 8 f32, or 4 beside operands of 4");
}

void check_mover_load(const CheckedOp& checked) {
  checked.expect_counts(7, 0);
  expect_shared_place(checked, 0);
  checked.expect_kind(2, Kind::tensor);
  expect(checked.operand(2).element == checked.operand(0).element, "the buffer must have the tensor's element type");
  checked.expect_index(3);
  checked.expect_scalar(4, DType::i32);
  checked.expect_scalar(5, DType::i32);
  checked.expect_scalar(6, DType::i64);
  const Integers& box = checked.integers("box");
  expect(box.size() == 2 && std::min(box[0], box[1]) >= 1 && std::max(box[0], box[1]) <= 65535,
         "`box` must be two extents from 1 to 65535");
  const int interval = expect_count(checked.op.attributes, "pad_every_bytes", 8, 1024);
  expect(std::has_single_bit(static_cast<unsigned>(interval)), "`pad_every_bytes` must be a power of two");
  expect(expect_count(checked.op.attributes, "pad_bytes", 0, 512) % 4 == 0, "`pad_bytes` must be a multiple of 4");
}

void expect_sums(const Type& type) {
  expect(type.is_vector() && type.element == DType::f32, "the sums must be a vector of f32");
}

void expect_shape_of_sums(const CheckedOp& checked) {
  expect_sums(checked.result());
  const Integers& shape = checked.integers("shape");
  expect(shape.size() == 2 && std::min(shape[0], shape[1]) >= 1 && std::max(shape[0], shape[1]) <= 256,
         "`shape` must be two extents from 1 to 256");
}

void check_cooperative_load(const CheckedOp& checked) {
  checked.expect_counts(2, 1);
  expect_shared_place(checked, 0);
  expect_count(checked.op.attributes, "stride", 1, 1 << 20);
  expect_count(checked.op.attributes, "by_columns", 0, 1);
  expect(checked.result().element == checked.operand(0).element, "the matrix must have the buffer's element type");
  const std::string& use = checked.text("use");
  if (use == "sums") return expect_shape_of_sums(checked);
  expect(use == "a" || use == "b", "`use` must be a, b or sums");
  expect(checked.result().kind == Kind::matrix, "the result must be a matrix");
}

void check_cooperative_multiply(const CheckedOp& checked) {
  checked.expect_counts(3, 1);
  checked.expect_kind(0, Kind::matrix);
  checked.expect_kind(1, Kind::matrix);
  const Type& a = checked.operand(0);
  const Type& b = checked.operand(1);
  expect(a.element == b.element && a.shape[1] == b.shape[0],
         "`a` and `b` must be [M,K] and [K,N], of one element type");
  expect_sums(checked.operand(2));
  expect(checked.result() == checked.operand(2), "the result must have the type of the sums");
}

void expect_same_vectors(const CheckedOp& checked) {
  checked.expect_counts(checked.operand_count(), checked.operand_count());
  for (int index = 0; index < checked.operand_count(); ++index) {
    expect(checked.operand(index).is_vector() && checked.result(index) == checked.operand(index),
           "each result must be a vector of its operand's type");
  }
}

}  // namespace

void check_lane_op(const CheckedOp& checked) {
  const Attributes& attributes = checked.op.attributes;
  switch (checked.op.code) {
    case Opcode::thread_index: checked.expect_counts(0, 1); return checked.expect_scalar_result(DType::i32);
    case Opcode::allocate: return check_allocate(checked);
    case Opcode::pick: return check_pick(checked);
    case Opcode::bitcast: return check_bitcast(checked);

    case Opcode::shuffle:
      checked.expect_counts(2, 1);
      checked.expect_scalar(1, DType::i32);
      return expect_moved_words(checked);
    case Opcode::vote_any:
      checked.expect_counts(1, 1);
      checked.expect_scalar(0, DType::boolean);
      return checked.expect_scalar_result(DType::boolean);
    case Opcode::elect: checked.expect_counts(0, 1); return checked.expect_scalar_result(DType::boolean);
    case Opcode::sync_threads:
    case Opcode::arrive_threads:
      checked.expect_counts(1, 0);
      checked.expect_scalar(0, DType::i32);
      return expect_meeting(checked);
    case Opcode::sync_warp:
    case Opcode::await_launches:
    case Opcode::keep_order:
    case Opcode::fence_proxy:
    case Opcode::tensor_store_commit:
    case Opcode::copy_commit:
    case Opcode::wgmma_commit: return checked.expect_bare();

    case Opcode::look_up:
      checked.expect_counts(2, 1);
      return expect(checked.result().is_vector() && checked.operand(0) == checked.result() &&
                        checked.operand(1) == checked.result().with(DType::i32),
                    "the op takes a vector of the result's type, and as many i32");
    case Opcode::permute_bytes:
      checked.expect_counts(3, 1);
      return expect(checked.result().is_vector() && checked.result().element == DType::i32 &&
                        checked.operand(0) == checked.result() && checked.operand(1) == checked.result() &&
                        checked.operand(2) == checked.result(),
                    "the op takes and gives vectors of i32, all of one length");

    case Opcode::set_registers:
      checked.expect_bare();
      expect_count(attributes, "grow", 0, 1);
      return expect(expect_count(attributes, "count", 24, 256) % 8 == 0, "`count` must be a multiple of 8");
    case Opcode::barrier_init:
      checked.expect_counts(2, 0);
      expect_count(attributes, "count", 1, max_barrier_count);
      return expect_barrier(checked, 0);
    case Opcode::barrier_arrive:
      checked.expect_counts(2, 0);
      expect_optional_count(attributes, "bytes", 0, max_barrier_count);
      return expect_barrier(checked, 0);
    case Opcode::barrier_wait:
      checked.expect_counts(3, 0);
      checked.expect_scalar(2, DType::i32);
      return expect_barrier(checked, 0);
    case Opcode::shared_address:
      checked.expect_counts(2, 1);
      expect_shared_place(checked, 0);
      return checked.expect_scalar_result(DType::i32);

    case Opcode::tensor_map: return check_tensor_map(checked);
    case Opcode::tensor_load: check_tensor_copy(checked, 5); return expect_barrier(checked, 3);
    case Opcode::tensor_store: return check_tensor_copy(checked, 3);
    case Opcode::tensor_store_wait:
    case Opcode::copy_wait:
    case Opcode::mover_wait:
      expect_count(attributes, "in_flight", 0, 63);
      expect_optional_count(attributes, "reads_only", 0, 1);
      return checked.expect_bare();
    case Opcode::copy_async:
      checked.expect_counts(5, 0);
      expect_shared_place(checked, 0);
      checked.expect_kind(2, Kind::tensor);
      checked.expect_index(3);
      return checked.expect_scalar(4, DType::boolean);

    case Opcode::load_matrix:
      checked.expect_counts(2, 1);
      expect_shared_place(checked, 0);
      expect_count(attributes, "transposed", 0, 1);
      return expect_matrices(checked.result());
    case Opcode::store_matrix:
      expect_optional_count(attributes, "transposed", 0, 1);
      checked.expect_counts(3, 0);
      expect_shared_place(checked, 0);
      return expect_matrices(checked.operand(2));
    case Opcode::mma: return check_mma(checked);
    case Opcode::wgmma_fence: return expect_same_vectors(checked);
    case Opcode::wgmma: return check_wgmma(checked);
    case Opcode::wgmma_wait: expect_count(attributes, "in_flight", 0, 63); return expect_same_vectors(checked);

    case Opcode::exchange:
      checked.expect_counts(1, 1);
      expect_count(attributes, "distance", 1, 63);
      return expect_moved_words(checked);
    case Opcode::wave_mma: return check_wave_mma(checked);
    case Opcode::load_transposed:
      checked.expect_counts(2, 1);
      expect_shared_place(checked, 0);
      return expect(numeric::bits(checked.operand(0).element) == 16 &&
                        checked.result() == vector_type(checked.operand(0).element, 8),
                    "the result must be 8 of the buffer's 16-bit elements");
    case Opcode::mover_load: return check_mover_load(checked);

    case Opcode::cooperative_load: return check_cooperative_load(checked);
    case Opcode::cooperative_multiply: return check_cooperative_multiply(checked);
    case Opcode::cooperative_convert:
      checked.expect_counts(1, 1);
      expect(checked.result().kind == Kind::matrix, "the result must be a matrix");
      if (checked.operand(0).is_vector() && checked.operand(0).element == checked.result().element) return;
      return expect_sums(checked.operand(0));
    default: fail<InternalError>("the verifier has no rules for `{}`", info(checked.op.code).name);
  }
}

}  // namespace warpkiln::ir
