#include "lang/early_start.h"

#include <gtest/gtest.h>

#include <algorithm>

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
