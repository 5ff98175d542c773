#include "cli/fmha/matrix.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <random>
#include <string_view>
#include <utility>

namespace warpkiln::fmha {
namespace {

enum Axis : std::uint8_t { dim, type, mode, mask, bias, lse, sink, extra, axis_count };
constexpr std::size_t most_values = 8;
constexpr std::size_t window = 3;

const std::array<std::vector<std::string_view>, axis_count> values{{
    {"-d=32", "-d=64", "-d=96", "-d=128", "-d=160", "-d=192 -d_v=128", "-d=256", "-d=512"},
    {"-prec=fp16", "-prec=bf16"},
    {"-mode=0 -s=99 -s_k=200", "-mode=1 -s=99,33 -s_k=200,17"},
    {"-mask=0", "-mask=t", "-mask=b", "-mask=b:32,8"},
    {"-bias=n", "-bias=e", "-bias=a"},
    {"-lse=0", "-lse=1"},
    {"", "-init_sink=1"},
    {"", "-logits_soft_cap=30", "-p_drop=0.2", "-vlayout=c"},
}};

/// A value of each axis.
using Case = std::array<std::size_t, axis_count>;
using Pairs = std::bitset<most_values * axis_count * most_values * axis_count>;

/// An extra comes only with the plain value of every axis after the type.
std::vector<Case> all_cases() {
  std::vector<Case> cases{{}};
  for (int axis = 0; axis < axis_count; ++axis) {
    for (Case each : std::vector(cases)) {
      if (axis == extra && each != Case{each[dim], each[type]}) continue;
      while (++each[axis] < values[axis].size()) cases.push_back(each);
    }
  }
  return cases;
}

Pairs pairs_of(const Case& each) {
  const auto number = [&](std::size_t axis) { return axis * most_values + each[axis]; };
  Pairs pairs;
  for (std::size_t first = 0; first < axis_count; ++first) {
    for (std::size_t second = 0; second < first; ++second) {
      pairs.set(number(first) * most_values * axis_count + number(second));
    }
  }
  return pairs;
}

/// Each step takes the first of the cases that add most.
std::vector<Case> cover_pairs(const std::vector<Case>& cases) {
  std::vector<Case> chosen;
  Pairs missing = ~Pairs();
  std::vector<std::size_t> gains(cases.size());
  while (true) {
    std::transform(cases.begin(), cases.end(), gains.begin(),
                   [&](const Case& each) { return (pairs_of(each) & missing).count(); });
    const auto best = std::max_element(gains.begin(), gains.end());
    if (*best == 0) return chosen;
    missing &= ~pairs_of(chosen.emplace_back(cases[best - gains.begin()]));
  }
}

std::string flags_of(const Case& each) {
  std::string flags = "-b=2 -h=4 -h_k=2 -init=nf";
  for (int axis = 0; axis < axis_count; ++axis) {
    if (!values[axis][each[axis]].empty()) flags.append(" ").append(values[axis][each[axis]]);
    if (axis == mask && each[mask] == window && each[sink] == 1) flags += ",4";
  }
  return flags;
}

}  // namespace

std::vector<std::string> matrix_cases(bool sample, std::uint64_t seed) {
  // Shuffling also parts the cases that share a kernel, so that threads seldom wait for each other's compiles.
  std::vector<Case> cases = all_cases();
  std::mt19937_64 random(seed);
  for (std::size_t count = cases.size(); count > 1; --count) std::swap(cases[count - 1], cases[random() % count]);
  std::vector<std::string> flags;
  for (const Case& each : sample ? cover_pairs(cases) : cases) flags.push_back(flags_of(each));
  return flags;
}

}  // namespace warpkiln::fmha
