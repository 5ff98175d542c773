#include "cli/bench/cases.h"

#include <fnmatch.h>

#include <algorithm>
#include <optional>

#include "api/attention/backward_call.h"
#include "api/attention/checks.h"
#include "api/attention/option_checks.h"
#include "api/tensor_checks.h"
#include "cli/files/array.h"
#include "cli/words.h"
#include "numeric/dtype.h"
#include "support/error.h"

namespace warpkiln::bench {
namespace {

constexpr std::string_view columns = "suite,name,batch,seq_q,seq_k,heads,kv_heads,dim,dim_v,dtype,mask,options";

using cli::split;

std::int64_t integer_of(std::string_view text) { return cli::integer_from("a length", text); }

DType dtype_from(std::string_view name) {
  const std::optional<DType> dtype = numeric::dtype_named(name);
  require(dtype.has_value(), "{} is not a type", files::printable(name));
  return *dtype;
}

void add_feature(Features& features, std::string_view word) {
  const std::string_view name = word.substr(0, word.find('='));
  const std::string_view value = name == word ? "1" : word.substr(name.size() + 1);
  const auto length = [&] {
    const std::int64_t number = cli::integer_from(name, value);
    api::check_length(name, number);
    return number;
  };
  if (name == "window")
    features.window = length();
  else if (name == "sink_tokens")
    features.sink_tokens = length();
  else if (name == "prefix")
    features.prefix = length();
  else if (name == "document")
    features.document = length();
  else if (name == "softcap")
    features.softcap = cli::real_from(name, value);
  else if (name == "dropout")
    features.dropout = cli::real_from(name, value);
  else if (name == "alibi")
    features.alibi = cli::integer_from(name, value) != 0;
  else if (name == "bias")
    features.bias = cli::integer_from(name, value) != 0;
  else if (name == "ragged")
    features.ragged = cli::integer_from(name, value) != 0;
  else if (name == "splits")
    features.splits = length();
  else if (name == "page")
    features.page = length();
  else if (name == "longest")
    features.longest = length();
  else if (name == "cache")
    features.cache = dtype_from(value);
  else if (name == "lengths")
    features.lengths = cli::integer_from(name, value) != 0;
  else if (name == "invariant")
    features.invariant = cli::integer_from(name, value) != 0;
  else if (name == "latent")
    features.latent = cli::integer_from(name, value) != 0;
  else {
    fail<ArgumentError>(
        "an option must be window, sink_tokens, prefix, document, softcap, dropout, alibi, bias, ragged, splits, page, "
        "longest, cache, lengths, invariant or latent, but is {}",
        files::printable(word));
  }
}

Case case_of(std::string_view row) {
  const std::vector<std::string_view> fields = split(row, ',');
  require(fields.size() == split(columns, ',').size(), "it must have the fields {}", columns);
  const DType dtype = dtype_from(fields[9]);
  require(fields[10] == "none" || fields[10] == "causal", "the mask must be none or causal, but is {}",
          files::printable(fields[10]));
  return {.suite = std::string(fields[0]),
          .name = std::string(fields[1]),
          .batch = integer_of(fields[2]),
          .seq_q = integer_of(fields[3]),
          .seq_k = integer_of(fields[4]),
          .heads = integer_of(fields[5]),
          .kv_heads = integer_of(fields[6]),
          .dim = integer_of(fields[7]),
          .dim_v = integer_of(fields[8]),
          .dtype = dtype,
          .causal = fields[10] == "causal",
          .options = std::string(fields[11])};
}

bool matches(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

std::string full_pattern(const std::vector<Case>& cases, const std::string& pattern) {
  for (const Case& each : cases) {
    if (each.suite == pattern) return pattern + "/*";
  }
  for (const Case& each : cases) {
    if (matches(pattern, each.name)) return each.suite + "/" + pattern;
  }
  return pattern;
}

}  // namespace

Features Case::features() const {
  Features all;
  for (const std::string_view word : split(options, ' ')) {
    if (!word.empty()) add_feature(all, word);
  }
  return all;
}

double Case::operations() const {
  const Features with = features();
  std::int64_t pairs = 0;
  for (std::int64_t query = 0; query < seq_q; ++query) {
    const std::int64_t first = with.document ? query / *with.document * *with.document : 0;
    const std::int64_t last = with.document ? std::min(first + *with.document, seq_k) : seq_k;
    const auto count = [&](std::int64_t begin, std::int64_t end) {
      return std::max<std::int64_t>(std::min(end, last) - std::max(begin, first), 0);
    };
    const std::int64_t past_own = query + seq_k - seq_q + 1;
    const std::int64_t end = causal ? std::max(past_own, with.prefix.value_or(0)) : seq_k;
    const std::int64_t begin = with.window ? past_own - *with.window : 0;
    pairs += count(begin, end) + count(0, std::min(begin, with.sink_tokens.value_or(0)));
  }
  return 2 * static_cast<double>(pairs) * static_cast<double>(batch * heads) * static_cast<double>(dim + dim_v);
}

double Case::cache_bytes() const {
  const Features with = features();
  return static_cast<double>(batch * seq_k) *
         static_cast<double>(kv_heads * (with.latent ? dim : dim + dim_v) * numeric::bytes(with.cache.value_or(dtype)));
}

std::int64_t Case::keys_of(std::int64_t sequence) const {
  const std::optional<std::int64_t> longest = features().longest;
  if (!longest) return seq_k;
  return sequence == 0 ? *longest : (batch * seq_k - *longest + sequence - 1) / (batch - 1);
}

std::string describe(const Case& shape) {
  return fmt::format("{} batch {}, {} x {}, heads {}/{}, dim {}/{}{}{}{}", numeric::name(shape.dtype), shape.batch,
                     shape.seq_q, shape.seq_k, shape.heads, shape.kv_heads, shape.dim, shape.dim_v,
                     shape.causal ? ", causal" : "", shape.options.empty() ? "" : ", ", shape.options);
}

std::string_view built_in_cases() {
  return
#include "attention_cases.inc"
      ;
}

std::vector<Case> parse_cases(std::string_view csv) {
  std::vector<Case> cases;
  int number = 0;
  for (std::string_view line : split(csv, '\n')) {
    ++number;
    if (line.ends_with('\r')) line.remove_suffix(1);
    try {
      require(number > 1 || line == columns, "it must be {}", columns);
      if (number > 1 && !line.empty()) cases.push_back(case_of(line));
    } catch (const ArgumentError& error) {
      fail<ArgumentError>("line {}: {}", number, error.what());
    }
  }
  return cases;
}

std::vector<Case> select_cases(const std::vector<Case>& cases, const std::vector<std::string>& patterns) {
  std::vector<Case> chosen;
  for (const std::string& pattern : patterns) {
    const std::size_t before = chosen.size();
    const std::string full = full_pattern(cases, pattern);
    for (const Case& each : cases) {
      if (matches(full, each.full_name())) chosen.push_back(each);
    }
    require(chosen.size() > before, "no suite or case matches {}; --list shows them", files::printable(pattern));
  }
  return chosen;
}

void check_case(const Case& shape) {
  const Features features = shape.features();
  if (shape.is_backward()) {
    api::check_backward_dtype(shape.dtype);
    require(!features.page && !features.lengths && !features.cache && !features.latent,
            "the backward pass takes no cache");
  }
  api::check_attention_numbers(
      {.softcap = features.softcap, .dropout = features.dropout.value_or(0), .splits = features.splits});
  api::check_attention_variant(shape.dtype, shape.dtype, shape.dim, shape.dim_v);
  api::check_length("batch", shape.batch);
  api::check_length("seq_q", shape.seq_q);
  api::check_length("seq_k", shape.seq_k);
  if (features.ragged) api::check_length("the tokens of a batch", shape.batch * std::max(shape.seq_q, shape.seq_k));
  api::check_length("heads", shape.heads);
  api::check_length("kv_heads", shape.kv_heads);
  require(shape.heads % shape.kv_heads == 0, "heads must be a multiple of kv_heads, but they are {} and {}",
          shape.heads, shape.kv_heads);
  require(!features.cache || (numeric::is_fp8(*features.cache) && numeric::bits(shape.dtype) == 16),
          "cache must be e4m3 or e5m2, under f16 or bf16");
  require(!features.latent || shape.dim_v <= shape.dim, "latent needs a dim_v of at most the dim");
  require(!features.longest ||
              (features.page && !features.bias && shape.batch > 1 && *features.longest <= shape.batch * shape.seq_k),
          "longest needs page, no bias, and a batch of 2 or more that has so many keys");
}

}  // namespace warpkiln::bench
