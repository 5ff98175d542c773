#include <gmock/gmock.h>

#include <limits>
#include <random>
#include <set>

#include "api/attention/checks.h"
#include "api/attention/operands.h"
#include "api/problem.h"
#include "api/tensor_checks.h"
#include "kernels/formula/formula.h"
#include "numeric/dtype.h"
#include "runtime/signature.h"

namespace warpkiln::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

struct Call {
  Tensor q, k, v, out;
  AttentionOptions options;
};

/// Spoils a sound call in one way, and expects that message and untouched outputs.
template <typename Exception = ArgumentError>
void expect_refusal(const std::string& message, const std::function<void(Call&)>& spoil) {
  const Problem problem({.batch = 2, .heads = 6, .kv_heads = 3, .seq_q = 4, .seq_k = 5, .dim = 16, .dim_v = 8});
  const Problem before = problem;  // NOLINT(performance-unnecessary-copy-initialization): its views are writable
  Call call{problem.q.view(), problem.k.view(), problem.v.view(), problem.out.view(), {.lse = problem.lse_view()}};
  spoil(call);
  EXPECT_THAT([&] { attention(call.q, call.k, call.v, call.out, call.options); },
              ThrowsMessage<Exception>(HasSubstr(message)));
  EXPECT_TRUE(problem.out.bytes == before.out.bytes && problem.lse.bytes == before.lse.bytes) << message;
}

TEST(Arguments, ShapesMustAgree) {
  expect_refusal("q must have the 4 axes [batch, length, heads, dim], but has 3", [](Call& call) { call.q.rank = 3; });
  expect_refusal("v must have the 4 axes", [](Call& call) { call.v.rank = 99; });
  expect_refusal("k must have the batch size of q, 2, but has 1", [](Call& call) { call.k.shape[0] = 1; });
  expect_refusal("k must have the dim of q, 16, but has 8", [](Call& call) { call.k.shape[3] = 8; });
  expect_refusal("v must have the length of k, 5, but has 6", [](Call& call) { call.v.shape[1] = 6; });
  expect_refusal("v must have the number of heads of k, 3, but has 1", [](Call& call) { call.v.shape[2] = 1; });
  expect_refusal("multiple of the heads of k, but are 6 and 4",
                 [](Call& call) { call.k.shape[2] = call.v.shape[2] = 4; });
  expect_refusal("multiple of the heads of k, but are 6 and 0",
                 [](Call& call) { call.k.shape[2] = call.v.shape[2] = 0; });
  expect_refusal("out must have the shape [2, 4, 6, 8], but has [2, 3, 6, 8]",
                 [](Call& call) { call.out.shape[1] = 3; });
  expect_refusal("lse must have the shape [2, 6, 4], but has [2, 6, 1]",
                 [](Call& call) { call.options.lse->shape[2] = 1; });
  expect_refusal("the layout is [batch, heads, length, dim]",
                 [](Call& call) { call.options.layout = TensorLayout::bhsd; });
}

TEST(Arguments, LimitsAreNamed) {
  expect_refusal("dim of q must be from 1 to 576, but is 577",
                 [](Call& call) { call.q.shape[3] = call.k.shape[3] = 577; });
  expect_refusal("dim of q must be from 1 to 576, but is 0", [](Call& call) { call.q.shape[3] = call.k.shape[3] = 0; });
  expect_refusal("dim of v must be from 1 to 512, but is 513", [](Call& call) { call.v.shape[3] = 513; });
  expect_refusal("k must have lengths from 0 to 2^31 - 1", [](Call& call) { call.k.shape[1] = 1L << 31; });
  expect_refusal("q must have lengths from 0", [](Call& call) { call.q.shape[0] = -1; });
  expect_refusal("v must lie within the address space", [](Call& call) { call.v.strides[1] = 1L << 62; });
  expect_refusal("k is not empty and so must have data", [](Call& call) { call.k.data = nullptr; });
  expect_refusal("scale must be finite, but is inf",
                 [](Call& call) { call.options.scale = std::numeric_limits<double>::infinity(); });
  expect_refusal("scale must be finite, but is nan",
                 [](Call& call) { call.options.scale = std::numeric_limits<double>::quiet_NaN(); });
  EXPECT_THROW(Tensor::dense(nullptr, DType::f32, {1, 1, 1, 1, 1, 1}), ArgumentError);
}

