#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "lang/kernel.h"
#include "passes/pipeline.h"
#include "runtime/compile.h"
#include "support/launch.h"
#include "support/ops.h"
#include "support/suite.h"

namespace warpkiln::test {
namespace {

using ir::Opcode;
using lang::Value;

std::vector<std::string> fp8_devices() {
  std::vector<std::string> names = simulated_devices();
  names.emplace_back("cpu");
  if (runtime::best_device().target().is_gpu()) names.push_back(runtime::best_device().name());
  return names;
}

lang::GlobalTensor matrix_argument(DType dtype, bool aligned = true) {
  return lang::tensor_argument(dtype, {ir::any_size, ir::any_size}, aligned ? 16 / numeric::bytes(dtype) : 0);
}

/// out = round_to(a b^T) c, for one tile.
struct Chain {
  int rows = 64, inner = 32, middle = 64, columns = 32;
  DType dtype = DType::e4m3;
  bool c_transposed = false;  ///< In memory. Then its contraction runs along rows, in an order that is given.
  bool aligned = true;
  bool a_in_registers = false;
  lang::Team team{.warps = 4, .producer_warps = 4};

  [[nodiscard]] ir::Kernel kernel() const {
    return lang::build_kernel("chain", team, [&] {
      const lang::GlobalTensor a = matrix_argument(dtype, aligned);
      const lang::GlobalTensor b = matrix_argument(dtype, aligned);
      const lang::GlobalTensor c = matrix_argument(dtype, aligned);
      const lang::GlobalTensor out = matrix_argument(DType::f32);
      const auto tile = [](const lang::GlobalTensor& from, int down, int across) {
        return load(from, {0, 0}, down, across, lang::ring(1));
      };
      const Value left = a_in_registers ? in_registers(tile(a, rows, inner)) : tile(a, rows, inner);
      const Value first = round_to(dot(left, transpose(tile(b, middle, inner))), DType::e4m3);
      store(out, {0, 0}, dot(first, c_transposed ? transpose(tile(c, columns, middle)) : tile(c, middle, columns)));
    });
  }

  /// Small whole numbers, whose sums are exact even in 14 bits.
  void expect_right() const {
    std::mt19937 random(rows + middle);
    const auto numbers = [&](int down, int across) {
      Array array = dense_matrix(dtype, down, across);
      for (int index = 0; index < array.count(); ++index) array.set(index, static_cast<int>(random() % 5) - 2);
      return array;
    };
    const Launch launch{.arrays = {numbers(rows, inner), numbers(middle, inner),
                                   c_transposed ? numbers(columns, middle) : numbers(middle, columns),
                                   dense_matrix(DType::f32, rows, columns)}};
    const std::vector<double> expected = interpret(kernel(), launch)[3].values();
    for (const std::string& device : fp8_devices()) {
      EXPECT_EQ(run_on(device, kernel(), launch)[3].values(), expected) << device;
    }
  }

