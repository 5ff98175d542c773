#include <gmock/gmock.h>
#include <pthread.h>

#include <cmath>
#include <cstring>
#include <list>
#include <set>
#include <sstream>

#include "numeric/element.h"
#include "support/files.h"
#include "support/process.h"
#include "warpkiln/warpkiln.h"

namespace warpkiln {
namespace {

MATCHER_P2(fails, status, part, "") {
  *result_listener << "and the error is: " << wk_last_error();
  return arg == status && std::strstr(wk_last_error(), part) != nullptr;
}

MATCHER(succeeds, "") {
  *result_listener << "and the error is: " << wk_last_error();
  return arg == WK_OK;
}

/// One array, as each language sees it.
struct Twin {
  std::vector<std::uint64_t> memory;
  wk_tensor c;
  Tensor cpp;
};

class CInterface : public testing::Test {
 protected:
  /// Of numbers that differ from those of every other array.
  Twin& waves(wk_dtype code, DType dtype, const std::vector<std::int64_t>& shape) {
    Twin& twin = twins_.emplace_back();
    std::int64_t count = 1;
    for (const std::int64_t size : shape) count *= size;
    twin.memory.resize(count);
    twin.c = wk_dense(twin.memory.data(), code, static_cast<int>(shape.size()), shape.data());
    twin.cpp = Tensor::dense(twin.memory.data(), dtype, shape);
    for (std::int64_t index = 0; index < count; ++index) {
      const double wave = std::sin(static_cast<double>(index * index + twins_.size()));
      numeric::store(twin.cpp.data, index, dtype, dtype == DType::boolean ? wave > -0.8 : std::abs(wave) + wave / 2);
    }
    return twin;
  }

  Twin& floats(const std::vector<std::int64_t>& shape) { return waves(WK_F32, DType::f32, shape); }
  Twin& halves(const std::vector<std::int64_t>& shape) { return waves(WK_F16, DType::f16, shape); }

  Twin& integers(const std::vector<std::int64_t>& shape, const std::vector<std::int32_t>& values) {
    Twin& twin = waves(WK_I32, DType::i32, shape);
    std::memcpy(twin.cpp.data, values.data(), values.size() * sizeof values[0]);
    return twin;
  }

  /// Both write the same bits to `outputs`, over zeros.
  static void expect_same(const std::vector<Twin*>& outputs, const std::function<wk_status()>& in_c,
                          const std::function<void()>& in_cpp) {
    const auto results_of = [&](const std::function<void()>& call) {
      for (Twin* output : outputs) std::fill(output->memory.begin(), output->memory.end(), 0);
      call();
      std::vector<std::vector<std::uint64_t>> results;
      for (const Twin* output : outputs) results.push_back(output->memory);
      return results;
    };
    const auto expected = results_of(in_cpp);
    EXPECT_NE(expected, results_of([] {}));
    EXPECT_EQ(results_of([&] { EXPECT_THAT(in_c(), succeeds()); }), expected);
  }

  void expect_same_attention(const Twin& q, const Twin& k, const Twin& v, Twin& out, wk_attention_options c,
                             AttentionOptions cpp) {
    c.size = sizeof c;
    c.device = device;
    cpp.device = device;
    expect_same(
        {&out}, [&] { return wk_attention(&q.c, &k.c, &v.c, &out.c, &c); },
        [&] { attention(q.cpp, k.cpp, v.cpp, out.cpp, cpp); });
  }

  /// The checks, with no kernel.
  wk_status measure(const wk_tensor* q, const void* options = nullptr) {
    std::int64_t bytes = 0;
    return wk_workspace_bytes(q, &in.c, &in.c, &floats({1, 2, 1, 4}).c,
                              static_cast<const wk_attention_options*>(options), &bytes);
  }

  static constexpr const char* device = "sim:sm_80";

 private:
  std::list<Twin> twins_;

