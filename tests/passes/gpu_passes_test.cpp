#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/text.h"
#include "lang/kernel.h"
#include "lang/shelf.h"
#include "passes/pipeline.h"
#include "support/ops.h"
#include "warpkiln/error.h"

namespace warpkiln::test {
namespace {

using ir::Opcode;
using lang::Value;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr lang::Team specialised{.warps = 8, .producer_warps = 4};

/// What the programs here work on.
struct Parts {
  lang::GlobalTensor x = lang::tensor_argument(DType::bf16, {ir::any_size, 64}, 8);
  lang::GlobalTensor y = lang::tensor_argument(DType::f32, {ir::any_size, 64}, 4);
  lang::Ring first, second;

  explicit Parts(int depth) : first(lang::ring(depth)), second(lang::ring(depth)) {}
  [[nodiscard]] Value block(const Value& index, lang::Ring ring) const {
    return load(x, {index * 64, 0}, 64, 64, ring);
  }
  [[nodiscard]] Value held() const { return load(x, {0, 0}, 128, 64); }
};

ir::Kernel lowered(std::string_view target, const lang::Team& team, int depth,
                   const std::function<void(const Parts&)>& program, ir::Level level = ir::Level::async) {
  ir::Kernel kernel = lang::build_kernel("test", team, [&] { program(Parts(depth)); });
  passes::lower(kernel, target::named(target), level);
  return kernel;
}

const ir::Block& loop_body(const ir::Block& block) { return first_op(block, Opcode::for_range).regions[0]; }
const ir::Block& producer(const ir::Kernel& kernel) { return first_op(kernel.body, Opcode::role).regions[0]; }
const ir::Block& consumer(const ir::Kernel& kernel) { return kernel.body.ops.back().regions.at(0); }

TEST(AssignLayouts, SpreadsAFewRowsOverTheWarpsIfAsked) {
  const auto registers = [](int rows, int columns, int spread) {
    ir::Kernel kernel = lang::build_kernel("test", {}, [&] {
      const Parts parts(1);
      store(parts.y, {0, 0}, exp2(load(parts.y, {0, 0}, rows, columns)));
    });
    kernel.attributes.set("spread_rows", spread);
    passes::lower(kernel, target::named("sm_90a"), ir::Level::async);
    return kernel.type(first_op(kernel.body, Opcode::exp2).result()).layout->registers.size();
  };
  EXPECT_EQ(registers(8, 64, 0), 16);
  EXPECT_EQ(registers(8, 64, 1), 4);
  EXPECT_EQ(registers(16, 64, 1), 8);
  EXPECT_EQ(registers(8, 48, 1), 6);  // Half of the lanes hold copies.
  EXPECT_EQ(registers(64, 64, 1), 32);
}

/// Two dots a trip, the second on what the first gave in the trip before.
void skewed_chain(const Parts& parts) {
  const Value a = parts.held();
  Value carried = a;
  Value sum = lang::full(128, 64, 0);
  for_range(0, parts.x.size(0) / 64, [&](const Value& index) {
    const Value product = dot(a, parts.block(index, parts.first));
    sum = dot(carried, parts.block(index, parts.second), sum);
    carried = round_to(exp2(product), DType::bf16);
  });
  store(parts.y, {0, 0}, sum);
}

TEST(AwaitDots, OverlapsADotWithWorkOnTheOneBefore) {
  const ir::Kernel kernel = lowered("sm_90a", specialised, 2, skewed_chain);
  EXPECT_EQ(outline(loop_body(consumer(kernel)),
                    {Opcode::start_dot, Opcode::await, Opcode::release, Opcode::exp2, Opcode::round_to}),
            "start_dot start_dot await(1) release exp2 await(0) release round_to");
}

void two_step_sum(const Parts& parts) {
  const Value a = parts.held();
  const Value partial = dot(a, parts.block(0, parts.first));
  store(parts.y, {0, 0}, dot(a, parts.block(1, parts.first), partial));
}

TEST(AwaitDots, ChainsAnAccumulatorWithoutWaiting) {
  const ir::Kernel kernel = lowered("sm_90a", specialised, 2, two_step_sum);
  EXPECT_EQ(outline(consumer(kernel), {Opcode::start_dot, Opcode::await}), "start_dot start_dot await(0)");
}

TEST(AwaitDots, WaitsWhenTheSlotIsNeeded) {
  const ir::Kernel kernel = lowered("sm_90a", specialised, 1, two_step_sum);
  EXPECT_EQ(outline(consumer(kernel), {Opcode::receive, Opcode::start_dot, Opcode::await, Opcode::release}),
            "receive start_dot await(0) release receive start_dot await(0) release");
}

TEST(AwaitDots, LeavesDotsThatFinishInOrderAlone) {
  EXPECT_EQ(outline(lowered("sm_80", specialised, 2, two_step_sum).body, {Opcode::dot, Opcode::start_dot}), "dot dot");
}

TEST(ReleaseSlots, RefusesARingThatWouldHang) {
  const auto program = [](const Parts& parts) {
    const Value a = parts.block(0, parts.first);
    store(parts.y, {0, 0}, dot(a, parts.block(1, parts.first)));
  };
  EXPECT_THAT([&] { lowered("sm_90a", {}, 1, program); },
              ThrowsMessage<ArgumentError>(HasSubstr("depth 1 must hold 2 tiles")));
  EXPECT_EQ(count_ops(lowered("sm_90a", {}, 2, program).body, Opcode::release), 2);
}

TEST(ReleaseSlots, FreesRowsTogetherOnceTheLastDotHasStarted) {
  const ir::Kernel kernel = lowered("sm_90a", specialised, 2, [](const Parts& parts) {
    const auto row = [&](int index) { return load(parts.y, {index, 0}, 1, 64, lang::ring(1)); };
    const Value scaled = parts.held() * row(0);
    const Value weights = round_to(scaled + row(1), DType::bf16);
    store(parts.y, {0, 0}, dot(weights, parts.block(0, parts.first)));
  });
  EXPECT_EQ(outline(consumer(kernel), {Opcode::start_dot, Opcode::await, Opcode::release}),
            "start_dot release release await(0) release");
}

TEST(ReleaseSlots, CanPutOffAFenceUntilADotHasStarted) {
  ir::Kernel kernel = lang::build_kernel("test", {.warps = 4, .producer_warps = 4}, [] {
    const Parts parts(2);
    const Value a = round_to(parts.block(0, parts.first) * parts.block(1, parts.second), DType::bf16);
    store(parts.y, {0, 0}, dot(a, parts.block(2, lang::ring(1))));
  });
  const auto fences_and_dots = [](ir::Kernel copy) {
    passes::lower(copy, target::named("sm_90a"));
    return outline(copy.body, {Opcode::fence_proxy, Opcode::wgmma_commit, Opcode::wgmma_wait});
  };
  EXPECT_EQ(fences_and_dots(kernel), "fence_proxy fence_proxy wgmma_commit wgmma_wait(0)");
  kernel.attributes.set("release_in_pauses", 1);
  EXPECT_EQ(fences_and_dots(kernel), "wgmma_commit fence_proxy wgmma_wait(0)");
}

TEST(TakeTurns, PutsOneTurnAroundARunOfDots) {
  const ir::Kernel kernel = lowered("sm_90a", {8, 4, true}, 2, skewed_chain);
  EXPECT_EQ(outline(consumer(kernel), {Opcode::take_turn, Opcode::receive, Opcode::start_dot, Opcode::pass_turn}),
            "receive take_turn start_dot receive start_dot pass_turn");
  EXPECT_EQ(count_ops(lowered("sm_90a", {4, 4, true}, 2, skewed_chain).body, Opcode::take_turn), 0);
}

TEST(SplitRoles, GivesTheProducerOnlyLoadsAndTheirLoop) {
  const ir::Kernel kernel = lowered("sm_90a", specialised, 2, skewed_chain);
  EXPECT_EQ(outline(producer(kernel), {Opcode::for_range, Opcode::fill, Opcode::load, Opcode::receive, Opcode::exp2}),
            "for_range fill fill");
  EXPECT_EQ(count_ops(consumer(kernel), Opcode::fill), 0);
  EXPECT_EQ(first_op(kernel.body, Opcode::role).attributes.count("registers"), 40);
  EXPECT_EQ(kernel.body.ops.back().attributes.count("registers"), 232);
}

TEST(SplitRoles, SendsWhatOneThreadDrewToBothRoles) {
  const ir::Kernel kernel = lowered("sm_90a", specialised, 2, [](const Parts& parts) {
    const lang::GlobalTensor counter = lang::tensor_argument(DType::i32, {1});
    Value drawn;
    lang::once([&] { drawn = atomic_add(counter, 0, 1); });
    store(parts.y, {drawn * 64, 0}, parts.block(drawn, parts.first));
  });
  const auto kinds = {Opcode::post, Opcode::atomic_add, Opcode::collect};
  EXPECT_EQ(outline(producer(kernel), kinds), "post atomic_add collect");
  EXPECT_EQ(outline(consumer(kernel), kinds), "collect");
}

TEST(SplitRoles, GivesPostsAWarpOfTheirOwnIfAsked) {
  const auto program = [] {
    const Parts parts(2);
    const lang::GlobalTensor counter = lang::tensor_argument(DType::i32, {1});
    Value drawn;
    lang::once([&] { drawn = atomic_add(counter, 0, 1); });
    store(parts.y, {drawn * 64, 0}, parts.block(drawn, parts.first));
  };
  ir::Kernel kernel = lang::build_kernel("test", specialised, program, {.post_ahead = true});
  passes::lower(kernel, target::named("sm_90a"), ir::Level::async);
  EXPECT_EQ(outline(kernel.body, {Opcode::role, Opcode::post, Opcode::collect, Opcode::fill, Opcode::store}),
            "role collect fill role post collect role collect store");
}

TEST(LowerToLanes, VotesOnlyOnAnOuterLoopThatEndsWhereMemorySays) {
  const auto votes = [](bool from_memory) {
    const auto program = [&](const Parts& parts) {
      const Value end = from_memory ? read(lang::tensor_argument(DType::i32, {1}), 0) : parts.y.size(0);
      for_range(0, end, [&](const Value&) { skewed_chain(parts); });
    };
    int voted = 0;
    ir::walk(lowered("sm_90a", specialised, 2, program, ir::Level::lane).body,
             [&](const ir::Op& op) { voted += op.attributes.has("voted") ? 1 : 0; });
    return voted;
  };
  EXPECT_EQ(votes(true), 1);
  EXPECT_EQ(votes(false), 0);
}

TEST(LowerToLanes, StagesAStoreInPiecesIfAsked) {
  const auto commits = [](int staged_columns) {
    const auto program = [] {
      const lang::GlobalTensor wide = lang::tensor_argument(DType::bf16, {ir::any_size, 256}, 8);
      store(wide, {0, 0}, lang::full(128, 256, 1, DType::bf16), lang::Route::staged);
    };
    ir::Kernel kernel = lang::build_kernel("test", {.warps = 8}, program, {.staged_columns = staged_columns});
    passes::lower(kernel, target::named("sm_90a"), ir::Level::lane);
    return count_ops(kernel.body, Opcode::tensor_store_commit);
  };
  EXPECT_EQ(commits(0), 1);
  EXPECT_EQ(commits(128), 2);
  EXPECT_EQ(commits(96), 1);
}

TEST(LowerToLanes, KeepsTheShelfInSharedMemoryForTilesOfOneShape) {
  const auto swap = [](int rows) {
    return [rows](const Parts& parts) {
      lang::shelve(load(parts.y, {0, 0}, 128, 64));
      store(parts.y, {128, 0}, lang::unshelve(rows, 64));
    };
  };
  EXPECT_EQ(lowered("sm_80", {.warps = 4}, 1, swap(128), ir::Level::lane).attributes.count("shared_bytes"),
            128 * 64 * 4);
  EXPECT_THAT([&] { lowered("sm_80", {.warps = 4}, 1, swap(64), ir::Level::lane); },
              ThrowsMessage<ArgumentError>(HasSubstr("one shape")));
  EXPECT_THAT([&] { lowered("cpu", {.warps = 1}, 1, swap(128), ir::Level::lane); },
              ThrowsMessage<ArgumentError>(HasSubstr("can shelve")));
}

TEST(PrefetchLoads, RefillsEachSlotAtTheFirstMeetingAfterItsRelease) {
  const auto kinds = {Opcode::fill, Opcode::copy_wait, Opcode::sync, Opcode::dot};
  const ir::Kernel shallow = lowered("sm_80", {}, 1, skewed_chain);
  EXPECT_EQ(outline(loop_body(shallow.body), kinds), "copy_wait(0) sync fill dot copy_wait(0) sync fill dot");
  EXPECT_EQ(count_ops(shallow.body, Opcode::fill), 3);
  const ir::Kernel deep = lowered("sm_80", {}, 2, skewed_chain);
  EXPECT_EQ(outline(loop_body(deep.body), kinds), "copy_wait(2) sync fill dot copy_wait(2) sync fill dot");
}

TEST(PrefetchLoads, LeavesALoadWhoseAddressTheLoopCarries) {
  const ir::Kernel kernel = lowered("sm_80", {}, 2, [](const Parts& parts) {
    Value index = 1;
    lang::for_range(0, 4, [&](const Value&) {
      store(parts.y, {index * 64, 0}, parts.block(index, parts.first));
      index *= 2;
    });
  });
  EXPECT_EQ(outline(kernel.body, {Opcode::for_range, Opcode::sync, Opcode::fill, Opcode::copy_wait}),
            "for_range sync fill copy_wait(0) sync");
}

TEST(StageOperands, TransposesInSharedMemoryForNothing) {
  const ir::Kernel kernel = lowered("sm_90a", specialised, 2, [](const Parts& parts) {
    store(parts.y, {0, 0}, dot(parts.held(), transpose(parts.block(0, parts.first))));
  });
  EXPECT_EQ(outline(kernel.body, {Opcode::from_shared, Opcode::to_shared, Opcode::convert_layout, Opcode::transpose}),
            "transpose");
}

TEST(StageOperands, LeavesATransposedFirstOperandInSharedMemory) {
  const ir::Kernel kernel = lowered("sm_90a", specialised, 2, [](const Parts& parts) {
    const Value wide = round_to(exp2(load(parts.y, {0, 0}, 128, 128)), DType::bf16);
    store(parts.y, {0, 0}, dot(transpose(wide), load(parts.x, {0, 0}, 128, 64, parts.first)));
  });
  EXPECT_EQ(outline(kernel.body, {Opcode::to_shared, Opcode::convert_layout, Opcode::start_dot}),
            "to_shared start_dot");
}

TEST(SettleVotes, KeepsOnlyVotesThatOneWarpCanActOn) {
  const auto votes = [](bool with_dot) {
    const ir::Kernel kernel = lowered("sm_90a", specialised, 2, [&](const Parts& parts) {
      Value tile = convert(parts.held(), DType::f32);
      if_any(tile > 1.0,
             [&] { tile = with_dot ? dot(parts.held(), parts.block(0, parts.first), tile) : minimum(tile, 1.0); });
      store(parts.y, {0, 0}, tile);
    });
    return count_ops(kernel.body, Opcode::if_any);
  };
  EXPECT_EQ(votes(false), 1);
  EXPECT_EQ(votes(true), 0);
}

TEST(LowerToLanes, NamesTheLimitThatAScheduleBreaks) {
  EXPECT_THAT([] { lowered("sm_86", {}, 8, skewed_chain, ir::Level::lane); },
              ThrowsMessage<ArgumentError>(HasSubstr("bytes of shared memory, but sm_86 has 101376")));
}

TEST(Pipeline, PrintsAndParsesBackAfterEveryPass) {
  for (const char* name : {"sm_90a", "sm_80"}) {
    ir::Kernel kernel = lang::build_kernel("test", {8, 4, true}, [] { skewed_chain(Parts(2)); });
    const auto round_trip = [](const passes::Pass& pass, const ir::Kernel& after, bool, double) {
      EXPECT_EQ(ir::print(ir::parse(ir::print(after))), ir::print(after)) << pass.name;
    };
    passes::lower(kernel, target::named(name), ir::Level::lane, {.observe = round_trip});
  }
}

}  // namespace
}  // namespace warpkiln::test
