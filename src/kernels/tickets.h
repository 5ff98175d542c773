#pragma once

#include <cstdint>
#include <functional>

#include "lang/kernel.h"

namespace warpkiln::kernels {

/// Shares out numbered pieces of work among blocks that stay resident: each block draws tickets until none are left.
/// A block may put any of its tickets aside for a second round.
class Tickets {
 public:
  struct Ticket {
    lang::Value number;
    lang::Value turn;  ///< How many the block had drawn before.
  };

  /// Two i32 zeros in global memory, which the last block to finish makes zero again.
  static constexpr int counters = 2;

  /// How many blocks to launch for `count` tickets, where `resident` run at one time.
  static int blocks_for(std::int64_t count, int resident);

  Tickets(const lang::GlobalTensor& counters, const lang::Value& count);

  /// `locate` turns a ticket into the scalars that `work` needs, and assigns them to values of the caller's. One thread
  /// does that, ahead of the others.
  void first_round(const std::function<void(const Ticket&)>& locate, const lang::Body& work);

  /// Any number of threads may put the same ticket aside.
  void put_aside(const Ticket& ticket) const;
  void second_round(const std::function<void(const Ticket&)>& work) const;

 private:
  lang::GlobalTensor counters_;
  lang::Value count_;
  lang::Buffer aside_;  ///< By turn, 1 + the number of a ticket put aside. Last, 1 + the last such turn.
};

}  // namespace warpkiln::kernels
