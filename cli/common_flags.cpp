#include "cli/common_flags.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <utility>

#include "cli/files/disk.h"
#include "ir/text.h"
#include "numeric/dtype.h"
#include "support/error.h"

namespace warpkiln::cli {
namespace {

template <typename Names>
bool contains(const Names& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

void check_pass_name(std::string_view flag, std::string_view name, const target::Target& target) {
  std::vector<std::string_view> known;
  for (const passes::Pass& pass : passes::pipeline(target)) {
    if (!contains(known, pass.name)) known.push_back(pass.name);
  }
  if (contains(known, name)) return;
  fail<ArgumentError>("{} must be a pass of {} ({}), but is {:?}", flag, target.name, fmt::join(known, ", "), name);
}

}  // namespace

DType dtype_from_flag(std::string_view flag, std::string_view name) {
  static constexpr std::array<std::pair<std::string_view, DType>, 6> aliases{{
      {"float32", DType::f32},
      {"fp32", DType::f32},
      {"float16", DType::f16},
      {"fp16", DType::f16},
      {"bfloat16", DType::bf16},
      {"float64", DType::f64},
  }};
  for (const auto& [alias, dtype] : aliases) {
    if (alias == name) return dtype;
  }
  if (const std::optional<DType> dtype = numeric::dtype_named(name)) return *dtype;
  fail<ArgumentError>("{} must be f32, f16 or bf16, but is {:?}", flag, name);
}

void add_device_flag(Flags& flags, std::string& name) {
  flags.add("--device", name, "A name from `warpkiln devices`, or best: the first GPU, else the CPU");
}

runtime::Device& device_from_flag(std::string_view name) {
  return name == "best" ? runtime::best_device() : runtime::device_named(name);
}

void add_layout_flag(Flags& flags, std::string& name) {
  flags.add("--layout", name, "The order of the axes: batch, sequence, heads, dim", {.choices = {"bshd", "bhsd"}});
}

TensorLayout layout_from_flag(std::string_view name) {
  return name == "bhsd" ? TensorLayout::bhsd : TensorLayout::bshd;
}

void refuse_unsupported_attention_options(Flags& flags) {
  for (const char* name :
       {"--window",       "--sink-tokens",     "--sink-logits",   "--softcap",   "--bias",     "--mask",
        "--alibi-slopes", "--dropout",         "--seed",          "--score-mod", "--mask-mod", "--cu-seqlens-q",
        "--cu-seqlens-k", "--kv-lengths",      "--page-table",    "--q-scale",   "--k-scale",  "--v-scale",
        "--splits",       "--batch-invariant", "--deterministic", "--workspace"}) {
    flags.refuse(name);
  }
}

void PassFlags::declare(Flags& flags) {
  flags.add("--dump-after", dump_after_, "Print the IR after these passes, or after all");
  flags.add("--skip", skip_, "Leave out these passes");
  flags.add("--time-passes", time_, "Print the time of each pass");
}

passes::RunOptions PassFlags::options(const target::Target& target) {
  for (const std::string& name : skip_) check_pass_name("--skip", name, target);
  for (const std::string& name : dump_after_) {
    if (name != "all") check_pass_name("--dump-after", name, target);
  }
  const auto observe = [this](const passes::Pass& pass, const ir::Kernel& kernel, bool changed, double seconds) {
    const char* const remark = changed ? "" : " (no change)";
    total_seconds_ += seconds;
    if (time_) fmt::print(stderr, "{:9.3f} ms  {}{}\n", seconds * 1e3, pass.name, remark);
    if (contains(dump_after_, pass.name) || contains(dump_after_, "all")) {
      fmt::print(stderr, "// after {}{}\n{}\n", pass.name, remark, ir::print(kernel));
    }
  };
  return {.skip = skip_, .observe = observe};
}

void PassFlags::report_total() const {
  if (time_) fmt::print(stderr, "{:9.3f} ms  in all\n", total_seconds_ * 1e3);
}

void write_text(const std::string& path, std::string_view text) {
  if (path.empty() || path == "-") {
    fmt::print("{}", text);
  } else {
    files::write_whole(path, {text});
  }
}

}  // namespace warpkiln::cli
