#include "cli/case_flags.h"

#include <algorithm>

#include "cli/common_flags.h"
#include "cli/files/disk.h"
#include "support/error.h"

namespace warpkiln::cli {

using bench::Case;

void CaseFlags::declare(Flags& flags) {
  flags.add("names,--suite", patterns_, "Suites or cases, as prefill, matmul, d128-s4k-none or 'prefill/d64-*'");
  flags.add("--cases", cases_path_, "A CSV file of cases, in place of the built-in ones");
  flags.add("--batch", batch_, "With no case named, a shape of your own: 1 by default");
  flags.add("--seq,--seq-q", seq_q_, "1024 by default");
  flags.add("--seq-k", seq_k_, "By default --seq-q");
  flags.add("--heads", heads_, "8 by default");
  flags.add("--kv-heads", kv_heads_, "By default --heads");
  flags.add("--dim", dim_, "128 by default");
  flags.add("--dim-v", dim_v_, "By default --dim");
  flags.add("--causal", causal_, "Each query sees the keys up to its own position");
  flags.add("--dtype", dtype_, "Replaces each case's type");
  flags.add("--options", options_,
            "Added to each case's: \"window=W sink_tokens=N softcap=C dropout=P alibi bias prefix=P document=L "
            "splits=N page=N longest=N cache=e4m3 lengths invariant latent\"");
  flags.add("--ragged", ragged_, "Give each case's batch as packed sequences");
}

std::vector<Case> CaseFlags::chosen(bool all_by_default) const {
  const bool from_table = !patterns_.empty() || cases_path_ || (all_by_default && !has_shape());
  require(!from_table || !has_shape(), "a case has its own shape, so give cases or shape flags, but not both");
  std::vector<Case> cases = from_table ? known_cases() : std::vector{own_case()};
  if (!patterns_.empty()) cases = bench::select_cases(cases, patterns_);
  for (Case& shape : cases) {
    const auto add = [&](const std::string& words) { shape.options += (shape.options.empty() ? "" : " ") + words; };
    if (dtype_) shape.dtype = dtype_from_flag("--dtype", *dtype_);
    if (options_) add(*options_);
    if (ragged_) add("ragged");
  }
  return cases;
}

std::vector<bench::MatmulCase> CaseFlags::chosen_matmuls(const bench::MatmulShapeFlags& own) const {
  const auto is_matmul = [](const std::string& pattern) { return pattern.starts_with("matmul"); };
  if (!own.any_given() && std::none_of(patterns_.begin(), patterns_.end(), is_matmul)) return {};
  require(!has_shape() && !ragged_ && !cases_path_, "the matmul takes none of attention's shape flags, nor --cases");
  require(patterns_.empty() || !own.any_given(),
          "a case has its own shape, so give cases or shape flags, but not both");
  std::vector cases = patterns_.empty() ? std::vector{own.shape()} : bench::select_matmul_cases(patterns_);
  for (bench::MatmulCase& shape : cases) {
    if (dtype_) shape.dtype = dtype_from_flag("--dtype", *dtype_);
    if (options_) shape.add_options(*options_);
  }
  return cases;
}

bool CaseFlags::has_shape() const {
  return batch_ || seq_q_ || seq_k_ || heads_ || kv_heads_ || dim_ || dim_v_ || causal_;
}

std::vector<Case> CaseFlags::known_cases() const {
  if (!cases_path_) return bench::parse_cases(bench::built_in_cases());
  return files::parse_file(*cases_path_, bench::parse_cases);
}

Case CaseFlags::own_case() const {
  Case shape{.suite = "shape",
             .batch = batch_.value_or(1),
             .seq_q = seq_q_.value_or(1024),
             .heads = heads_.value_or(8),
             .dim = dim_.value_or(128),
             .causal = causal_};
  shape.seq_k = seq_k_.value_or(shape.seq_q);
  shape.kv_heads = kv_heads_.value_or(shape.heads);
  shape.dim_v = dim_v_.value_or(shape.dim);
  shape.name = fmt::format("d{}-s{}-{}", shape.dim, shape.seq_k, causal_ ? "causal" : "none");
  return shape;
}

}  // namespace warpkiln::cli
