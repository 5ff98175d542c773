// out = softmax(scale * q k^T) v, for one tile of queries and one block of keys at a time.
#include "kernels/attention.h"

#include <algorithm>
#include <bit>

#include "kernels/attention_mask.h"
#include "kernels/softmax.h"
#include "kernels/tickets.h"
#include "lang/kernel.h"
#include "lang/skew.h"
#include "support/integers.h"

namespace warpkiln::kernels {
namespace {

using lang::Tensor;
using lang::Value;
using Pace = Softmax::Pace;

static_assert(attention_counters == Tickets::counters);

/// One tile of queries.
struct Job {
  Tickets::Ticket ticket;
  Value batch, head, kv_head, row;
};

/// A job under way.
struct Progress {
  Job job;
  Softmax softmax;
  Value weighted;  ///< The sum of weights times values so far.
  Value weights;   ///< Of the block that starts at `key`, and not yet in that sum.
  Value key;
};

class Attention {
 public:
  Attention(const AttentionProblem& problem, const AttentionSchedule& schedule)
      : problem_(problem), schedule_(schedule) {}

  void run() {
    const Pace pace = schedule_.fast_loop ? Pace::fast : Pace::careful;
    const bool joined = schedule_.skew && schedule_.join_tiles;
    Job job;
    Progress progress = idle(pace);
    tickets_.first_round([&](const Tickets::Ticket& ticket) { job = locate(ticket); },
                         [&] { attend(job, progress, joined); });
    if (joined) {
      add_values(progress);
      write_out(progress);
    }
    if (pace == Pace::careful) return;
    tickets_.second_round([&](const Tickets::Ticket& ticket) {
      Progress again = idle(Pace::careful);
      attend(locate(ticket), again, false);
    });
  }

 private:
  /// If `joined`, this finishes the job that `progress` held before, and leaves its own last step to the next.
  void attend(const Job& job, Progress& progress, bool joined) const {
    Value q = load(q_, {job.batch, job.head, job.row, 0}, schedule_.queries, dim_, q_ring_);
    if (schedule_.q_in_registers) q = in_registers(q);
    const auto scores_at = [&](const Value& key) {
      return dot(q, transpose(load(k_, {job.batch, job.kv_head, key, 0}, schedule_.keys, dim_, k_ring_)));
    };
    const lang::Skew skew(schedule_.skew, [&] { add_values(progress); });

    // Keys go from last to first, so that the few blocks that need a mask come first and settle the softmax's
    // reference.
    const Value blocks = mask_.blocks(job.row);
    const auto key_of = [&](const Value& step) { return (blocks - 1 - step) * schedule_.keys; };

    const auto hide_at = [&](const Value& key) -> Softmax::Hide {
      return [&, key](const Value& scores) { return mask_.hide(scores, job.row, key); };
    };

    const Value first_scores = scores_at(key_of(0));
    if (joined) skew.after_front();
    Softmax softmax = progress.softmax;
    const Value first_weights = softmax.start(first_scores, hide_at(key_of(0)));
    if (joined) write_out(progress);
    progress = {job, softmax, lang::full(schedule_.queries, dim_v_, 0), first_weights, key_of(0)};
    skew.after_middle();

    const auto take_steps = [&](const Value& begin, const Value& end, bool masked) {
      for_range(begin, end, [&](const Value& step) {
        const Value key = key_of(step);
        const Value scores = scores_at(key);
        skew.after_front();
        progress.weights = progress.softmax.add(scores, masked ? hide_at(key) : nullptr, progress.weighted);
        progress.key = key;
        skew.after_middle();
      });
    };
    const Value masked_steps = mask_.hides_inner_keys() ? maximum(blocks - mask_.clear_blocks(job.row), 1) : 1;
    take_steps(1, masked_steps, true);
    take_steps(masked_steps, blocks, false);

    if (joined) return;
    skew.drain();
    write_out(progress);
  }

  void add_values(Progress& progress) const {
    const Job& job = progress.job;
    const Value v = load(v_, {job.batch, job.kv_head, progress.key, 0}, schedule_.keys, dim_v_, v_ring_);
    progress.weighted = dot(progress.weights, v, progress.weighted);
  }

  void write_out(const Progress& progress) const {
    const Job& job = progress.job;
    const Softmax::Result result = progress.softmax.finish(progress.weighted);
    if (result.doubtful.defined()) if_any(result.doubtful, [&] { tickets_.put_aside(job.ticket); });
    const lang::Route route = schedule_.staged_output ? lang::Route::staged : lang::Route::direct;
    store(out_, {job.batch, job.head, job.row, 0}, result.out, route);
    store(lse_, {job.batch, job.head, job.row, 0}, result.log_sum_exp);
  }

