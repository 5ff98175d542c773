#include "runtime/compile.h"

#include <fmt/core.h>

#include <cstdio>
#include <map>

#include "api/attention/backward_call.h"
#include "api/attention/tuning.h"
#include "api/matmul/matmul.h"
#include "cli/variant_flags.h"
#include "emit/emit.h"
#include "ir/text.h"
#include "kernels/attention/attention.h"
#include "kernels/backward/sweep.h"
#include "support/error.h"

namespace warpkiln::cli {
namespace {

class CompileCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    std::vector<std::string> targets = target::names();
    targets.emplace_back("vulkan");
    flags.add("--target", target_, "What to compile for; vulkan is this machine's vulkan:0",
              {.required = true, .choices = targets});
    flags.add("--emit", emit_, "The stage to show; for binary, the compiler's report is printed",
              {.choices = {"tile", "async", "lane", "source", "binary"}});
    flags.add("-o,--output", output_, "A file to write, in place of the standard output");
    variant_.declare(flags);
    flags.add("--gradient", gradient_, "Show the sweep of the backward pass that gives this",
              {.choices = {"q", "k", "v", "kv", "qkv", "bias"}});
    flags.add("--block-map", block_map_, "Show the kernel that maps the mask, which runs first");
    flags.add("--merge", merge_, "Show the kernel that merges split keys, which runs last");
    flags.add("--part", part_,
              "Of a matmul: which of a call's kernels to show, from 0; by default the first with a dot");
    flags.add("--schedule", amendment_, "Fields that replace those of the chosen schedule, as \"keys=80 ping_pong=0\"");
    flags.add("--explain", explain_, "Print the schedule, and why it was chosen");
    pass_flags_.declare(flags);
  }

  Status run() override {
    const target::Target& target =
        target_ == "vulkan" ? runtime::device_named(target_).target() : target::named(target_);
    const passes::RunOptions options = pass_flags_.options(target);
    ir::Kernel kernel = variant_.is_matmul() ? matmul_kernel(target) : attention_kernel(target);
    passes::lower(kernel, target, level(), options);
    pass_flags_.report_total();

    if (emit_ == "binary") {
      const runtime::Binary binary = runtime::compile(emit::source(kernel, target), target);
      if (!output_.empty()) write_text(output_, binary.bytes);
      fmt::print(output_ == "-" ? stderr : stdout, "{}{} bytes for {}\n", binary.log, binary.bytes.size(), target.name);
    } else {
      write_text(output_, emit_ == "source" ? emit::source(kernel, target) : ir::print(kernel));
    }
    return Status::done;
  }

 private:
  [[nodiscard]] ir::Level level() const {
    if (emit_ == "tile") return ir::Level::tile;
    return emit_ == "async" ? ir::Level::async : ir::Level::lane;
  }

  [[nodiscard]] ir::Kernel attention_kernel(const target::Target& target) const {
    require(!part_, "--part is for the matmul, not for attention");
    const AttentionCall call = variant_.attention_call();
    require(!block_map_ || call.options.mask, "--block-map shows the kernel that maps a mask, and so needs --mask");
    const api::AttentionTask task = api::task_of(call.q, call.k, call.v, call.out, call.options);
    if (!gradient_.empty()) return sweep_kernel(task.problem, target);
    const kernels::AttentionSchedule schedule = amended(api::schedule_for(task, target));
    require(!merge_ || schedule.split_keys, "--merge shows the kernel that merges split keys, and so needs --splits");
    if (merge_) return kernels::merge_parts_kernel(task.problem, schedule);
    return (block_map_ ? kernels::block_map_kernel : kernels::attention_kernel)(task.problem, schedule);
  }

  [[nodiscard]] ir::Kernel sweep_kernel(const kernels::AttentionProblem& problem, const target::Target& target) const {
    using kernels::Gradient;
    const std::map<std::string, Gradient> gradients{{"q", Gradient::q},           {"k", Gradient::k},
                                                    {"v", Gradient::v},           {"kv", Gradient::k_and_v},
                                                    {"qkv", Gradient::q_k_and_v}, {"bias", Gradient::bias}};
    api::check_backward_dtype(problem.kv_dtype());
    require(!problem.kv_lengths && !problem.page_table && !merge_,
            "--gradient takes no --kv-lengths, --page-size or --merge");
    require(!problem.v_column_major, "--gradient takes a column-major v as --unaligned");
    require(gradient_ != "bias" || (problem.bias && !block_map_),
            "--gradient bias needs --bias, and has no --block-map");
    require(gradient_ != "qkv" || kernels::can_sweep_once(problem, target),
            "one sweep cannot give all three gradients of this variant; use --gradient q and --gradient kv");
    kernels::Sweep sweep = kernels::sweep_for(gradients.at(gradient_), problem, problem.out_dtype);
    sweep.schedule = amended(kernels::choose_schedule(sweep, target));
    return block_map_ ? kernels::sweep_map_kernel(sweep) : kernels::sweep_kernel(sweep);
  }

  [[nodiscard]] ir::Kernel matmul_kernel(const target::Target& target) const {
    require(gradient_.empty(), "--gradient is for attention, not for the matmul");
    const bench::MatmulCall call = variant_.matmul_call();
    const auto [problem, operands, workspace] = api::task_of(call.x, call.weights, call.scales, call.out, call.options);

    constexpr int cores = 132;  // An H100's.
    const kernels::MatmulSchedule schedule =
        amended(kernels::choose_schedule(problem, target, operands.lengths(), cores));
    std::vector<kernels::MatmulProgram> programs;
    kernels::for_each_launch(problem, schedule, target, operands.lengths(), cores,
                             [&](const kernels::MatmulLaunch& launch) { programs.push_back(launch.program); });
    const std::int64_t part = part_.value_or(schedule.survey || schedule.widen_first ? 1 : 0);
    require(part >= 0 && part < std::ssize(programs), "--part must be from 0 to {} for this call, but is {}",
            programs.size() - 1, part);
    return kernels::matmul_kernel(programs[part]);
  }

  template <typename Choice>
  [[nodiscard]] decltype(Choice::schedule) amended(const Choice& choice) const {
    const auto schedule = kernels::amend(choice.schedule, amendment_);
    if (explain_) {
      fmt::print(stderr, "schedule: {}\nbecause:  {}{}\n", kernels::describe(schedule), choice.reason,
                 amendment_.empty() ? "" : "; then amended by --schedule");
    }
    return schedule;
  }

  std::string target_;
  std::string emit_ = "source";
  std::string output_;
  VariantFlags variant_;
  std::string amendment_;
  std::string gradient_;
  bool block_map_ = false;
  bool merge_ = false;
  bool explain_ = false;
  std::optional<std::int64_t> part_;
  PassFlags pass_flags_;
};

}  // namespace

std::unique_ptr<Command> compile_command() { return std::make_unique<CompileCommand>(); }

}  // namespace warpkiln::cli
