// What the AMD schedules promise, found in the IR and in clang's assembly.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <map>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "emit/emit.h"
#include "kernels/attention/attention.h"
#include "kernels/matmul/matmul.h"
#include "passes/pipeline.h"
#include "runtime/compile.h"
#include "support/ops.h"
#include "support/suite.h"
#include "target/wave_fragments.h"

namespace warpkiln::kernels {
namespace {

using ir::Opcode;
using test::count_ops;
using test::first_op;
using test::outline;

AttentionProblem head_of(int dim, DType dtype = DType::f16) { return {dtype, dtype, dim, std::min(dim, 512)}; }

AttentionSchedule table_row(const std::string& chip, const AttentionProblem& problem, std::int64_t length = 4096) {
  return choose_schedule(problem, target::named(chip), length, length).schedule;
}

/// With one round, and so one unmasked loop.
ir::Kernel lowered_for(const std::string& chip, int dim, const std::string& amendment = "",
                       ir::Level level = ir::Level::lane) {
  ir::Kernel kernel = attention_kernel(head_of(dim), amend(table_row(chip, head_of(dim)), "fast_loop=0 " + amendment));
  passes::lower(kernel, target::named(chip), level);
  return kernel;
}

const ir::Op& unmasked_loop(const ir::Kernel& kernel) {
  std::vector<const ir::Op*> loops;
  ir::walk(kernel.body, [&](const ir::Op& op) {
    if (op.code == Opcode::for_range && count_ops(op.regions[0], Opcode::exp2) > 0) loops.push_back(&op);
  });
  return *loops.at(loops.size() - 1);
}

const ir::Block& trip_of(const ir::Kernel& kernel) { return unmasked_loop(kernel).regions[0]; }

/// How many ops of one kind a trip has before the first of another.
int count_before(const ir::Kernel& kernel, Opcode counted, Opcode last) {
  const std::vector<ir::Op>& ops = trip_of(kernel).ops;
  int count = 0;
  for (auto op = ops.begin(); op != ops.end() && op->code != last; ++op) {
    // The positions of the rings are read too, but as scalars.
    count += op->code == counted && kernel.type(op->result()).is_vector() ? 1 : 0;
  }
  return count;
}

std::string steps_in_trip(const std::string& chip, const std::string& amendment) {
  return outline(trip_of(lowered_for(chip, 128, "preread=0 " + amendment, ir::Level::async)),
                 {Opcode::mover_wait, Opcode::deposit, Opcode::sync, Opcode::fill, Opcode::dot});
}

// The wait after each fill is the other side of its branch.
TEST(MoverKernels, ATripMeetsOnceAndStartsTheNextKeysAndValuesTogether) {
  EXPECT_EQ(steps_in_trip("gfx1250", ""), "mover_wait(0) sync fill mover_wait(0) fill mover_wait(0) dot dot");
  EXPECT_EQ(steps_in_trip("gfx1250", "copy_together=0 k_depth=1 v_depth=1"),
            "mover_wait(0) sync fill mover_wait(0) dot mover_wait(0) sync fill mover_wait(0) dot");
}

TEST(MoverKernels, KeysAndValuesEachHaveTwoBuffersAndAreStartedATripAheadButNotOnTheLast) {
  const ir::Kernel kernel = lowered_for("gfx1250", 128, "", ir::Level::async);
  const std::vector<const ir::Op*> made_by = ir::definitions(kernel);
  const ir::Op& loop = unmasked_loop(kernel);
  std::set<ir::Value> rings;
  for (const ir::Op& op : loop.regions[0].ops) {
    EXPECT_NE(op.code, Opcode::fill);
    if (!op.attributes.has("prefetch")) continue;
    const ir::Value ring = first_op(op.regions[0], Opcode::fill).operands.back();
    rings.insert(ring);
    EXPECT_EQ(made_by[ring.id]->attributes.count("depth"), 2);

    const ir::Op& condition = *made_by[op.operands[0].id];
    ASSERT_EQ(condition.code, Opcode::less);
    EXPECT_EQ(condition.operands[1], loop.operands[1]);
    const ir::Op& next_trip = *made_by[condition.operands[0].id];
    ASSERT_EQ(next_trip.code, Opcode::add);
    EXPECT_EQ(next_trip.operands[0], loop.regions[0].arguments[0]);
    EXPECT_EQ(made_by[next_trip.operands[1].id]->attributes.count("value"), 1);
  }
  EXPECT_EQ(rings.size(), 2);
}

TEST(MoverKernels, TheQueriesShareTheLastBufferOfValues) {
  const auto bytes = [](const std::string& amendment) {
    return lowered_for("gfx1250", 128, "keys=64 " + amendment).attributes.count("shared_bytes");
  };
  constexpr int values = 64 * (256 + 32), queries = 64 * (256 + 16);
  EXPECT_EQ(bytes("queries=64 share_slots=0") - bytes("queries=64"), queries);
  EXPECT_EQ(bytes("queries=128 share_slots=0") - bytes("queries=128"), values);
}

TEST(MoverKernels, RowsAreWidenedToAPowerOfTwoAndPadded) {
  for (const auto& [dim, columns, interval] :
       {std::array{32, 32, 64}, {96, 128, 256}, {160, 256, 512}, {576, 576, 128}}) {
    const ir::Kernel kernel = lowered_for("gfx1250", dim);
    const ir::Attributes& keys = first_op(trip_of(kernel), Opcode::mover_load).attributes;
    EXPECT_EQ(keys.integers("box")[1], columns) << dim;
    EXPECT_EQ(keys.count("pad_every_bytes"), interval) << dim;
    EXPECT_EQ(keys.count("pad_bytes"), 16) << dim;
  }
}

TEST(MoverKernels, ValuesAreTransposedAsTheyAreRead) {
  EXPECT_EQ(count_ops(trip_of(lowered_for("gfx1250", 64, "keys=64")), Opcode::load_transposed), 64 * 64 / (32 * 8));
}

TEST(MoverKernels, TilesAreTallOnlyWhereTheLengthAndTheGridFillThem) {
  const auto rows = [](std::int64_t length, std::int64_t heads) {
    return choose_schedule(head_of(128), target::named("gfx1250"), length, length, {heads, 256}).schedule.queries;
  };
  EXPECT_EQ(rows(4096, 16), 128);
  EXPECT_EQ(rows(4096, 15), 64);
  EXPECT_EQ(rows(64, 4096), 64);
}

// A fragment is two reads, and a slice of 64 keys is four fragments.
TEST(MoverKernels, ReadsLeadTheirProductsByFragmentsOrByASlice) {
  const auto reads = [](const std::string& amendment) {
    return count_before(lowered_for("gfx1250", 128, "queries=64 keys=64 " + amendment), Opcode::read, Opcode::wave_mma);
  };
  EXPECT_EQ(reads("read_slices=0 read_ahead=1"), 2 * (1 + 1));
  EXPECT_EQ(reads("read_slices=0 read_ahead=3"), 2 * (1 + 3));
  EXPECT_EQ(reads("read_slices=1 read_ahead=1"), 2 * (4 + 4));
}

TEST(MoverKernels, TheFirstSliceOfValuesIsReadBeforeTheSoftmax) {
  const auto reads = [](const std::string& amendment) {
    return count_before(lowered_for("gfx1250", 64, amendment), Opcode::load_transposed, Opcode::exp2);
  };
  EXPECT_EQ(reads("preread=1"), 2 * 64 / 16);
  EXPECT_EQ(reads("preread=0"), 0);
}

TEST(MoverKernels, TheTableTakesEachWayOfReadingEarlyForSomeHeadsAndNotForOthers) {
  std::set<int> ahead;
  std::set<bool> slices;
  std::set<bool> preread;
  for (int dim = 32; dim <= 512; dim += 32) {
    for (const std::int64_t length : {64, 4096}) {
      const AttentionSchedule schedule = table_row("gfx1250", head_of(dim), length);
      ahead.insert(schedule.read_ahead);
      slices.insert(schedule.read_slices);
      preread.insert(schedule.preread);
    }
  }
  EXPECT_THAT(ahead, testing::ElementsAre(1, 3));
  EXPECT_THAT(slices, testing::SizeIs(2));
  EXPECT_THAT(preread, testing::SizeIs(2));
}

TEST(MoverKernels, OneTileStoresUpTo512ColumnsInWholeVectors) {
  for (const int dim : {32, 96, 512}) {
    const ir::Kernel kernel = lowered_for("gfx1250", dim, "queries=64");
    int stored = 0;
    ir::walk(kernel.body, [&](const ir::Op& op) {
      if (op.code != Opcode::write || op.operands[0] != kernel.body.arguments[3]) return;
      EXPECT_EQ(kernel.type(op.operands[2]).count(), 8);
      stored += 8;
    });
    EXPECT_EQ(stored * kernel.attributes.count("threads"), 64 * dim);
  }
}

TEST(WaveKernels, LoadsWaitInRegistersForAWholeTrip) {
  EXPECT_EQ(steps_in_trip("gfx1201", ""), "deposit sync fill dot deposit sync fill dot");
}

const std::vector<std::string> amd_chips{"gfx1100", "gfx1201", "gfx942", "gfx1250"};

// The only 16-bit values that a trip makes are the weights, and nothing that it works out is written to memory.
TEST(WaveKernels, ScoresStayInRegistersAndInF32UntilTheyAreWeights) {
  for (const std::string& chip : amd_chips) {
    const ir::Kernel kernel = lowered_for(chip, 128, "", ir::Level::async);
    const std::vector<const ir::Op*> made_by = ir::definitions(kernel);
    EXPECT_EQ(count_ops(trip_of(kernel), Opcode::to_shared) + count_ops(trip_of(kernel), Opcode::convert_layout), 0)
        << chip;
    int narrowings = 0;
    ir::walk(trip_of(kernel), [&](const ir::Op& op) {
      if ((op.code != Opcode::convert && op.code != Opcode::round_to) || kernel.type(op.result()).element != DType::f16)
        return;
      EXPECT_EQ(made_by[op.operands[0].id]->code, Opcode::exp2) << chip;
      ++narrowings;
    });
    EXPECT_EQ(narrowings, 1) << chip;
  }
}

// One pass over the banks serves 128 bytes: as many neighbouring lanes as read that much.
TEST(WaveLayouts, NoReadOfAnOperandMeetsABankConflict) {
  for (const char* chip : {"gfx1100", "gfx1201", "gfx942"}) {
    const target::Target& target = target::named(chip);
    const layout::Layout fragment = target::wave_b_fragment(target);
    const int run = std::min(fragment.registers.size(), 8);
    for (const int columns : {16, 32, 96, 128}) {
      const layout::Layout slot = target::slot_layout(target, ir::tile_type(DType::f16, 32, columns), false);
      for (int first = 0; first < target.lanes; first += 64 / run) {
        std::set<int> banks;
        for (int lane = first; lane < first + 64 / run; ++lane)
          banks.insert(layout::offset_of(slot, fragment.lanes.at(lane)) % 64 / run);
        EXPECT_EQ(banks.size(), 64 / run) << chip << ", " << columns << " columns";
      }
    }
  }
}

/// The instructions of each loop within a loop that has exponentials, by its label.
std::map<std::string, std::vector<std::string>> loops_over_keys(const std::string& assembly) {
  std::map<std::string, std::vector<std::string>> loops;
  std::string label, loop;
  std::set<std::string> nested;
  std::istringstream lines(assembly);
  for (std::string line, word; std::getline(lines, line);) {
    std::istringstream(line) >> word;
    if (line.starts_with(".LBB")) label = word.substr(2, word.size() - 3);
    if (line.starts_with(".LBB") || line.starts_with("; %bb")) loop.clear();
    if (line.find("Loop Header") != std::string::npos) loop = label;
    if (line.find("Header: Depth=2") != std::string::npos) nested.insert(label);
    if (const std::size_t at = line.find("Header="); at != std::string::npos)
      std::istringstream(line.substr(at + 7)) >> loop;
    if (!line.starts_with('\t')) continue;
    loops[loop].push_back(word);
  }
  std::erase_if(loops, [&](const auto& each) {
    return !nested.contains(each.first) ||
           std::ranges::none_of(each.second, [](const std::string& at) { return at.starts_with("v_exp_f32"); });
  });
  return loops;
}

class AssembledForAmdKernels : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (const std::string reason = runtime::missing_compiler(target::named(GetParam())); !reason.empty()) {
      ASSERT_EQ(std::getenv("CI"), nullptr) << reason;
      GTEST_SKIP() << reason;
    }
  }

