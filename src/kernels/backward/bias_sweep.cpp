#include "kernels/backward/bias_sweep.h"

#include <array>
#include <functional>

#include "kernels/backward/pairing.h"
#include "kernels/backward/score_gradient.h"
#include "kernels/backward/strip_mask.h"
#include "kernels/tickets.h"
#include "kernels/tiling.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

class BiasSweep : SweepArguments {
 public:
  using SweepArguments::SweepArguments;

  void run() {
    const std::array tiles{gradient.size(0), gradient.size(1), tiles_over(gradient.size(2), schedule.rows),
                           tiles_over(gradient.size(3), schedule.step)};
    std::array<Value, 4> tile{0, 0, 0, 0};
    const auto locate = [&](const Tickets::Ticket& ticket) {
      Value rest = ticket.number;
      for (int axis = 3; axis >= 0; --axis) {
        tile.at(axis) = rest % tiles.at(axis);
        rest = rest / tiles.at(axis);
      }
    };
    Tickets(counters, tiles[0] * tiles[1] * tiles[2] * tiles[3]).first_round(locate, [&] { write_tile(tile); });
  }

 private:
  void write_tile(const std::array<Value, 4>& tile) const {
    // Visits the tile's own index, or all `count` if the axis is broadcast.
    const auto along = [&](int axis, const Value& count, const std::function<void(const Value&)>& visit) {
      for_range(tile.at(axis), where(gradient.size(axis) == 1, count, tile.at(axis) + 1), visit);
    };
    Value sums = lang::full(schedule.rows, schedule.step, 0);
    along(0, problem.ragged() ? q_starts.size(0) - 1 : q.size(0), [&](const Value& batch) {
      along(1, q.size(1), [&](const Value& head) {
        const Strip whole = strips_.from_row(batch, head, 0);
        along(2, tiles_over(whole.own.length, schedule.rows), [&](const Value& number) {
          Strip strip = whole;
          strip.row = number * schedule.rows;
          const StripMask mask(*this, strip);
          along(3, tiles_over(strip.other.length, schedule.step), [&](const Value& block) {
            const Meeting meeting{block * schedule.step, block * schedule.step, strip.other.length};
            if_then(mask.may_see(meeting), [&] { sums += d_biased(strip, mask, meeting); });
          });
        });
      });
    });
    for (const int axis : {0, 1}) {
      if_then(gradient.size(2 + axis) == 1,
              [&] { sums = broadcast(reduce(sums, lang::Combine::add, axis), schedule.rows, schedule.step); });
    }
    store(gradient, {tile[0], tile[1], tile[2] * schedule.rows, tile[3] * schedule.step}, sums);
  }

  [[nodiscard]] Value d_biased(const Strip& strip, const StripMask& mask, const Meeting& meeting) const {
    const RowPlace queries = strips_.rows_of(strip, strip.own, strip.head, strip.row);
    const RowPlace keys = strips_.rows_of(strip, strip.other, strip.head / strips_.group(), meeting.first);
    const Value products = keys_.multiply(keys_.hold(queries), queries, keys).scores;
    const Value d_weights = values_.multiply(values_.hold(queries), queries, keys).scores;
    const ScoreGradient scores(*this, mask.frame(strip.head, 0), queries);
    return scores.differentiate(scores.weigh(products, meeting.first, mask.seen(strip.head, meeting)), d_weights)
        .biased;
  }

  Strips strips_{*this};
  Pairing keys_ = Pairing::of_keys(*this);
  Pairing values_ = Pairing::of_values(*this);
};

}  // namespace

void sweep_bias(const Sweep& sweep) { BiasSweep(sweep).run(); }

}  // namespace warpkiln::kernels
