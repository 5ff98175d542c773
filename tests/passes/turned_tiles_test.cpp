// Transposes that meet memory as they lie, with no trip of their own through shared memory.
#include <gtest/gtest.h>

#include "lang/kernel.h"
#include "passes/pipeline.h"
#include "support/launch.h"
#include "support/ops.h"

namespace warpkiln::test {
namespace {

using ir::Opcode;
using lang::Value;

/// Transposes 128 rows, two tiles of 32 columns in each trip.
ir::Kernel staged_transpose(DType dtype) {
  return lang::build_kernel("staged_transpose", {.warps = 8}, [&] {
    const lang::GlobalTensor from = lang::tensor_argument(dtype, {ir::any_size, ir::any_size}, 8);
    const lang::GlobalTensor to = lang::tensor_argument(dtype, {ir::any_size, ir::any_size}, 8);
    for_range(0, (from.size(1) + 63) / 64, [&](const Value& trip) {
      for (const int offset : {0, 32}) {
        const Value column = trip * 64 + offset;
        store(to, {column, 0}, transpose(load(from, {0, column}, 128, 32)), lang::Route::staged);
      }
    });
  });
}

ir::Kernel on_hopper(ir::Kernel kernel) {
  passes::lower(kernel, target::named("sm_90a"));
  return kernel;
}

TEST(TurnedStore, GoesOutByWarpgroupsAndWaitsOnceATrip) {
  const ir::Kernel kernel = on_hopper(staged_transpose(DType::bf16));
  EXPECT_EQ(first_op(kernel.body, Opcode::store_matrix).attributes.count("transposed"), 1);
  EXPECT_EQ(first_op(kernel.body, Opcode::sync_threads).attributes.count("threads"), 128);
  EXPECT_EQ(
      outline(first_op(kernel.body, Opcode::for_range).regions[0], {Opcode::tensor_store_wait, Opcode::tensor_store}),
      "tensor_store_wait(0) tensor_store tensor_store");
}

TEST(TurnedStore, NeedsNoSharedMemoryWhereItCannotBeStaged) {
  EXPECT_EQ(on_hopper(staged_transpose(DType::f32)).attributes.count("shared_bytes"), 0);
}

TEST(TurnedStore, IsRightWithEdgesOnBothAxes) {
  Array from = dense_matrix(DType::bf16, 104, 152);
  for (int index = 0; index < from.count(); ++index) from.set(index, index % 251);
  const Launch launch{.arrays = {from, dense_matrix(DType::bf16, 152, 104)}};
  const ir::Kernel kernel = staged_transpose(DType::bf16);
  EXPECT_EQ(run_on("sim:sm_90a", kernel, launch)[1].values(), interpret(kernel, launch)[1].values());
}

TEST(TurnedRow, IsReadFromItsSlotAsAColumn) {
  const ir::Kernel kernel = lang::build_kernel("turned_row", {.warps = 8, .producer_warps = 4}, [] {
    const lang::GlobalTensor from = lang::tensor_argument(DType::f32, {1, ir::any_size}, 4);
    const lang::GlobalTensor to = lang::tensor_argument(DType::f32, {ir::any_size, 8}, 4);
    store(to, {0, 0}, broadcast(transpose(load(from, {0, 0}, 1, 128, lang::ring(1))), 128, 8));
  });
  // The warps meet only once the barriers are set up.
  EXPECT_EQ(count_ops(on_hopper(kernel).body, Opcode::sync_threads), 1);

  Array from = dense_matrix(DType::f32, 1, 128);
  for (int index = 0; index < from.count(); ++index) from.set(index, index);
  const Launch launch{.arrays = {from, dense_matrix(DType::f32, 128, 8)}};
  EXPECT_EQ(run_on("sim:sm_90a", kernel, launch)[1].values(), interpret(kernel, launch)[1].values());
}

}  // namespace
}  // namespace warpkiln::test
