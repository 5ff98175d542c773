// Caches, pages, packed heads and split keys.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <tuple>

#include "api/attention/attention.h"
#include "api/placement.h"
#include "api/problem.h"
#include "random/dice.h"

namespace warpkiln::test {
namespace {

using testing::Each;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Numbers = std::vector<double>;

/// A problem whose sequences have `lengths` keys, in shuffled pages or with a `page_size` of 0 in a dense cache. Every
/// slot that is not used holds NaN, and every such entry of the table -1.
struct Cached : Problem {
  Cached(const Shape& shape, const Numbers& lengths, std::int64_t page_size, const AttentionOptions& chosen = {},
         std::optional<DType> cache_dtype = {})
      : Problem(shape, chosen),
        length_array(DType::i32, lengths),
        page_size(page_size == 0 ? shape.seq_k : page_size),
        width((shape.seq_k - 1) / this->page_size + 1),
        pages(lengths.size() * width) {
    std::iota(pages.begin(), pages.end(), 0);
    if (page_size > 0) std::shuffle(pages.begin(), pages.end(), std::mt19937(7));
    for (Buffer* cache : {&k, &v}) {
      const std::int64_t dim = cache == &v && shape.dim_v > 0 ? shape.dim_v : shape.dim;
      *cache = Buffer(cache_dtype.value_or(shape.dtype), {std::ssize(pages), shape.kv_heads, this->page_size, dim},
                      options.layout, shape.arrangement);
      cache->fill_normal(cache == &k ? 2 : 3);
    }
    options.kv_lengths = length_array.view();
    is_paged = page_size > 0;
    forget([&](std::int64_t sequence, std::int64_t key) { return static_cast<double>(key) >= lengths[sequence]; });
  }

  /// Fills the slots of those keys with NaN, and takes pages that have no others out of the table.
  void forget(const std::function<bool(std::int64_t sequence, std::int64_t key)>& is_gone) {
    std::vector<std::int64_t> entry_of(pages.size(), -1);
    for (std::int64_t entry = 0; entry < std::ssize(pages); ++entry) {
      if (pages[entry] >= 0) entry_of[pages[entry]] = entry;
    }
    const auto is_gone_at = [&](std::int64_t entry, std::int64_t slot) {
      return entry < 0 || is_gone(entry / width, entry % width * page_size + slot);
    };
    for (Buffer* cache : {&k, &v})
      cache->fill([&](Index at) { return is_gone_at(entry_of[at[0]], at[2]) ? not_a_number : cache->at(at); });
    if (!is_paged) return;
    for (std::int64_t entry = 0; entry < std::ssize(pages); ++entry) {
      bool unused = true;
      for (std::int64_t slot = 0; slot < page_size; ++slot) unused &= is_gone_at(entry, slot);
      if (unused) pages[entry] = -1;
    }
    options.page_table = Tensor::dense(pages.data(), DType::i32, {std::ssize(pages) / width, width});
  }

  Array length_array;
  std::int64_t page_size, width;
  std::vector<int> pages;
  bool is_paged = false;
};

class ServingKernels : public OnEveryDevice {
 protected:
  static Shape decode(std::int64_t batch, std::int64_t seq_k, std::int64_t seq_q = 1) {
    return {.batch = batch, .heads = 8, .kv_heads = 2, .seq_q = seq_q, .seq_k = seq_k, .dim = 32};
  }

