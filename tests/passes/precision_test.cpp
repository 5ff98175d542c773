#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <numbers>
#include <random>

#include "ir/text.h"
#include "ir/verify.h"
#include "lang/kernel.h"
#include "passes/pipeline.h"
#include "reference/accuracy.h"
#include "support/launch.h"
#include "warpkiln/error.h"

namespace warpkiln::passes {
namespace {

using ir::Opcode;
using lang::Value;
using test::Array;
using testing::HasSubstr;

// From text to text.

ir::Kernel with_operands(std::string_view ops) {
  ir::Kernel kernel = ir::parse(std::string(R"(
tile kernel k(%i: i32, %p: bool, %floats: tensor f32[?x?], %halves: tensor f16[?x?], %brains: tensor bf16[?x?]) {
  %f = load %floats, %i, %i : f32[8x8]
  %h = load %halves, %i, %i : f16[8x8]
  %b = load %brains, %i, %i : bf16[8x8]
  store %floats, %i, %i, %f
  store %halves, %i, %i, %h
  store %brains, %i, %i, %b)")
                                    .append(ops)
                                    .append("\n}"));
  EXPECT_EQ(ir::verify(kernel), std::nullopt);
  return kernel;
}

void expect_rewrites(std::initializer_list<std::string_view> passes, std::string_view before, std::string_view after) {
  ir::Kernel kernel = with_operands(before);
  const target::Target& target = target::named("sm_90a");
  for (const std::string_view pass : passes) {
    EXPECT_EQ(run_pass(pass, kernel, target), before != after) << pass;
    EXPECT_FALSE(run_pass(pass, kernel, target)) << pass << " left work undone";
  }
  EXPECT_EQ(ir::print(kernel), ir::print(with_operands(after)));
}

void expect_leaves(std::string_view pass, std::string_view ops) { expect_rewrites({pass}, ops, ops); }

TEST(WidenDots, SumsInF32AndConvertsBack) {
  expect_rewrites({"widen_dots"}, R"(
    %d = dot %h, %h, %h : f16[8x8])",
                  R"(
    %c = convert %h : f32[8x8]
    %w = dot %h, %h, %c : f32[8x8]
    %d = convert %w : f16[8x8])");
}

TEST(WidenDots, MixedOperandsBothBecomeF32) {
  expect_rewrites({"widen_dots"}, R"(
    %d = dot %h, %b : bf16[8x8]
    %e = dot %f, %h : f32[8x8])",
                  R"(
    %x = convert %h : f32[8x8]
    %y = convert %b : f32[8x8]
    %w = dot %x, %y : f32[8x8]
    %d = convert %w : bf16[8x8]
    %z = convert %h : f32[8x8]
    %e = dot %f, %z : f32[8x8])");
}

TEST(WidenDots, LeavesAnF32DotAlone) {
  expect_leaves("widen_dots", R"(
    %d = dot %h, %h : f32[8x8]
    %e = dot %b, %b, %d : f32[8x8]
    %g = dot %f, %f, %e : f32[8x8])");
}

TEST(WidenDots, RefusesMorePrecisionThanItHas) {
  ir::Kernel kernel = with_operands("\n%d = dot %f, %f : f64[8x8]");
  EXPECT_THAT([&] { run_pass("widen_dots", kernel, target::named("sm_80")); },
              testing::ThrowsMessage<ArgumentError>(HasSubstr("a dot asks for sums in f64")));
}

TEST(WidenArithmetic, ComputesInF32) {
  expect_rewrites({"widen_arithmetic"}, R"(
    %c = constant value=0.1 : f16[8x8]
    %m = less %h, %c : bool[8x8]
    %s = select %m, %b, %b : bf16[8x8]
    %r = reduce %s combine="add" : bf16[8x1])",
                  R"(
    %c0 = constant value=0.0999755859375 : f32[8x8]
    %c = convert %c0 : f16[8x8]
    %m0 = convert %h : f32[8x8]
    %m1 = convert %c : f32[8x8]
    %m = less %m0, %m1 : bool[8x8]
    %s0 = convert %b : f32[8x8]
    %s1 = convert %b : f32[8x8]
    %s2 = select %m, %s0, %s1 : f32[8x8]
    %s = convert %s2 : bf16[8x8]
    %r0 = convert %s : f32[8x8]
    %r1 = reduce %r0 combine="add" : f32[8x1]
    %r = convert %r1 : bf16[8x1])");
}

