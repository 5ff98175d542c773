// The gradients of attention, with P the weights and delta each row's sum of dO * O, less its dLSE:
//
//   dP = dO V^T    dS = P * (dP - delta)    dQ = scale dS K    dK = scale dS^T Q    dV = P^T dO
//
// A sweep holds a strip of a gradient in registers, and works out the scores anew. With one sweep for dQ and one for dK
// and dV no two blocks add to one place, so every run gives the same bits. Where the copy engine can add, the second
// may give dQ as well, which saves two dots of seven.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "kernels/attention/attention.h"
#include "kernels/backward/tally.h"
#include "support/integers.h"

namespace warpkiln::kernels {

/// What a sweep gives. The last two are the two rounds of a `Tally`.
enum class Gradient : std::uint8_t { q, k, v, k_and_v, q_k_and_v, bias, array_peaks, array_sums };

/// How a sweep is tiled. Any schedule gives the same result, to within rounding.
struct SweepSchedule {
  int rows = 64;  ///< The queries of a strip, or for dK and dV its keys.
  int step = 64;  ///< How many of the others it meets at a time.
  int warps = 4;
  int producer_warps = 0;
  int resident_blocks = 1;
  int depth = 1;    ///< Slots in each ring through which those others come.
  int slice = 0;    ///< Heads are multiplied this many columns at a time, and none is held. 0 is whole.
  int columns = 0;  ///< Of the gradient that one strip covers, with the scores worked out anew for each. 0 is all.
  int read_ahead = 0;
  bool in_registers = false;  ///< The strip's own rows are held there.
  bool ping_pong = false;
  bool staged_output = false;

  /// The columns of a tile that holds `dim`. TMA is slow to fill an odd number of 16.
  [[nodiscard]] int width(int dim) const { return padded_width(dim, producer_warps > 0 ? 32 : 16); }

  bool operator==(const SweepSchedule&) const = default;
};

/// What is compiled in.
struct Sweep {
  Gradient gives = Gradient::q;
  /// Its `out_dtype` is the gradient's type, and `aligned` speaks of q, k, v, dO and any gradient of the first three.
  AttentionProblem problem;
  int array = 0;  ///< Which of `score_mod`'s it tallies.
  SweepSchedule schedule{};

  /// Whether the rows of its strips are keys.
  [[nodiscard]] bool transposed() const { return gives == Gradient::k || gives == Gradient::v || gives_k_and_v(); }
  [[nodiscard]] bool gives_k_and_v() const { return gives == Gradient::k_and_v || shares_d_q(); }
  /// Whether each strip of keys adds its share of dQ to sums in memory.
  [[nodiscard]] bool shares_d_q() const { return gives == Gradient::q_k_and_v; }
  /// Warps share out a tile's rows, so a share of fewer queries than the strip has keys is worked out transposed.
  [[nodiscard]] bool transposes_shares() const { return schedule.step < schedule.rows; }
  [[nodiscard]] bool tallies() const { return gives == Gradient::array_peaks || gives == Gradient::array_sums; }
  [[nodiscard]] bool has_term_rings() const { return transposed() && schedule.producer_warps > 0; }
  /// The columns of a strip of dQ or dK, and of one of dV. 0 where it has none.
  [[nodiscard]] int key_columns() const;
  [[nodiscard]] int value_columns() const;
  /// How many strips it takes to cover all columns.
  [[nodiscard]] int splits() const;
  /// Whether it runs `sweep_map_kernel` first.
  [[nodiscard]] bool needs_map() const { return problem.needs_block_map() && gives != Gradient::bias; }
};

/// Leaves out of the forward's problem what this sweep does not depend on, so that fewer are compiled.
Sweep sweep_for(Gradient gives, const AttentionProblem& forward, DType gradient_dtype, int array = 0);

/// Of the small kernels that run before and after.
int warps_beside_sweeps(const target::Target& target);
/// Whether the sums of dK and dV fit in the target's registers together.
bool has_room_for_both(const AttentionProblem& problem, const target::Target& target);
/// Whether `q_k_and_v` can serve the problem.
bool can_sweep_once(const AttentionProblem& problem, const target::Target& target);
/// Whether it is then faster than a sweep for dQ and one for dK and dV.
bool one_sweep_pays(const AttentionProblem& problem, std::int64_t seq_q, std::int64_t seq_k);

struct SweepChoice {
  SweepSchedule schedule;
  std::string_view reason;
};

/// Ignores `sweep.schedule`.
SweepChoice choose_schedule(Sweep sweep, const target::Target& target);
/// As for `AttentionSchedule`.
std::string describe(const SweepSchedule& schedule);
SweepSchedule amend(SweepSchedule schedule, std::string_view text);

ir::Kernel sweep_kernel(const Sweep& sweep);
ir::Kernel sweep_map_kernel(const Sweep& sweep);

/// What a sweep takes beside the forward's operands, of which it ignores `out`, `lse` and `scratch`.
struct SweepOperands {
  ir::TensorArgument d_out;               ///< In q's type.
  ir::TensorArgument references, deltas;  ///< From `row_terms_kernel`.
  ir::TensorArgument gradient;            ///< dQ, dK or dBias, with four axes.
  ir::TensorArgument d_v;
  ir::TensorArgument query_sums;  ///< See "query_sums.h".
  TallyOperand tally;
  void* map = nullptr;  ///< `sweep_map_bytes` on the device, with any contents.
};

std::int64_t sweep_map_bytes(const Sweep& sweep, const AttentionOperands& forward);

/// The gradient must not be empty.
AttentionLaunch sweep_launch(const Sweep& sweep, const AttentionOperands& forward, const SweepOperands& operands,
                             int cores);

}  // namespace warpkiln::kernels
