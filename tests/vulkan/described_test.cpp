// Devices that are only described: their kernels are made, checked against what they advertise, and validated.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <map>
#include <set>

#include "emit/emit.h"
#include "kernels/attention/attention.h"
#include "kernels/backward/sweep.h"
#include "passes/pipeline.h"
#include "passes/vulkan/probe.h"
#include "runtime/compile.h"
#include "support/files.h"
#include "support/process.h"
#include "vulkan/fixture.h"

namespace warpkiln::test {
namespace {

using target::CooperativeShape;
using target::VulkanAbilities;
using testing::Each;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

/// A lane has pairs of columns in two rows.
constexpr target::MatrixOrder in_pairs{.steps = {1, 128, 8, 2, 4, 16, 32, 64}, .is_that_of_a = true};

const std::map<std::string, VulkanAbilities> described{
    {"one order for sums and operands",
     {.most_warps = 32,
      .shared_bytes = 49152,
      .matrices = {{.rows = 16, .columns = 16, .contraction = 16, .order = in_pairs},
                   {.rows = 16, .columns = 16, .contraction = 16, .input = DType::bf16, .order = in_pairs}}}},
    {"the least that Vulkan promises", {}},
    {"only f32 sums", {.most_warps = 32, .shared_bytes = 32768, .matrices = {{8, 8, 8}, {16, 16, 16}}}},
    {"oblong matrices",
     {.lanes = 16, .most_warps = 64, .shared_bytes = 65536, .matrices = {{8, 16, 16}, {8, 16, 16, DType::bf16}}}},
    {"small shared memory", {.lanes = 64, .most_warps = 2, .matrices = {{16, 8, 16}}, .fused_multiply_add = true}},
    {"conversions",
     {.most_warps = 32,
      .shared_bytes = 49152,
      .matrices = {{16, 8, 8}, {16, 16, 16, DType::f16, DType::f16}, {16, 16, 16}, {16, 16, 16, DType::bf16}},
      .matrix_conversions = true,
      .rounds_halves = true,
      .keeps_specials = true}},
};

ir::Kernel lowered_for(const VulkanAbilities& abilities, ir::Kernel kernel) {
  passes::lower(kernel, target::vulkan_target(abilities));
  return kernel;
}

ir::Kernel attention_for(const VulkanAbilities& abilities, const kernels::AttentionProblem& problem) {
  const auto schedule = choose_schedule(problem, target::vulkan_target(abilities), 4096, 4096).schedule;
  return lowered_for(abilities, attention_kernel(problem, schedule));
}

std::vector<CooperativeShape> multiplies_in(const ir::Kernel& kernel) {
  std::vector<CooperativeShape> found;
  ir::walk(kernel.body, [&](const ir::Op& op) {
    if (op.code != ir::Opcode::cooperative_multiply) return;
    const ir::Type& a = kernel.type(op.operands[0]);
    found.push_back(
        {a.shape[0], kernel.type(op.operands[1]).shape[1], a.shape[1], a.element, kernel.type(op.result()).element});
  });
  return found;
}

TEST(DescribedKernels, FitEachDeviceAndUseOnlyWhatItAdvertises) {
  for (const auto& [name, abilities] : described) {
    for (const auto& [dtype, dim, dim_v] :
         {std::tuple{DType::f16, 64, 64}, {DType::bf16, 128, 128}, {DType::f16, 576, 512}, {DType::f32, 576, 512}}) {
      SCOPED_TRACE(fmt::format("{}, {} x {}", name, numeric::name(dtype), dim));
      const ir::Kernel kernel =
          attention_for(abilities, {.dtype = dtype, .dim = dim, .dim_v = dim_v, .bias = kernels::ScoreTensor{}});
      EXPECT_LE(kernel.attributes.count("shared_bytes"), abilities.shared_bytes);
      EXPECT_LE(kernel.attributes.count("threads"), abilities.most_warps * abilities.lanes);
      std::vector<CooperativeShape> advertised = abilities.matrices;
      for (CooperativeShape& shape : advertised) shape.order = {};
      EXPECT_THAT(multiplies_in(kernel), Each(testing::AnyOfArray(advertised)));
      EXPECT_EQ(multiplies_in(kernel).empty(), !best_matrix(abilities, dtype));
    }
  }
}

TEST(DescribedKernels, EightSubgroupsShareAMultiprocessorInOneBlockOrTwo) {
  const VulkanAbilities& abilities = described.at("one order for sums and operands");
  for (const int dim : {32, 64, 96, 128}) {
    const ir::Kernel kernel = attention_for(abilities, {.dtype = DType::f16, .dim = dim, .dim_v = dim});
    const int blocks = kernel.attributes.count("resident_blocks");
    EXPECT_EQ(blocks * kernel.attributes.count("warps"), 8) << dim;
    EXPECT_LE(kernel.attributes.count("shared_bytes"), shared_bytes_each(abilities, blocks)) << dim;
  }
}

TEST(DescribedKernels, SweepsFitEachDevice) {
  using kernels::Gradient;
  for (const auto& [name, abilities] : described) {
    const target::Target target = target::vulkan_target(abilities);
    for (const auto& [gives, dim] : {std::pair{Gradient::k_and_v, 64}, {Gradient::q, 512}, {Gradient::bias, 128}}) {
      const kernels::AttentionProblem problem{
          .dtype = DType::f16, .dim = dim, .dim_v = dim, .bias = kernels::ScoreTensor{}};
      kernels::Sweep sweep = sweep_for(gives, problem, DType::f16);
      sweep.schedule = choose_schedule(sweep, target).schedule;
      EXPECT_LE(lowered_for(abilities, sweep_kernel(sweep)).attributes.count("shared_bytes"), abilities.shared_bytes)
          << name << ", " << dim;
    }
  }
}

TEST(DescribedKernels, ConversionsOrOneOrderKeepScoresAndWeightsOutOfSharedMemory) {
  const auto shared_writes = [](const VulkanAbilities& abilities) {
    const ir::Kernel kernel = attention_for(abilities, {.dtype = DType::f16, .dim = 64, .dim_v = 64});
    int floats = 0;
    ir::walk(kernel.body, [&](const ir::Op& op) {
      if (op.code != ir::Opcode::write || kernel.type(op.operands[0]).kind != ir::Kind::buffer) return;
      const ir::Type& written = kernel.type(op.operands[2]);
      floats += written.count() < 8 && numeric::is_float(written.element) ? 1 : 0;
    });
    return floats;
  };
  EXPECT_EQ(shared_writes(described.at("conversions")), 0);
  EXPECT_EQ(shared_writes(described.at("one order for sums and operands")), 0);
  EXPECT_GT(shared_writes(described.at("only f32 sums")), 0);
}

TEST(DescribedKernels, AnAlignedOutputIsStoredSixteenBytesAtATime) {
  const ir::Kernel kernel =
      attention_for(described.at("one order for sums and operands"), {.dtype = DType::f16, .dim = 64, .dim_v = 64});
  std::set<int> runs;
  ir::walk(kernel.body, [&](const ir::Op& op) {
    if (op.code != ir::Opcode::write) return;
    const ir::Type& memory = kernel.type(op.operands[0]);
    if (memory.kind == ir::Kind::tensor && numeric::bits(memory.element) == 16)
      runs.insert(kernel.type(op.operands[2]).count());
  });
  EXPECT_THAT(runs, testing::ElementsAre(8));
}

TEST(DescribedKernels, SlicesThatGoToRegistersAreFetchedWithTheFirstDotsOperand) {
  const ir::Kernel kernel =
      lowered_for(described.at("one order for sums and operands"), lang::build_kernel("held", {.warps = 8}, [] {
                    const auto rows = [](DType dtype) { return lang::tensor_argument(dtype, {ir::any_size, 128}, 8); };
                    const lang::Value a = in_registers(load(rows(DType::f16), {0, 0}, 128, 128));
                    const lang::Value b = load(rows(DType::f16), {0, 0}, 64, 128);
                    store(rows(DType::f32), {0, 0}, dot(a, transpose(b)));
                  }));
  std::string order;
  for (const ir::Op& op : kernel.body.ops) {
    if (op.attributes.has("fetch")) order += 'F';
    if (op.code == ir::Opcode::write && !order.ends_with('W')) order += 'W';
  }
  EXPECT_EQ(order, std::string(12, 'F') + 'W');
}

TEST(DescribedKernels, NoBranchGivesTheSumsOfADot) {
  const kernels::AttentionProblem problem{.dtype = DType::f16, .dim = 128, .dim_v = 128};
  const target::Target target = target::vulkan_target(described.at("conversions"));
  ir::Kernel kernel = attention_kernel(problem, amend(choose_schedule(problem, target, 4096, 4096).schedule, "skew=0"));
  const auto from_votes = [&] {
    const std::vector<const ir::Op*> definitions = ir::definitions(kernel);
    int count = 0;
    ir::walk(kernel.body, [&](const ir::Op& op) {
      const ir::Op* sums = op.code == ir::Opcode::dot ? definitions[op.operands.back().id] : nullptr;
      count += sums != nullptr && sums->code == ir::Opcode::if_any ? 1 : 0;
    });
    return count;
  };
  passes::run_pass("simplify", kernel, target);
  EXPECT_EQ(from_votes(), 2) << "one in the fast loop and one in the careful";
  EXPECT_TRUE(passes::run_pass("scale_after_votes", kernel, target));
  EXPECT_EQ(from_votes(), 0);
  EXPECT_FALSE(passes::run_pass("scale_after_votes", kernel, target));
}

class ValidatedKernels : public testing::Test {
 protected:
  void SetUp() override {
    VulkanAbilities newest = described.at("conversions");
    std::string missing = runtime::missing_compiler(target::vulkan_target(newest));
    if (missing.empty() && runtime::vulkan::keep_to_shaderc(newest)) missing = "shaderc is too old";
    if (!find_program("spirv-val")) missing = "there is no spirv-val";
    if (!missing.empty()) skip_without_vulkan(missing);
  }

