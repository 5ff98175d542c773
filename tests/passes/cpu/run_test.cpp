// Compiles kernels for the host and holds them to the interpreter.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "emit/emit.h"
#include "ir/builder.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "numeric/element.h"
#include "passes/cpu/random_program.h"
#include "passes/pipeline.h"
#include "runtime/compile.h"
#include "runtime/host_compiler.h"
#include "runtime/signature.h"
#include "sim/interpreter.h"
#include "support/integers.h"
#include "support/suite.h"

namespace warpkiln::passes {
namespace {

using ir::Opcode;
using ir::Value;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// A tensor of three axes that owns its elements.
struct Array {
  Array(DType element, int planes, int rows, int columns)
      : element(element),
        sizes{planes, rows, columns},
        strides{std::int64_t{rows} * columns, columns, 1},
        bytes(std::int64_t{planes} * rows * columns * numeric::bytes(element)) {}

  [[nodiscard]] int count() const { return length(bytes) / numeric::bytes(element); }
  [[nodiscard]] double at(int index) const { return numeric::load(bytes.data(), index, element); }
  void set(int index, double value) { numeric::store(bytes.data(), index, element, value); }

  DType element;
  std::array<std::int64_t, ir::max_rank> sizes;
  std::array<std::int64_t, ir::max_rank> strides;
  std::vector<std::uint8_t> bytes;
};

std::vector<ir::Argument> arguments_for(std::vector<Array>& arrays) {
  std::vector<ir::Argument> arguments;
  arguments.reserve(arrays.size());
  for (Array& array : arrays)
    arguments.emplace_back(ir::TensorArgument{array.bytes.data(), array.sizes, array.strides});
  return arguments;
}

/// The parameter is the bytes in a vector. With 16, the source is also kept from x86's later instructions.
class OnHost : public testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    const std::string missing = runtime::missing_compiler(target::named("cpu"));
    if (!missing.empty()) GTEST_SKIP() << missing;
  }

  static void compile_and_run(ir::Kernel kernel, std::vector<Array>& arrays) {
    target::Target cpu = target::named("cpu");
    cpu.vector_bytes = GetParam();
    cpu.registers = GetParam() == 64 ? 32 : 16;
    std::string source;
    if (GetParam() == 16) {
      cpu.fused_multiply_add = false;
      source = "#undef __AVX512F__\n#undef __AVX512DQ__\n#undef __AVX2__\n#undef __FMA__\n#undef __F16C__\n";
    }
    lower(kernel, cpu);
    source += emit::source(kernel, cpu);

    void (*entry)(const void* const*, int, int, void*) = nullptr;
    runtime::load_host_binary(runtime::compile(source, cpu).bytes).bind(entry, kernel.name.c_str());
    const runtime::Signature signature = runtime::signature_of(kernel);
    runtime::PackedArguments packed(signature, arguments_for(arrays));
    // Its bits make NaNs, which show if anything unwritten is used.
    constexpr int guard_bytes = 4096;
    constexpr std::uint8_t poison = 0xFF;
    std::vector<std::uint8_t> memory(signature.private_bytes + guard_bytes, poison);
    entry(packed.pointers(), 0, 1, memory.data());
    EXPECT_EQ(std::count(memory.end() - guard_bytes, memory.end(), poison), guard_bytes);
  }

  static void expect_as_interpreted(const ir::Kernel& kernel, std::vector<Array> arrays, double tolerance = 0) {
    ASSERT_EQ(ir::verify(kernel).value_or(""), "");
    std::vector<Array> expected = arrays;
    sim::interpret(kernel, 1, arguments_for(expected));
    compile_and_run(kernel, arrays);
    for (int which = 0; which < length(arrays); ++which) {
      for (int index = 0; index < arrays[which].count(); ++index) {
        const double got = arrays[which].at(index);
        const double wanted = expected[which].at(index);
        const bool close = std::isfinite(wanted) && std::abs(got - wanted) <= tolerance * std::abs(wanted);
        ASSERT_TRUE(got == wanted || close || (std::isnan(got) && std::isnan(wanted)))
            << "argument " << which << ", plane " << index / arrays[which].strides[0] << ", element "
            << index % arrays[which].strides[0] << ": " << got << " for " << wanted << "\n"
            << ir::print(kernel);
      }
    }
  }
};

INSTANTIATE_TEST_SUITE_P(VectorBytes, OnHost, testing::Values(16, 32, 64));

TEST_P(OnHost, RandomProgramsAreExact) {
  const int programs = test::is_full_run() ? 60 : 4;
  for (int program = 0; program < programs; ++program) {
    const int seed = GetParam() * 1000 + program;
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::vector<Array> arrays;
    for (const DType element : RandomProgram::inputs) {
      Array& input = arrays.emplace_back(element, 2, 40, 45);
      for (int index = 0; index < input.count(); ++index) input.set(index, static_cast<int>(random() % 7) - 3);
    }
    arrays.back().strides = {1800, 1, 40};
    arrays.emplace_back(DType::f32, RandomProgram::outputs, 47, 46);
    expect_as_interpreted(RandomProgram(seed).build(), std::move(arrays));
  }
}

/// A kernel that maps rows of given numbers to rows of results, with a tensor for each type of result.
class Table {
 public:
  explicit Table(int columns) : columns_(columns) {}

  Value input(DType element, const std::vector<double>& numbers) {
    const Value tensor = add_tensor(element);
    for (int index = 0; index < columns_; ++index) arrays.back().set(index, numbers[index % numbers.size()]);
    return builder.value(Opcode::load, ir::tile_type(element, 1, columns_), {tensor, zero_, zero_, zero_});
  }

