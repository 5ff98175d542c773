// The definition of attention, as loops that share nothing with the kernels. Tensors are on the host, and their shapes
// agree.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "warpkiln/attention.h"

namespace warpkiln::reference {

/// Names one row of the output. In a ragged batch, the tokens past the last offset count as one more sequence.
struct Query {
  std::int64_t batch = 0;
  std::int64_t head = 0;
  std::int64_t index = 0;
};

/// The options' `score_mod` and `mask_mod`, if they have any, in fp64. Each takes a score, batch, head, query and key.
struct Functions {
  using Function = std::function<double(double, std::int64_t, std::int64_t, std::int64_t, std::int64_t)>;
  Function score_mod, mask_mod;
};

std::vector<Query> all_queries(const Tensor& q, const AttentionOptions& options);

/// At most `count` queries, always the same, from a few heads. The first and last of the tensor are among them.
std::vector<Query> sample_queries(const Tensor& q, const AttentionOptions& options, std::int64_t count);

/// The results of a list of queries, one after another.
struct Rows {
  std::vector<double> out;
  std::vector<double> lse;
};

/// In fp64.
Rows attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options,
               std::span<const Query> queries, const Functions& functions = {});

/// As unfused code computes it: each step works in f32, and its result is rounded to the inputs' type.
Rows plain_attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options,
                     std::span<const Query> queries, const Functions& functions = {});

/// The pairs of a query and a key that `causal` and `window` leave visible, in all heads.
double visible_pairs(const Tensor& q, const Tensor& k, const AttentionOptions& options);

/// What `out` holds for these queries, and `options.lse` if there is one.
Rows read_rows(const Tensor& out, const AttentionOptions& options, std::span<const Query> queries);

}  // namespace warpkiln::reference