  static testing::AssertionResult runs_right(Problem& problem) {
    problem.run(device());
    return problem.is_right();
  }
};

INSTANTIATE_TEST_SUITE_P(, ServingKernels, testing::ValuesIn(OnEveryDevice::names()), OnEveryDevice::label);

TEST_P(ServingKernels, PagesOfAnySizeHideTheirUnusedSlots) {
  for (const int page_size : {1, 16, 480}) {
    Cached problem(decode(5, 300), {1, 17, 0, 32, 300}, page_size, {.causal = true, .splits = 3});
    EXPECT_TRUE(runs_right(problem)) << page_size;
  }
}

TEST_P(ServingKernels, ADenseCacheHidesItsUnusedSlots) {
  Cached problem(decode(5, 300), {1, 17, 0, 129, 300}, 0, {.causal = true, .splits = 3});
  EXPECT_TRUE(runs_right(problem));
}

TEST_P(ServingKernels, KeysLeftOfTheWindowMayBeGone) {
  for (const int page_size : {16, 0}) {
    if (page_size == 0 && !is_full_run()) continue;
    Cached problem(decode(1, 112), {100}, page_size, {.causal = true, .window = {.left = 20}, .sink_tokens = 3});
    problem.forget([](std::int64_t /*sequence*/, std::int64_t key) { return key >= 3 && key < 79; });
    EXPECT_TRUE(runs_right(problem)) << page_size;
  }
}

TEST_P(ServingKernels, PrefillAndDecodeShareACall) {
  const Array starts(DType::i32, {0, 1, 1, 41, 43, 44});
  Cached problem(decode(1, 300, 46), {300, 5, 140, 200, 0}, 16,
                 {.causal = true, .cu_seqlens_q = starts.view(), .splits = 4});
  EXPECT_TRUE(runs_right(problem));
}

TEST_P(ServingKernels, BadLengthsAndPagesStayWithinTheCache) {
  Cached problem(decode(5, 300), {300, 300, 300, 300, 300}, 16, {.causal = true, .splits = 3});
  const Array lengths(DType::i32, {-7, 2e9, 301, 300, 300});
  problem.options.kv_lengths = lengths.view();
  problem.k.fill(0.0);
  problem.v.fill(1.0);
  std::fill(problem.pages.begin() + 3 * problem.width, problem.pages.begin() + 4 * problem.width, 2'000'000'000);
  std::fill(problem.pages.begin() + 4 * problem.width, problem.pages.end(), -5);

  runtime::Device& place = runtime::device_named(device());
  api::Stage stage(place, nullptr);
  AttentionOptions options = problem.options;
  options.kv_lengths = stage.input(lengths.view());
  options.page_table = stage.input(*problem.options.page_table);
  api::AttentionPlan(place, stage.input(problem.q.view()), stage.input(problem.k.view()), stage.input(problem.v.view()),
                     stage.output(problem.out.view()), options)
      .launch(nullptr);
  stage.finish();
  Numbers found;
  for (int sequence = 0; sequence < 5; ++sequence) found.push_back(problem.out.at({sequence, 5, 0, 9}));
  EXPECT_THAT(found, testing::ElementsAre(0, 1, 1, 0, 0));
}

TEST_P(ServingKernels, WholeSplitsMaySeeNothing) {
  const Array band(DType::f32, {640, 640}, [](std::int64_t at) {
    const std::int64_t distance = at / 640 - at % 640;
    return distance >= 0 && distance <= 9 ? 0 : -infinity;
  });
  for (const int splits : {4, 32}) {
    if (splits > 4 && !has_time()) continue;
    Problem problem({.seq_q = 640, .seq_k = 640, .dim = 16}, {.bias = band.view(), .splits = splits});
    problem.q.fill(0.0);
    problem.v.fill(1.0);
    problem.run(device());
    EXPECT_THAT(problem.out.values(), Each(1.0));
    for (const int row : {0, 8, 9, 320, 639})
      EXPECT_NEAR(problem.lse.at({0, 0, row, 0}), std::log(std::min(row + 1, 10)), 1e-5);
  }
}

TEST_P(ServingKernels, UnequalPartsKeepTheirWeightsUnderAHugeBias) {
  const Array lowest(DType::f32, {640, 200}, [](std::int64_t) { return std::numeric_limits<float>::lowest(); });
  Problem problem({.seq_q = 640, .seq_k = 200, .dim = 16}, {.bias = lowest.view(), .splits = 4});
  problem.q.fill(0.0);
  problem.v.fill([](Index at) { return at[2] < 50 ? 4 : 0; });
  problem.run(device());
  EXPECT_THAT(problem.out.values(), Each(1.0));
}

TEST_P(ServingKernels, ASequenceAloneHasTheBitsThatItHasInABatch) {
  const std::int64_t keys = is_cpu() ? 4200 : 1100;
  const AttentionOptions options{.causal = true, .batch_invariant = true};
  Cached batch(decode(3, keys + 700), {static_cast<double>(keys), 9, 700}, 16, options);
  EXPECT_TRUE(runs_right(batch));

  // The same pages, through a narrower table.
  Problem alone(decode(1, 1), batch.options);
  alone.k = batch.k;
  alone.v = batch.v;
  alone.options.kv_lengths = Tensor::dense(batch.length_array.view().data, DType::i32, {1});
  alone.options.page_table = Tensor::dense(batch.pages.data(), DType::i32, {1, keys / 16 + 1});
  alone.run(device());
  for (const auto output : {&Problem::out, &Problem::lse}) {
    const Numbers own = (alone.*output).values();
    EXPECT_TRUE(std::equal(own.begin(), own.end(), (batch.*output).values().begin()));
  }
}

/// Each feature that depends on the head, with packed heads, under every kind of cache.
TEST_P(ServingKernels, SampledFeaturesAreRight) {
  const int first = is_cpu() ? 0 : 100 * static_cast<int>(device().back());
  for (int seed = first; seed < first + (is_full_run() ? 16 : (is_cpu() ? 1 : 3)); ++seed) {
    Dice dice(seed);
    const std::int64_t kv_heads = dice.between(1, 2);
    const std::int64_t heads = kv_heads * dice.pick({1, 3, 4, 7});
    const std::int64_t seq_q = dice.pick({1, 1, 3, 11, 30});
    const std::int64_t room = 208;
    const bool ragged = dice.one_in(3);
    Shape shape{
        .dtype = dice.pick({DType::bf16, DType::bf16, DType::f16, DType::f32, DType::e4m3}),
        .batch = ragged ? 1 : 3,
        .heads = heads,
        .kv_heads = kv_heads,
        .seq_q = ragged ? seq_q + 4 : seq_q,
        .seq_k = room,
        .dim = dice.pick({32, 64, 72, 128}),
        .dim_v = dice.pick({0, 0, 48, 272}),
        .arrangement = dice.pick({Arrangement::dense, Arrangement::padded, Arrangement::padded, Arrangement::shifted})};
    if (shape.dtype == DType::e4m3) shape.out_dtype = DType::bf16;
    std::optional<DType> cache_dtype;
    if (numeric::bits(shape.dtype) == 16 && dice.one_in(3)) cache_dtype = dice.pick({DType::e4m3, DType::e5m2});

    const Array starts(DType::i64, {0, 1, 1.0 + static_cast<double>(seq_q), 3.0 + static_cast<double>(seq_q)});
    const Array by_head(DType::f32, {3, heads}, [](std::int64_t at) { return 0.3 + 0.02 * static_cast<double>(at); });
    const Array logits(DType::f32, {heads}, [](std::int64_t at) { return static_cast<double>(at % 5); });
    const std::vector<std::int64_t> scores{dice.pick({1, 3}), dice.one_in(2) ? 1 : heads,
                                           dice.one_in(2) ? 1 : std::max<std::int64_t>(seq_q, ragged ? 2 : 1), room};
    const Array bias(DType::f32, scores, [](std::int64_t at) { return std::sin(at); });
    const Array mask(DType::boolean, scores, [](std::int64_t at) { return at / 70 % 3 != 1 && at % 11 != 0 ? 1 : 0; });
    AttentionOptions options{.layout = ragged || dice.one_in(2) ? TensorLayout::bshd : TensorLayout::bhsd,
                             .causal = !dice.one_in(3)};
    if (ragged) options.cu_seqlens_q = starts.view();
    if (dice.one_in(3)) options.window.left = dice.pick({5, 140});
    if (dice.one_in(2)) options.sink_tokens = 4;
    if (dice.one_in(3)) options.sink_logits = logits.view();
    if (dice.one_in(4)) options.alibi_slopes = by_head.view();
    if (dice.one_in(4)) options.bias = bias.view();
    if (dice.one_in(3)) options.mask = mask.view();
    if (dice.one_in(5)) options.dropout = 0.2;
    if (dice.one_in(5))
      options.mask_mod =
          MaskMod([](Traced /*b*/, Traced h, Traced i, Traced j) { return ((j >> 6) + h + i) % 3 != 0; });
    if (cache_dtype || shape.dtype == DType::e4m3) options.k_scale = options.v_scale = by_head.view();
    if (!dice.one_in(3)) options.splits = dice.pick({1, 2, 5});

    Cached problem(shape,
                   {static_cast<double>(dice.between(0, 70)), static_cast<double>(room),
                    static_cast<double>(dice.between(1, 208))},
                   dice.pick({0, 0, 1, 13, 16}), options, cache_dtype);
    SCOPED_TRACE(seed);
    EXPECT_TRUE(runs_right(problem));
  }
}

TEST_P(ServingKernels, WideValuesMayBeAViewOfTheKeys) {
  if (!is_full_run() && device() != "sim:sm_90a" && device() != "cuda") GTEST_SKIP() << "a long test";
  for (const auto& [heads, page_size, options] : {std::tuple{16, 16, AttentionOptions{.splits = 2}},
                                                  {32, 0, {}},
                                                  {3, 0, {.causal = true, .window = {.left = 70}}}}) {
    Cached problem({.heads = heads, .kv_heads = 1, .seq_k = 160, .dim = 576, .dim_v = 512}, {150}, page_size, options);
    if (options.window.left) problem.forget([](std::int64_t /*sequence*/, std::int64_t key) { return key < 79; });
    problem.v.fill([&](Index at) { return problem.k.at(at); });

    // A call on host memory would copy the two apart.
    runtime::Device& place = runtime::device_named(device());
    api::Stage stage(place, nullptr);
    AttentionOptions staged = problem.options;
    api::stage_options(stage, staged);
    staged.lse = stage.output(problem.lse_view());
    const Tensor keys = stage.input(problem.k.view());
    Tensor values = keys;
    values.shape[3] = 512;
    const api::AttentionPlan plan(place, stage.input(problem.q.view()), keys, values, stage.output(problem.out.view()),
                                  staged);
    plan.launch(nullptr);
    stage.finish();
    EXPECT_TRUE(problem.is_right()) << heads;
    EXPECT_EQ(plan.schedule().v_depth == 0, place.target().name == "sm_90a");
  }
}

TEST_P(ServingKernels, AnFp8CacheServesAnyNumberOfRows) {
  if (!is_full_run() && device() != "sim:sm_90a" && device() != "cuda") GTEST_SKIP() << "a long test";
  for (const auto& [seq_q, dim, cache_dtype] :
       {std::tuple{1, 128, DType::e4m3}, {3, 80, DType::e5m2}, {7, 256, DType::e4m3}, {13, 64, DType::e4m3}}) {
    Shape shape = decode(2, 208, seq_q);
    shape.dim = dim;
    Cached problem(shape, {200, 40}, seq_q == 1 ? 0 : 16, {.causal = true, .splits = 2}, cache_dtype);
    EXPECT_TRUE(runs_right(problem)) << seq_q;
  }
}

TEST_P(ServingKernels, ANanThatARowSeesInAnFp8CacheShows) {
  Shape shape = decode(1, 64);
  shape.dim = 64;
  Cached problem(shape, {64}, 0, {}, DType::e4m3);
  // Of a pair of columns, the first in one KV head's keys and the second in the other's values.
  problem.k.fill([](Index at) { return at[1] == 0 && at[2] == 9 && at[3] == 4 ? not_a_number : 0; });
  problem.v.fill([](Index at) { return at[1] == 1 && at[2] == 9 && at[3] == 5 ? not_a_number : 1; });
  problem.run(device());
  EXPECT_TRUE(std::isnan(problem.out.at({0, 0, 0, 20})));
  EXPECT_TRUE(std::isnan(problem.out.at({0, 7, 0, 5})));
  EXPECT_EQ(problem.out.at({0, 7, 0, 4}), 1);
}

TEST_P(ServingKernels, AnInvariantCacheMayBeShorterThanWhatIsFetchedAhead) {
  Problem problem({.heads = 4, .kv_heads = 1, .seq_k = 20, .dim = 128}, {.batch_invariant = true});
  EXPECT_TRUE(runs_right(problem));
}

TEST_P(ServingKernels, ManyPartsMergeAsOne) {
  Cached problem({.heads = 2, .kv_heads = 1, .seq_k = 2400, .dim = 16}, {2400}, 0, {.splits = 40});
  EXPECT_TRUE(runs_right(problem));
}

TEST_P(ServingKernels, LongSequencesAmongManyShortOnesHaveAllTheirParts) {
  Numbers lengths(131, 3);
  for (const auto& [sequence, length] : {std::pair{0, 200}, {61, 400}, {63, 0}, {64, 140}, {130, 300}})
    lengths[sequence] = length;
  Cached problem({.batch = 131, .heads = 1, .kv_heads = 1, .seq_k = 400, .dim = 16}, lengths, 0, {.splits = 3});
  EXPECT_TRUE(runs_right(problem));
}

/// Hopper guesses the keys of such a call, and its last sequence is shorter than what is fetched ahead.
TEST_P(ServingKernels, AListOfPartsChangesNoBit) {
  for (const int page_size : {16, 0}) {
    std::vector<Numbers> outputs;
    for (const char* amendment : {"list_parts=0", "list_parts=1"}) {
      Cached problem({.batch = 3, .heads = 4, .kv_heads = 1, .seq_k = 320, .dim = 64}, {300, 0, 20}, page_size,
                     {.splits = 3});
      problem.run(device(), true, amendment);
      EXPECT_TRUE(problem.is_right()) << amendment << " " << page_size;
      outputs.push_back(problem.out.values());
    }
    EXPECT_EQ(outputs[0], outputs[1]) << page_size;
  }
}

/// Their blocks do not line up, so there are more of them than their keys would fill.
TEST_P(ServingKernels, AWindowAndItsSinksMayEachHaveAPart) {
  Cached problem(decode(3, 600), {600, 12, 150}, 16,
                 {.causal = true, .window = {.left = 5}, .sink_tokens = 3, .splits = 4});
  EXPECT_TRUE(runs_right(problem));
}

TEST(Serving, MistakesAreNamed) {
  const auto refuses = [](const std::function<void(Cached&)>& spoil, const std::string& message) {
    Cached problem({.batch = 2, .heads = 2, .kv_heads = 1, .seq_k = 32}, {5, 20}, 16);
    spoil(problem);
    EXPECT_THAT([&] { problem.run("cpu"); }, ThrowsMessage<ArgumentError>(HasSubstr(message)));
  };
  const Array too_long(DType::i64, {5, 33});
  const Array too_few(DType::i32, Numbers{5});
  refuses([&](Cached& at) { at.options.kv_lengths = too_long.view(); },
          "from 0 to the 32 keys that the cache has room for, but element 1 is 33");
  refuses([&](Cached& at) { at.options.kv_lengths = too_few.view(); }, "kv_lengths must have the shape [2]");
  refuses([&](Cached& at) { at.options.page_table = too_long.view(); }, "page_table must have the shape [2, pages]");
  refuses([](Cached& at) { at.pages[3] = 4; }, "page_table must name one of the 4 pages, but element [1, 1] is 4");
  refuses([](Cached& at) { at.options.kv_lengths.reset(); }, "but element [0, 1] is -1");
  refuses([](Cached& at) { at.options.splits = 0; }, "splits must be from 1 to 128, but is 0");
  refuses([&](Cached& at) { at.options.cu_seqlens_k = too_long.view(); }, "cu_seqlens_k cannot go with kv_lengths");
}

TEST(Serving, InvariantPartsLetOneSequenceFillHalfOfTheChip) {
  const kernels::AttentionProblem problem{.dim = 128, .dim_v = 128};
  const target::Target& hopper = target::named("sm_90a");
  const auto parts = [&](std::int64_t batch, std::int64_t kv_heads, std::int64_t keys) {
    const kernels::Grid grid{batch * kv_heads * 4, 132, batch, 4, keys, 0, true};
    return split_for(problem, choose_schedule(problem, hopper, 1, keys, grid).schedule, hopper, 1, grid).parts;
  };
  for (const int batch : {1, 64}) {
    EXPECT_EQ(parts(batch, 8, 1024), 2);
    EXPECT_EQ(parts(batch, 8, 32768), 8);
    EXPECT_EQ(parts(batch, 8, 65536), 16);
    EXPECT_EQ(parts(batch, 1, 32768), 32);
  }
}

TEST(Serving, DecodingPacksHeadsAndFillsTheChip) {
  const kernels::AttentionProblem problem{.dim = 128, .dim_v = 128};
  const target::Target& hopper = target::named("sm_90a");
  const auto chosen = [&](std::int64_t batch, std::int64_t seq_q, std::int64_t keys) {
    const kernels::Grid grid{.heads = batch * 32, .cores = 132, .sequences = batch, .group = 4, .most_keys = keys};
    const kernels::AttentionSchedule schedule = choose_schedule(problem, hopper, seq_q, keys, grid).schedule;
    return std::pair(schedule.packed_heads, split_for(problem, schedule, hopper, seq_q, grid).parts);
  };
  EXPECT_EQ(chosen(1, 1, 131072), std::pair(4, 16));
  EXPECT_EQ(chosen(64, 1, 4096), std::pair(4, 1));
  EXPECT_EQ(chosen(1, 1, 200), std::pair(1, 1));
  EXPECT_EQ(chosen(1, 4096, 4096), std::pair(1, 1));
}

}  // namespace
}  // namespace warpkiln::test
