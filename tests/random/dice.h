#pragma once

#include <initializer_list>
#include <random>

#include "support/integers.h"

namespace warpkiln::test {

/// The same seed gives the same throws with any library, which the standard distributions do not promise.
class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  int below(int bound) { return static_cast<int>(engine_() % static_cast<unsigned>(bound)); }
  int between(int least, int most) { return least + below(most - least + 1); }
  bool one_in(int count) { return below(count) == 0; }

  template <typename Item>
  Item pick(std::initializer_list<Item> items) {
    return items.begin()[below(length(items))];
  }

 private:
  std::mt19937 engine_;
};

}  // namespace warpkiln::test
