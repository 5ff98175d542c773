// One loop gives dQ, and with every tile transposed dK and dV.
#include "kernels/backward/sweep.h"

#include <optional>

#include "kernels/backward/bias_sweep.h"
#include "kernels/backward/pairing.h"
#include "kernels/backward/score_gradient.h"
#include "kernels/backward/strip_mask.h"
#include "kernels/tickets.h"
#include "support/error.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

class StripSweep : public SweepArguments {
 public:
  using SweepArguments::SweepArguments;

  void run() {
    Strip strip;
    const auto work = [&] {
      if (!problem.ragged()) return sweep_strip(strip);
      if_then(strip.row < strip.own.length, [&] { sweep_strip(strip); });
    };
    tickets_.first_round([&](const Tickets::Ticket& ticket) { strip = strips_.locate(ticket.number); }, work);
  }

 private:
  /// A strip under way.
  struct Sums {
    const Strip& strip;
    const StripMask& mask;
    RowPlace own;
    Value held_keys, held_values;  ///< Q and dO, or K and V.
    Value keys, values;            ///< dQ or dK, and dV.
  };

  void sweep_strip(const Strip& strip) const {
    const StripMask mask(*this, strip);
    const auto zeros = [&](int columns) { return columns > 0 ? lang::full(schedule.rows, columns, 0) : Value(); };
    const RowPlace own = strips_.rows_of(strip, strip.own, strip.head, strip.row);
    Sums sums{strip,
              mask,
              own,
              keys_.hold(own),
              only_values_ ? Value() : values_.hold(own),
              zeros(sweep.key_columns()),
              zeros(sweep.value_columns())};

    if (sweep.transposed()) {
      const Value group = strips_.group();
      for_range(strip.head * group, (strip.head + 1) * group, [&](const Value& head) { meet_all(sums, head); });
    } else {
      meet_all(sums, strip.head);
    }

    const lang::Route route = schedule.staged_output ? lang::Route::staged : lang::Route::direct;
    const std::vector<Value> place = strips_.output(strip).at(strip.column);
    if (sums.keys.defined()) store(gradient, place, sums.keys * scale, route);
    if (sums.values.defined()) store(d_v, place, problem.dropout ? sums.values * dropout_gain : sums.values, route);
  }

  /// Those of one query head.
  void meet_all(Sums& sums, const Value& head) const {
    const Strip& strip = sums.strip;
    const StripMask& mask = sums.mask;
    const Value other_head = sweep.transposed() ? head : head / strips_.group();
    // What depends on the queries alone is worked out once, if they are the strip's own.
    std::optional<ScoreGradient> of_strip;
    if (!sweep.transposed()) of_strip.emplace(*this, mask.frame(head, 0), sums.own);

    const auto meet = [&](const Meeting& meeting, bool masked) {
      const RowPlace others = strips_.others(strip, other_head, meeting);
      const Pairing::Product products = keys_.multiply(sums.held_keys, sums.own, others);
      const Pairing::Product d_weights =
          only_values_ ? Pairing::Product() : values_.multiply(sums.held_values, sums.own, others);

      const ScoreGradient scores =
          of_strip ? *of_strip
                   : ScoreGradient(*this, mask.frame(head, meeting.first),
                                   strips_.rows_of(strip, strip.other, head, meeting.first), term_rings_);
      const ScoreGradient::Tape tape =
          scores.weigh(products.scores, mask.key(meeting), masked ? mask.seen(head, meeting) : Value());
      const Value weights = round_to(scores.kept(tape), problem.dtype);
      const auto add = [&](Value& sum, const Value& left, const Pairing& pairing, const Pairing::Product& product) {
        if (sum.defined())
          sum = dot(left, pairing.columns_of(product.others, others, strip.column, sum.columns()), sum);
      };
      if (only_values_) return add(sums.values, weights, values_, d_weights);

      const ScoreGradient::Gradients d_scores = scores.differentiate(tape, d_weights.scores);
      if (tally) return count_lookups(tape.slopes, d_scores.scores);
      const Value d_products = round_to(d_scores.products, problem.dtype);
      // It starts first, so that it is added to memory while the other two run.
      const Value share = sweep.shares_d_q() ? share_of_d_q(sums.held_keys, d_products) : Value();
      add(sums.values, weights, values_, d_weights);
      add(sums.keys, d_products, keys_, products);
      if (share.defined()) add_share(share, others);
    };
    // Rows past the end of a sequence would count too, so a tally masks every meeting.
    mask.for_each_masked(head, [&](const Meeting& meeting) { meet(meeting, true); });
    mask.for_each_clear(head, [&](const Meeting& meeting) { meet(meeting, sweep.tallies()); });
  }

