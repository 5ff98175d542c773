#pragma once

#include <atomic>
#include <memory>

namespace warpkiln::runtime {

/// A number that is larger in the child of a fork than in its parent.
int fork_generation();

/// A `State` that the child of a fork gets afresh. The parent's may hold a lock, or count on a thread, that did not
/// come along. No `State` is ever destroyed, so threads may use one while the process exits.
template <typename State>
class PerProcess {
 public:
  State& get() {
    const int generation = fork_generation();
    Holder* seen = holder_.load(std::memory_order_acquire);
    while (seen == nullptr || seen->generation != generation) {
      auto fresh = std::make_unique<Holder>();
      fresh->generation = generation;
      if (holder_.compare_exchange_strong(seen, fresh.get(), std::memory_order_acq_rel)) seen = fresh.release();
    }
    return seen->state;
  }

 private:
  struct Holder {
    int generation = 0;
    State state;
  };

  std::atomic<Holder*> holder_{};
};

}  // namespace warpkiln::runtime
