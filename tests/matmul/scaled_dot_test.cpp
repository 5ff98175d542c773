// `scaled_dot` with every kind of operand, in the interpreter and on every target.
#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "ir/text.h"
#include "lang/kernel.h"
#include "support/error.h"
#include "support/launch.h"

namespace warpkiln::test {
namespace {

/// e2m1 comes as u8.
struct DotOperand {
  DType codes;
  bool scaled = true;
};

struct ScaledDotCase {
  DotOperand a, b;
  bool folded = false;
};

constexpr int dot_rows = 64, dot_columns = 16, dot_depth = 64;

int stored_columns(const DotOperand& operand) { return operand.codes == DType::u8 ? dot_depth / 2 : dot_depth; }

ir::Kernel scaled_dot_kernel(const ScaledDotCase& kinds) {
  return lang::build_kernel("scaled_dot", {}, [&] {
    const auto operand = [&](const DotOperand& kind, int rows) {
      const lang::GlobalTensor codes = lang::tensor_argument(kind.codes, {rows, stored_columns(kind)});
      const lang::GlobalTensor scales = lang::tensor_argument(DType::u8, {rows, dot_depth / 32});
      lang::Scaled scaled{.codes = load(codes, {0, 0}, rows, stored_columns(kind)), .folded = kinds.folded};
      if (kind.scaled) scaled.scales = load(scales, {0, 0}, rows, dot_depth / 32);
      return scaled;
    };
    const lang::Scaled a = operand(kinds.a, dot_rows);
    const lang::Scaled b = operand(kinds.b, dot_columns);
    store(lang::tensor_argument(DType::f32, {dot_rows, dot_columns}), {0, 0}, scaled_dot(a, b));
  });
}

double scaled_value(const DotOperand& kind, const Array& codes, const Array& scales, int row, int k) {
  const double value =
      numeric::load(codes.memory.data(), row * dot_depth + k, kind.codes == DType::u8 ? DType::e2m1 : kind.codes);
  return kind.scaled ? std::ldexp(value, static_cast<int>(scales.at((row * dot_depth + k) / 32)) - 127) : value;
}

/// Each row of `b` has one element that is not 0, so each result is one product, and exact.
void expect_exact_products(const ScaledDotCase& kinds) {
  std::mt19937 random(1);
  Launch launch;
  for (const auto& [kind, rows] : {std::pair{kinds.a, dot_rows}, std::pair{kinds.b, dot_columns}}) {
    Array codes = dense_matrix(kind.codes, rows, stored_columns(kind));
    const DType element = kind.codes == DType::u8 ? DType::e2m1 : kind.codes;
    for (int index = 0; index < rows * dot_depth; ++index) {
      if (rows == dot_columns && index % dot_depth != index / dot_depth * 13 % dot_depth) continue;
      numeric::store(codes.memory.data(), index, element, std::uniform_real_distribution<>(-6, 6)(random));
    }
    Array scales = dense_matrix(DType::u8, rows, dot_depth / 32);
    const int reach = kinds.folded ? 13 : 50;
    for (int index = 0; index < scales.count(); ++index) scales.set(index, 127 - reach + index * 7 % (2 * reach + 1));
    launch.arrays.insert(launch.arrays.end(), {codes, scales});
  }
  launch.arrays.push_back(dense_matrix(DType::f32, dot_rows, dot_columns));

  std::vector<double> expected;
  for (int index = 0; index < dot_rows * dot_columns; ++index) {
    const int k = index % dot_columns * 13 % dot_depth;
    expected.push_back(scaled_value(kinds.a, launch.arrays[0], launch.arrays[1], index / dot_columns, k) *
                       scaled_value(kinds.b, launch.arrays[2], launch.arrays[3], index % dot_columns, k));
  }
  const ir::Kernel kernel = scaled_dot_kernel(kinds);
  SCOPED_TRACE(ir::print(kernel));
  EXPECT_EQ(interpret(kernel, launch)[4].values(), expected);
  std::vector<std::string> names = simulated_devices();
  names.emplace_back("cpu");
  if (runtime::best_device().target().is_gpu()) names.push_back(runtime::best_device().name());
  for (const std::string& device : names) EXPECT_EQ(run_on(device, kernel, launch)[4].values(), expected) << device;
}

TEST(ScaledDotKernels, TakeE2m1AgainstEachPlainType) {
  for (const DType plain : {DType::e4m3, DType::bf16, DType::f16}) expect_exact_products({{DType::u8}, {plain, false}});
  expect_exact_products({{DType::e5m2, false}, {DType::u8}});
}

TEST(ScaledDotKernels, TakeScaledFp8AndTwoScaledOperands) {
  expect_exact_products({{DType::e4m3}, {DType::f16, false}});
  expect_exact_products({{DType::u8}, {DType::e5m2}});
}

TEST(ScaledDotKernels, FoldEveryScaleThatMayBe) {
  for (const DType plain : {DType::e4m3, DType::f16}) expect_exact_products({{DType::u8}, {plain, false}, true});
}

TEST(ScaledDot, NeedsOneScaleForEachBlock) {
  const auto build = [] {
    lang::build_kernel("short_of_scales", {}, [] {
      scaled_dot(lang::Scaled{lang::full(16, 32, 0, DType::u8), lang::full(16, 1, 127, DType::u8)},
                 {lang::full(16, 64, 0, DType::bf16)});
    });
  };
  EXPECT_THAT(build,
              testing::ThrowsMessage<Error>(testing::HasSubstr("each 32 elements of a row must have one scale")));
}

}  // namespace
}  // namespace warpkiln::test