 protected:
  const Twin& in = floats({1, 2, 1, 4});
};

TEST_F(CInterface, TheLibraryExportsJustWhatTheHeaderDeclares) {
  std::set<std::string> declared;
  std::istringstream header(read_file(WARPKILN_SOURCE_FOLDER "/include/warpkiln/warpkiln.h").value());
  for (std::string line; std::getline(header, line);) {
    const std::size_t end = line.find('(');
    if (end == std::string::npos || std::islower(line[0]) == 0 || line.starts_with("static")) continue;
    const std::size_t begin = line.rfind(' ', end) + 1;
    declared.insert(line.substr(begin, end - begin));
  }
  const TemporaryFolder folder;
  const std::string log = folder.path() + "/log";
  ASSERT_EQ(run_program({WARPKILN_NM, "--dynamic", "--defined-only", WARPKILN_LIBRARY}, log), "");
  std::set<std::string> exported;
  std::istringstream symbols(read_file(log).value());
  for (std::string address, kind, name; symbols >> address >> kind >> name;) exported.insert(name);
  EXPECT_EQ(exported, declared);
  EXPECT_TRUE(exported.contains("wk_attention"));
  EXPECT_STREQ(wk_version(), WARPKILN_VERSION);
}

// Programs that are built already depend on these. A new field moves only the end of its struct.
static_assert(offsetof(wk_tensor, gpu) == 156 && offsetof(wk_matmul_options, group_offsets) == 56 &&
              offsetof(wk_warm_up_options, threads) == 20 && offsetof(wk_statistics, compiles) == 8 &&
              offsetof(wk_attention_options, splits) == 248 && offsetof(wk_attention_gradients, sink_logits) == 40 &&
              offsetof(wk_merge_options, reserved) == 28 && offsetof(wk_append_options, v_scale_tensor) == 104 &&
              offsetof(wk_rotate_options, cu_seqlens) == 48);

TEST_F(CInterface, TakesTheStructsOfOlderAndNewerCallers) {
  struct {
    wk_attention_options known;
    std::int64_t added;
  } options{{.size = offsetof(wk_attention_options, softcap), .softcap = -1}, 0};
  EXPECT_THAT(measure(&in.c, &options), succeeds());
  options.known.size = sizeof options;
  EXPECT_THAT(measure(&in.c, &options), fails(WK_ARGUMENT_ERROR, "softcap must be positive"));
  options.known.softcap = 0;
  EXPECT_THAT(measure(&in.c, &options), succeeds());
  options.added = 1;
  EXPECT_THAT(measure(&in.c, &options), fails(WK_ARGUMENT_ERROR, "it needs a later library"));
  for (const std::size_t size : {0UL, 13UL, 1UL << 40U}) {
    options.known.size = size;
    EXPECT_THAT(measure(&in.c, &options), fails(WK_ARGUMENT_ERROR, "the size field of options must be the sizeof"));
  }

  std::array<std::int64_t, 4> statistics{8, -1, -1, -1};
  EXPECT_THAT(wk_stats(reinterpret_cast<wk_statistics*>(&statistics)), succeeds());
  EXPECT_THAT(statistics, testing::ElementsAre(8, -1, -1, -1));
  statistics[0] = 24;
  EXPECT_THAT(wk_stats(reinterpret_cast<wk_statistics*>(&statistics)), succeeds());
  EXPECT_THAT(statistics, testing::ElementsAre(24, stats().compiles, 0, -1));
}

TEST_F(CInterface, RefusesATensorThatIsNotOne) {
  const auto with = [&](auto wk_tensor::*field, int value) {
    wk_tensor q = in.c;
    q.*field = value;
    return measure(&q);
  };
  EXPECT_THAT(measure(nullptr), fails(WK_ARGUMENT_ERROR, "q must be given, but is NULL"));
  EXPECT_THAT(with(&wk_tensor::size, 16), fails(WK_ARGUMENT_ERROR, "the size field of q"));
  EXPECT_THAT(with(&wk_tensor::dtype, 0), fails(WK_TYPE_ERROR, "the dtype of q"));
  EXPECT_THAT(with(&wk_tensor::dtype, WK_BOOL + 1), fails(WK_TYPE_ERROR, "the dtype of q"));
  EXPECT_THAT(with(&wk_tensor::rank, -1), fails(WK_ARGUMENT_ERROR, "the rank of q"));
  EXPECT_THAT(with(&wk_tensor::rank, WK_MAX_RANK), fails(WK_ARGUMENT_ERROR, "the rank of q"));
  EXPECT_THAT(with(&wk_tensor::memory, 4), fails(WK_ARGUMENT_ERROR, "the memory of q"));
  EXPECT_THAT(with(&wk_tensor::gpu, 1), fails(WK_ARGUMENT_ERROR, "q is in WK_HOST memory"));
  for (const auto& [code, name] : {std::pair{WK_E8M0, "is e8m0"}, {WK_F64, "is f64"}, {WK_I64, "is i64"}}) {
    EXPECT_THAT(with(&wk_tensor::dtype, code), fails(WK_TYPE_ERROR, name));
  }
  for (const auto& [code, name] : {std::pair{WK_BF16, "q, bf16"}, {WK_E5M2, "q, e5m2"}}) {
    EXPECT_THAT(with(&wk_tensor::dtype, code), fails(WK_TYPE_ERROR, name));
  }
  for (const auto& [code, name] : {std::pair{WK_CUDA, "cuda:0"}, {WK_HIP, "hip:0"}, {WK_VULKAN, "vulkan:0"}}) {
    EXPECT_THAT(with(&wk_tensor::memory, code), fails(WK_ARGUMENT_ERROR, name));
  }
}

TEST_F(CInterface, RefusesBadOptionsAndSaysWhoseFaultItIs) {
  const auto with = [&](wk_attention_options options) {
    options.size = sizeof options;
    return measure(&in.c, &options);
  };
  EXPECT_THAT(with({.layout = 2}), fails(WK_ARGUMENT_ERROR, "layout must be WK_BSHD or WK_BHSD, but is 2"));
  EXPECT_THAT(with({.align = -1}), fails(WK_ARGUMENT_ERROR, "align must be"));
  EXPECT_THAT(with({.seed = 1, .seed_tensor = &in.c}), fails(WK_ARGUMENT_ERROR, "place of seed, but both are set"));
  EXPECT_THAT(with({.device = "cuda:999"}), fails(WK_DEVICE_ERROR, ""));
  EXPECT_THAT(wk_workspace_bytes(&in.c, &in.c, &in.c, &floats({1, 2, 1, 4}).c, nullptr, nullptr),
              fails(WK_ARGUMENT_ERROR, "bytes must be given"));
  EXPECT_THAT(wk_devices(nullptr), fails(WK_ARGUMENT_ERROR, "names must be given"));
  EXPECT_THAT(wk_stats(nullptr), fails(WK_ARGUMENT_ERROR, "statistics must be given"));
  EXPECT_THAT(wk_warm_up(nullptr, nullptr, nullptr, nullptr), fails(WK_ARGUMENT_ERROR, "calls must be given"));
}

TEST_F(CInterface, LetsNoExceptionOutButLetsAThreadEnd) {
  const auto warm_up_with = [](wk_status (*calls)(void*)) { return wk_warm_up(calls, nullptr, nullptr, nullptr); };
  EXPECT_THAT(warm_up_with([](void*) -> wk_status { throw std::bad_alloc(); }), fails(WK_OUT_OF_MEMORY, "memory"));
  EXPECT_THAT(warm_up_with([](void*) -> wk_status { throw 1; }), fails(WK_INTERNAL_ERROR, "unknown type"));
  EXPECT_THAT(warm_up_with([](void*) -> wk_status { throw InternalError(std::string(9000, 'x')); }),
              fails(WK_INTERNAL_ERROR, "xxx"));
  EXPECT_THAT(warm_up_with([](void*) { return wk_stats(nullptr); }), fails(WK_ARGUMENT_ERROR, "statistics must be"));

  const auto end_inside = [](void* result) -> void* {
    wk_warm_up([](void* context) -> wk_status { pthread_exit(context); }, result, nullptr, nullptr);
    return nullptr;
  };
  pthread_t thread{};
  void* result = nullptr;
  ASSERT_EQ(pthread_create(&thread, nullptr, end_inside, this), 0);
  pthread_join(thread, &result);
  EXPECT_EQ(result, this);
}

TEST_F(CInterface, ListsTheDevices) {
  const char* const* names = nullptr;
  ASSERT_THAT(wk_devices(&names), succeeds());
  std::vector<std::string> listed;
  while (*names != nullptr) listed.emplace_back(*names++);
  EXPECT_EQ(listed, devices());
}

TEST_F(CInterface, AllocatesAndCopies) {
  wk_tensor made = wk_dense(nullptr, WK_I32, 2, std::array<std::int64_t, 2>{2, 3}.data());
  wk_buffer* buffer = nullptr;
  ASSERT_THAT(wk_allocate(device, &made, &buffer), succeeds());
  wk_tensor transposed = integers({2, 3}, {0, 1, 2, 3, 4, 5}).c;
  transposed.strides[0] = 1;
  transposed.strides[1] = 2;
  EXPECT_THAT(wk_copy(&transposed, &made, nullptr), succeeds());
  const auto* const numbers = static_cast<std::int32_t*>(made.data);
  EXPECT_THAT(std::vector(numbers, numbers + 6), testing::ElementsAre(0, 2, 4, 1, 3, 5));

  EXPECT_THAT(wk_copy(&made, &made, nullptr), fails(WK_ARGUMENT_ERROR, "must not overlap from"));
  EXPECT_THAT(wk_copy(&in.c, &made, nullptr), fails(WK_TYPE_ERROR, "to must have the type of from"));
  EXPECT_THAT(wk_copy(&integers({1}, {1}).c, &made, nullptr), fails(WK_ARGUMENT_ERROR, "must have the shape"));
  transposed.memory = WK_CUDA;
  EXPECT_THAT(wk_copy(&transposed, &made, nullptr), fails(WK_ARGUMENT_ERROR, "from is on a GPU and so must be row"));
  made.memory = WK_CUDA;
  EXPECT_THAT(wk_copy(&transposed, &made, nullptr), fails(WK_ARGUMENT_ERROR, "from or to must be in host memory"));
  wk_free(buffer);

  made.shape[0] = -1;
  EXPECT_THAT(wk_allocate(device, &made, &buffer), fails(WK_ARGUMENT_ERROR, "no negative size"));
  EXPECT_EQ(buffer, nullptr);
  wk_free(buffer);
}

using CKernels = CInterface;

TEST_F(CKernels, EachNumberAndArrayOfScoresMeansWhatItDoesInCpp) {
  const Twin &q = halves({1, 2, 6, 16}), &k = halves({1, 1, 12, 16}), &v = halves({1, 1, 12, 16});
  const Twin &logits = floats({2}), &slopes = floats({2}), &bias = floats({6, 12});
  const Twin& mask = waves(WK_BOOL, DType::boolean, {6, 12});
  const double scale = 0.5;
  const std::int64_t offset = 4, left = 3, right = 1;
  expect_same_attention(q, k, v, halves({1, 2, 6, 16}),
                        {.layout = WK_BHSD,
                         .scale = &scale,
                         .q_offset = &offset,
                         .window_left = &left,
                         .window_right = &right,
                         .sink_tokens = 2,
                         .sink_logits = &logits.c,
                         .softcap = 5,
                         .bias = &bias.c,
                         .mask = &mask.c,
                         .alibi_slopes = &slopes.c,
                         .dropout = 0.25,
                         .seed = 7},
                        {.layout = TensorLayout::bhsd,
                         .scale = scale,
                         .q_offset = offset,
                         .window = {left, right},
                         .sink_tokens = 2,
                         .sink_logits = logits.cpp,
                         .softcap = 5,
                         .bias = bias.cpp,
                         .mask = mask.cpp,
                         .alibi_slopes = slopes.cpp,
                         .dropout = 0.25,
                         .seed = 7});
}

TEST_F(CKernels, ScalesAndOffsetsMeanWhatTheyDoInCpp) {
  const auto codes = [&]() -> Twin& { return waves(WK_E4M3, DType::e4m3, {9, 1, 16}); };
  const Twin &q = codes(), &k = codes(), &v = codes(), &first = floats({1}), &second = floats({1}),
             &third = floats({1});
  const Twin &q_starts = integers({3}, {0, 3, 9}), &k_starts = integers({3}, {0, 5, 9});
  const Twin &offsets = integers({2}, {1, 2}), &seed = integers({1}, {5});
  Twin &out = floats({9, 1, 16}), &lse = floats({1, 9});
  const std::array scales{0.5, 3.0, 7.0};
  expect_same_attention(q, k, v, out,
                        {.align = WK_TOP_LEFT,
                         .causal = 1,
                         .q_scale = &scales[0],
                         .k_scale = &scales[1],
                         .v_scale = &scales[2],
                         .cu_seqlens_q = &q_starts.c,
                         .cu_seqlens_k = &k_starts.c},
                        {.causal = true,
                         .align = Align::top_left,
                         .cu_seqlens_q = q_starts.cpp,
                         .cu_seqlens_k = k_starts.cpp,
                         .q_scale = scales[0],
                         .k_scale = scales[1],
                         .v_scale = scales[2]});

  const wk_attention_options c{.size = sizeof c,
                               .device = device,
                               .lse = &lse.c,
                               .causal = 1,
                               .q_offset_tensor = &offsets.c,
                               .dropout = 0.5,
                               .seed_tensor = &seed.c,
                               .q_scale_tensor = &first.c,
                               .k_scale_tensor = &second.c,
                               .v_scale_tensor = &third.c,
                               .cu_seqlens_q = &q_starts.c,
                               .cu_seqlens_k = &k_starts.c};
  const AttentionOptions cpp{.causal = true,
                             .q_offset = offsets.cpp,
                             .dropout = 0.5,
                             .seed = seed.cpp,
                             .cu_seqlens_q = q_starts.cpp,
                             .cu_seqlens_k = k_starts.cpp,
                             .q_scale = first.cpp,
                             .k_scale = second.cpp,
                             .v_scale = third.cpp,
                             .lse = lse.cpp,
                             .device = device};
  expect_same(
      {&out, &lse}, [&] { return wk_attention(&q.c, &k.c, &v.c, &out.c, &c); },
      [&] { attention(q.cpp, k.cpp, v.cpp, out.cpp, cpp); });
}

TEST_F(CKernels, PagesAndSplitsMeanWhatTheyDoInCpp) {
  const Twin &q = halves({2, 1, 2, 16}), &k = halves({6, 100, 1, 16}), &v = halves({6, 100, 1, 16});
  const Twin &lengths = integers({2}, {290, 130}), &table = integers({2, 3}, {4, 0, 2, 5, 1, 3});
  Twin& out = floats({2, 1, 2, 16});
  expect_same_attention(q, k, v, out, {.kv_lengths = &lengths.c, .page_table = &table.c, .splits = 3},
                        {.kv_lengths = lengths.cpp, .page_table = table.cpp, .splits = 3});
  expect_same_attention(q, k, v, out, {.batch_invariant = 1, .kv_lengths = &lengths.c, .page_table = &table.c},
                        {.kv_lengths = lengths.cpp, .page_table = table.cpp, .batch_invariant = true});
}

TEST_F(CKernels, MergingIsThatOfCpp) {
  Twin &a = floats({1, 2, 3, 8}), &b = floats({1, 2, 3, 8}), &out = floats({1, 2, 3, 8});
  Twin &lse_a = floats({1, 2, 3}), &lse_b = floats({1, 2, 3}), &lse = floats({1, 2, 3});
  const wk_merge_options c{.size = sizeof c, .device = device, .layout = WK_BHSD};
  expect_same(
      {&out, &lse}, [&] { return wk_merge_attention(&a.c, &lse_a.c, &b.c, &lse_b.c, &out.c, &lse.c, &c); },
      [&] {
        merge_attention({a.cpp, lse_a.cpp}, {b.cpp, lse_b.cpp}, {out.cpp, lse.cpp}, {TensorLayout::bhsd, device});
      });
}

TEST_F(CKernels, AppendingAndRotatingAreThoseOfCpp) {
  const Twin &k = halves({3, 1, 16}), &v = halves({3, 1, 16}), &cos = floats({8, 4}), &sin = floats({8, 4});
  const Twin &starts = integers({3}, {0, 2, 3}), &lengths = integers({2}, {3, 1}),
             &table = integers({2, 2}, {2, 0, 3, 1});
  const Twin& v_scale = floats({1});
  const double k_scale = 0.25;
  Twin &k_cache = waves(WK_E4M3, DType::e4m3, {4, 1, 4, 16}), &v_cache = waves(WK_E4M3, DType::e4m3, {4, 1, 4, 16});
  const Rotary rotary{cos.cpp, sin.cpp, true};
  wk_append_options c{.size = sizeof c,
                      .device = device,
                      .layout = WK_BHSD,
                      .interleaved = 1,
                      .cos = &cos.c,
                      .sin = &sin.c,
                      .kv_lengths_tensor = &lengths.c,
                      .page_table = &table.c,
                      .cu_seqlens = &starts.c,
                      .k_scale = &k_scale,
                      .v_scale_tensor = &v_scale.c};
  AppendOptions cpp{.layout = TensorLayout::bhsd,
                    .kv_lengths = lengths.cpp,
                    .page_table = table.cpp,
                    .cu_seqlens = starts.cpp,
                    .rotary = rotary,
                    .k_scale = k_scale,
                    .v_scale = v_scale.cpp,
                    .device = device};
  expect_same(
      {&k_cache, &v_cache}, [&] { return wk_append_to_cache(&k_cache.c, &v_cache.c, &k.c, &v.c, &c); },
      [&] { append_to_cache(k_cache.cpp, v_cache.cpp, k.cpp, v.cpp, cpp); });
  EXPECT_THAT(wk_append_to_cache(&k_cache.c, nullptr, &k.c, &v.c, &c),
              fails(WK_ARGUMENT_ERROR, "v_cache must be given"));
  c.kv_lengths_tensor = c.v_scale_tensor = nullptr;
  cpp.v_scale.reset();
  cpp.kv_lengths = c.kv_lengths = 2;
  expect_same(
      {&k_cache}, [&] { return wk_append_to_cache(&k_cache.c, nullptr, &k.c, nullptr, &c); },
      [&] { append_to_cache(k_cache.cpp, k.cpp, cpp); });

  Twin& out = halves({3, 1, 16});
  const wk_rotate_options turn{
      .size = sizeof turn, .device = device, .interleaved = 1, .positions_tensor = &lengths.c, .cu_seqlens = &starts.c};
  expect_same(
      {&out}, [&] { return wk_rotate(&k.c, &out.c, &cos.c, &sin.c, &turn); },
      [&] { rotate(k.cpp, out.cpp, rotary, {.positions = lengths.cpp, .cu_seqlens = starts.cpp, .device = device}); });
}

TEST_F(CKernels, TheGradientsAreThoseOfCpp) {
  const auto rows = [&]() -> Twin& { return halves({1, 5, 1, 16}); };
  const Twin &d_out = rows(), &q = rows(), &k = rows(), &v = rows(), &out = rows();
  const Twin &lse = floats({1, 1, 5}), &d_lse = floats({1, 1, 5}), &bias = floats({5, 5}), &logits = floats({1});
  Twin &dq = rows(), &dk = rows(), &dv = rows(), &d_bias = floats({5, 5}), &d_logits = floats({1});
  const wk_attention_options c{.size = sizeof c, .device = device, .sink_logits = &logits.c, .bias = &bias.c};
  const AttentionOptions cpp{.sink_logits = logits.cpp, .bias = bias.cpp, .device = device};
  const wk_attention_gradients in_c{sizeof in_c, &dq.c, &dk.c, &dv.c, &d_bias.c, &d_logits.c};
  const AttentionGradients in_cpp{dq.cpp, dk.cpp, dv.cpp, d_bias.cpp, d_logits.cpp};
  expect_same(
      {&dq, &dk, &dv, &d_bias, &d_logits},
      [&] { return wk_attention_backward(&d_out.c, &q.c, &k.c, &v.c, &out.c, &lse.c, &in_c, &c, &d_lse.c); },
      [&] { attention_backward(d_out.cpp, q.cpp, k.cpp, v.cpp, out.cpp, lse.cpp, in_cpp, cpp, d_lse.cpp); });
  std::int64_t bytes = -1;
  EXPECT_THAT(wk_backward_workspace_bytes(&d_out.c, &q.c, &k.c, &v.c, &out.c, &lse.c, &in_c, &c, nullptr, &bytes),
              succeeds());
  EXPECT_EQ(bytes, backward_workspace_bytes(d_out.cpp, q.cpp, k.cpp, v.cpp, out.cpp, lse.cpp, in_cpp, cpp));
}

TEST_F(CKernels, DeterministicGradientsNeedNoRoomForSums) {
  const auto rows = [&]() -> Twin& { return halves({1, 2048, 4, 64}); };
  const Twin &x = rows(), &dq = rows(), &dk = rows(), &dv = rows(), &lse = floats({1, 4, 2048});
  const wk_attention_gradients wanted{sizeof wanted, &dq.c, &dk.c, &dv.c};
  const auto bytes_with = [&](int deterministic) {
    const wk_attention_options c{.size = sizeof c, .device = "sim:sm_90a", .deterministic = deterministic};
    std::int64_t bytes = -1;
    EXPECT_THAT(wk_backward_workspace_bytes(&x.c, &x.c, &x.c, &x.c, &x.c, &lse.c, &wanted, &c, nullptr, &bytes),
                succeeds());
    return bytes;
  };
  EXPECT_EQ(bytes_with(0) - bytes_with(1), 4 * 2048 * 4 * 64);
}

TEST_F(CKernels, TheMatmulAndItsWeightsAreThoseOfCpp) {
  Twin &w = floats({2, 8, 64}), &back = floats({2, 8, 64}), &out = floats({3, 8});
  Twin &weights = waves(WK_U8, DType::u8, {2, 8, 32}), &scales = waves(WK_U8, DType::u8, {2, 8, 2});
  expect_same(
      {&weights, &scales}, [&] { return wk_quantize_mxfp4(&w.c, &weights.c, &scales.c); },
      [&] { quantize_mxfp4(w.cpp, weights.cpp, scales.cpp); });
  expect_same(
      {&back}, [&] { return wk_dequantize_mxfp4(&weights.c, &scales.c, &back.c); },
      [&] { dequantize_mxfp4(weights.cpp, scales.cpp, back.cpp); });

  const Twin &x = halves({3, 64}), &bias = floats({8}), &each = floats({3}), &groups = integers({3}, {0, 1, 3});
  const double factor = 0.25;
  wk_matmul_options c{
      .size = sizeof c, .device = device, .x_scale = &factor, .bias = &bias.c, .group_offsets = &groups.c};
  MatmulOptions cpp{.x_scale = factor, .bias = bias.cpp, .group_offsets = groups.cpp, .device = device};
  const auto in_c = [&] { return wk_scaled_matmul(&x.c, &weights.c, &scales.c, &out.c, &c); };
  const auto in_cpp = [&] { scaled_matmul(x.cpp, weights.cpp, scales.cpp, out.cpp, cpp); };
  expect_same({&out}, in_c, in_cpp);
  c.x_scale = nullptr;
  c.x_scale_tensor = &each.c;
  cpp.x_scale = each.cpp;
  expect_same({&out}, in_c, in_cpp);

  std::int64_t bytes = -1;
  EXPECT_THAT(wk_matmul_workspace_bytes(&x.c, &weights.c, &scales.c, &out.c, &c, &bytes), succeeds());
  EXPECT_EQ(bytes, matmul_workspace_bytes(x.cpp, weights.cpp, scales.cpp, out.cpp, cpp));
  c.workspace = &in.c;
  EXPECT_THAT(in_c(), fails(WK_ARGUMENT_ERROR, "workspace must have the 1 axes"));
}

}  // namespace
}  // namespace warpkiln
