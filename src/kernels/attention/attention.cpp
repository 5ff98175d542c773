// out = softmax(scale * q k^T) v, for one tile of queries and one block of keys at a time.
#include "kernels/attention/attention.h"

#include "kernels/attention/agenda.h"
#include "kernels/attention/mask.h"
#include "kernels/attention/scores.h"
#include "kernels/attention/softmax.h"
#include "lang/early_start.h"
#include "lang/skew.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;
using Pace = Softmax::Pace;

/// A job under way.
struct Progress {
  Job job;
  Softmax softmax;
  WeightedSum weighted;
  Value weights;  ///< Of `block`, and not yet in that sum.
  KeyBlock block;
};

class Attention : AttentionArguments {
 public:
  using AttentionArguments::AttentionArguments;

  void run() {
    if (schedule.early_start) lang::start_early();
    if (schedule.prefetch_keys > 0 && agenda_.can_guess()) lang::before_the_wait([&] { prefetch_first_job(); });
    const Pace pace = schedule.fast_loop ? Pace::fast : Pace::careful;
    const bool joined = schedule.skew && schedule.join_tiles;
    Job job;
    Progress progress = idle(pace);
    const auto work = [&] {
      if (!problem.ragged() && !schedule.split_keys) return attend(job, progress, joined);
      Value needed = job.row < jobs_.seq_q(job);
      if (schedule.split_keys) needed = needed & (job.part < job.parts);
      if_then(needed, [&] { attend(job, progress, joined); });
    };
    tickets_.first_round([&](const Tickets::Ticket& ticket) { job = agenda_.locate(ticket); }, work);
    if (joined) {
      add_values(progress);
      write_out(progress);
    }
    if (pace == Pace::careful) return;
    tickets_.second_round([&](const Tickets::Ticket& ticket) {
      Progress again = idle(Pace::careful);
      attend(agenda_.locate(ticket), again, false);
    });
  }

 private:
  /// A job takes its keys from the last to the first. Lengths and pages that turn out stale only spoil the hint.
  void prefetch_first_job() const {
    const Job job = agenda_.locate({lang::block_index(), 0});
    const KeyBlock opening = AttentionMask(*this, jobs_, job).open();
    const KeyBlock block{opening.key + (schedule.keys - schedule.prefetch_keys), 0, opening.end};
    lang::prefetch(k, jobs_.in_k(job, block), schedule.prefetch_keys, problem.dim);
    if (schedule.v_depth == 0 || problem.v_column_major) return;
    lang::prefetch(v, jobs_.in_v(job, block), schedule.prefetch_keys, columns_);
  }

  /// If `joined`, this finishes the job that `progress` held before, and leaves its own last step to the next.
  void attend(const Job& job, Progress& progress, bool joined) const {
    const int dim = key_columns(problem, schedule);
    Value queries = load(q, jobs_.in_q(job), schedule.queries, dim, q_ring_);
    if (schedule.q_in_registers) queries = in_registers(queries);

    AttentionMask mask(*this, jobs_, job);
    const BlockFunction adjust = score_steps(*this, jobs_, job, bias_ring_);
    const BlockFunction prepare = weight_steps(*this, jobs_, job);
    Value keys;
    const lang::Skew skew(schedule.skew, [&] { add_values(progress, keys); });
    const auto scores_of = [&](const KeyBlock& block) {
      keys =
          load(k, schedule.v_depth > 0 ? jobs_.in_k(job, block) : jobs_.in_v(job, block), schedule.keys, dim, k_ring_);
      return schedule.transposed_dots ? transpose(dot(keys, transpose(queries))) : dot(queries, transpose(keys));
    };
    const auto hide_in = [&](const KeyBlock& block) -> Softmax::Hide {
      return [&](const Value& scores) { return mask.hide(scores, block); };
    };
    const auto prepare_in = [&](const KeyBlock& block) -> Softmax::Prepare {
      return [&](const Value& weights) { return prepare(weights, block.key); };
    };

    // The few blocks that need a mask come first, and settle the softmax's reference.
    const KeyBlock opening = mask.open();
    const Value opening_scores = scores_of(opening);
    if (joined) skew.after_front();
    Softmax softmax = progress.softmax;
    if (scales_by_job()) softmax.set_scale(score_scale(*this, jobs_.frame(job)));
    const Value weights = softmax.start(adjust(opening_scores, opening.key), hide_in(opening), prepare_in(opening));
    if (joined) write_out(progress);  // Before the new sum takes the shelf.
    progress = {job, softmax, no_values(), weights, opening};
    skew.after_middle();

    const auto step = [&](const KeyBlock& block, const Softmax::Hide& hide) {
      const Value scores = scores_of(block);
      skew.after_front();
      progress.weights = progress.softmax.add(adjust(scores, block.key), hide, prepare_in(block), progress.weighted);
      progress.weighted.settle_if_due();
      progress.block = block;
      skew.after_middle();
    };
    mask.for_each_masked([&](const KeyBlock& block) { step(block, hide_in(block)); });
    mask.for_each_clear([&](const KeyBlock& block) { step(block, nullptr); });

    if (joined) return;
    skew.drain();
    write_out(progress);
  }

