#include "layout/cost.h"

#include <algorithm>
#include <set>

#include "layout/staging.h"
#include "support/integers.h"

namespace warpkiln::layout {
namespace {

/// The longest of `held`'s runs that are runs in `shared` too.
int common_run(const Layout& held, const Layout& shared, int element_bits) {
  int run = std::min({run_length(held), run_length({.registers = shared.offsets}), widest_access_bits / element_bits});
  while (shared.padding % run != 0) run /= 2;
  return run;
}

/// How many passes it takes to serve these words: the most that lie in one bank.
int passes_for(const std::set<int>& words) {
  std::array<int, line_bits / bank_bits> in_bank{};
  for (const int word : words) ++in_bank.at(word % in_bank.size());
  return *std::max_element(in_bank.begin(), in_bank.end());
}

struct WordCounts {
  int changed = 0;
  int permutes = 0;
};

/// A word that is another word as it stands needs no permute. Otherwise each permute draws on two words.
WordCounts count_words(const std::vector<int>& from, int per_word) {
  WordCounts counts;
  for (int first = 0; first < length(from); first += per_word) {
    std::set<int> sources;
    bool in_place = true;
    for (int index = first; index < std::min(first + per_word, length(from)); ++index) {
      sources.insert(from[index] / per_word);
      in_place = in_place && from[index] % per_word == index - first;
    }
    const bool whole = in_place && sources.size() == 1;
    if (!whole) counts.permutes += std::max(length(sources) - 1, 1);
    if (!whole || from[first] != first) ++counts.changed;
  }
  return counts;
}

}  // namespace

AccessCost access_cost(const Layout& held, const Layout& shared, int element_bits) {
  AccessCost cost{.elements = common_run(held, shared, element_bits)};
  const int words_each = divide_up(cost.elements * element_bits, bank_bits);
  const int lanes_at_once = line_bits / bank_bits / words_each;
  for (int index = 0; index < held.registers.size(); index += cost.elements) {
    ++cost.instructions;
    for (int first_lane = 0; first_lane < held.lanes.size(); first_lane += lanes_at_once) {
      std::set<int> words;
      for (int lane = first_lane; lane < std::min(first_lane + lanes_at_once, held.lanes.size()); ++lane) {
        const int first_word = offset_of(shared, element_at(held, index, lane, 0)) * element_bits / bank_bits;
        for (int word = 0; word < words_each; ++word) words.insert(first_word + word);
      }
      cost.bank_conflicts += passes_for(words) - 1;
    }
  }
  return cost;
}

Cost cost_of(const Plan& plan, const Layout& from, const Layout& to, int element_bits) {
  const int per_word = registers_per_word(element_bits);
  const int parts = divide_up(element_bits, 32);
  Cost cost;
  for (const Step& step : plan.steps) {
    if (const auto* rename = std::get_if<Rename>(&step)) {
      cost.permutes += count_words(rename->from, per_word).permutes;
    } else if (const auto* in_some_lanes = std::get_if<RenameInSomeLanes>(&step)) {
      const WordCounts counts = count_words(in_some_lanes->from, per_word);
      cost.permutes += counts.permutes;
      cost.selects += counts.changed * parts;
    } else {
      cost.shuffles += moved_words(std::get<Shuffle>(step)) * parts;
    }
  }
  if (plan.staging) {
    cost.stores = access_cost(from, *plan.staging, element_bits);
    cost.loads = access_cost(to, *plan.staging, element_bits);
  }
  return cost;
}

}  // namespace warpkiln::layout
