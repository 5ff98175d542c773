// Proof that the simulator bites: each small wrong change to a correct kernel must be caught.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ir/verify.h"
#include "kernels/attention/attention.h"
#include "lang/kernel.h"
#include "passes/pipeline.h"
#include "sim/interpreter.h"
#include "sim/mutants.h"
#include "sim/simulator.h"
#include "sim/spare_ops.h"
#include "sim/violation.h"
#include "support/launch.h"
#include "support/process.h"
#include "support/suite.h"

namespace warpkiln::sim {
namespace {

using Numbers = std::vector<double>;
using Runner = std::function<void(int blocks, std::span<const ir::Argument> arguments)>;

using test::Array;
using test::dense_array;

Array random_array(DType dtype, const std::vector<int>& sizes, unsigned seed) {
  Array array = dense_array(dtype, sizes);
  std::mt19937 random(seed);
  for (int at = 0; at < array.count(); ++at) array.set(at, static_cast<double>(random() % 4096) / 1024 - 2);
  return array;
}

ir::TensorArgument on_host(Array& array) { return {array.memory.data(), array.view.sizes, array.view.strides}; }

using Trial = std::function<Numbers(const Runner&)>;

/// A tile program, and launches that between them reach all of it.
struct Subject {
  ir::Kernel kernel;
  std::vector<Trial> launches;
  bool deep_rings = false;
};

struct Case {
  std::string name;
  std::string target;
  std::function<Subject(const target::Target&)> make;
};

void PrintTo(const Case& tested, std::ostream* stream) { *stream << tested.name; }

/// One block takes three heads of one tile each. Keys go from last to first, so a huge first key sends all but the
/// calm one round again.
Trial launch_attention(const kernels::AttentionProblem& problem, const kernels::AttentionSchedule& schedule, int keys,
                       int diagonal, int calm_head) {
  constexpr int heads = 3;
  const int queries = schedule.queries - 1;
  Array q = random_array(problem.dtype, {1, heads, queries, problem.dim}, 1);
  Array k = random_array(problem.dtype, {1, 1, keys, problem.dim}, 2);
  Array v = random_array(problem.dtype, {1, 1, keys, problem.dim_v}, 3);
  for (int row = 0; row < keys; ++row) k.set(row * problem.dim, row == 0 ? 4096 : 0);
  for (int row = 0; row < heads * queries; ++row)
    q.set(row * problem.dim, row / queries != calm_head && row % 19 == 0 ? 4 : 0);
  return [=](const Runner& run) mutable {
    Array out = dense_array(problem.out_dtype, {1, heads, queries, problem.dim_v});
    Array lse = dense_array(DType::f32, {1, heads, queries, 1});
    std::array<int, kernels::attention_counters> counters{};
    const kernels::AttentionOperands operands{.q = on_host(q),
                                              .k = on_host(k),
                                              .v = on_host(v),
                                              .out = on_host(out),
                                              .lse = on_host(lse),
                                              .counters = counters.data(),
                                              .scale = 0.125,
                                              .diagonal = diagonal};
    run(1, kernels::attention_launch(problem, schedule, operands, 1).arguments);
    return out.values();
  };
}

Case attention(std::string name, std::string target, kernels::AttentionProblem problem, std::string amendment = "") {
  const auto make = [=](const target::Target& chip) {
    const auto schedule = kernels::amend(kernels::choose_schedule(problem, chip, 256, 256).schedule, amendment);
    Subject subject{kernels::attention_kernel(problem, schedule)};
    subject.deep_rings = std::min(schedule.k_depth, schedule.v_depth) > 1;
    // Over two blocks of keys, nothing but a ring's own barriers holds the producer back.
    subject.launches.push_back(launch_attention(problem, schedule, 2 * schedule.keys - 1, 2 * schedule.keys, 2));
    subject.launches.push_back(launch_attention(problem, schedule, 4 * schedule.keys - 1, 4 * schedule.keys, 0));
    // With no calm head the second round has three tiles, which is what a ring of two queries needs to come round.
    if (schedule.q_depth > 1) {
      subject.launches.push_back(launch_attention(problem, schedule, 2 * schedule.keys - 1, 2 * schedule.keys, -1));
    }
    // A diagonal through the middle of the blocks has several masked ones, and then a clear one.
    if (problem.causal) {
      subject.launches.push_back(launch_attention(problem, schedule, 8 * schedule.keys, 2 * schedule.keys - 2, 0));
    }
    return subject;
  };
  return {std::move(name), std::move(target), make};
}

/// One block multiplies three tiles of rows by one matrix, through rings of two slots.
Case matmul(std::string name, std::string target, lang::Team team, lang::Route route) {
  const auto make = [=](const target::Target&) {
    const int rows = 16 * team.warps;
    const auto program = [&] {
      const auto matrix = [] { return lang::tensor_argument(DType::f16, {ir::any_size, ir::any_size}, 8); };
      const lang::GlobalTensor a = matrix();
      const lang::GlobalTensor b = matrix();
      const lang::GlobalTensor c = matrix();
      const lang::Ring a_ring = lang::ring(2);
      const lang::Ring b_ring = lang::ring(2);
      for_range(0, a.size(0) / rows, [&](const lang::Value& tile) {
        lang::Value sum = lang::full(rows, 64, 0);
        for_range(0, a.size(1) / 32, [&](const lang::Value& step) {
          const lang::Value left = load(a, {tile * rows, step * 32}, rows, 32, a_ring);
          sum = dot(left, load(b, {step * 32, 0}, 32, 64, b_ring), sum);
        });
        store(c, {tile * rows, 0}, sum, route);
      });
    };
    const auto launch = [rows](const Runner& run) {
      Array a = random_array(DType::f16, {3 * rows, 160}, 1);
      Array b = random_array(DType::f16, {160, 64}, 2);
      Array c = dense_array(DType::f16, {3 * rows, 64});
      run(1, std::array<ir::Argument, 3>{on_host(a), on_host(b), on_host(c)});
      return c.values();
    };
    return Subject{lang::build_kernel("matmul", team, program), {launch}, true};
  };
  return {std::move(name), std::move(target), make};
}

std::vector<Case> cases() {
  const kernels::AttentionProblem full{.dim = 64, .dim_v = 64};
  const kernels::AttentionProblem causal{.dim = 64, .dim_v = 64, .causal = true};
  const kernels::AttentionProblem half{.dtype = DType::f16, .out_dtype = DType::f16, .dim = 32, .dim_v = 32};
  const kernels::AttentionProblem unaligned{.dim = 30, .dim_v = 30, .aligned = false};
  return {
      attention("hopper_default", "sm_90a", {.dim = 128, .dim_v = 128, .causal = true}),
      attention("hopper_joined", "sm_90a", causal, "keys=64 join_tiles=1 staged_output=1"),
      attention("hopper_three_groups", "sm_90a", half, "queries=192 keys=32 warps=12 q_in_registers=0"),
      attention("hopper_no_producer", "sm_90a", full,
                "queries=64 keys=32 warps=4 producer_warps=0 skew=0 ping_pong=0 q_in_registers=0"),
      attention("hopper_unaligned", "sm_90a", unaligned, "keys=32"),
      matmul("hopper_matmul", "sm_90a", {.warps = 8, .producer_warps = 4}, lang::Route::staged),
      attention("ampere_default", "sm_80", causal),
      attention("ampere_deep", "sm_80", half, "queries=64 keys=32 k_depth=2 v_depth=2 staged_output=1"),
      attention("ampere_unaligned", "sm_80", unaligned, "queries=64 keys=32"),
      matmul("ampere_matmul", "sm_80", {.warps = 4}, lang::Route::staged),
      attention("gfx1100_default", "gfx1100", half, "queries=64 keys=32 warps=4"),
      attention("gfx1201_default", "gfx1201", {.dim = 32, .dim_v = 32, .causal = true}, "queries=64 keys=32 warps=4"),
      attention("gfx942_unaligned", "gfx942", unaligned, "queries=64 keys=32 warps=4"),
      matmul("gfx942_matmul", "gfx942", {.warps = 4}, lang::Route::staged),
      // With 64 queries each wave would read only the rows that it copied, and so have no use for one barrier.
      attention("gfx1250_default", "gfx1250", half, "queries=128 keys=32"),
      matmul("gfx1250_matmul", "gfx1250", {.warps = 4}, lang::Route::staged),
  };
}

class Mutants : public testing::TestWithParam<Case> {
 protected:
  void SetUp() override {
    const target::Target& chip = target::named(GetParam().target);
    subject_ = GetParam().make(chip);
    const ir::Kernel program = subject_.kernel;
    passes::lower(subject_.kernel, chip);
    sites_ = sites_of(subject_.kernel);
    for (const Trial& launch : subject_.launches) {
      const Numbers exact = launch([&](int blocks, auto arguments) { interpret(program, blocks, arguments); });
      right_.push_back(run(launch, subject_.kernel, length(right_)));
      for (int at = 0; at < length(exact); ++at) {
        ASSERT_NEAR(right_.back()[at], exact[at], (1 + std::abs(exact[at])) / 128) << "at " << at;
      }
    }
  }