TEST(WidenArithmetic, ConvertsByWayOfF32) {
  expect_rewrites({"widen_arithmetic"}, R"(
    %x = round_to %h : bf16[8x8]
    %y = convert %h : i32[8x8]
    %z = convert %i : f16)",
                  R"(
    %x0 = convert %h : f32[8x8]
    %x = round_to %x0 : bf16[8x8]
    %y0 = convert %h : f32[8x8]
    %y = convert %y0 : i32[8x8]
    %z0 = convert %i : f32
    %z = convert %z0 : f16)");
}

TEST(WidenArithmetic, LeavesWhatOnlyMovesNarrowValues) {
  expect_leaves("widen_arithmetic", R"(
    %t = transpose %h : f16[8x8]
    %d = dot %h, %t : f32[8x8]
    %s = add %d, %f : f32[8x8]
    %n = round_to %s : f16[8x8]
    %w = convert %n : f32[8x8])");
}

TEST(ExpandTanh, KeepsOnlyARoughOneThatTheTargetHasAnInstructionFor) {
  const auto stays = [](std::string_view target, std::string_view op) {
    ir::Kernel kernel = with_operands(op);
    return !run_pass("expand_tanh", kernel, target::named(target));
  };
  EXPECT_TRUE(stays("sm_90a", "\n%t = tanh %f rough=1 : f32[8x8]"));
  EXPECT_FALSE(stays("sm_90a", "\n%t = tanh %f : f32[8x8]"));
  for (const char* target : {"cpu", "sm_80", "gfx942"})
    EXPECT_FALSE(stays(target, "\n%t = tanh %f rough=1 : f32[8x8]")) << target;
}

TEST(RemoveRoundTrips, KeepsTheNarrowValueForItsOtherUses) {
  expect_rewrites({"remove_round_trips"}, R"(
    %n = convert %f : f16[8x8]
    %w = convert %n : f32[8x8]
    store %floats, %i, %i, %w
    store %halves, %i, %i, %n)",
                  R"(
    %n = convert %f : f16[8x8]
    store %floats, %i, %i, %f
    store %halves, %i, %i, %n)");
}

TEST(RemoveRoundTrips, SeesThroughOpsThatMoveValues) {
  expect_rewrites({"remove_round_trips"}, R"(
    %r = reduce %f combine="add" : f32[8x1]
    %n = convert %r : bf16[8x1]
    %t = transpose %n : bf16[1x8]
    %s = broadcast %t : bf16[8x8]
    %k = in_registers %s : bf16[8x8]
    %w = convert %k : f32[8x8]
    store %floats, %i, %i, %w)",
                  R"(
    %r = reduce %f combine="add" : f32[8x1]
    %t = transpose %r : f32[1x8]
    %s = broadcast %t : f32[8x8]
    %k = in_registers %s : f32[8x8]
    store %floats, %i, %i, %k)");
}

TEST(RemoveRoundTrips, AHalfPrecisionAccumulatorStaysF32AcrossALoop) {
  expect_rewrites({"widen_dots", "remove_round_trips"}, R"(
    %sum = for_range %i, %i, %h : f16[8x8] (%j: i32, %old: f16[8x8]) {
      %new = dot %h, %h, %old : f16[8x8]
      yield %new
    }
    store %halves, %i, %i, %sum)",
                  R"(
    %first = convert %h : f32[8x8]
    %wide = for_range %i, %i, %first : f32[8x8] (%j: i32, %old: f32[8x8]) {
      %new = dot %h, %h, %old : f32[8x8]
      yield %new
    }
    %sum = convert %wide : f16[8x8]
    store %halves, %i, %i, %sum)");
}

TEST(RemoveRoundTrips, OneBranchKeepsItsPrecisionAndTheOtherItsRounding) {
  expect_rewrites({"remove_round_trips"}, R"(
    %n = convert %f : f16[8x8]
    %x = while_loop %p, %n : f16[8x8] (%old: f16[8x8]) {
      %new = if_else %p : f16[8x8] {
        yield %old
      } else {
        %r = round_to %f : f16[8x8]
        yield %r
      }
      yield %p, %new
    }
    %w = convert %x : f32[8x8]
    store %floats, %i, %i, %w)",
                  R"(
    %x = while_loop %p, %f : f32[8x8] (%old: f32[8x8]) {
      %new = if_else %p : f32[8x8] {
        yield %old
      } else {
        %r = round_to %f : f16[8x8]
        %w = convert %r : f32[8x8]
        yield %w
      }
      yield %p, %new
    }
    store %floats, %i, %i, %x)");
}