TEST(Arguments, TypesMustAgree) {
  expect_refusal<TypeError>("q must be f32, f16, bf16, e4m3 or e5m2, but is f64",
                            [](Call& call) { call.q.dtype = DType::f64; });
  expect_refusal<TypeError>("q must be f32, f16, bf16, e4m3 or e5m2, but is e2m1",
                            [](Call& call) { call.q.dtype = DType::e2m1; });
  expect_refusal<TypeError>("v must have the type of q, bf16, but is f16",
                            [](Call& call) { call.v.dtype = DType::f16; });
  expect_refusal<TypeError>("out must be f32, f16 or bf16, but is u8", [](Call& call) { call.out.dtype = DType::u8; });
  expect_refusal<TypeError>("lse must be f32, but is f16", [](Call& call) { call.options.lse->dtype = DType::f16; });
}

TEST(Arguments, NumbersMustBeInRange) {
  const auto refused = [](const std::string& message, const AttentionOptions& options) {
    expect_refusal(message, [&](Call& call) { call.options = options; });
  };
  refused("window's left bound must be 0 or more, but is -3; for no bound", {.window = {.left = -3}});
  refused("window's right bound must be 0 or more, but is -1", {.causal = true, .window = {.right = -1}});
  refused("sink_tokens must be 0 or more, but is -1", {.sink_tokens = -1});
  for (const double cap : {0.0, -1.0, 1e39, not_a_number}) refused("softcap must be positive", {.softcap = cap});
  for (const double chance : {-0.1, 1.5, not_a_number}) refused("must be from 0 to 1", {.dropout = chance});
}

TEST(Arguments, ArraysMustFitTheProblem) {
  const std::vector<char> zeros(4096);
  const auto array = [&](DType dtype, std::initializer_list<std::int64_t> shape, Location location = {}) {
    return Tensor::dense(zeros.data(), dtype, shape, location);
  };
  const auto refused = [](const std::string& message, const AttentionOptions& options) {
    expect_refusal(message, [&](Call& call) { call.options = options; });
  };
  refused("bias must broadcast to [batch, heads, queries, keys], which is [2, 6, 4, 5], but has the shape [2, 4, 5]",
          {.bias = array(DType::f32, {2, 4, 5})});
  refused("mask must broadcast", {.mask = array(DType::boolean, {1, 1, 1, 4, 5})});
  refused("mask must broadcast", {.mask = array(DType::boolean, {4, 6})});
  refused("give it as mask", {.bias = array(DType::boolean, {5})});
  refused("give it as bias", {.mask = array(DType::f32, {5})});
  refused("bias must be f32, f16 or bf16, but is f64", {.bias = array(DType::f64, {5})});
  refused("alibi_slopes must have the shape [6] or [2, 6]", {.alibi_slopes = array(DType::f32, {3})});
  refused("sink_logits must have the shape [6]", {.sink_logits = array(DType::f32, {2, 6})});
  refused("q_offset must be a number or have the shape [2], but has [3]", {.q_offset = array(DType::i32, {3})});
  refused("q_offset must be i32 or i64, but is f32", {.q_offset = array(DType::f32, {2})});
  refused("seed must be a number or have the shape [1]", {.seed = array(DType::i64, {2})});
  refused("bias must be on the host or with q", {.bias = array(DType::f32, {5}, {Memory::cuda, 0})});
  refused("bias is not empty and so must have data", {.bias = Tensor::dense(nullptr, DType::f32, {5})});
  refused("workspace must have at least",
          {.mask = Tensor::dense("abcde", DType::boolean, {5}), .workspace = array(DType::u8, {1})});
  expect_refusal("out is written and so must not overlap bias",
                 [](Call& call) { call.options.bias = Tensor::dense(call.out.data, DType::f32, {5}); });
  expect_refusal("workspace is written and so must not overlap k",
                 [](Call& call) { call.options.workspace = Tensor::dense(call.k.data, DType::u8, {64}); });
}

