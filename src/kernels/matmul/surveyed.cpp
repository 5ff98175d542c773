#include "kernels/matmul/surveyed.h"

#include "kernels/matmul/folding.h"
#include "lang/unpack.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

class SurveyedLoop {
 public:
  SurveyedLoop(const MatmulTiles& tiles, const MatmulJob& job)
      : tiles_(tiles),
        schedule_(tiles.with.schedule),
        job_(job),
        steps_(where(tiles.has_expert(job), pieces_of(tiles.with.x.size(1), schedule_.contraction), 1)),
        shift_(schedule_.fold ? relative_to(survey_row(0), 0) : 0),
        sums_(tiles.zeros()) {}

  MatmulSums run() {
    if (schedule_.halve_last_wave) {
      if_then(
          job_.is_half, [&] { add_up(1); }, [&] { add_up(schedule_.pieces); });
    } else {
      add_up(schedule_.pieces);
    }
    if (schedule_.fold) sums_.unit = unit_of(ir::greatest_folded_scale - shift_);
    return sums_;
  }

 private:
  void add_up(int pieces) {
    tiles_.with.problem.is_fp8() && schedule_.fold ? add_short_sums(pieces) : add_in_place(pieces);
  }

  /// fp8 products are summed a step at a time, and a warpgroup has registers for just one such sum. The next weights
  /// are read while it waits for the step's last. To unpack them then too is slower than among the last additions.
  /// Hence `unpack` and `dot`: a `scaled_dot` would unpack the weights anew for each piece, just before its dot.
  void add_short_sums(int pieces) {
    Value weights = unpack(packed(0), DType::e5m2);
    const auto multiply = [&](const Value& step, const lang::Body& meanwhile) {
      for (int piece = 0; piece < pieces; ++piece) {
        const Value product = dot(weights, x_at(piece, step));
        if (piece + 1 == pieces) meanwhile();
        sums_.pieces[piece] += product;
      }
    };
    for_range(1, steps_, [&](const Value& step) {
      lang::Scaled next;
      multiply(step - 1, [&] {
        next = packed(step);
        next.codes = in_registers(next.codes);
      });
      weights = unpack(next, DType::e5m2);
    });
    multiply(steps_ - 1, [] {});
  }

  /// Steps go in pairs: with a copy from the next weights to the current ones, the assembler would serialise the dots.
  void add_in_place(int pieces) {
    const auto unpacked = [&](const Value& step) {
      return unpack(packed(minimum(step, steps_ - 1)), tiles_.with.x.dtype());
    };
    const auto multiply = [&](const Value& step, const Value& weights) {
      for (int piece = 0; piece < pieces; ++piece) {
        // This ends the chain of dots, which would be awaited only as a whole.
        const Value sum = in_registers(sums_.pieces[piece]);
        sums_.pieces[piece] = dot(weights, x_at(piece, step), sum);
      }
    };
    Value even = unpacked(0);
    for_range(0, steps_ >> 1, [&](const Value& pair) {
      multiply(2 * pair, even);
      const Value odd = unpacked(2 * pair + 1);
      multiply(2 * pair + 1, odd);
      even = unpacked(2 * pair + 2);
    });
    if_then((steps_ & 1) == 1, [&] { multiply(steps_ - 1, even); });
  }

  [[nodiscard]] lang::Scaled packed(const Value& step) const {
    const int blocks = schedule_.contraction / ir::scale_block;
    const int steps_in_word = scales_in_word / blocks;
    // Each scale ends up within its byte, so one addition shifts all four.
    const Value words = survey_row(1 + step / steps_in_word) + shift_ * 0x01010101;
    const Value scales = words >> 8 * (step % steps_in_word * blocks + lang::column_numbers(blocks)) & 255;
    return {tiles_.weights(job_, step * schedule_.contraction, schedule_.contraction), scales, schedule_.fold};
  }

  /// As a column.
  [[nodiscard]] Value survey_row(const Value& row) const {
    return transpose(
        load(tiles_.with.survey, {job_.expert, row, job_.output}, 1, schedule_.outputs, tiles_.scale_ring));
  }

  [[nodiscard]] Value x_at(int piece, const Value& step) const {
    return transpose(tiles_.x(job_, piece, step * schedule_.contraction, schedule_.contraction));
  }

  const MatmulTiles& tiles_;
  const MatmulSchedule& schedule_;
  const MatmulJob& job_;
  Value steps_;
  Value shift_;  ///< Makes a row's scales relative to its reference.
  MatmulSums sums_;
};

}  // namespace

MatmulSums sum_surveyed(const MatmulTiles& tiles, const MatmulJob& job) { return SurveyedLoop(tiles, job).run(); }

}  // namespace warpkiln::kernels