  [[nodiscard]] Value share_of_d_q(const Value& keys, const Value& d_products) const {
    return sweep.transposes_shares() ? dot(transpose(keys), d_products) : dot(transpose(d_products), keys);
  }

  void add_share(const Value& share, const RowPlace& queries) const {
    const auto& [batch, head, query] = queries;
    accumulate(query_sums, sweep.transposes_shares() ? lang::Coordinates{batch, head, 0, query} : queries.at(0), share);
  }

  void count_lookups(const Formula::Slopes& slopes, const Value& d_scores) const {
    for (const Formula::Slopes::Lookup& lookup : slopes.of_lookups) {
      if (lookup.array != sweep.array) continue;
      if (sweep.gives == Gradient::array_peaks) {
        tally->raise_peaks(lookup, d_scores);
      } else {
        tally->add(lookup, d_scores);
      }
    }
  }

  bool only_values_ = sweep.gives == Gradient::v;
  Strips strips_{*this};
  Tickets tickets_{counters, strips_.count()};
  Pairing keys_ = Pairing::of_keys(*this);
  Pairing values_ = Pairing::of_values(*this);
  TermRings term_rings_ =
      sweep.has_term_rings() ? TermRings{lang::ring(schedule.depth), lang::ring(schedule.depth)} : TermRings{};
};

}  // namespace

ir::Kernel sweep_kernel(const Sweep& sweep) {
  const SweepSchedule& schedule = sweep.schedule;
  require(schedule.step % 8 == 0 && schedule.slice % 8 == 0,
          "schedule's step and slice must be multiples of 8, but are {} and {}", schedule.step, schedule.slice);
  const lang::Team team{schedule.warps, schedule.producer_warps, schedule.ping_pong, schedule.resident_blocks};
  const lang::Tactics tactics{.overlap = {.read_ahead = schedule.read_ahead}, .describe_anew = true};
  if (sweep.gives == Gradient::bias)
    return lang::build_kernel(
        "bias_sweep", team, [&] { sweep_bias(sweep); }, tactics);
  const lang::Body program = [&] { StripSweep(sweep).run(); };
  return lang::build_kernel(sweep.transposed() ? "key_sweep" : "query_sweep", team, program, tactics);
}

// A block for each row of the map.
ir::Kernel sweep_map_kernel(const Sweep& sweep) {
  return lang::build_kernel("sweep_map", {.warps = sweep.schedule.warps}, [&] {
    const SweepArguments arguments(sweep);
    const lang::GlobalTensor& map = arguments.block_map;
    const Value number = lang::block_index() % map.size(2);
    const Value head = lang::block_index() / map.size(2) % map.size(1);
    const Value batch = lang::block_index() / map.size(2) / map.size(1);
    const Strip strip = Strips(arguments).numbered(batch, head, number);
    const StripMask mask(arguments, strip);
    for_range(0, where(strip.row < strip.own.length, mask.map_words(), 0), [&](const Value& word) {
      store(map, {batch, head, number, word}, mask.map_word(head, word));
    });
  });
}

}  // namespace warpkiln::kernels