  /// Returns the source.
  static std::string validate(const VulkanAbilities& abilities, const ir::Kernel& kernel) {
    const target::Target target = target::vulkan_target(abilities);
    std::string source = emit::source(kernel, target);
    const TemporaryFolder folder;
    const std::string binary = folder.path() + "/kernel.spv", log = folder.path() + "/log";
    publish_file(binary, runtime::compile(source, target).bytes);
    EXPECT_EQ(run_program({*find_program("spirv-val"), "--target-env", "vulkan1.3", binary}, log), "")
        << read_file(log).value_or("");
    return source;
  }
};

TEST_F(ValidatedKernels, AHalfPrecisionAccumulatorIsWidened) {
  const VulkanAbilities& abilities = described.at("only f32 sums");
  const ir::Kernel kernel = lowered_for(abilities, half_accumulator_kernel());
  EXPECT_THAT(multiplies_in(kernel), Not(IsEmpty()));
  EXPECT_THAT(multiplies_in(kernel), Each(CooperativeShape{16, 16, 16, DType::f16, DType::f32}));
  EXPECT_THAT(validate(abilities, kernel),
              Not(HasSubstr("float16_t, gl_ScopeSubgroup, 16, 16, gl_MatrixUseAccumulator")));
}

TEST_F(ValidatedKernels, EveryKindOfDeviceGetsValidSpirv) {
  for (const auto& [name, abilities] : described) {
    SCOPED_TRACE(name);
    const DType dtype = best_matrix(abilities, DType::bf16) ? DType::bf16 : DType::f16;
    const kernels::AttentionProblem problem{.dtype = dtype, .out_dtype = dtype, .dim = 16, .dim_v = 16};
    auto schedule = choose_schedule(problem, target::vulkan_target(abilities), 1, 1).schedule;
    const std::string source =
        validate(abilities, lowered_for(abilities, attention_kernel(problem, amend(schedule, "keys=16 fast_loop=0"))));
    EXPECT_EQ(source.find("GL_NV_cooperative_matrix2") != std::string::npos, abilities.matrix_conversions);
    EXPECT_THAT(source, Not(testing::ContainsRegex("[^]]\n *for [(]"))) << "a driver may unroll a loop of dots";
    for (std::size_t at = source.find("coopMatLoad("); at != std::string::npos;
         at = source.find("coopMatLoad(", at + 1)) {
      const std::size_t buffer = source.find(' ', at) + 1;
      EXPECT_THAT(source,
                  HasSubstr(fmt::format("shared uvec4 {}[", source.substr(buffer, source.find(',', buffer) - buffer))))
          << "a driver may put an array of narrower elements where matrices cannot read it";
    }
    for (const CooperativeShape& shape : usable_matrices(abilities, dtype))
      validate(abilities, passes::subgroups::probe_kernel(target::vulkan_target(abilities), shape));
  }
}

}  // namespace
}  // namespace warpkiln::test
