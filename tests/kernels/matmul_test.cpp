#include "support/matmul.h"

#include <gtest/gtest.h>

#include <random>

#include "passes/pipeline.h"
#include "support/launch.h"
#include "support/ops.h"

namespace warpkiln::test {
namespace {

using ir::Opcode;

/// Small whole numbers, whose sums are exact in any order.
Array whole_numbers(int rows, int columns, std::mt19937& random) {
  Array array = dense_matrix(DType::bf16, rows, columns);
  for (int index = 0; index < array.count(); ++index) array.set(index, static_cast<int>(random() % 5) - 2);
  return array;
}

void expect_product(const std::string& device, const MatmulSchedule& schedule, int m, int n, int k) {
  std::mt19937 random(m);
  const Array a = whole_numbers(m, k, random);
  const Array b = whole_numbers(n, k, random);
  Array expected = dense_matrix(DType::bf16, m, n);
  for (int index = 0; index < m * n; ++index) {
    double sum = 0;
    for (int step = 0; step < k; ++step) sum += a.at(index / n * k + step) * b.at(index % n * k + step);
    expected.set(index, sum);
  }
  const Launch launch{.arrays = {a, b, dense_matrix(DType::bf16, m, n)}, .blocks = 2};
  EXPECT_EQ(run_on(device, matmul_kernel(schedule), launch)[2].values(), expected.values()) << device;
}

std::vector<std::string> devices() {
  std::vector<std::string> names{"sim:sm_90a", "sim:sm_80"};
  if (runtime::best_device().name().starts_with("cuda")) names.emplace_back("cuda");
  return names;
}

TEST(Matmul, IsRightWithEdgesOnEveryAxis) {
  for (const std::string& device : devices()) expect_product(device, {}, 300, 200, 264);
  expect_product("cpu", {}, 300, 200, 264);
}

TEST(Matmul, IsRightUnderOtherSchedules) {
  for (const std::string& device : devices()) {
    expect_product(device, {.rows = 192, .columns = 80, .contraction = 32, .team = {12, 4, true}}, 200, 96, 104);
    expect_product(device, {.rows = 128, .columns = 48, .contraction = 48, .depth = 1, .team = {4}}, 130, 56, 200);
    expect_product(device, {.rows = 64, .columns = 320, .depth = 2, .team = {4, 4}, .route = lang::Route::direct}, 70,
                   328, 136);
  }
}

TEST(Matmul, IsRightOnRowsThatAreNotAligned) {
  for (const std::string& device : devices()) expect_product(device, {.alignment = 0}, 131, 77, 99);
}

TEST(Matmul, GetsHoppersWholePipelineFromTheGeneralPasses) {
  ir::Kernel kernel = matmul_kernel({});
  passes::lower(kernel, target::named("sm_90a"));
  EXPECT_EQ(count_ops(kernel.body, Opcode::tensor_load), 2);
  EXPECT_EQ(first_op(kernel.body, Opcode::tensor_map).attributes.count("swizzle_bytes"), 128);
  EXPECT_EQ(count_ops(kernel.body, Opcode::wgmma), 4);
  EXPECT_EQ(count_ops(kernel.body, Opcode::set_registers), 2);
  EXPECT_EQ(count_ops(kernel.body, Opcode::arrive_threads), 2);
  EXPECT_EQ(count_ops(kernel.body, Opcode::tensor_store), 2);
  EXPECT_EQ(kernel.attributes.count("threads"), 384);
}

}  // namespace
}  // namespace warpkiln::test
