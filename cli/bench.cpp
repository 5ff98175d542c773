#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "cli/bench/backward_race.h"
#include "cli/bench/cases.h"
#include "cli/bench/latency.h"
#include "cli/bench/matmul_race.h"
#include "cli/bench/throughput.h"
#include "cli/bench/timing.h"
#include "cli/case_flags.h"
#include "cli/common_flags.h"
#include "kernels/attention/schedule.h"
#include "kernels/matmul/matmul.h"
#include "support/error.h"

namespace warpkiln::cli {
namespace {

using bench::Case;

class BenchCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    cases_.declare(flags);
    matmul_shape_.declare(flags);
    flags.add("--list", list_, "List the cases, and run none");
    add_layout_flag(flags, layout_);
    add_device_flag(flags, device_);
    flags.add("--schedule", amendments_,
              "Race these: each is \"default\", or fields that amend it, as \"keys=80 ping_pong=0\"");
    flags.add("--backward", backward_, "Time the gradients of q, k and v, as the suite of that name does");
    flags.add("--rounds", rounds_, "The bursts to take the median of");
    flags.add("--latency", latency_,
              "Time the first call, the first from the disk cache, and the host's part of a warm one");
  }

  Status run() override {
    require(rounds_ >= 1 && rounds_ <= 1000, "--rounds must be from 1 to 1000, but is {}", rounds_);
    require(!latency_ || amendments_.empty(), "--latency times the default schedule, and so takes no --schedule");
    if (const auto matmuls = cases_.chosen_matmuls(matmul_shape_); !matmuls.empty()) return run_matmuls(matmuls);
    std::vector<Case> cases = cases_.chosen(list_);
    if (list_) {
      for (const Case& shape : cases) fmt::print("{:<36}{}\n", shape.full_name(), bench::describe(shape));
      return Status::done;
    }
    if (backward_) {
      for (Case& shape : cases) shape.suite = "backward";
    }
    drop_unsupported(cases);
    if (std::ranges::any_of(cases, &Case::is_backward)) return run_backward(cases);
    const std::vector<std::string> amendments = checked_amendments<kernels::AttentionSchedule>();

    bool succeeded = true;
    if (latency_) {
      for (const Case& shape : cases) succeeded &= bench::report_latency(device_, shape, layout_from_flag(layout_));
    } else {
      bench::Workload workload(device_from_flag(device_), cases, layout_from_flag(layout_));
      succeeded = bench::report_throughput(workload, cases, amendments, static_cast<int>(rounds_));
    }
    return succeeded ? Status::done : Status::failed;
  }

 private:
  [[nodiscard]] Status run_backward(const std::vector<Case>& cases) const {
    require(std::ranges::all_of(cases, &Case::is_backward),
            "the backward suite has schedules of its own, and so runs apart from the others");
    require(!latency_, "--latency is for the forward pass, not for the backward");
    const bool right = bench::report_backward(device_from_flag(device_), cases, layout_from_flag(layout_), amendments(),
                                              static_cast<int>(rounds_));
    return right ? Status::done : Status::failed;
  }

  [[nodiscard]] Status run_matmuls(const std::vector<bench::MatmulCase>& cases) const {
    require(!latency_, "--latency is for attention, not for the matmul");
    require(!backward_, "--backward is for attention, not for the matmul");
    const std::vector<std::string> amendments = checked_amendments<kernels::MatmulSchedule>();
    if (list_) {
      for (const bench::MatmulCase& shape : cases) fmt::print("{:<36}{}\n", shape.name, bench::describe(shape));
      return Status::done;
    }
    const bool right = bench::report_matmuls(device_from_flag(device_), cases, amendments, static_cast<int>(rounds_));
    return right ? Status::done : Status::failed;
  }

  /// The default is an empty one.
  [[nodiscard]] std::vector<std::string> amendments() const {
    std::vector<std::string> given = amendments_;
    if (given.empty()) given.emplace_back();
    std::ranges::replace(given, std::string("default"), std::string());
    return given;
  }

  template <typename Schedule>
  [[nodiscard]] std::vector<std::string> checked_amendments() const {
    for (const std::string& amendment : amendments()) kernels::amend(Schedule{}, amendment);
    return amendments();
  }

  static void drop_unsupported(std::vector<Case>& cases) {
    std::erase_if(cases, [](const Case& shape) {
      try {
        bench::check_case(shape);
        return false;
      } catch (const ArgumentError& error) {
        fmt::print(stderr, "warpkiln: skipping {}: {}\n", shape.full_name(), error.what());
        return true;
      }
    });
    require(!cases.empty(), "there is no case that can be run");
  }

  CaseFlags cases_;
  bench::MatmulShapeFlags matmul_shape_;
  bool list_ = false;
  std::string layout_ = "bshd";
  std::string device_ = "best";
  std::vector<std::string> amendments_;
  std::int64_t rounds_ = bench::default_rounds;
  bool latency_ = false;
  bool backward_ = false;
};

}  // namespace

std::unique_ptr<Command> bench_command() { return std::make_unique<BenchCommand>(); }

}  // namespace warpkiln::cli
