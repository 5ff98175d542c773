#include "cli/bench/cases.h"

#include <fnmatch.h>

#include <charconv>
#include <optional>

#include "api/attention_checks.h"
#include "api/tensor_checks.h"
#include "cli/files/array.h"
#include "numeric/dtype.h"
#include "support/error.h"

namespace warpkiln::bench {
namespace {

constexpr std::string_view columns = "suite,name,batch,seq_q,seq_k,heads,kv_heads,dim,dim_v,dtype,mask,options";

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::int64_t integer_of(std::string_view text) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  require(error == std::errc() && end == text.data() + text.size(), "{} is not an integer", files::printable(text));
  return value;
}

Case case_of(std::string_view row) {
  const std::vector<std::string_view> fields = split(row, ',');
  require(fields.size() == split(columns, ',').size(), "it must have the fields {}", columns);
  const std::optional<DType> dtype = numeric::dtype_named(fields[9]);
  require(dtype.has_value(), "{} is not a type", files::printable(fields[9]));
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
          .dtype = *dtype,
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
  require(shape.suite != "backward", "the backward pass is not supported in this version");
  require(shape.options.empty(), "{} is not supported in this version", files::printable(shape.options));
  api::check_attention_variant(shape.dtype, shape.dtype, shape.dim, shape.dim_v);
  api::check_length("batch", shape.batch);
  api::check_length("seq_q", shape.seq_q);
  api::check_length("seq_k", shape.seq_k);
  api::check_length("heads", shape.heads);
  api::check_length("kv_heads", shape.kv_heads);
  require(shape.heads % shape.kv_heads == 0, "heads must be a multiple of kv_heads, but they are {} and {}",
          shape.heads, shape.kv_heads);
}

}  // namespace warpkiln::bench
