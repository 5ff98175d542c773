#include "kernels/attention/agenda.h"

#include "kernels/attention/mask.h"

namespace warpkiln::kernels {

using lang::Value;

Agenda::Agenda(const AttentionArguments& arguments, const Jobs& jobs) : with_(arguments), jobs_(jobs) {
  if (!has_part_list(with_.problem, with_.schedule)) return;
  slots_ = with_.part_outs.size(0) / maximum(with_.kv_lengths.size(0), 1);
  listed_ = list_.emplace(with_).count() * slots_ * splits_;
}

Value Agenda::count() const { return list_ ? listed_ + jobs_.count() : jobs_.count(); }

Job Agenda::locate(const Tickets::Ticket& ticket) const {
  if (!list_) return with_parts(jobs_.locate(ticket));
  const Value is_listed = ticket.number < listed_;
  // The host launches blocks for the most parts, so a first ticket may be past the last.
  const Value unlisted = minimum(ticket.number - listed_, jobs_.count() - 1);
  Job job;
  const auto take_part = [&] { job = listed_job(ticket.number); };
  const auto take_tile = [&] { job = jobs_.locate({unlisted, ticket.turn}); };
  if_then(is_listed, take_part, take_tile);
  job = with_parts(job);
  // A listed sequence has both kinds of ticket, and its tile's true number of parts says which kind does the work.
  const Value has_work = where(is_listed, job.parts > 1, job.parts == 1);
  job.part = where(has_work, job.part, job.parts);
  return job;
}

Job Agenda::with_parts(Job job) const {
  if (with_.schedule.split_keys) job.parts = AttentionMask(with_, jobs_, job).parts();
  return job;
}

/// The heads go side by side, as their keys usually lie.
Job Agenda::listed_job(const Value& number) const {
  const PartList::Entry entry = list_->at(number / splits_ / slots_);
  Job job = jobs_.in_slot(entry.sequence * slots_ + number / splits_ % slots_);
  job.part = entry.part;
  job.column = jobs_.first_column(number);
  return job;
}

}  // namespace warpkiln::kernels
