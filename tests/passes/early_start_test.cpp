#include "lang/early_start.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <regex>

#include "emit/emit.h"
#include "lang/kernel.h"
#include "passes/pipeline.h"
#include "support/launch.h"
#include "support/ops.h"

namespace warpkiln::test {
namespace {

/// Its prefetch reaches past the tensor on both axes.
ir::Kernel early_copy(const lang::Team& team) {
  return lang::build_kernel("early_copy", team, [] {
    const lang::GlobalTensor from = lang::tensor_argument(DType::f32, {ir::any_size, ir::any_size}, 4);
    const lang::GlobalTensor to = lang::tensor_argument(DType::f32, {ir::any_size, ir::any_size}, 4);
    lang::start_early();
    lang::prefetch(from, {0, 0}, 100, 100);
    store(to, {0, 0}, load(from, {0, 0}, 64, 32, lang::ring(1)));
  });
}

/// Copies the rows of `from` that `order` names, from the place that its first element names.
ir::Kernel guessing_copy(lang::Next next) {
  return lang::build_kernel("guessing_copy", {}, [&] {
    const lang::GlobalTensor order = lang::tensor_argument(DType::i32, {1, ir::any_size}, 4);
    const lang::GlobalTensor from = lang::tensor_argument(DType::f32, {ir::any_size, 32}, 4);
    const lang::GlobalTensor to = lang::tensor_argument(DType::f32, {ir::any_size, 32}, 4);
    const auto find_row = [&](const lang::Coordinates& row) -> lang::Coordinates {
      return {gather(order, {0, row[0]})};
    };
    lang::start_early(next);
    lang::before_the_wait([&] { lang::prefetch(from, {{read(order, 0), 0}, find_row}, 64, 32); });
    store(to, {0, 0}, load(from, {{read(order, 0), 0}, find_row}, 64, 32));
  });
}

/// The ops of an early start on sm_90a, up to the first read that waits.
std::string up_to_the_first_read(ir::Kernel kernel) {
  passes::lower(kernel, target::named("sm_90a"));
  std::string found;
  ir::walk(kernel.body, [&](const ir::Op& op) {
    if (found.ends_with("read")) return;
    if (op.code == ir::Opcode::read) found += op.attributes.has("early") ? "guess " : "read";
    if (op.code == ir::Opcode::prefetch) found += std::to_string(op.attributes.count_or("bytes", 0)) + "-bytes ";
    if (op.code == ir::Opcode::await_launches) found += op.attributes.has("no_wait") ? "next " : "wait ";
  });
  return found;
}

std::string early_outline(std::string_view target, const lang::Team& team) {
  ir::Kernel kernel = early_copy(team);
  passes::lower(kernel, target::named(target));
  using enum ir::Opcode;
  return outline(kernel.body, {prefetch, await_launches, tensor_load});
}

TEST(EarlyStart, MakesEachRoleWaitOnceItHasPrefetched) {
  // The first prefetch is of the tensor map.
  EXPECT_EQ(early_outline("sm_90a", {}), "prefetch prefetch await_launches tensor_load");
  EXPECT_EQ(early_outline("sm_90a", {.producer_warps = 4}),
            "prefetch await_launches tensor_load prefetch await_launches");
}

TEST(EarlyStart, WaitsInsideABranchAndAgainAtTheEnd) {
  ir::Kernel kernel = lang::build_kernel("maybe_copy", {}, [] {
    const lang::GlobalTensor both = lang::tensor_argument(DType::f32, {ir::any_size, ir::any_size}, 4);
    const lang::Ring ring = lang::ring(1);
    lang::start_early();
    if_then(lang::block_index() % both.size(0) == 0, [&] { store(both, {64, 0}, load(both, {0, 0}, 64, 32, ring)); });
  });
  passes::lower(kernel, target::named("sm_90a"));
  using enum ir::Opcode;
  EXPECT_EQ(outline(kernel.body, {await_launches, tensor_load}), "await_launches tensor_load await_launches");
  EXPECT_EQ(std::ranges::count(kernel.body.ops, await_launches, &ir::Op::code), 1);
}

TEST(EarlyStart, GuessesWhichRowsToPrefetchAndReadsAgainAfterTheWait) {
  EXPECT_EQ(up_to_the_first_read(guessing_copy(lang::Next::after_the_wait)), "guess guess 128-bytes wait read");
}

TEST(EarlyStart, MayLetTheNextKernelStartAtOnceAndStillWaits) {
  EXPECT_EQ(up_to_the_first_read(guessing_copy(lang::Next::at_once)), "next guess guess 128-bytes wait read");
}

TEST(EarlyStart, AGuessChangesNoResult) {
  Array order = dense_matrix(DType::i32, 1, 4);
  const std::vector<double> rows{1, 2, 1 << 20, 0};
  for (int index = 0; index < order.count(); ++index) order.set(index, rows[index]);
  Array from = dense_matrix(DType::f32, 3, 32);
  for (int index = 0; index < from.count(); ++index) from.set(index, 1 + index);
  std::vector<double> expected(96);
  std::iota(expected.begin(), expected.begin() + 32, 65);
  std::iota(expected.begin() + 64, expected.end(), 1);
  const Launch launch{.arrays = {order, from, dense_matrix(DType::f32, 3, 32)}};
  for (const char* device : {"cpu", "sim:sm_90a", "sim:sm_80", "sim:gfx942"})
    EXPECT_EQ(run_on(device, guessing_copy(lang::Next::at_once), launch)[2].values(), expected) << device;
}

/// Copies one tile through a streaming ring and one through a plain one, and has a `once` after each.
ir::Kernel streaming_copy(lang::Next next) {
  const auto program = [&] {
    const lang::GlobalTensor both = lang::tensor_argument(DType::f32, {ir::any_size, ir::any_size}, 4);
    const lang::GlobalTensor count = lang::tensor_argument(DType::i32, {1});
    lang::start_early(next);
    int row = 0;
    for (const lang::Ring& ring : {lang::streaming_ring(1), lang::ring(1)}) {
      store(both, {128 + row, 0}, load(both, {row, 0}, 64, 32, ring));
      lang::once([&] { atomic_add(count, 0, 1); });
      row += 64;
    }
  };
  return lang::build_kernel("streaming_copy", {.producer_warps = 4}, program);
}

/// The matches of `pattern` in the CUDA source, in order.
std::string mentions(ir::Kernel kernel, const char* pattern) {
  const target::Target& target = target::named("sm_90a");
  passes::lower(kernel, target);
  const std::string source = emit::source(kernel, target);
  const std::regex wanted(pattern);
  std::string found;
  for (std::sregex_iterator at(source.begin(), source.end(), wanted), end; at != end; ++at) found += at->str() + " ";
  return found;
}

TEST(EarlyStart, CanAdmitTheNextKernelOnlyAtTheLastOnce) {
  constexpr const char* pattern = R"(launch_dependents|bulk\.tensor|atom\b)";
  EXPECT_EQ(mentions(streaming_copy(lang::Next::after_the_wait), pattern),
            "launch_dependents bulk.tensor atom bulk.tensor atom launch_dependents ");
  EXPECT_EQ(mentions(streaming_copy(lang::Next::at_the_last_once), pattern),
            "bulk.tensor atom bulk.tensor launch_dependents atom ");
}

TEST(StreamingRing, HintsItsOwnLoadsAlone) {
  EXPECT_EQ(mentions(streaming_copy(lang::Next::after_the_wait), R"(evict_first|bulk\.tensor)"),
            "evict_first bulk.tensor bulk.tensor ");
}

TEST(EarlyStart, IsDroppedOnOtherTargets) {
  for (const char* target : {"sm_80", "gfx942"}) EXPECT_EQ(early_outline(target, {}), "") << target;
}

TEST(EarlyStart, ChangesNoResult) {
  Array from = dense_matrix(DType::f32, 40, 24);
  for (int index = 0; index < from.count(); ++index) from.set(index, index);
  const Launch launch{.arrays = {from, dense_matrix(DType::f32, 40, 24)}};
  EXPECT_EQ(interpret(early_copy({}), launch)[1].values(), from.values());
  for (const char* device : {"cpu", "sim:sm_90a", "sim:sm_80"}) {
    EXPECT_EQ(run_on(device, early_copy({.producer_warps = 4}), launch)[1].values(), from.values()) << device;
  }
}

}  // namespace
}  // namespace warpkiln::test
