#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "api/attention/tuning.h"
#include "cli/bench/throughput.h"
#include "cli/bench/timing.h"
#include "cli/case_flags.h"
#include "cli/common_flags.h"
#include "runtime/tuning.h"
#include "support/error.h"

namespace warpkiln::cli {
namespace {

using bench::Outcome;

constexpr std::size_t finalists = 5;

/// The table's own first.
std::vector<std::string> candidates_for(const api::AttentionTask& task, const runtime::Device& device) {
  std::vector<std::string> all;
  for (const kernels::AttentionSchedule& schedule :
       kernels::schedule_candidates(task.problem, device.target(), api::schedule_in_table(task, device).schedule)) {
    all.push_back(kernels::describe(schedule));
  }
  return all;
}

/// Leaves those that were right, fastest first. Returns how many fitted and yet failed.
int rank(std::vector<Outcome>& outcomes) {
  int failures = 0;
  for (const Outcome& outcome : outcomes) {
    if (outcome.failure.empty() || !outcome.fits) continue;
    ++failures;
    fmt::print("  failed: {}: {:.300}\n", outcome.amendment, outcome.failure.substr(0, outcome.failure.find('\n')));
  }
  std::erase_if(outcomes, [](const Outcome& outcome) { return !outcome.failure.empty(); });
  std::sort(outcomes.begin(), outcomes.end(), [](const Outcome& a, const Outcome& b) { return a.seconds < b.seconds; });
  return failures;
}

class TuneCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    cases_.declare(flags);
    add_layout_flag(flags, layout_);
    add_device_flag(flags, device_);
    flags.add("--most", most_, "Try only this many schedules");
    flags.add("--dry-run", dry_run_, "Search, and store nothing");
  }

  Status run() override {
    require(most_.value_or(1) >= 1, "--most must be 1 or more, but is {}", most_.value_or(1));
    require(dry_run_ || !runtime::tuning_path().empty(),
            "there is no cache to keep a schedule in; set WARPKILN_CACHE_DIR, or give --dry-run");
    const std::vector<bench::Case> cases = cases_.chosen(false);
    for (const bench::Case& shape : cases) {
      require(!shape.is_backward(), "tune is for the forward pass; race the schedules of {} with bench --schedule",
              shape.full_name());
      bench::check_case(shape);
    }
    bench::Workload workload(device_from_flag(device_), cases, layout_from_flag(layout_));
    int failures = 0;
    for (const bench::Case& shape : cases) failures += tune(workload, shape);
    return failures == 0 ? Status::done : Status::failed;
  }

 private:
  /// One burst each picks the finalists, which then race the table's schedule. Returns how many failed.
  int tune(bench::Workload& workload, const bench::Case& shape) const {
    const bench::Inputs inputs = workload.inputs(shape).front();
    const api::AttentionTask task =
        api::task_of(inputs.q, inputs.k, inputs.v, workload.out(shape), workload.options(shape));
    std::vector<std::string> candidates = candidates_for(task, workload.device());
    if (most_ && *most_ < std::ssize(candidates)) candidates.resize(*most_);
    fmt::print("{} on {}: trying {} schedules\n", bench::describe(shape), workload.device().name(), candidates.size());
    std::fflush(stdout);

    std::vector<Outcome> outcomes = bench::race_schedules(workload, shape, candidates, 1);
    int failures = rank(outcomes);
    fmt::print("  {} fit and are right\n", outcomes.size());
    std::vector<std::string> last;
    for (const Outcome& outcome : outcomes) {
      if (last.size() < finalists || outcome.amendment == candidates.front()) last.push_back(outcome.amendment);
    }
    outcomes = bench::race_schedules(workload, shape, last, bench::default_rounds);
    failures += rank(outcomes);
    if (outcomes.empty()) fail<Error>("no schedule fits and is right");
    for (const Outcome& outcome : outcomes) {
      fmt::print("  {:>14}  {}{}\n", bench::rate_text(shape.operations() / outcome.seconds), outcome.amendment,
                 outcome.amendment == candidates.front() ? " (the table's)" : "");
    }
    if (dry_run_) return failures;
    api::store_schedule(task, workload.device(), kernels::amend(kernels::AttentionSchedule{}, outcomes[0].amendment),
                        bench::describe(shape));
    fmt::print("  the first is stored in {}\n", runtime::tuning_path());
    return failures;
  }

  CaseFlags cases_;
  std::string layout_ = "bshd";
  std::string device_ = "best";
  std::optional<std::int64_t> most_;
  bool dry_run_ = false;
};

}  // namespace

std::unique_ptr<Command> tune_command() { return std::make_unique<TuneCommand>(); }

}  // namespace warpkiln::cli