  /// How many ops of a kind lie between the first matrix instruction and the last. A shuffle counts once for each word,
  /// and a write only if it is to shared memory.
  [[nodiscard]] int between_dots(Opcode code) const {
    ir::Kernel lowered = kernel();
    passes::lower(lowered, target::named("sm_90a"));
    int to_come = count_ops(lowered.body, Opcode::wgmma);
    EXPECT_EQ(to_come, (inner + middle) / 32);
    const std::vector<const ir::Op*> made_by = ir::definitions(lowered);
    bool begun = false;
    int found = 0;
    ir::walk(lowered.body, [&](const ir::Op& op) {
      begun |= op.code == Opcode::wgmma;
      to_come -= op.code == Opcode::wgmma ? 1 : 0;
      if (!begun || to_come == 0 || op.code != code) return;
      const bool is_private =
          code == Opcode::write && made_by[op.operands[0].id]->attributes.text("space") == "private";
      found += code == Opcode::shuffle ? lowered.type(op.result()).count() : (is_private ? 0 : 1);
    });
    return found;
  }
};

TEST(Fp8DotKernels, ChainByShufflesWhereTheOrderIsGiven) {
  const Chain chain{.c_transposed = true};
  chain.expect_right();
  EXPECT_EQ(chain.between_dots(Opcode::write) + chain.between_dots(Opcode::store_matrix), 0);
  EXPECT_EQ(chain.between_dots(Opcode::shuffle), 2 * chain.middle / 16);
}

TEST(Fp8DotKernels, ChainWithoutShufflesWhereTheOrderIsFree) {
  const Chain chain;
  chain.expect_right();
  EXPECT_EQ(chain.between_dots(Opcode::write) + chain.between_dots(Opcode::store_matrix), 0);
  EXPECT_EQ(chain.between_dots(Opcode::shuffle), 0);
}

TEST(Fp8DotKernels, AreRightInOtherShapesTypesAndSchedules) {
  Chain{.rows = 128, .inner = 96, .middle = 96, .columns = 96, .dtype = DType::e5m2, .team = {8, 4}}.expect_right();
  Chain{.inner = 32, .middle = 256, .columns = 16, .a_in_registers = true}.expect_right();
  Chain{.aligned = false}.expect_right();
  Chain{.rows = 128, .team = {4}}.expect_right();
  Chain{.rows = 32, .inner = 48, .middle = 48, .team = {2}}.expect_right();
}

TEST(Fp8DotKernels, Assemble) {
  for (const char* name : {"sm_90a", "sm_80"}) {
    const target::Target& target = target::named(name);
    SKIP_IF_MISSING(runtime::missing_compiler(target));
    for (const Chain& chain : {Chain{.c_transposed = true}, Chain{.dtype = DType::e5m2}}) {
      const std::string log = runtime::compile(chain.kernel(), target).log;
      EXPECT_EQ(log.find("serialized"), std::string::npos) << log;
    }
  }
}

/// y = x, converted by way of `dtype`.
std::vector<double> converted(const std::string& device, const Array& x, DType dtype) {
  const ir::Kernel kernel = lang::build_kernel("convert", {}, [&] {
    const lang::GlobalTensor from = matrix_argument(x.dtype);
    const lang::GlobalTensor to = matrix_argument(dtype);
    store(to, {0, 0}, load(from, {0, 0}, 16, x.count() / 16));
  });
  return run_on(device, kernel, {.arrays = {x, dense_matrix(dtype, 16, x.count() / 16)}})[1].values();
}

void expect_same_numbers(const std::vector<double>& found, const std::vector<double>& wanted,
                         const std::string& device) {
  for (int index = 0; index < length(wanted); ++index) {
    const bool same = found[index] == wanted[index] && std::signbit(found[index]) == std::signbit(wanted[index]);
    ASSERT_TRUE(std::isnan(wanted[index]) ? std::isnan(found[index]) : same)
        << device << " gives " << found[index] << " for " << wanted[index] << " at " << index;
  }
}

TEST(Fp8DotKernels, ConvertEveryCodeAndEveryTie) {
  for (const DType dtype : {DType::e4m3, DType::e5m2}) {
    Array codes = dense_matrix(dtype, 16, 16);
    Array numbers = dense_matrix(DType::f32, 16, 64);
    std::vector<double> rounded;
    for (int code = 0; code < 256; ++code) {
      numeric::store_code(codes.memory.data(), code, dtype, code);
      const double number = codes.at(code);
      const double half_step = std::isfinite(number) ? numeric::unit_in_last_place(std::abs(number), dtype) / 2 : 0;
      for (const double steps : {0.0, 0.999, 1.0, 1.001}) {
        numbers.set(length(rounded), code == 0x7F ? 1e30 : number + std::copysign(steps * half_step, number));
        rounded.push_back(numeric::round_to(numbers.at(length(rounded)), dtype));
      }
    }
    for (const std::string& device : fp8_devices()) {
      expect_same_numbers(converted(device, codes, DType::f32), codes.values(), device);
      expect_same_numbers(converted(device, numbers, dtype), rounded, device);
    }
  }
}

TEST(Fp8DotKernels, SimulatedHopperSumsLoseTermsBelowThirteenBits) {
  const auto sum_with = [](const std::string& device, double large) {
    const ir::Kernel kernel = lang::build_kernel("sum", {}, [&] {
      const Value ones = lang::full(64, 32, 1, DType::e4m3);
      store(matrix_argument(DType::f32), {0, 0}, dot(ones, transpose(ones), lang::full(64, 64, large)));
    });
    return run_on(device, kernel, {.arrays = {dense_matrix(DType::f32, 64, 64)}})[0].at(0) - large;
  };
  EXPECT_EQ(sum_with("sim:sm_90a", 0x1p13), 32);
  EXPECT_EQ(sum_with("sim:sm_90a", 0x1p14), 0);
  EXPECT_EQ(sum_with("sim:sm_80", 0x1p14), 32);
}

}  // namespace
}  // namespace warpkiln::test
