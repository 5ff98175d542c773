#include "cli/bench/throughput.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <optional>

#include "api/attention/attention.h"
#include "api/host_functions.h"
#include "cli/bench/timing.h"
#include "numeric/dtype.h"
#include "reference/accuracy.h"
#include "runtime/thread_pool.h"
#include "support/error.h"
#include "support/integers.h"
#include "target/vulkan.h"

namespace warpkiln::bench {
namespace {

constexpr int checked_queries = 48;

/// One case under one amendment.
struct Variant {
  std::string amendment;
  std::optional<api::AttentionPlan> plan;
  const Variant* twin = nullptr;  ///< An earlier variant with the same kernel.
  std::string failure;
  bool fits = true;
  double seconds = 0;
};

struct Contest {
  const Case* shape = nullptr;
  std::optional<reference::Expected> expected;
  std::vector<Variant> variants;
  double operations = 0;
};

/// Runs one step of a variant unless an earlier one failed.
template <typename Step>
void attempt(Variant& variant, const Step& step) {
  if (!variant.failure.empty()) return;
  try {
    step();
  } catch (const std::exception& error) {
    variant.failure = error.what();
    variant.fits = dynamic_cast<const ArgumentError*>(&error) == nullptr;
  }
}

/// Compiles each distinct kernel and works out each case's right answers, on every core.
void prepare(const Workload& workload, std::vector<Contest>& contests) {
  std::vector<std::function<void()>> jobs;
  std::vector<const Variant*> distinct;
  for (Contest& contest : contests) {
    const Inputs inputs = workload.inputs(*contest.shape).front();
    const AttentionOptions options = workload.options(*contest.shape);
    contest.operations = contest.shape->operations();
    for (Variant& variant : contest.variants) {
      attempt(variant, [&] {
        const api::AttentionPlan& plan = variant.plan.emplace(workload.device(), inputs.q, inputs.k, inputs.v,
                                                              workload.out(*contest.shape), options, variant.amendment);
        for (const Variant* other : distinct) {
          if (other->plan->problem() == plan.problem() && other->plan->schedule() == plan.schedule())
            variant.twin = other;
        }
        if (variant.twin != nullptr) return;
        distinct.push_back(&variant);
        jobs.emplace_back([&variant] { attempt(variant, [&] { variant.plan->load(); }); });
      });
    }
  }
  for (Contest& contest : contests) {
    jobs.emplace_back([&workload, &contest] {
      const Inputs host = workload.host_inputs(*contest.shape);
      const AttentionOptions options = workload.host_options(*contest.shape);
      contest.expected.emplace(host.q, host.k, host.v, options,
                               reference::sample_queries(host.q, options, checked_queries),
                               api::host_functions(options));
    });
  }
  runtime::parallel_for(length(jobs), runtime::default_thread_count(), [&](int index) { jobs[index](); });
  for (Contest& contest : contests) {
    for (Variant& variant : contest.variants) {
      if (variant.twin == nullptr) continue;
      variant.failure = variant.twin->failure;
      variant.fits = variant.twin->fits;
    }
  }
}

/// A GPU kernel that deadlocks cannot be stopped, so all that is left is to name it and leave.
void wait_or_give_up(runtime::Device& device, const Contest& contest, const Variant& variant) {
  // A Vulkan driver for CPUs is far slower, and compiles at the first launch.
  const target::VulkanAbilities* vulkan = device.target().vulkan;
  if (device.uses_host_memory() || (vulkan != nullptr && vulkan->is_software)) return;
  constexpr double slowest_operations_per_second = 1e12;
  const std::chrono::duration<double> patience(5 + contest.operations / slowest_operations_per_second);
  std::future<void> finished = std::async(std::launch::async, [&] { device.synchronize(nullptr); });
  if (finished.wait_for(patience) == std::future_status::ready) return finished.get();
  fmt::print(stderr, "warpkiln: {} has not finished after {:.0f} s, with {}\n", contest.shape->full_name(),
             patience.count(), kernels::describe(variant.plan->schedule()));
  std::_Exit(1);
}

void check(Workload& workload, const Contest& contest, const Variant& variant) {
  workload.poison_out(*contest.shape);
  variant.plan->launch(nullptr);
  wait_or_give_up(workload.device(), contest, variant);
  const reference::Accuracy accuracy =
      contest.expected->compare(workload.fetch_out(*contest.shape), workload.host_options(*contest.shape));
  if (!accuracy.within_bounds) fail<Error>("error against fp64: {}", reference::describe(accuracy));
}

void check_and_race(Workload& workload, Contest& contest, int rounds) {
  const std::vector<Inputs> sets = workload.inputs(*contest.shape);
  const Tensor out = workload.out(*contest.shape);
  const AttentionOptions options = workload.options(*contest.shape);
  std::size_t turn = 0;
  std::vector<Variant*> runners;
  std::vector<std::function<void()>> calls;
  for (Variant& variant : contest.variants) {
    attempt(variant, [&] { check(workload, contest, variant); });
    if (!variant.failure.empty()) continue;
    runners.push_back(&variant);
    calls.emplace_back([&] {
      const Inputs& inputs = sets[turn++ % sets.size()];
      api::attention(inputs.q, inputs.k, inputs.v, out, options, variant.amendment);
    });
  }
  try {
    const std::vector<double> seconds = race(workload.device(), calls, rounds);
    for (std::size_t index = 0; index < runners.size(); ++index) runners[index]->seconds = seconds[index];
  } catch (const DeviceError& error) {
    for (Variant* runner : runners) runner->failure = error.what();
  }
}

/// Rates in columns, one for each amendment.
class Table {
 public:
  Table(const runtime::Device& device, const std::vector<std::string>& amendments)
      : unit_(device.uses_host_memory() ? 1e9 : 1e12), log_rates_(amendments.size()) {
    print_legend(amendments);
    std::string heading = fmt::format("{:<{}}", unit_ == 1e9 ? "GFLOP/s" : "TFLOP/s", label_width);
    for (std::size_t column = 0; column < amendments.size(); ++column) {
      heading += fmt::format("{:>8} ", fmt::format("[{}]", column));
    }
    fmt::print("{} fastest\n", heading);
  }

