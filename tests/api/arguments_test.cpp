#include <gmock/gmock.h>

#include <limits>
#include <random>
#include <set>

#include "api/attention_checks.h"
#include "api/problem.h"
#include "api/tensor_checks.h"
#include "numeric/dtype.h"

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
  const Problem before = problem;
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
  expect_refusal<TypeError>("q must be f32, f16 or bf16, but is f64", [](Call& call) { call.q.dtype = DType::f64; });
  expect_refusal<TypeError>("q must be f32, f16 or bf16, but is e2m1", [](Call& call) { call.q.dtype = DType::e2m1; });
  expect_refusal<TypeError>("v must have the type of q, bf16, but is f16",
                            [](Call& call) { call.v.dtype = DType::f16; });
  expect_refusal<TypeError>("out must be f32, f16 or bf16, but is u8", [](Call& call) { call.out.dtype = DType::u8; });
  expect_refusal<TypeError>("lse must be f32, but is f16", [](Call& call) { call.options.lse->dtype = DType::f16; });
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

}  // namespace
}  // namespace warpkiln::test