  static Numbers run(const Trial& launch, const ir::Kernel& kernel, int seed) {
    return launch([&](int blocks, auto arguments) { simulate(kernel, blocks, arguments, seed); });
  }

  /// Of an AMD kernel, where each copy has a second form for tiles that start before their tensor.
  [[nodiscard]] bool is_reached(int number) const {
    ir::Kernel trapped = subject_.kernel;
    set_trap(sites_of(trapped)[number]);
    try {
      for (const Trial& launch : subject_.launches) run(launch, trapped, 0);
    } catch (const Fault&) {
      return true;
    }
    return false;
  }

  void expect_caught(const Mutation& mutation, int number) {
    ir::Kernel mutant = subject_.kernel;
    mutation.apply(sites_of(mutant)[number]);
    ASSERT_EQ(ir::verify(mutant), std::nullopt);
    const auto describe = [&] {
      return fmt::format("\"{}\" at {}", mutation.name, printed_line(subject_.kernel, sites_[number].op()));
    };
    try {
      for (int at = 0; at < length(right_); ++at) {
        if (run(subject_.launches[at], mutant, number + at) == right_[at]) continue;
        EXPECT_FALSE(mutation.breaks_order) << describe() << " gives a wrong result, but no fault";
        return;
      }
    } catch (const Fault&) {
      return;
    }
    if (sites_[number].op().code == ir::Opcode::mover_wait && !is_reached(number)) {
      return fmt::print("{} is in a branch that no launch takes\n", describe());
    }
    const std::string_view rule = mutation.breaks_order ? SpareOp(sites_[number], subject_.deep_rings).rule() : "";
    EXPECT_NE(rule, "") << describe() << " is not caught";
    if (!rule.empty()) fmt::print("{} survives: {}\n", describe(), rule);
  }

  Subject subject_;
  std::vector<Site> sites_;
  std::vector<Numbers> right_;
};

TEST_P(Mutants, AreCaught) {
  const std::vector<Mutation> all = mutations();
  std::mt19937 random(length(sites_));
  for (const bool breaks_order : {true, false}) {
    std::vector<std::pair<const Mutation*, int>> chosen;
    for (const Mutation& mutation : all) {
      for (int number = 0; number < length(sites_); ++number) {
        if (mutation.breaks_order == breaks_order && mutation.fits(sites_[number]))
          chosen.emplace_back(&mutation, number);
      }
    }
    ASSERT_FALSE(chosen.empty());
    if (!test::is_full_run()) {
      std::shuffle(chosen.begin(), chosen.end(), random);
      chosen.resize(std::min(length(chosen), breaks_order ? 8 : 3));
    }
    for (const auto& [mutation, number] : chosen) expect_caught(*mutation, number);
    fmt::print("{} mutants of {}\n", chosen.size(), breaks_order ? "order" : "data movement");
  }
}

INSTANTIATE_TEST_SUITE_P(, Mutants, testing::ValuesIn(cases()), testing::PrintToStringParamName());

}  // namespace
}  // namespace warpkiln::sim