  void add(const Contest& contest) {
    const Variant* best = nullptr;
    for (const Variant& variant : contest.variants) {
      if (variant.failure.empty() && (best == nullptr || variant.seconds < best->seconds)) best = &variant;
    }
    const std::string label = fmt::format("{} {}", contest.shape->full_name(), numeric::name(contest.shape->dtype));
    std::string line = fmt::format("{:<{}}", label, label_width);
    std::string notes;
    for (std::size_t column = 0; column < contest.variants.size(); ++column) {
      const Variant& variant = contest.variants[column];
      if (variant.failure.empty()) {
        const double rate = contest.operations / variant.seconds / unit_;
        log_rates_[column].push_back(std::log(rate));
        line += cell(rate) + (&variant == best && contest.variants.size() > 1 ? "*" : " ");
      } else {
        line += "  failed ";
        notes += note(column, variant.failure);
      }
    }
    ++rows_;
    if (best != nullptr) line += " " + time_text(best->seconds);
    if (best != nullptr && contest.shape->is_decoding())
      line += fmt::format(", {:.1f} GB/s", contest.shape->cache_bytes() / best->seconds / 1e9);
    fmt::print("{}\n{}", line, notes);
    std::fflush(stdout);
  }

  /// A column with a failure has no mean, since it could not be compared with the others.
  void finish() const {
    if (rows_ < 2) return;
    std::string line = fmt::format("{:<{}}", "geometric mean", label_width);
    for (const std::vector<double>& logs : log_rates_) {
      double sum = 0;
      for (const double log : logs) sum += log;
      line += logs.size() == rows_ ? cell(std::exp(sum / static_cast<double>(rows_))) + " " : "       - ";
    }
    fmt::print("{}\n", line);
  }

 private:
  static constexpr int label_width = 38;

  static std::string cell(double rate) { return fmt::format("{:8.{}f}", rate, rate < 10 ? 3 : 1); }

  /// The start of a failure's first line, once. `warpkiln compile` shows all of a compiler's complaint.
  std::string note(std::size_t column, const std::string& failure) {
    std::string text = fmt::format("    [{}] {:.300}\n", column, failure.substr(0, failure.find('\n')));
    if (std::find(noted_.begin(), noted_.end(), text) != noted_.end()) return {};
    return noted_.emplace_back(std::move(text));
  }

  double unit_;
  std::vector<std::vector<double>> log_rates_;
  std::size_t rows_ = 0;
  std::vector<std::string> noted_;
};

}  // namespace

std::vector<Outcome> race_schedules(Workload& workload, const Case& shape, const std::vector<std::string>& amendments,
                                    int rounds) {
  std::vector<Contest> contests{{.shape = &shape}};
  for (const std::string& amendment : amendments) contests[0].variants.push_back({.amendment = amendment});
  prepare(workload, contests);
  check_and_race(workload, contests[0], rounds);
  std::vector<Outcome> outcomes;
  for (const Variant& variant : contests[0].variants) {
    outcomes.push_back({variant.amendment, variant.failure, variant.fits, variant.seconds});
  }
  return outcomes;
}

bool report_throughput(Workload& workload, const std::vector<Case>& cases, const std::vector<std::string>& amendments,
                       int rounds) {
  std::vector<Contest> contests;
  for (const Case& shape : cases) {
    Contest& contest = contests.emplace_back(Contest{.shape = &shape});
    for (const std::string& amendment : amendments) contest.variants.push_back({.amendment = amendment});
  }
  const double seconds = seconds_of([&] { prepare(workload, contests); });
  fmt::print("{} ({}); kernels and answers ready in {}\n", workload.device().name(), workload.device().description(),
             time_text(seconds));

  Table table(workload.device(), amendments);
  std::fflush(stdout);
  bool all_right = true;
  for (Contest& contest : contests) {
    check_and_race(workload, contest, rounds);
    table.add(contest);
    for (const Variant& variant : contest.variants) all_right = all_right && variant.failure.empty();
  }
  table.finish();
  return all_right;
}

}  // namespace warpkiln::bench
