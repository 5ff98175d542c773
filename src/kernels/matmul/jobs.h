#pragma once

#include <functional>

#include "kernels/matmul/arguments.h"
#include "kernels/tickets.h"

namespace warpkiln::kernels {

/// One tile of the output, or with a split contraction one part of its sum.
struct MatmulJob {
  Tickets::Ticket ticket;
  lang::Value output, split;
  lang::Value expert;   ///< One past the last for the tokens that no expert has.
  lang::Value group;    ///< The expert's first token.
  lang::Value token;    ///< The tile's first, which may lie before the group's.
  lang::Value exists;   ///< Only with groups.
  lang::Value is_half;  ///< Only with `halve_last_wave`: the job is just the first of its two pieces.
};

/// Numbers the jobs: outputs fastest, so that blocks which run together share their tokens.
///
/// Each group of tokens is cut into bands of a tile's height, counted back from its end. How many bands there are is
/// known only on the device, so the count is a bound, and the last jobs may not exist.
///
/// If the last wave of tiles would leave half of the blocks idle, `halve_last_wave` makes two jobs of each.
class MatmulJobs {
 public:
  explicit MatmulJobs(const MatmulArguments& arguments);

  [[nodiscard]] lang::Value count() const { return bands_ * across_ * arguments_.schedule.splits + halved_; }
  /// Tickets must rise from one call to the next: the search for an expert goes on from the last one found.
  MatmulJob locate(const Tickets::Ticket& ticket);

 private:
  [[nodiscard]] lang::Value end_of_group() const;

  const MatmulArguments& arguments_;
  lang::Value across_, bands_;
  lang::Value halved_ = 0;  ///< Tiles.
  lang::Value expert_ = -1, begin_ = 0, end_ = 0;
  lang::Value bands_so_far_ = 0;  ///< Up to the end of this group.
};

/// For kernels whose tiles are all alike: the blocks take those of a grid by turns. `visit` gets each one's row and
/// column in the grid.
void for_each_own_tile(const lang::Value& down, const lang::Value& across,
                       const std::function<void(const lang::Value&, const lang::Value&)>& visit);

}  // namespace warpkiln::kernels
