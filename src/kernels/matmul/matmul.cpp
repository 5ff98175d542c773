// The weights are the first operand of each dot, since that one may be in registers, where they are unpacked. So the
// sums come out as [outputs, tokens], and a tile may have as few tokens as the matrix unit's narrowest result.
#include "kernels/matmul/matmul.h"

#include <array>
#include <functional>
#include <numeric>
#include <vector>

#include "kernels/matmul/jobs.h"
#include "kernels/matmul/parts.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

/// The sums of one tile, a piece of its tokens in each.
using Sums = std::vector<Value>;

Value yes() { return lang::literal(1, DType::boolean); }

class Multiplier {
 public:
  explicit Multiplier(const MatmulArguments& arguments)
      : with_(arguments),
        schedule_(arguments.schedule),
        piece_(schedule_.tokens / schedule_.pieces),
        weight_ring_(lang::ring(schedule_.depth)),
        x_ring_(lang::ring(schedule_.depth * schedule_.pieces)) {
    if (schedule_.scale_depth > 0) scale_ring_ = lang::ring(schedule_.scale_depth);
  }

  void run() const {
    MatmulJobs jobs(with_);
    Tickets tickets(with_.counters, with_.if_needed(jobs.count()));
    MatmulJob job;
    tickets.first_round(
        [&](const Tickets::Ticket& ticket) { job = jobs.locate(ticket); },
        [&] {
          if_then(with_.problem.group_offsets ? job.exists : yes(), [&] {
            finish(job, schedule_.fold ? folded(job, tickets) : widened(job, schedule_.contraction, schedule_.steps));
          });
        });
    if (!schedule_.fold || schedule_.survey) return;

    MatmulJobs again(with_);
    tickets.second_round([&](const Tickets::Ticket& ticket) {
      const MatmulJob careful = again.locate(ticket);
      // Short steps, so that this round needs no more registers than the first.
      finish(careful, widened(careful, std::gcd(schedule_.contraction, schedule_.tokens <= 32 ? 128 : 32), 1));
    });
  }

 private:
  /// One trip of the loop along the contraction.
  struct Trip {
    Value start;
    Value scales;
    /// Starts to load the next trip's scales. It is best called once the trip's last weights have been read.
    lang::Body look_ahead;
  };

  /// Each step's weights become bf16, which holds any of them exactly.
  [[nodiscard]] Sums widened(const MatmulJob& job, int contraction, int steps) const {
    Sums sums(schedule_.pieces, lang::full(schedule_.outputs, piece_, 0));
    for_each_trip(job, contraction * steps, [&](const Trip& trip) {
      // Past the end of a row the scale reads as 2^-127, which is subnormal, and slow to multiply by on a CPU.
      const Value scales = where(has_scale(trip), trip.scales, 127);
      for (int step = 0; step < steps; ++step) {
        const Value k = trip.start + step * contraction;
        const lang::Scaled weights{weights_at(job, k, contraction), part_of(scales, step, steps)};
        for (int piece = 0; piece < schedule_.pieces; ++piece) {
          sums[piece] = scaled_dot(weights, {x_at(job, piece, k, contraction)}, sums[piece]);
        }
      }
      trip.look_ahead();
    });
    return sums;
  }

  /// Each trip's scales are taken relative to the greatest of their row, and so fit in the exponents of e5m2 weights.
  /// The reference is put back as each step's product joins the total.
  [[nodiscard]] Sums folded(const MatmulJob& job, const Tickets& tickets) const {
    const int contraction = schedule_.contraction;
    const int blocks = schedule_.trip() / ir::scale_block;
    Sums sums(schedule_.pieces, lang::full(schedule_.outputs, piece_, 0));
    Value greatest = lang::full(schedule_.outputs, 1, 0, DType::i32);
    Value least = lang::full(schedule_.outputs, std::gcd(blocks, 8), ir::greatest_folded_scale, DType::i32);
    for_each_trip(job, schedule_.trip(), [&](const Trip& trip) {
      const Value reference = reference_of(trip.scales);
      const Value relative = where(has_scale(trip), relative_to(reference, trip.scales), ir::greatest_folded_scale);
      greatest = maximum(greatest, reference);
      least = minimum(least, reduce(relative, lang::Combine::minimum, 1, least.columns()));

      const Value scales = maximum(relative, ir::least_folded_scale);
      const Value unit = unit_of(reference);
      lang::Body promote = [] {};
      for (int step = 0; step < schedule_.steps; ++step) {
        const Value k = trip.start + step * contraction;
        const lang::Scaled weights{weights_at(job, k, contraction), part_of(scales, step, schedule_.steps), true};
        for (int piece = 0; piece < schedule_.pieces; ++piece) {
          if (!schedule_.overlap) promote();
          const Value product = scaled_dot(weights, {x_at(job, piece, k, contraction)});
          if (step + 1 == schedule_.steps && piece == 0) trip.look_ahead();
          if (schedule_.overlap) promote();
          promote = [&, product, piece] { sums[piece] = multiply_add(product, unit, sums[piece]); };
        }
      }
      promote();
    });
    if (!schedule_.survey) if_any(is_too_wide(greatest, least), [&] { tickets.put_aside(job.ticket); });
    return sums;
  }