  /// Heads go a section at a time, so that their keys and values stay in the cache. Within a section the last rows go
  /// first: under a causal mask they take longest.
  [[nodiscard]] Job locate(const Tickets::Ticket& ticket) const {
    const Value first = ticket.number / (section_ * row_tiles_) * section_;
    const Value width = minimum(section_, all_heads_ - first);
    const Value rest = ticket.number - first * row_tiles_;
    const Value place = first + rest % width;
    const Value head = place % q_.size(1);
    const Value row = (row_tiles_ - 1 - rest / width) * schedule_.queries;
    return {ticket, place / q_.size(1), head, head / (q_.size(1) / k_.size(1)), row};
  }

  /// A job past the last batch. Its loads give zeros and its stores are dropped, so the first real job can join it.
  [[nodiscard]] Progress idle(Pace pace) const {
    return {.job = {{0, 0}, q_.size(0), 0, 0, 0},
            .softmax = Softmax({pace, problem_.dtype, schedule_.sum_columns}, scale_, schedule_.queries),
            .weighted = lang::full(schedule_.queries, dim_v_, 0),
            .weights = lang::full(schedule_.queries, schedule_.keys, 0, problem_.dtype),
            .key = 0};
  }

  [[nodiscard]] Tensor heads_argument(DType dtype, int dim) const {
    return lang::tensor_argument(dtype, {ir::any_size, ir::any_size, ir::any_size, dim},
                                 problem_.aligned ? 16 / numeric::bytes(dtype) : 0);
  }

  AttentionProblem problem_;
  AttentionSchedule schedule_;
  int dim_ = tile_width(problem_.dim);
  int dim_v_ = tile_width(problem_.dim_v);

  // The kernel's arguments, in order.
  Tensor q_ = heads_argument(problem_.dtype, problem_.dim);
  Tensor k_ = heads_argument(problem_.dtype, problem_.dim);
  Tensor v_ = heads_argument(problem_.dtype, problem_.dim_v);
  Tensor out_ = heads_argument(problem_.out_dtype, problem_.dim_v);
  Tensor lse_ = lang::tensor_argument(DType::f32, ir::Shape(4, ir::any_size));
  Tensor counters_ = lang::tensor_argument(DType::i32, {Tickets::counters});
  Value scale_ = lang::scalar_argument(DType::f32);
  Value diagonal_ = lang::scalar_argument(DType::i32);
  Value section_ = lang::scalar_argument(DType::i32);

  Value all_heads_ = q_.size(0) * q_.size(1);
  Value row_tiles_ = (q_.size(2) - 1) / schedule_.queries + 1;
  AttentionMask mask_{problem_.causal, schedule_.queries, schedule_.keys, q_.size(2), k_.size(2), diagonal_};
  Tickets tickets_{counters_, all_heads_* row_tiles_};
  lang::Ring q_ring_ = lang::ring(schedule_.q_depth);
  lang::Ring k_ring_ = lang::ring(schedule_.k_depth);
  lang::Ring v_ring_ = lang::ring(schedule_.v_depth);
};

/// Without a mask all tiles take equally long, and one head at a time is best for the cache.
std::int64_t heads_in_section(const AttentionProblem& problem, const AttentionOperands& operands) {
  if (!problem.causal) return 1;
  constexpr std::int64_t cache_bytes = 32 << 20;  // Of an H100's 50 MB of L2, what keys and values can count on.
  const std::int64_t head_bytes = operands.k.sizes[2] * (problem.dim + problem.dim_v) * numeric::bytes(problem.dtype);
  const auto fit =
      static_cast<std::uint64_t>(std::max<std::int64_t>(cache_bytes / std::max<std::int64_t>(head_bytes, 1), 1));
  const std::int64_t group = operands.q.sizes[1] / operands.k.sizes[1];
  return std::min(group * static_cast<std::int64_t>(std::bit_floor(fit)), operands.q.sizes[0] * operands.q.sizes[1]);
}

}  // namespace

ir::Kernel attention_kernel(const AttentionProblem& problem, const AttentionSchedule& schedule) {
  const lang::Team team{schedule.warps, schedule.producer_warps, schedule.ping_pong, schedule.resident_blocks};
  return lang::build_kernel("attention", team, [&] { Attention(problem, schedule).run(); });
}

AttentionLaunch attention_launch(const AttentionProblem& problem, const AttentionSchedule& schedule,
                                 const AttentionOperands& operands, int cores) {
  const auto& sizes = operands.q.sizes;
  const std::int64_t tiles = sizes[0] * sizes[1] * divide_up(sizes[2], schedule.queries);
  const ir::TensorArgument counters{operands.counters, {attention_counters}, {1}};
  return {Tickets::blocks_for(tiles, cores * schedule.resident_blocks),
          {operands.q, operands.k, operands.v, operands.out, operands.lse, counters, operands.scale, operands.diagonal,
           heads_in_section(problem, operands)}};
}

}  // namespace warpkiln::kernels