TEST(Arguments, OffsetsOnTheHostAreRead) {
  const auto refused = [](const std::string& message, const std::vector<double>& starts,
                          const std::optional<Tensor>& bias = {}) {
    const Array sound(DType::i32, {0, 3, 8});
    const Array spoilt(DType::i64, starts);
    Problem problem({.seq_q = 10, .seq_k = 10},
                    {.bias = bias, .cu_seqlens_q = sound.view(), .cu_seqlens_k = spoilt.view()});
    EXPECT_THAT([&] { problem.run("cpu"); }, ThrowsMessage<ArgumentError>(HasSubstr(message)));
  };
  refused("cu_seqlens_k must start at 0, but starts at 3", {3, 5, 8});
  refused("cu_seqlens_k must never fall, but element 2 is 4, after 5", {0, 5, 4});
  refused("cu_seqlens_k must stay within the 10 tokens, but element 2 is 11", {0, 5, 11});
  refused("cu_seqlens_k must have the 3 elements of cu_seqlens_q, but has 2", {0, 5});
  refused("cu_seqlens_k must have the shape [batch + 1]", {});
  const Array bias(DType::f32, {5, 5}, [](std::int64_t) { return 0; });
  refused("[2, 1, 5, 6] for the longest sequences", {0, 6, 8}, bias.view());

  const Array starts(DType::i32, {0, 3});
  expect_refusal("only cu_seqlens_k is given", [&](Call& call) { call.options.cu_seqlens_k = starts.view(); });
  expect_refusal("q must have the 3 axes [tokens, heads, dim], but has 4",
                 [&](Call& call) { call.options.cu_seqlens_q = call.options.cu_seqlens_k = starts.view(); });
}

TEST(Arguments, TensorsMustShareAKnownDevice) {
  expect_refusal("k must be on the same device as q, which is in host memory, but is in cuda:1", [](Call& call) {
    call.k.location = {Memory::cuda, 1};
  });
  expect_refusal("out must be on the same device", [](Call& call) { call.out.location = {Memory::cuda, 0}; });
  expect_refusal("tpu", [](Call& call) { call.options.device = "tpu"; });
  expect_refusal<DeviceError>("no ", [](Call& call) { call.options.device = "cuda:99"; });
  EXPECT_THAT(devices(), testing::IsSupersetOf({"cpu", "sim:sm_90a", "sim:sm_80"}));
}

TEST(Arguments, OutputsMustNotOverlapAnything) {
  expect_refusal("out is written and so must not overlap q", [](Call& call) { call.out.data = call.q.data; });
  expect_refusal("lse is written and so must not overlap v", [](Call& call) { call.options.lse->data = call.v.data; });
  expect_refusal("lse is written and so must not overlap out",
                 [](Call& call) { call.options.lse->data = call.out.data; });
  expect_refusal("out is written and so must not overlap itself", [](Call& call) { call.out.strides[2] = 0; });
  expect_refusal("out is written and so must not overlap itself", [](Call& call) { call.out.strides[2] = 7; });
}

TEST(Arguments, SlicesOfOneHugePackedBufferAreApart) {
  const auto slice = [](std::uintptr_t which) {
    // The checks never read the data.
    Tensor tensor =
        Tensor::dense(reinterpret_cast<void*>(4096 + which * 32 * 128 * 2), DType::f16, {64, 1 << 22, 32, 128});
    tensor.strides[0] *= 4;
    tensor.strides[1] *= 4;
    return tensor;
  };
  EXPECT_NO_THROW(api::check_attention_arguments(slice(0), slice(1), slice(3), slice(2), {}));
  EXPECT_THROW(api::check_attention_arguments(slice(0), slice(1), slice(2), slice(4), {}), ArgumentError);
}

