#include "kernels/matmul/jobs.h"

namespace warpkiln::kernels {

using lang::Value;

void for_each_own_tile(const Value& down, const Value& across,
                       const std::function<void(const Value&, const Value&)>& visit) {
  const Value from_mine = maximum(down * across - lang::block_index(), 0);
  for_range(0, pieces_of(from_mine, lang::block_count()), [&](const Value& turn) {
    const Value tile = turn * lang::block_count() + lang::block_index();
    visit(tile / across, tile % across);
  });
}

MatmulJobs::MatmulJobs(const MatmulArguments& arguments)
    : arguments_(arguments), across_(pieces_of(arguments.weights.size(1), arguments.schedule.outputs)) {
  const Value tokens = arguments.x.size(0);
  const Value whole = tokens / arguments.schedule.tokens;
  bands_ = arguments.problem.group_offsets ? whole + minimum(tokens - whole - 1, arguments.weights.size(0)) + 1
                                           : pieces_of(tokens, arguments.schedule.tokens);
  if (!arguments.schedule.halve_last_wave) return;
  const Value last_wave = bands_ * across_ % lang::block_count();
  halved_ = where(2 * last_wave <= lang::block_count(), last_wave, 0);
}

/// Offsets come from the device unchecked, so they are made to rise and held within x.
Value MatmulJobs::end_of_group() const {
  const lang::GlobalTensor& offsets = arguments_.group_offsets;
  Value end = arguments_.x.size(0);
  if_then(expert_ < arguments_.weights.size(0),
          [&] { end = convert(clamp(read(offsets, (expert_ + 1) * stride(offsets, 0)), begin_, end), DType::i32); });
  return end;
}

MatmulJob MatmulJobs::locate(const Tickets::Ticket& ticket) {
  const MatmulSchedule& schedule = arguments_.schedule;
  // Counts the halves from 0, and is negative before them.
  const Value half = schedule.halve_last_wave ? ticket.number - (count() - 2 * halved_) : -1;
  const Value tile = ticket.number - maximum(half + 1, 0) / 2;
  const Value band = tile / across_ / schedule.splits;
  MatmulJob job{.ticket = ticket,
                .output = tile % across_ * schedule.outputs,
                .split = tile / across_ % schedule.splits,
                .expert = 0,
                .group = 0,
                .token = band * schedule.tokens + maximum(half, 0) % 2 * (schedule.tokens / 2)};
  if (schedule.halve_last_wave) job.is_half = half >= 0;
  if (!arguments_.problem.group_offsets) return job;

  const auto next_group = [&] {
    expert_ += 1;
    begin_ = end_;
    end_ = end_of_group();
    bands_so_far_ += pieces_of(end_ - begin_, schedule.tokens);
  };
  lang::while_loop([&] { return (bands_so_far_ <= band) & (end_ < arguments_.x.size(0)); }, next_group);
  job.expert = expert_;
  job.group = begin_;
  job.token = end_ - (bands_so_far_ - band) * schedule.tokens;
  job.exists = band < bands_so_far_;
  return job;
}

}  // namespace warpkiln::kernels
