#include "cli/common_flags.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <utility>

#include "api/attention/option_checks.h"
#include "cli/files/disk.h"
#include "cli/words.h"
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

Window window_from_flag(const std::vector<std::string>& words) {
  const std::string text = fmt::format("{}", fmt::join(words, ","));
  const std::vector<std::string_view> bounds = split(text, ',');
  require(bounds.size() == 2, "--window must be LEFT,RIGHT, as 128,0 or 128,none, but is {:?}", text);
  const auto bound = [](std::string_view word) -> std::optional<std::int64_t> {
    if (word.empty() || word == "none" || word == "None") return std::nullopt;
    return integer_from("a bound of --window", word);
  };
  return {bound(bounds[0]), bound(bounds[1])};
}

}  // namespace

DType dtype_from_flag(std::string_view flag, std::string_view name) {
  static constexpr std::array<std::pair<std::string_view, DType>, 10> aliases{{
      {"float32", DType::f32},
      {"fp32", DType::f32},
      {"float16", DType::f16},
      {"fp16", DType::f16},
      {"bfloat16", DType::bf16},
      {"float64", DType::f64},
      {"fp8", DType::e4m3},
      {"e4m3fn", DType::e4m3},
      {"float8_e4m3fn", DType::e4m3},
      {"float8_e5m2", DType::e5m2},
  }};
  for (const auto& [alias, dtype] : aliases) {
    if (alias == name) return dtype;
  }
  if (const std::optional<DType> dtype = numeric::dtype_named(name)) return *dtype;
  fail<ArgumentError>("{} must be f32, f16, bf16, e4m3 or e5m2, but is {:?}", flag, name);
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

void AttentionFlags::declare(Flags& flags) {
  flags.add("--scale", options_.scale, "Of the scores; by default 1 / sqrt(dim)");
  flags.add("--causal", options_.causal, "Each query sees the keys up to its own position");
  flags.add("--align", align_, "Where the queries stand among the keys",
            {.choices = {"bottom_right", "top_left", "bottom-right", "top-left"}});
  flags.add("--window", window_, "LEFT,RIGHT: the keys that a query sees on each side; either may be none");
  flags.add("--sink-tokens", options_.sink_tokens, "The first keys, which the window's left bound does not hide");
  flags.add("--softcap", options_.softcap, "Each score becomes softcap tanh(score / softcap)");
  flags.add("--dropout", dropout_, "The chance that a weight is dropped");
  flags.add("--splits", options_.splits,
            "The most jobs that share one tile's keys; by default enough to fill the device");
  flags.add("--batch-invariant", options_.batch_invariant, "A sequence's bits do not depend on the rest of the batch");
}

AttentionOptions AttentionFlags::options() const {
  AttentionOptions options = options_;
  options.align = align_.starts_with("top") ? Align::top_left : Align::bottom_right;
  if (!window_.empty()) options.window = window_from_flag(window_);
  options.dropout = dropout_.value_or(0);
  api::check_attention_numbers(options);
  return options;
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
