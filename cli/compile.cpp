#include "runtime/compile.h"

#include <fmt/core.h>

#include <cstdio>

#include "api/attention_checks.h"
#include "api/attention_tuning.h"
#include "api/matmul.h"
#include "api/tensor_checks.h"
#include "cli/bench/matmul_cases.h"
#include "cli/common_flags.h"
#include "emit/emit.h"
#include "ir/text.h"
#include "kernels/attention.h"
#include "support/error.h"

namespace warpkiln::cli {
namespace {

class CompileCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add("kernel", kernel_, "What to compile", {.required = true, .choices = {"attention", "matmul"}});
    std::vector<std::string> targets = target::names();
    targets.emplace_back("vulkan");
    flags.add("--target", target_, "What to compile for; vulkan is this machine's vulkan:0",
              {.required = true, .choices = targets});
    flags.add("--emit", emit_, "The stage to show; for binary, the compiler's report is printed",
              {.choices = {"tile", "async", "lane", "source", "binary"}});
    flags.add("-o,--output", output_, "A file to write, in place of the standard output");
    flags.add("--dtype", dtype_, "f32, f16, bf16, e4m3 or e5m2; by default bf16, and for the matmul e4m3");
    flags.add("--out-dtype", out_dtype_, "By default --dtype, or bf16 for fp8");
    flags.add("--dim", dim_, "Of a head of q and k");
    flags.add("--dim-v", dim_v_, "Of a head of v; by default --dim");
    option_flags_.declare(flags);
    flags.add("--bias", bias_, "With a bias of the inputs' type, or of bf16 for fp8");
    flags.add("--mask", mask_, "With a boolean mask");
    flags.add("--block-map", block_map_, "Show the kernel that maps the mask, which runs first");
    flags.add("--alibi-slopes,--alibi", alibi_slopes_, "With ALiBi");
    flags.add("--sink-logits", sink_logits_, "With sink logits");
    flags.add("--scales,--q-scale,--k-scale,--v-scale", scales_, "With arrays for the scales of fp8 inputs");
    flags.add("--q-offsets", q_offsets_, "With an array for q_offset");
    flags.add("--ragged,--cu-seqlens-q,--cu-seqlens-k", ragged_, "For a ragged batch");
    flags.add("--v-column-major", v_column_major_, "With the keys as v's innermost axis");
    flags.add("--unaligned", unaligned_, "For any strides and addresses");
    flags.add("--seq-q", seq_q_, "Lengths are not compiled in, but help to choose the schedule");
    flags.add("--seq-k", seq_k_, "By default --seq-q");
    matmul_shape_.declare(flags);
    flags.add("--x-scale", x_scale_, "Of a matmul: with an array for x_scale");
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
    ir::Kernel kernel = kernel_ == "matmul" ? matmul_kernel(target) : attention_kernel(target);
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
    require(!matmul_shape_.any_given() && !x_scale_ && !part_,
            "--m, --n, --k, --experts, --x-scale and --part are for the matmul, not for attention");
    require(!block_map_ || mask_, "--block-map shows the kernel that maps a mask, and so needs --mask");
    const api::AttentionTask task = make_task();
    const auto build = block_map_ ? kernels::block_map_kernel : kernels::attention_kernel;
    return build(task.problem, amended(api::schedule_for(task, target)));
  }

  [[nodiscard]] ir::Kernel matmul_kernel(const target::Target& target) const {
    bench::MatmulCase shape = matmul_shape_.shape();
    if (dtype_) shape.dtype = dtype_from_flag("--dtype", *dtype_);
    if (out_dtype_) shape.out_dtype = dtype_from_flag("--out-dtype", *out_dtype_);
    shape.bias = bias_;
    shape.x_scale = x_scale_;
    bench::MatmulCall call = shape.call();
    if (unaligned_) call.x.strides[1] = 2;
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

  /// That of a call on dense tensors, which need no data for this.
  [[nodiscard]] api::AttentionTask make_task() const {
    const DType dtype = dtype_from_flag("--dtype", dtype_.value_or("bf16"));
    const DType out_dtype = out_dtype_ ? dtype_from_flag("--out-dtype", *out_dtype_) : api::usual_out_dtype(dtype);
    const std::int64_t dim_v = dim_v_.value_or(dim_);
    const std::int64_t seq_k = seq_k_.value_or(seq_q_);
    api::check_attention_variant(dtype, out_dtype, dim_, dim_v);
    api::check_length("--seq-q", seq_q_);
    api::check_length("--seq-k", seq_k);

    AttentionOptions options = option_flags_.options();
    const auto array = [](DType type, std::int64_t size) { return Tensor::dense(nullptr, type, {size}); };
    if (bias_) options.bias = Tensor::dense(nullptr, api::usual_out_dtype(dtype), {seq_q_, seq_k});
    if (mask_) options.mask = Tensor::dense(nullptr, DType::boolean, {seq_q_, seq_k});
    if (alibi_slopes_) options.alibi_slopes = array(DType::f32, 1);
    if (sink_logits_) options.sink_logits = array(DType::f32, 1);
    require(!scales_ || numeric::is_fp8(dtype), "--scales is for e4m3 and e5m2, but --dtype is {}",
            numeric::name(dtype));
    if (scales_) options.q_scale = options.k_scale = options.v_scale = array(DType::f32, 1);
    if (q_offsets_) options.q_offset = array(DType::i32, 1);
    if (ragged_) options.cu_seqlens_q = options.cu_seqlens_k = array(DType::i32, 2);

    const int rank = ragged_ ? 3 : 4;
    const auto rows = [&](DType type, std::int64_t length, std::int64_t dim) {
      return api::with_rank(Tensor::dense(nullptr, type, {length, 1, dim}), rank);
    };
    Tensor v = rows(dtype, seq_k, dim_v);
    if (v_column_major_) {
      v.strides[rank - 3] = 1;
      v.strides[rank - 1] = seq_k;
    }
    Tensor q = rows(dtype, seq_q_, dim_);
    if (unaligned_) q.strides[rank - 1] = 2;
    return api::task_of(q, rows(dtype, seq_k, dim_), v, rows(out_dtype, seq_q_, dim_v), options);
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

  std::string kernel_;
  std::string target_;
  std::string emit_ = "source";
  std::string output_;
  std::optional<std::string> dtype_;
  std::optional<std::string> out_dtype_;
  std::int64_t dim_ = 128;
  std::optional<std::int64_t> dim_v_;
  std::int64_t seq_q_ = 4096;
  std::optional<std::int64_t> seq_k_;
  std::string amendment_;
  AttentionFlags option_flags_;
  bool bias_ = false;
  bool mask_ = false;
  bool block_map_ = false;
  bool alibi_slopes_ = false;
  bool sink_logits_ = false;
  bool scales_ = false;
  bool q_offsets_ = false;
  bool ragged_ = false;
  bool v_column_major_ = false;
  bool unaligned_ = false;
  bool explain_ = false;
  bench::MatmulShapeFlags matmul_shape_;
  bool x_scale_ = false;
  std::optional<std::int64_t> part_;
  PassFlags pass_flags_;
};

}  // namespace

std::unique_ptr<Command> compile_command() { return std::make_unique<CompileCommand>(); }

}  // namespace warpkiln::cli
