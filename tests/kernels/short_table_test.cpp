// Hopper's schedules for a few rows, which no search shrinks to fit.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "kernels/attention/attention.h"
#include "passes/pipeline.h"
#include "runtime/compile.h"
#include "support/suite.h"

namespace warpkiln::kernels {
namespace {

using testing::HasSubstr;
using testing::Not;

const target::Target& hopper() { return target::named("sm_90a"); }

/// For 64 sequences with one KV head each, and `rows` query heads.
AttentionSchedule decoding(const AttentionProblem& problem, std::int64_t rows) {
  const Grid grid{.heads = 64 * rows, .cores = 132, .sequences = 64, .group = rows, .most_keys = 8192};
  return choose_schedule(problem, hopper(), 1, grid.most_keys, grid).schedule;
}

AttentionProblem paged(int dim, int dim_v, std::optional<DType> cache = {}) {
  return {.dim = dim,
          .dim_v = dim_v,
          .v_in_k = dim > 256,
          .kv_lengths = DType::i32,
          .page_table = DType::i32,
          .fp8_cache = cache};
}

TEST(ShortSchedule, FitsAsManyBlocksAsItCountsOn) {
  constexpr int reserved_bytes = 1024;  // For each block, and so many more than one may have.
  for (const AttentionProblem& problem : {paged(64, 64), paged(128, 128), paged(256, 256), paged(576, 512),
                                          paged(128, 128, DType::e4m3), paged(256, 256, DType::e4m3)}) {
    for (const int rows : {16, 64}) {
      const AttentionSchedule schedule = decoding(problem, rows);
      ir::Kernel kernel = attention_kernel(problem, schedule);
      passes::lower(kernel, hopper());
      EXPECT_LE((kernel.attributes.count("shared_bytes") + reserved_bytes) * schedule.resident_blocks,
                hopper().shared_bytes + reserved_bytes)
          << problem.dim << " " << describe(schedule);
    }
  }
}

TEST(ShortSchedule, TransposedDotsStayInFlightAndInRegisters) {
  SKIP_IF_MISSING(runtime::missing_compiler(hopper()));
  for (const AttentionProblem& problem : {paged(128, 128), paged(576, 512), paged(128, 128, DType::e4m3)}) {
    const AttentionSchedule schedule = decoding(problem, 16);
    EXPECT_TRUE(schedule.transposed_dots);
    const std::string log = runtime::compile(attention_kernel(problem, schedule), hopper()).log;
    EXPECT_THAT(log, HasSubstr(" 0 bytes spill stores"));
    for (const char* complaint : {"serialized", "injected", "ignored"}) EXPECT_THAT(log, Not(HasSubstr(complaint)));
  }
}

TEST(ShortSchedule, ASmallCallHasOneBlockOnEachMultiprocessor) {
  const auto blocks = [](std::int64_t batch) {
    const Grid grid{.heads = 32 * batch, .cores = 132, .sequences = batch, .group = 4, .most_keys = 4096};
    return choose_schedule(paged(128, 128), hopper(), 1, 4096, grid).schedule.resident_blocks;
  };
  EXPECT_EQ(blocks(1), 1);
  EXPECT_EQ(blocks(64), 2);
}

TEST(ShortSchedule, PartsAreListedOnlyIfSomeCouldNotStartAtOnce) {
  const auto lists = [](std::int64_t batch, std::int64_t keys) {
    const Grid grid{.heads = 32 * batch, .cores = 132, .sequences = batch, .group = 4, .most_keys = keys};
    const AttentionSchedule schedule = choose_schedule(paged(128, 128), hopper(), 1, keys, grid).schedule;
    EXPECT_TRUE(schedule.split_keys);
    return schedule.list_parts;
  };
  EXPECT_FALSE(lists(1, 2048));
  EXPECT_FALSE(lists(1, 1 << 20));
  EXPECT_FALSE(lists(15, 8192));
  EXPECT_TRUE(lists(15, 65536));
  EXPECT_TRUE(lists(64, 8192));
}

TEST(ShortSchedule, ARaggedBatchThatMayHoldAPromptHasTallTiles) {
  AttentionProblem problem = paged(128, 128);
  problem.q_starts = DType::i32;
  const Grid grid{.heads = 2048, .cores = 132, .sequences = 64, .group = 4, .most_keys = 4096};
  EXPECT_EQ(choose_schedule(problem, hopper(), 1, 4096, grid).schedule.queries, 8);
  EXPECT_EQ(choose_schedule(problem, hopper(), 2, 4096, grid).schedule.queries, 64);
  Grid invariant = grid;
  invariant.batch_invariant = true;
  EXPECT_EQ(choose_schedule(problem, hopper(), 1, 4096, invariant).schedule.queries, 64);
}

}  // namespace
}  // namespace warpkiln::kernels