  void add_values(Progress& progress, const Value& keys = {}) const {
    if (schedule.v_depth == 0) return progress.weighted.add(progress.weights, keys);
    const lang::Place place = jobs_.in_v(progress.job, progress.block);
    const Value values = problem.v_column_major ? transpose(load(v, place, columns_, schedule.keys, v_ring_))
                                                : load(v, place, schedule.keys, columns_, v_ring_);
    progress.weighted.add(progress.weights, values);
  }

  void write_out(const Progress& progress) const {
    if (!schedule.split_keys) return write_whole(progress);
    if_then(
        progress.job.parts > 1, [&] { write_part(progress); }, [&] { write_whole(progress); });
  }

  void write_whole(const Progress& progress) const {
    const Job& job = progress.job;
    const ScoreFrame frame = jobs_.frame(job);
    const Softmax::Result result =
        progress.softmax.finish(progress.weighted, sink_logit(*this, frame), output_gain(*this, frame));
    if (result.doubtful.defined()) {
      const Value real = lang::row_numbers(schedule.queries) < jobs_.real_rows(job);
      if_any(result.doubtful & real, [&] { tickets_.put_aside(job.ticket); });
    }
    const lang::Route route = schedule.staged_output ? lang::Route::staged : lang::Route::direct;
    store(out, jobs_.in_out(job), result.out, route);
    store(lse, jobs_.in_lse(job), result.log_sum_exp);
  }

  /// The merge adds the sink.
  void write_part(const Progress& progress) const {
    const Job& job = progress.job;
    const Softmax::Result result =
        progress.softmax.finish(progress.weighted, Value(), output_gain(*this, jobs_.frame(job)));
    const Value slot = jobs_.slot_of(job);
    store(part_outs, {slot, job.part, 0, jobs_.column(job)}, result.out);
    store(part_weights, {slot, job.part, 0, jobs_.column(job)}, result.top);
    store(part_weights, {slot, job.part, 0, jobs_.column(job) + 1}, result.mass);
  }

  [[nodiscard]] bool scales_by_job() const {
    return (problem.q_scales || problem.k_scales) && !problem.changes_scores();
  }
  [[nodiscard]] WeightedSum no_values() const {
    return {schedule.queries, columns_, divide_up(schedule.settle_keys, schedule.keys), schedule.transposed_dots,
            schedule.shelve_sums};
  }

  /// What the first job joins.
  [[nodiscard]] Progress idle(Pace pace) const {
    Value factor = problem.biases_scores() ? 1.0 : last_factor(*this, scale);
    if (scales_by_job() && schedule.packed_heads > 1) factor = broadcast(factor, schedule.queries, 1);
    return {.job = jobs_.idle(),
            .softmax = Softmax({pace, weight_dtype(problem, schedule), schedule.sum_columns, schedule.fuse_scale},
                               factor, schedule.queries),
            .weighted = no_values(),
            .weights = lang::full(schedule.queries, schedule.keys, 0, weight_dtype(problem, schedule)),
            .block = {0, 0, 0}};
  }