  void for_each_trip(const MatmulJob& job, int length, const std::function<void(const Trip&)>& body) const {
    const int blocks = length / ir::scale_block;
    // Splits are cut alike in both rounds.
    const Value share =
        pieces_of(pieces_of(with_.x.size(1), schedule_.trip()), schedule_.splits) * (schedule_.trip() / length);
    const Value first = job.split * share;
    const Value end = where(has_expert(job), minimum(first + share, pieces_of(with_.x.size(1), length)), 0);
    const auto scales_of = [&](const Value& trip, lang::Ring ring) {
      return convert(load(with_.scales, {job.expert, job.output, trip * blocks}, schedule_.outputs, blocks, ring),
                     DType::i32);
    };
    if (schedule_.scale_depth > 0 && length == schedule_.trip()) {
      return for_range(first, end, [&](const Value& trip) {
        body({trip * length, scales_of(trip, scale_ring_), [] {}});
      });
    }
    Value ahead = scales_of(first, {});
    for_range(first, end, [&](const Value& trip) {
      body({trip * length, ahead, [&] { ahead = scales_of(trip + 1, {}); }});
    });
  }

  [[nodiscard]] Value has_scale(const Trip& trip) const {
    return lang::column_numbers(trip.scales.columns()) < with_.scales.size(2) - trip.start / ir::scale_block;
  }

  /// The columns of one step, as a sum in which all others are 0.
  static Value part_of(const Value& scales, int step, int steps) {
    if (steps == 1) return scales;
    const int blocks = scales.columns() / steps;
    const Value column = lang::column_numbers(scales.columns());
    return partial_sums(where(column / blocks == step, scales, 0), blocks);
  }

  [[nodiscard]] Value weights_at(const MatmulJob& job, const Value& k, int contraction) const {
    return load(with_.weights, {job.expert, job.output, k / 2}, schedule_.outputs, contraction / 2, weight_ring_);
  }

  [[nodiscard]] Value x_at(const MatmulJob& job, int piece, const Value& k, int contraction) const {
    return load(with_.x, {job.token + piece * piece_, k}, piece_, contraction, x_ring_);
  }

  [[nodiscard]] Value has_expert(const MatmulJob& job) const {
    return with_.problem.group_offsets ? job.expert < with_.weights.size(0) : yes();
  }

  void finish(const MatmulJob& job, const Sums& sums) const {
    for (int piece = 0; piece < schedule_.pieces; ++piece) {
      const Value token = job.token + piece * piece_;
      if (schedule_.splits > 1) {
        store(with_.partials, {job.split, job.output, token}, sums[piece]);
        continue;
      }
      const Value result =
          where(has_expert(job), scale_and_shift(with_, sums[piece], job.expert, job.output, token), 0);
      store(with_.out, {job.group, token - job.group, job.output}, transpose(convert(result, with_.out.dtype())));
    }
  }

  const MatmulArguments& with_;
  const MatmulSchedule& schedule_;
  int piece_;  ///< Tokens in one dot.
  lang::Ring weight_ring_, x_ring_, scale_ring_;
};

}  // namespace

ir::Kernel matmul_kernel(const MatmulProgram& program) {
  using Part = MatmulProgram::Part;
  constexpr std::array names{"survey_scales", "widen_x", "scaled_matmul", "merge_partials"};
  const MatmulSchedule& schedule = program.schedule;
  const lang::Team team{schedule.warps, schedule.producer_warps, schedule.ping_pong, schedule.resident_blocks};
  return lang::build_kernel(names.at(static_cast<int>(program.part)), team, [&] {
    const MatmulArguments arguments(program);
    switch (program.part) {
      case Part::survey: return survey_scales(arguments);
      case Part::widen: return widen_x(arguments);
      case Part::multiply: return Multiplier(arguments).run();
      case Part::merge: return merge_partials(arguments);
    }
  });
}

}  // namespace warpkiln::kernels