  static int figure(const std::string& assembly, const std::string& name) {
    return std::stoi(assembly.substr(assembly.rfind(name) + name.size(), 16));
  }

  /// Checks that the kernel needs no scratch memory, and fits in the shared memory.
  static std::string assemble(ir::Kernel kernel) {
    const target::Target& target = target::named(GetParam());
    passes::lower(kernel, target);
    const std::string assembly = runtime::amd_assembly(emit::source(kernel, target), target);
    EXPECT_EQ(figure(assembly, ".vgpr_spill_count:"), 0);
    EXPECT_EQ(figure(assembly, ".private_segment_fixed_size:"), 0);
    EXPECT_LE(figure(assembly, ".group_segment_fixed_size:"), target.shared_bytes);
    return assembly;
  }

  static std::string assemble(const AttentionProblem& problem, const AttentionSchedule& schedule) {
    SCOPED_TRACE(testing::Message() << problem.dim << " " << describe(schedule));
    return assemble(attention_kernel(problem, schedule));
  }
};

INSTANTIATE_TEST_SUITE_P(, AssembledForAmdKernels, testing::ValuesIn(amd_chips),
                         [](const auto& info) { return info.param; });

TEST_P(AssembledForAmdKernels, HeadsOf128HaveTallTilesAndWideReads) {
  EXPECT_GE(table_row(GetParam(), head_of(128), 1).queries, 64);
  const AttentionSchedule schedule = table_row(GetParam(), head_of(128));
  EXPECT_GE(schedule.queries, 64);
  AttentionProblem causal = head_of(128, DType::bf16);
  causal.causal = true;
  const std::string assembly = assemble(causal, schedule);
  EXPECT_EQ(figure(assembly, ".sgpr_spill_count:"), 0);
  const auto loops = loops_over_keys(assembly);
  EXPECT_EQ(loops.size(), 4);  // Masked and not, in each of two rounds.
  for (const auto& [label, loop] : loops) {
    const auto is_read = [](const std::string& at) { return at.starts_with("ds_load") || at.starts_with("ds_read"); };
    std::vector<std::string> reads;
    std::ranges::copy_if(loop, std::back_inserter(reads), is_read);
    EXPECT_FALSE(reads.empty()) << label;
    EXPECT_THAT(reads, testing::Each(testing::AnyOf(testing::EndsWith("_b64"), testing::EndsWith("_b128")))) << label;
    if (GetParam() != "gfx1250") continue;
    EXPECT_THAT(loop, testing::IsSupersetOf({"tensor_load_to_lds", "s_wait_tensorcnt", "ds_load_tr16_b128"})) << label;
    EXPECT_EQ(std::ranges::count(loop, "s_barrier_wait"), 1) << label;
  }
}

