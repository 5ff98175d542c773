#include <fmt/core.h>

#include <cstdio>

#include "cli/bench/cases.h"
#include "cli/bench/latency.h"
#include "cli/bench/throughput.h"
#include "cli/bench/timing.h"
#include "cli/common_flags.h"
#include "cli/files/disk.h"
#include "kernels/attention_schedule.h"
#include "numeric/dtype.h"
#include "support/error.h"

namespace warpkiln::cli {
namespace {

using bench::Case;

/// A case that is given by flags.
struct ShapeFlags {
  std::optional<std::int64_t> batch, seq_q, seq_k, heads, kv_heads, dim, dim_v;
  bool causal = false;

  void declare(Flags& flags) {
    flags.add("--batch", batch, "With no case named, a shape of your own: 1 by default");
    flags.add("--seq,--seq-q", seq_q, "1024 by default");
    flags.add("--seq-k", seq_k, "By default --seq-q");
    flags.add("--heads", heads, "8 by default");
    flags.add("--kv-heads", kv_heads, "By default --heads");
    flags.add("--dim", dim, "128 by default");
    flags.add("--dim-v", dim_v, "By default --dim");
    flags.add("--causal", causal, "Each query sees the keys up to its own position");
  }

  [[nodiscard]] bool any() const { return batch || seq_q || seq_k || heads || kv_heads || dim || dim_v || causal; }

  [[nodiscard]] Case to_case() const {
    Case shape{.suite = "shape",
               .batch = batch.value_or(1),
               .seq_q = seq_q.value_or(1024),
               .heads = heads.value_or(8),
               .dim = dim.value_or(128),
               .causal = causal};
    shape.seq_k = seq_k.value_or(shape.seq_q);
    shape.kv_heads = kv_heads.value_or(shape.heads);
    shape.dim_v = dim_v.value_or(shape.dim);
    shape.name = fmt::format("d{}-s{}-{}", shape.dim, shape.seq_k, causal ? "causal" : "none");
    return shape;
  }
};

void list(const std::vector<Case>& cases) {
  for (const Case& each : cases) {
    fmt::print("{:<36}{:<5} batch {}, {} x {}, heads {}/{}, dim {}/{}{}{}{}\n", each.full_name(),
               numeric::name(each.dtype), each.batch, each.seq_q, each.seq_k, each.heads, each.kv_heads, each.dim,
               each.dim_v, each.causal ? ", causal" : "", each.options.empty() ? "" : ", ", each.options);
  }
}

class BenchCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add("names,--suite", patterns_, "Suites or cases, as prefill, d128-s4k-none or 'prefill/d64-*'");
    flags.add("--cases", cases_path_, "A CSV file of cases, in place of the built-in ones");
    flags.add("--list", list_, "List the cases, and run none");
    shape_.declare(flags);
    flags.add("--dtype", dtype_, "Replaces each case's type");
    add_layout_flag(flags, layout_);
    add_device_flag(flags, device_);
    flags.add("--schedule", amendments_,
              "Race these: each is \"default\", or fields that amend it, as \"keys=80 ping_pong=0\"");
    flags.add("--rounds", rounds_, "The bursts to take the median of");
    flags.add("--latency", latency_,
              "Time the first call, the first from the disk cache, and the host's part of a warm one");
    refuse_unsupported_attention_options(flags);
  }

  Status run() override {
    require(rounds_ >= 1 && rounds_ <= 1000, "--rounds must be from 1 to 1000, but is {}", rounds_);
    require(!latency_ || amendments_.empty(), "--latency times the default schedule, and so takes no --schedule");
    const std::vector<std::string> amendments = checked_amendments();
    std::vector<Case> cases = chosen_cases();
    if (list_) {
      list(cases);
      return Status::done;
    }
    drop_unsupported(cases);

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
  [[nodiscard]] std::vector<std::string> checked_amendments() const {
    std::vector<std::string> amendments = amendments_;
    if (amendments.empty()) amendments.emplace_back();
    for (std::string& amendment : amendments) {
      if (amendment == "default") amendment.clear();
      kernels::amend({}, amendment);
    }
    return amendments;
  }

  [[nodiscard]] std::vector<Case> known_cases() const {
    if (!cases_path_) return bench::parse_cases(bench::built_in_cases());
    return files::parse_file(*cases_path_, bench::parse_cases);
  }

  [[nodiscard]] std::vector<Case> chosen_cases() const {
    const bool from_table = !patterns_.empty() || cases_path_ || list_;
    require(!from_table || !shape_.any(), "a case has its own shape, so give cases or shape flags, but not both");
    std::vector<Case> cases = from_table ? known_cases() : std::vector{shape_.to_case()};
    if (!patterns_.empty()) cases = bench::select_cases(cases, patterns_);
    if (dtype_) {
      for (Case& shape : cases) shape.dtype = dtype_from_flag("--dtype", *dtype_);
    }
    return cases;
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

  std::vector<std::string> patterns_;
  std::optional<std::string> cases_path_;
  bool list_ = false;
  ShapeFlags shape_;
  std::optional<std::string> dtype_;
  std::string layout_ = "bshd";
  std::string device_ = "best";
  std::vector<std::string> amendments_;
  std::int64_t rounds_ = bench::default_rounds;
  bool latency_ = false;
};

}  // namespace

std::unique_ptr<Command> bench_command() { return std::make_unique<BenchCommand>(); }

}  // namespace warpkiln::cli
