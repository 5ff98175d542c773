#include "runtime/compile.h"

#include <fmt/core.h>

#include <cstdio>

#include "api/attention_checks.h"
#include "api/tensor_checks.h"
#include "cli/common_flags.h"
#include "emit/emit.h"
#include "ir/text.h"
#include "kernels/attention.h"

namespace warpkiln::cli {
namespace {

class CompileCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add("kernel", kernel_, "What to compile", {.required = true, .choices = {"attention"}});
    flags.add("--target", target_, "What to compile for", {.required = true, .choices = target::names()});
    flags.add("--emit", emit_, "The stage to show; for binary, the compiler's report is printed",
              {.choices = {"tile", "async", "lane", "source", "binary"}});
    flags.add("-o,--output", output_, "A file to write, in place of the standard output");
    flags.add("--dtype", dtype_, "f32, f16 or bf16");
    flags.add("--out-dtype", out_dtype_, "By default --dtype");
    flags.add("--dim", dim_, "Of a head of q and k");
    flags.add("--dim-v", dim_v_, "Of a head of v; by default --dim");
    flags.add("--causal", causal_, "Each query sees the keys up to its own position");
    flags.add("--unaligned", unaligned_, "For any strides and addresses");
    flags.add("--seq-q", seq_q_, "Lengths are not compiled in, but help to choose the schedule");
    flags.add("--seq-k", seq_k_, "By default --seq-q");
    flags.add("--schedule", amendment_, "Fields that replace those of the chosen schedule, as \"keys=80 ping_pong=0\"");
    flags.add("--explain", explain_, "Print the schedule, and why it was chosen");
    pass_flags_.declare(flags);
    refuse_unsupported_attention_options(flags);
  }

  Status run() override {
    const target::Target& target = target::named(target_);
    const passes::RunOptions options = pass_flags_.options(target);
    const kernels::AttentionProblem problem = make_problem();
    ir::Kernel kernel = kernels::attention_kernel(problem, make_schedule(problem, target));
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

  [[nodiscard]] kernels::AttentionProblem make_problem() const {
    const DType dtype = dtype_from_flag("--dtype", dtype_);
    const DType out_dtype = out_dtype_ ? dtype_from_flag("--out-dtype", *out_dtype_) : dtype;
    const std::int64_t dim_v = dim_v_.value_or(dim_);
    api::check_attention_variant(dtype, out_dtype, dim_, dim_v);
    const bool whole_rows = api::is_aligned_size(dim_, dtype) && api::is_aligned_size(dim_v, dtype) &&
                            api::is_aligned_size(dim_v, out_dtype);
    return {.dtype = dtype,
            .out_dtype = out_dtype,
            .dim = static_cast<int>(dim_),
            .dim_v = static_cast<int>(dim_v),
            .causal = causal_,
            .aligned = whole_rows && !unaligned_};
  }

  [[nodiscard]] kernels::AttentionSchedule make_schedule(const kernels::AttentionProblem& problem,
                                                         const target::Target& target) const {
    const std::int64_t seq_k = seq_k_.value_or(seq_q_);
    api::check_length("--seq-q", seq_q_);
    api::check_length("--seq-k", seq_k);
    const kernels::ScheduleChoice choice = kernels::choose_schedule(problem, target, seq_q_, seq_k);
    const kernels::AttentionSchedule schedule = kernels::amend(choice.schedule, amendment_);
    if (explain_) {
      fmt::print(stderr, "schedule: {}\nbecause:  {}{}\n", kernels::describe(schedule), choice.reason,
                 amendment_.empty() ? "" : "; then amended by --schedule");
    }
    return schedule;
  }

  std::string kernel_;
  std::string target_;
  std::string emit_ = "source";
  std::string output_;
  std::string dtype_ = "bf16";
  std::optional<std::string> out_dtype_;
  std::int64_t dim_ = 128;
  std::optional<std::int64_t> dim_v_;
  std::int64_t seq_q_ = 4096;
  std::optional<std::int64_t> seq_k_;
  std::string amendment_;
  bool causal_ = false;
  bool unaligned_ = false;
  bool explain_ = false;
  PassFlags pass_flags_;
};

}  // namespace

std::unique_ptr<Command> compile_command() { return std::make_unique<CompileCommand>(); }

}  // namespace warpkiln::cli