  int columns_ = value_columns(problem, schedule);
  Jobs jobs_{*this};
  Agenda agenda_{*this, jobs_};
  Tickets tickets_{counters, agenda_.count()};
  lang::Ring q_ring_ = schedule.q_depth > 0 ? lang::ring(schedule.q_depth) : lang::Ring();
  lang::Ring k_ring_ = lang::ring(schedule.k_depth);
  lang::Ring v_ring_ = schedule.v_depth > 0 ? lang::ring(schedule.v_depth) : lang::Ring();
  lang::Ring bias_ring_ = schedule.bias_depth > 0 ? lang::ring(schedule.bias_depth) : lang::Ring();
};

}  // namespace

ir::Kernel attention_kernel(const AttentionProblem& problem, const AttentionSchedule& schedule) {
  require(schedule.keys % schedule.sum_columns == 0,
          "schedule's keys must be a multiple of its sum_columns, {}, but is {}", schedule.sum_columns, schedule.keys);
  require(schedule.packed_heads <= schedule.queries,
          "schedule's packed_heads must be at most its queries, {}, but is {}", schedule.queries,
          schedule.packed_heads);
  require(!schedule.split_keys || !(schedule.fast_loop || schedule.join_tiles),
          "a schedule with split_keys must have fast_loop=0 and join_tiles=0");
  require(schedule.v_depth > 0 || (problem.v_in_k && !schedule.skew),
          "a schedule with v_depth=0 must have skew=0, and is only for a v that is the first columns of k");
  require(!schedule.shift_odd_heads || can_shift_heads(problem, schedule),
          "a schedule with shift_odd_heads must have staged_output=0, split_keys=0 and value_columns=0, and is only "
          "for 16-bit heads whose dims are odd multiples of 8, with a row-major v and no pages");
  const lang::Tactics tactics{
      .overlap = {schedule.copy_together, schedule.share_slots, schedule.read_ahead, schedule.read_slices,
                  schedule.preread},
      .spread_rows = schedule.transposed_dots,  // Otherwise each warp would work out the softmax of all the few rows.
      .staged_columns = staged_columns(problem, schedule),
      .post_ahead = schedule.draw_ahead};
  const lang::Team team{schedule.warps, schedule.producer_warps, schedule.ping_pong, schedule.resident_blocks};
  const auto program = [&] { Attention(problem, schedule).run(); };
  return lang::build_kernel("attention", team, program, tactics);
}

// Each row of the map has as many blocks as any other. They take turns at those of its words that will be read.
ir::Kernel block_map_kernel(const AttentionProblem& problem, const AttentionSchedule& schedule) {
  return lang::build_kernel("block_map", {.warps = schedule.warps}, [&] {
    const AttentionArguments arguments(problem, schedule);
    const lang::GlobalTensor& map = arguments.block_map;
    const Value width = lang::block_count() / (map.size(0) * map.size(1) * map.size(2));
    std::vector<Value> place(4);
    Value rest = lang::block_index();
    for (int axis = 3; axis >= 0; --axis) {
      const Value size = axis == 3 ? width : map.size(axis);
      place[axis] = rest % size;
      rest = rest / size;
    }
    const Jobs jobs(arguments);
    const Job job = jobs.at(place[0], place[1] * schedule.packed_heads, place[2]);
    const AttentionMask mask(arguments, jobs, job);
    const Value words = where(job.row < jobs.seq_q(job), mask.map_words(), 0);
    for_range(0, (words - place[3] + width - 1) / width, [&](const Value& step) {
      const Value word = place[3] + step * width;
      store(map, {place[0], place[1], place[2], word}, mask.map_word(word));
    });
  });
}

}  // namespace warpkiln::kernels
