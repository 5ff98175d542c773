#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "warpkiln/dtype.h"

namespace warpkiln::bench {

/// What the words of a case's options mean.
struct Features {
  std::optional<std::int64_t> window;  ///< Keys, counting the query's own.
  std::optional<std::int64_t> sink_tokens;
  std::optional<std::int64_t> prefix;    ///< The first keys, which every query sees.
  std::optional<std::int64_t> document;  ///< The length of each.
  std::optional<double> softcap;
  std::optional<double> dropout;
  bool alibi = false;
  bool bias = false;    ///< [heads, queries, keys], of the output's type.
  bool ragged = false;  ///< The batch is given as packed sequences.

  std::optional<std::int64_t> splits;
  std::optional<std::int64_t> page;     ///< The keys lie in shuffled pages of this size.
  std::optional<std::int64_t> longest;  ///< The first sequence has this many of the batch's keys. Only with `page`.
  std::optional<DType> cache;           ///< The type of k and v.
  bool lengths = false;                 ///< The lengths are on the device, as they always are with `page`.
  bool invariant = false;
  bool latent = false;  ///< v is a view of k.
};

/// A row of bench/attention.csv.
struct Case {
  std::string suite;
  std::string name;
  std::int64_t batch = 0;
  std::int64_t seq_q = 0;
  std::int64_t seq_k = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t dim = 0;
  std::int64_t dim_v = 0;
  DType dtype = DType::bf16;
  bool causal = false;
  std::string options;

  [[nodiscard]] std::string full_name() const { return suite + "/" + name; }
  [[nodiscard]] bool is_backward() const { return suite == "backward"; }
  /// Throws `ArgumentError` on a word that it does not know.
  [[nodiscard]] Features features() const;
  /// Floating-point operations of the two products, over the pairs of a query and a key that it sees.
  [[nodiscard]] double operations() const;
  /// Of all the keys and values, which set the speed where queries are few.
  [[nodiscard]] double cache_bytes() const;
  [[nodiscard]] bool is_decoding() const { return suite == "decode" || suite == "serving"; }
  /// How many keys a sequence has.
  [[nodiscard]] std::int64_t keys_of(std::int64_t sequence) const;
};

/// As "bf16 batch 4, 4096 x 4096, heads 16/16, dim 128/128, causal".
std::string describe(const Case& shape);

/// bench/attention.csv, as it was when the program was built.
std::string_view built_in_cases();

/// Throws `ArgumentError`, with the line, on a row that is not a case.
std::vector<Case> parse_cases(std::string_view csv);

/// A pattern is a suite, or "suite/name" with the shell's wildcards. A name alone is looked for in the first suite that
/// has it. A pattern that matches nothing is an `ArgumentError`.
std::vector<Case> select_cases(const std::vector<Case>& cases, const std::vector<std::string>& patterns);

/// Throws `ArgumentError` if this version cannot run the case, or none could.
void check_case(const Case& shape);

}  // namespace warpkiln::bench
