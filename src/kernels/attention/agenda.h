#pragma once

#include <optional>

#include "kernels/attention/jobs.h"
#include "kernels/attention/part_list.h"

namespace warpkiln::kernels {

/// Which job each ticket stands for. With a `PartList`, the parts of split tiles come first, being the longest jobs,
/// and then each tile has one ticket, in case it is whole.
class Agenda {
 public:
  Agenda(const AttentionArguments& arguments, const Jobs& jobs);

  [[nodiscard]] lang::Value count() const;
  /// A ticket that has no work gives a job whose `part` is not below its `parts`.
  [[nodiscard]] Job locate(const Tickets::Ticket& ticket) const;
  /// Whether a few `read`s say where a job's keys lie.
  [[nodiscard]] bool can_guess() const { return !list_ && !with_.problem.ragged() && !with_.problem.needs_block_map(); }

 private:
  [[nodiscard]] Job with_parts(Job job) const;
  [[nodiscard]] Job listed_job(const lang::Value& number) const;

  const AttentionArguments& with_;
  const Jobs& jobs_;
  int splits_ = value_splits(with_.problem, with_.schedule);  ///< Of the output's columns.
  std::optional<PartList> list_;
  lang::Value slots_;   ///< Of one sequence.
  lang::Value listed_;  ///< The tickets for the list's parts.
};

}  // namespace warpkiln::kernels