TEST(RemoveRoundTrips, LeavesTheAuthorsRoundingAndOneWayTrips) {
  expect_leaves("remove_round_trips", R"(
    %r = round_to %f : f16[8x8]
    %w = convert %r : f32[8x8]
    %n = convert %w : f16[8x8]
    %t = transpose %n : f16[8x8]
    %d = dot %t, %h : f32[8x8]
    %whole = convert %d : i32[8x8]
    %again = convert %whole : f32[8x8]
    store %floats, %i, %i, %again)");
}

// By running.

constexpr int side = 64;

Value load_argument(DType dtype) {
  return lang::load(lang::tensor_argument(dtype, {side, side}, 8), {0, 0}, side, side);
}

void store_argument(DType dtype, const Value& tile) {
  lang::store(lang::tensor_argument(dtype, {side, side}, 8), {0, 0}, tile);
}

Array normal_matrix(DType dtype, double deviation, unsigned seed) {
  std::mt19937 engine(seed);
  std::normal_distribution<double> normal(0, deviation);
  Array matrix = test::dense_matrix(dtype, side, side);
  for (int index = 0; index < matrix.count(); ++index) matrix.set(index, normal(engine));
  return matrix;
}

std::vector<std::string> all_devices() {
  std::vector<std::string> names = test::simulated_devices();
  names.emplace_back("cpu");
  return names;
}

ir::Kernel attention_with_f16_scores() {
  return lang::build_kernel("attention", {}, [] {
    const Value q = load_argument(DType::f16);
    const Value k = load_argument(DType::f16);
    const Value v = load_argument(DType::f16);
    const Value scores = convert(transpose(dot(k, transpose(q), DType::f16)), DType::f32) * (std::numbers::log2e / 8);
    const Value weights = exp2(scores - row_maxima(scores));
    store_argument(DType::f16, dot(round_to(weights, DType::f16), v) / row_sums(weights));
  });
}

/// With each intermediate rounded to `dtype`.
std::vector<double> unfused_attention(const std::vector<Array>& qkv, DType dtype) {
  const auto rounded = [&](double value) { return numeric::round_to(value, dtype); };
  std::vector<double> out;
  for (int row = 0; row < side; ++row) {
    std::array<double, side> weights{};
    double sum = 0;
    for (int key = 0; key < side; ++key) {
      double score = 0;
      for (int at = 0; at < side; ++at) score += qkv[0].at(row * side + at) * qkv[1].at(key * side + at);
      sum += weights.at(key) = std::exp(rounded(score) / 8);
    }
    for (int column = 0; column < side; ++column) {
      double total = 0;
      for (int key = 0; key < side; ++key) total += rounded(weights.at(key) / sum) * qkv[2].at(key * side + column);
      out.push_back(rounded(total));
    }
  }
  return out;
}

TEST(Precision, ScoresTypedF16StayF32) {
  const test::Launch launch{{normal_matrix(DType::f16, 4, 1), normal_matrix(DType::f16, 4, 2),
                             normal_matrix(DType::f16, 1, 3), test::dense_matrix(DType::f16, side, side)}};
  const std::vector<double> exact = unfused_attention(launch.arrays, DType::f64);
  const double unfused = reference::largest_error(unfused_attention(launch.arrays, DType::f16), exact);
  const auto error_of = [&](const std::vector<Array>& arrays) {
    return reference::largest_error(arrays[3].values(), exact);
  };

  const RunOptions pass_off{.skip = {"remove_round_trips"}};
  for (const std::string& name : test::simulated_devices()) {
    SCOPED_TRACE(name);
    runtime::Device& device = runtime::device_named(name);
    ir::Kernel off = attention_with_f16_scores();
    lower(off, device.target(), ir::Level::lane, pass_off);
    const double error_off = error_of(test::run_on(name, off, launch));
    EXPECT_THAT(error_off, testing::AllOf(testing::Gt(unfused / 1.5), testing::Lt(unfused * 1.5)));
    EXPECT_LT(error_of(test::run_on(name, attention_with_f16_scores(), launch)), error_off / 4);
  }
  // The CPU holds narrow tiles as f32, so it keeps the precision even with the pass off.
  EXPECT_LT(error_of(test::run_on("cpu", attention_with_f16_scores(), launch)), unfused / 4);
}

