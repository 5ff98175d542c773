#include "kernels/matmul/trips.h"

#include <functional>
#include <numeric>

#include "kernels/matmul/folding.h"
#include "lang/early_start.h"
#include "support/integers.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

/// One trip of the loop along the contraction.
struct Trip {
  Value start;
  Value scales;
  Value has_scale;  ///< False past the end of a row.
  /// Starts to load the next trip's scales. The next fence, which frees a slot of weights, waits for them.
  lang::Body look_ahead;
};

Value trips_in_a_split(const MatmulArguments& with) {
  return pieces_of(pieces_of(with.x.size(1), with.schedule.trip()), with.schedule.splits);
}

void for_each_trip(const MatmulTiles& tiles, const MatmulJob& job, int length,
                   const std::function<void(const Trip&)>& body) {
  const MatmulArguments& with = tiles.with;
  const int blocks = length / ir::scale_block;
  // Splits are cut alike in both rounds.
  const Value share = trips_in_a_split(with) * (with.schedule.trip() / length);
  const Value first = job.split * share;
  const Value end = where(tiles.has_expert(job), minimum(first + share, pieces_of(with.x.size(1), length)), 0);
  const auto scales_of = [&](const Value& trip, const lang::Ring& ring) {
    return convert(load(with.scales, {job.expert, job.output, trip * blocks}, with.schedule.outputs, blocks, ring),
                   DType::i32);
  };
  const auto has_scale = [&](const Value& trip) {
    return lang::column_numbers(blocks) < with.scales.size(2) - trip * blocks;
  };
  if (tiles.scale_ring.defined() && length == with.schedule.trip()) {
    return for_range(first, end, [&](const Value& trip) {
      body({trip * length, scales_of(trip, tiles.scale_ring), has_scale(trip), [] {}});
    });
  }
  Value ahead = scales_of(first, {});
  for_range(first, end, [&](const Value& trip) {
    body({trip * length, ahead, has_scale(trip), [&] { ahead = scales_of(trip + 1, {}); }});
  });
}

/// The columns of one step, as a sum in which all others are 0.
Value scales_of_step(const Value& scales, int step, int steps) {
  if (steps == 1) return scales;
  const int blocks = scales.columns() / steps;
  const Value column = lang::column_numbers(scales.columns());
  return partial_sums(where(column / blocks == step, scales, 0), blocks);
}

}  // namespace

MatmulSums sum_widened(const MatmulTiles& tiles, const MatmulJob& job, int contraction, int steps) {
  MatmulSums sums = tiles.zeros();
  for_each_trip(tiles, job, contraction * steps, [&](const Trip& trip) {
    // Past the end of a row the scale reads as 2^-127, which is subnormal, and slow to multiply by on a CPU.
    const Value scales = where(trip.has_scale, trip.scales, 127);
    for (int step = 0; step < steps; ++step) {
      const Value k = trip.start + step * contraction;
      const lang::Scaled weights{tiles.weights(job, k, contraction), scales_of_step(scales, step, steps)};
      for (int piece = 0; piece < tiles.with.schedule.pieces; ++piece) {
        sums.pieces[piece] = scaled_dot(weights, {tiles.x(job, piece, k, contraction)}, sums.pieces[piece]);
      }
    }
    trip.look_ahead();
  });
  return sums;
}

MatmulSums sum_folded(const MatmulTiles& tiles, const MatmulJob& job, const Tickets& tickets) {
  const MatmulSchedule& schedule = tiles.with.schedule;
  const int contraction = schedule.contraction;
  const int blocks = schedule.trip() / ir::scale_block;
  // Where each step's fence follows its dot at once, a load that starts then has a whole step before the next fence.
  const int look_ahead_step = schedule.release_in_pauses && !schedule.overlap ? 0 : schedule.steps - 1;
  MatmulSums sums = tiles.zeros();
  Value greatest = lang::full(schedule.outputs, 1, 0, DType::i32);
  Value least = lang::full(schedule.outputs, std::gcd(blocks, 8), ir::greatest_folded_scale, DType::i32);
  for_each_trip(tiles, job, schedule.trip(), [&](const Trip& trip) {
    const Value reference = reference_of(trip.scales);
    const Value relative = where(trip.has_scale, relative_to(reference, trip.scales), ir::greatest_folded_scale);
    greatest = maximum(greatest, reference);
    least = minimum(least, reduce(relative, lang::Combine::minimum, 1, least.columns()));

    const Value scales = maximum(relative, ir::least_folded_scale);
    const Value unit = unit_of(reference);
    lang::Body promote = [] {};
    for (int step = 0; step < schedule.steps; ++step) {
      const Value k = trip.start + step * contraction;
      const lang::Scaled weights{tiles.weights(job, k, contraction), scales_of_step(scales, step, schedule.steps),
                                 true};
      for (int piece = 0; piece < schedule.pieces; ++piece) {
        if (!schedule.overlap) promote();
        const Value product = scaled_dot(weights, {tiles.x(job, piece, k, contraction)});
        if (step == look_ahead_step && piece == 0) trip.look_ahead();
        if (schedule.overlap) promote();
        promote = [&, product, piece] { sums.pieces[piece] = multiply_add(product, unit, sums.pieces[piece]); };
      }
    }
    promote();
  });
  if_any(is_too_wide(greatest, least), [&] { tickets.put_aside(job.ticket); });
  return sums;
}

void prefetch_weights(const MatmulArguments& with, const MatmulJob& job) {
  const MatmulSchedule& schedule = with.schedule;
  const Value k = job.split * trips_in_a_split(with) * schedule.trip();
  lang::prefetch(with.scales, {job.expert, job.output, k / ir::scale_block}, schedule.outputs,
                 divide_up(schedule.head_start, ir::scale_block));
  lang::prefetch(with.weights, {job.expert, job.output, k / 2}, schedule.outputs, divide_up(schedule.head_start, 2));
}

}  // namespace warpkiln::kernels