TEST_P(AssembledForAmdKernels, TheMatmulKeepsItsValuesInRegisters) {
  for (const std::int64_t tokens : {16, 4096}) {
    const MatmulProblem problem;
    const MatmulSchedule schedule =
        choose_schedule(problem, target::named(GetParam()), {tokens, 8192, 8192}, 64).schedule;
    assemble(matmul_kernel({.problem = problem, .schedule = schedule}));
  }
}

// The survey's verdict is a global atomic of any wave, which one thread hands on after a barrier.
TEST(WaveKernels, OnlyTheKernelsOwnBarriersWaitForGlobalMemory) {
  const target::Target& target = target::named("gfx942");
  ir::Kernel survey = matmul_kernel({.part = MatmulProgram::Part::survey, .schedule = {.fold = true, .survey = true}});
  passes::lower(survey, target);
  EXPECT_THAT(emit::source(survey, target), testing::HasSubstr("sync_threads(true)"));
  EXPECT_THAT(emit::source(lowered_for("gfx942", 32), target), testing::Not(testing::HasSubstr("sync_threads(true)")));
}

// From 160 on, shared memory allows one block whatever the registers.
TEST_P(AssembledForAmdKernels, ReadingEarlyCostsTheMoverNoOccupancy) {
  if (GetParam() != "gfx1250") return;
  if (!test::is_full_run()) GTEST_SKIP() << "only in a full run";
  for (const int dim : {32, 64, 96, 128}) {
    AttentionProblem problem = head_of(dim, DType::bf16);
    problem.causal = true;
    const auto waves = [&](const char* amendment) {
      return figure(assemble(problem, amend(table_row(GetParam(), problem), amendment)), "; Occupancy:");
    };
    EXPECT_EQ(waves(""), waves("read_ahead=1 read_slices=0 preread=0")) << dim;
  }
}

TEST_P(AssembledForAmdKernels, EveryRowOfTheTableKeepsItsValuesInRegisters) {
  if (!test::is_full_run()) GTEST_SKIP() << "only in a full run";
  for (const int dim : {32, 64, 80, 96, 128, 160, 192, 256, 384, 512, 576}) {
    AttentionProblem masked = head_of(dim, DType::bf16);
    masked.causal = true;
    AttentionProblem busy = masked;
    busy.dropout = true;
    busy.bias = {DType::bf16, true, true};
    for (const AttentionProblem& problem : {head_of(dim), masked, busy, head_of(dim, DType::f32)}) {
      assemble(problem, table_row(GetParam(), problem));
      if (table_row(GetParam(), problem, 1) != table_row(GetParam(), problem))
        assemble(problem, table_row(GetParam(), problem, 1));
    }
  }
}

}  // namespace
}  // namespace warpkiln::kernels
