#pragma once

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <set>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "ir/argument.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "numeric/element.h"
#include "sim/simulator.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::sim {

/// A small Lane IR kernel of two matrices, `%in` and `%out`.
///
/// Its body is IR text with two shorthands: `%7` is the i32 constant 7, and `when %condition` ... `end` is an `if_else`
/// with nothing else. It may also use `%thread`, `%warp`, `%lane`, `%block`, `%first` (true in thread 0) and `%leader`
/// (true in each lane 0).
struct LaneProgram {
  struct Matrix {
    DType element = DType::i32;
    int rows = 1;
    int columns = 64;
    int row_stride = 0;  ///< 0 if the rows are dense.
  };

  std::string body;
  int threads = 32;
  int blocks = 1;
  Matrix in;
  Matrix out;
  std::vector<double> input;  ///< As it lies in memory. If empty, each element is its index.
  std::string chip;           ///< An AMD one, or empty for NVIDIA.

  [[nodiscard]] int lanes() const { return chip == "gfx942" ? 64 : 32; }

  /// The same, with the first `old` of the body replaced.
  [[nodiscard]] LaneProgram with(std::string_view old, std::string_view replacement) const {
    LaneProgram changed = *this;
    changed.body.replace(body.find(old), old.size(), replacement);
    return changed;
  }
  [[nodiscard]] LaneProgram without(std::string_view old) const { return with(old, ""); }

  struct Outcome {
    std::vector<double> output;  ///< As it lies in memory, which starts as zeros.
    Statistics statistics;
  };
  [[nodiscard]] Outcome run(std::uint64_t seed = 0) const;
  [[nodiscard]] std::string text() const;
};

inline std::string LaneProgram::text() const {
  std::set<int> numbers{0, lanes()};
  std::string ops;
  std::istringstream lines(body);
  for (std::string line; std::getline(lines, line);) {
    line.erase(0, line.find_first_not_of(' '));
    for (std::size_t at = line.find('%'); at != std::string::npos; at = line.find('%', at + 1)) {
      if (line[at + 1] >= '0' && line[at + 1] <= '9') numbers.insert(std::stoi(line.substr(at + 1)));
    }
    if (line.starts_with("when ")) line = "if_else " + line.substr(5) + " {";
    if (!line.empty()) ops += line == "end" ? "yield\n} else {\nyield\n}\n" : line + "\n";
  }
  std::string constants;
  for (const int number : numbers) constants += fmt::format("%{0} = constant value={0} : i32\n", number);
  return fmt::format(R"(lane kernel test(%in: tensor {}[?x?], %out: tensor {}[?x?]) {}shared_bytes=32768 threads={} {{
    {}%thread = thread_index : i32
    %block = block_index : i32
    %warp = divide %thread, %{} : i32
    %lane = remainder %thread, %{} : i32
    %first = equal %thread, %0 : bool
    %leader = equal %lane, %0 : bool
    {}}})",
                     numeric::name(in.element), numeric::name(out.element),
                     chip.empty() ? "" : "chip=\"" + chip + "\" ", threads, constants, lanes(), lanes(), ops);
}

inline LaneProgram::Outcome LaneProgram::run(std::uint64_t seed) const {
  const ir::Kernel kernel = ir::parse(text());
  if (const auto problem = ir::verify(kernel)) throw InternalError(*problem);

  const auto stride_of = [](const Matrix& matrix) {
    return matrix.row_stride != 0 ? matrix.row_stride : matrix.columns;
  };
  std::vector<double> in_memory(static_cast<std::size_t>(in.rows) * stride_of(in));
  Outcome outcome{std::vector<double>(static_cast<std::size_t>(out.rows) * stride_of(out))};
  std::vector<double> out_memory = outcome.output;
  for (int at = 0; at < length(in_memory); ++at) {
    numeric::store(in_memory.data(), at, in.element, input.empty() ? at : input.at(at));
  }
  const std::array<ir::Argument, 2> arguments{
      ir::TensorArgument{in_memory.data(), {in.rows, in.columns}, {stride_of(in), 1}},
      ir::TensorArgument{out_memory.data(), {out.rows, out.columns}, {stride_of(out), 1}}};
  outcome.statistics = simulate(kernel, blocks, arguments, seed);
  for (int at = 0; at < length(out_memory); ++at)
    outcome.output[at] = numeric::load(out_memory.data(), at, out.element);
  return outcome;
}

inline constexpr int interleavings = 8;

inline void expect_output(const LaneProgram& program, const std::vector<double>& expected) {
  for (int seed = 0; seed < interleavings; ++seed) ASSERT_EQ(program.run(seed).output, expected) << "seed " << seed;
}

/// `pattern` is a regular expression.
inline void expect_fault(const LaneProgram& program, const std::string& pattern) {
  for (int seed = 0; seed < interleavings; ++seed) {
    std::string message = "no fault";
    try {
      (void)program.run(seed);
    } catch (const Fault& fault) {
      message = fault.what();
    }
    ASSERT_THAT(message, testing::ContainsRegex(pattern)) << "seed " << seed;
  }
}

template <typename Function>
std::vector<double> tabulate(int count, const Function& function) {
  std::vector<double> values(count);
  for (int index = 0; index < count; ++index) values[index] = function(index);
  return values;
}

}  // namespace warpkiln::sim