  void output(Value tile) {
    const DType element = builder.type(tile).element;
    auto& [tensor, position, used] = outputs_.at(static_cast<int>(element));
    if (!tensor) {
      position = length(arrays);
      tensor = add_tensor(element);
    }
    builder.effect(Opcode::store, {tensor, builder.integer(used), zero_, zero_, tile});
    arrays[position] = Array(element, ++used, 1, columns_);
  }

  ir::Kernel kernel{.name = "table"};
  ir::Builder builder{kernel, kernel.body};
  std::vector<Array> arrays;

 private:
  struct Output {
    Value tensor;
    int position = 0;
    int used = 0;
  };

  Value add_tensor(DType element) {
    arrays.emplace_back(element, 1, 1, columns_);
    return kernel.body.arguments.emplace_back(
        kernel.make_value({ir::Kind::tensor, element, {ir::any_size, 1, columns_}}));
  }

  int columns_;
  Value zero_ = builder.integer(0);
  std::array<Output, static_cast<int>(DType::boolean) + 1> outputs_{};
};

TEST_P(OnHost, ArithmeticIsExactOnAwkwardNumbers) {
  // The lists' lengths have no common factor, so every pair meets.
  Table table(11 * 9);
  const auto apply = [&](Value a, Value b, std::initializer_list<Opcode> codes) {
    for (const Opcode code : codes) table.output(table.builder.apply(code, {a, b}));
  };
  for (const DType element : {DType::i32, DType::i64, DType::u8}) {
    const Value a = table.input(element, {0, 1, -1, 7, -7, 100, 255, 0x1p31 - 1, -0x1p31, 0x1p40, -0x1p63});
    const Value b = table.input(element, {0, 1, -1, 3, -3, 31, 32, 64, 255});
    apply(a, b, {Opcode::multiply, Opcode::divide, Opcode::remainder, Opcode::shift_left, Opcode::shift_right});
    const Value less = table.builder.apply(Opcode::less, {a, b});
    const Value equal = table.builder.apply(Opcode::equal, {a, b});
    apply(less, equal, {Opcode::maximum, Opcode::less, Opcode::bit_xor});
    table.output(table.builder.apply(Opcode::select, {less, table.builder.apply(Opcode::absolute, {a}), b}));
    table.output(table.builder.convert(a, DType::f32));
  }
  const Value a =
      table.input(DType::f32, {0, 1, -2.5, 1 + 0x1p-12, 3e9, -3e9, 1e-40, 3e38, infinity, -infinity, not_a_number});
  const Value b =
      table.input(DType::f32, {0, -1, 1 + 0x1p-12, 0x1p-70, -0x1p-70, 1e30, infinity, -infinity, not_a_number});
  apply(a, b, {Opcode::divide, Opcode::minimum, Opcode::maximum, Opcode::less_equal, Opcode::not_equal});
  // (1 + 2^-12)^2 lies halfway between two floats, so a tiny addend decides how it rounds.
  table.output(table.builder.apply(Opcode::multiply_add, {a, a, b}));
  table.output(table.builder.apply(Opcode::absolute, {a}));
  for (const DType element : {DType::i32, DType::i64, DType::u8, DType::f64, DType::boolean}) {
    table.output(table.builder.convert(a, element));
  }
  expect_as_interpreted(table.kernel, table.arrays);
}

TEST_P(OnHost, HalvesRoundToNearestEven) {
  constexpr int columns = 4095;
  Table table(columns);
  std::mt19937 random(1);
  for (const DType half : {DType::f16, DType::bf16}) {
    std::vector<double> numbers{infinity, -infinity, not_a_number, 65519, 65520, 3.4e38, 0x1p-25, 0x1.8p-24, 1e-40};
    while (length(numbers) < columns) {
      const double exact = numeric::decode(random() & 0xFFFF, half);
      const double step = std::isfinite(exact) ? numeric::unit_in_last_place(std::abs(exact), half) : 0;
      numbers.push_back(exact + step * static_cast<int>(random() % 4) / 4);
    }
    const Value wide = table.input(DType::f32, numbers);
    table.output(table.builder.convert(wide, half));
    const Value rounded = table.builder.value(Opcode::round_to, ir::tile_type(half, 1, columns), {wide});
    table.output(table.builder.convert(rounded, DType::f32));
    table.output(table.builder.convert(table.input(half, numbers), DType::f32));
  }
  expect_as_interpreted(table.kernel, table.arrays);
}

TEST_P(OnHost, Exp2IsCloseAndKeepsItsLimits) {
  constexpr int columns = 4096;
  std::vector<double> numbers{0, 1, -126, 127, -1e-30, -infinity, infinity, not_a_number, 128, 1e30, -200, -1e30};
  const int exact = length(numbers);
  while (length(numbers) < columns) numbers.push_back(-126 + 253.999 * length(numbers) / (columns - 1));
  Table table(columns);
  const Value powers = table.builder.apply(Opcode::exp2, {table.input(DType::f32, numbers)});
  table.output(powers);
  compile_and_run(table.kernel, table.arrays);
  for (int index = 0; index < columns; ++index) {
    const double wanted = std::exp2(table.arrays[0].at(index));
    const double got = table.arrays[1].at(index);
    if (std::isnan(wanted)) {
      EXPECT_TRUE(std::isnan(got));
    } else if (index < exact && numbers[index] != -1e-30) {
      EXPECT_EQ(got, numeric::round_to(wanted, DType::f32)) << numbers[index];
    } else {
      ASSERT_NEAR(got / wanted, 1, 0x1p-22) << numbers[index];
    }
  }
}

}  // namespace
}  // namespace warpkiln::passes