TEST(Precision, TheAuthorsRoundingHappensOnEveryDevice) {
  const ir::Kernel kernel = lang::build_kernel("roundings", {}, [] {
    const Value x = load_argument(DType::f32);
    store_argument(DType::f32, convert(x, DType::bf16));
    store_argument(DType::f32, round_to(x, DType::bf16));
    store_argument(DType::f32, round_to(convert(x, DType::bf16), DType::bf16));
  });
  const Array x = normal_matrix(DType::f32, 1, 1);
  std::vector<double> rounded = x.values();
  for (double& value : rounded) value = numeric::round_to(value, DType::bf16);
  const Array zeros = test::dense_matrix(DType::f32, side, side);
  for (const std::string& device : all_devices()) {
    const std::vector<Array> arrays = test::run_on(device, kernel, {{x, zeros, zeros, zeros}});
    EXPECT_TRUE(arrays[1].values() == x.values()) << device;
    EXPECT_TRUE(arrays[2].values() == rounded) << device;
    EXPECT_TRUE(arrays[3].values() == rounded) << device;
  }
}

struct DotTypes {
  DType a, b, sum;
};

constexpr std::array dot_types{
    DotTypes{DType::f16, DType::f16, DType::f16},  DotTypes{DType::bf16, DType::bf16, DType::bf16},
    DotTypes{DType::f16, DType::bf16, DType::f16}, DotTypes{DType::f32, DType::f32, DType::bf16},
    DotTypes{DType::f16, DType::f16, DType::f32},
};

/// Adds the product up three times, in a loop.
ir::Kernel repeated_dot(const DotTypes& types) {
  return lang::build_kernel("repeated_dot", {}, [&] {
    const Value a = load_argument(types.a);
    const Value b = load_argument(types.b);
    Value sum = lang::full(side, side, 0, types.sum);
    lang::for_range(0, 3, [&](const Value&) { sum = dot(a, b, sum); });
    store_argument(types.sum, sum);
  });
}

std::vector<const ir::Op*> ops_of(const ir::Kernel& kernel, std::initializer_list<Opcode> codes) {
  std::vector<const ir::Op*> found;
  ir::walk(kernel.body, [&](const ir::Op& op) {
    if (std::find(codes.begin(), codes.end(), op.code) != codes.end()) found.push_back(&op);
  });
  return found;
}

TEST(Precision, TheHardwareSumsInF32AndTheConversionBackFeedsTheStore) {
  for (const std::string& name : target::names()) {
    for (const DotTypes& types : dot_types) {
      ir::Kernel kernel = repeated_dot(types);
      SCOPED_TRACE(name + "\n" + ir::print(kernel));
      lower(kernel, target::named(name), ir::Level::tile);
      const ir::Op* stored = definitions(kernel)[ops_of(kernel, {Opcode::store}).at(0)->operands.back().id];
      if (types.sum != DType::f32) {
        ASSERT_EQ(stored->code, Opcode::convert);
        stored = definitions(kernel)[stored->operands[0].id];
      }
      EXPECT_EQ(stored->code, Opcode::for_range);

      lower(kernel, target::named(name));
      const auto products = ops_of(kernel, {Opcode::wgmma, Opcode::mma, Opcode::wave_mma, Opcode::multiply_add});
      EXPECT_FALSE(products.empty());
      for (const ir::Op* product : products) ASSERT_EQ(kernel.type(product->result()).element, DType::f32);
    }
  }
}

TEST(Precision, ANarrowAccumulatorIsRoundedOnce) {
  for (const DotTypes& types : dot_types) {
    const test::Launch launch{
        {normal_matrix(types.a, 1, 1), normal_matrix(types.b, 1, 2), test::dense_matrix(types.sum, side, side)}};
    const std::vector<double> a = launch.arrays[0].values();
    const std::vector<double> b = launch.arrays[1].values();
    for (const std::string& device : all_devices()) {
      const Array out = test::run_on(device, repeated_dot(types), launch)[2];
      for (int index = 0; index < side * side; ++index) {
        double exact = 0;
        for (int at = 0; at < side; ++at) exact += 3 * a[index / side * side + at] * b[at * side + index % side];
        constexpr double f32_noise = 1e-4;
        ASSERT_NEAR(out.at(index), exact, numeric::unit_in_last_place(std::abs(exact), types.sum) / 2 + f32_noise)
            << device << ", " << numeric::name(types.a) << " x " << numeric::name(types.b) << " in "
            << numeric::name(types.sum);
      }
    }
  }
}

}  // namespace
}  // namespace warpkiln::passes
