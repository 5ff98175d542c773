// Random programs must give the interpreter's results on every device.
//
//   WARPKILN_RANDOM_SEEDS=17 or 0-4999      which programs
//   WARPKILN_RANDOM_DEVICES=cpu,cuda        in place of the simulated devices
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <set>
#include <sstream>

#include "ir/text.h"
#include "passes/pipeline.h"
#include "random/program.h"
#include "support/suite.h"
#include "warpkiln/error.h"

namespace warpkiln::test {
namespace {

std::string from_environment(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != 0 ? value : otherwise;
}

bool is_amd(const std::string& device) { return device.starts_with("sim:gfx"); }

std::vector<unsigned> seeds() {
  const std::string range = from_environment("WARPKILN_RANDOM_SEEDS", is_full_run() ? "0-2999" : "0-199");
  const unsigned long last = std::stoul(range.substr(range.find('-') + 1));
  std::vector<unsigned> all;
  for (unsigned long seed = std::stoul(range); seed <= last; ++seed) all.push_back(static_cast<unsigned>(seed));
  return all;
}

/// To save time, AMD's chips take turns: each has one seed in eight.
std::vector<std::string> devices(unsigned seed) {
  std::istringstream list(from_environment("WARPKILN_RANDOM_DEVICES", ""));
  std::vector<std::string> names;
  for (std::string name; std::getline(list, name, ',');) names.push_back(name);
  if (!names.empty()) return names;
  unsigned turn = 0;
  for (const std::string& name : simulated_devices()) {
    if (!is_amd(name) || is_full_run() || turn++ == seed % 8) names.push_back(name);
  }
  return names;
}

void report(unsigned seed, const std::string& device, const std::string& fault, const Program& program) {
  ADD_FAILURE() << "seed " << seed << " on " << device << ": " << fault << "\n\n" << ir::print(program.kernel);
}

TEST(RandomPrograms, AgreeWithTheInterpreter) {
  struct Tally {
    int runs = 0;
    int refusals = 0;
  } on_amd, on_others;
  for (const unsigned seed : seeds()) {
    const Program program = random_program(seed);
    const std::vector<Array> expected = interpret(program.kernel, program.launch);
    for (const std::string& device : devices(seed)) {
      auto& [runs, refusals] = is_amd(device) ? on_amd : on_others;
      ++runs;
      try {
        const std::string difference = first_difference(run_on(device, program.kernel, program.launch), expected);
        if (!difference.empty()) report(seed, device, difference, program);
      } catch (const ArgumentError& error) {
        ++refusals;
        fmt::print("{} refused seed {}: {}\n", device, seed, error.what());
      } catch (const std::exception& error) {
        report(seed, device, error.what(), program);
      }
    }
  }
  // A target may be unable to meet a schedule, but a compiler that refuses much would pass too easily.
  EXPECT_LE(on_others.refusals, on_others.runs / 20);
  EXPECT_LE(on_amd.refusals, on_amd.runs / 4);  // Three of the four have only 64 KiB of shared memory.
}

// The interpreter rounds wherever the program says, so this also shows that the programs are exact.
TEST(RandomPrograms, KeepTheirMeaningThroughTilePassesAndText) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    const Program program = random_program(seed);
    ir::Kernel kernel = ir::parse(ir::print(program.kernel));
    passes::lower(kernel, target::named("sm_90a"), ir::Level::tile);
    const std::string difference =
        first_difference(interpret(kernel, program.launch), interpret(program.kernel, program.launch));
    if (!difference.empty()) report(seed, "the interpreter", difference, program);
  }
}

TEST(RandomPrograms, UseEveryKindOfTileOp) {
  std::set<ir::Opcode> seen;
  for (unsigned seed = 0; seed < 100; ++seed) {
    ir::walk(random_program(seed).kernel.body, [&](const ir::Op& op) { seen.insert(op.code); });
  }
  using enum ir::Opcode;
  for (const ir::Opcode code : {dot, reduce, transpose, broadcast, iota, select, convert, round_to, in_registers, ring,
                                load, store, for_range, while_loop, if_else, if_any, once}) {
    EXPECT_TRUE(seen.contains(code)) << info(code).name;
  }
}

}  // namespace
}  // namespace warpkiln::test