TEST(Arguments, OverlapIsExactlyTheSharingOfAByte) {
  std::mt19937 random(1);
  const auto between = [&](int least, int most) { return least + static_cast<int>(random() % (most - least + 1)); };
  std::array<char, 4096> memory{};
  const auto random_view = [&] {
    Tensor tensor = Tensor::dense(&memory[between(2000, 2100)], between(0, 1) == 0 ? DType::f16 : DType::f32,
                                  {between(1, 4), between(1, 4)});
    tensor.strides = {between(-30, 30), between(-9, 9)};
    return tensor;
  };
  const auto bytes_of = [](const Tensor& tensor) {
    std::set<const char*> bytes;
    const int width = numeric::bytes(tensor.dtype);
    for (int byte = 0; byte < tensor.shape[0] * tensor.shape[1] * width; ++byte) {
      const int element = byte / width;
      const std::int64_t offset =
          element / tensor.shape[1] * tensor.strides[0] + element % tensor.shape[1] * tensor.strides[1];
      bytes.insert(static_cast<const char*>(tensor.data) + offset * width + byte % width);
    }
    return bytes;
  };
  for (int round = 0; round < 2000; ++round) {
    const Tensor a = random_view();
    const Tensor b = random_view();
    std::set<const char*> together = bytes_of(a);
    std::set<const char*> shared = bytes_of(b);
    together.merge(shared);
    bool refused = false;
    try {
      api::check_apart({"a", a, 2, ""}, {"b", b, 2, ""});
    } catch (const ArgumentError&) {
      refused = true;
    }
    ASSERT_EQ(refused, !shared.empty()) << "round " << round;
  }
}

TEST(Arguments, EveryOptionAtOnceFitsInALaunch) {
  const Problem problem({.dtype = DType::e4m3, .seq_q = 2, .seq_k = 8, .out_dtype = DType::bf16});
  const Array integers(DType::i32, std::vector<double>(2, 1));
  const Array reals(DType::f32, std::vector<double>(kernels::most_captured_arrays, 1));
  const Tensor one = Tensor::dense(reals.view().data, DType::f32, {1});
  const Tensor count = Tensor::dense(integers.view().data, DType::i32, {1});
  const auto sum_of_arrays = [&](Traced key) {
    Traced sum = 0.0;
    for (std::int64_t size = 1; size <= kernels::most_captured_arrays; ++size)
      sum = sum + lookup(Tensor::dense(one.data, DType::f32, {size}), {key});
    return sum;
  };
  const AttentionOptions options{
      .q_offset = count,
      .sink_logits = one,
      .softcap = 1,
      .bias = one,
      .mask = Tensor::dense(count.data, DType::boolean, {1}),
      .alibi_slopes = one,
      .dropout = 0.5,
      .seed = count,
      .score_mod = [&](Traced score, Traced, Traced, Traced, Traced key) { return score + sum_of_arrays(key); },
      .mask_mod = [&](Traced, Traced, Traced, Traced key) { return sum_of_arrays(key) > 0.0; },
      .cu_seqlens_q = integers.view(),
      .kv_lengths = count,
      .page_table = Tensor::dense(count.data, DType::i32, {1, 1}),
      .q_scale = one,
      .k_scale = one,
      .v_scale = one};
  const api::AttentionTask task =
      api::task_of(problem.q.view(), problem.k.view(), problem.v.view(), problem.out.view(), options);
  const ir::Kernel kernel = attention_kernel(task.problem, {.fast_loop = false, .split_keys = true});
  EXPECT_EQ(runtime::signature_of(kernel).parameter_count, 59);
}

}  // namespace
}  // namespace warpkiln::test
