// The definition of attention, as loops that share nothing with the kernels. Tensors are on the host, and their shapes
// agree.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "warpkiln/attention.h"

namespace warpkiln::reference {

/// Names one row of the output.
struct Query {
  std::int64_t batch = 0;
  std::int64_t head = 0;
  std::int64_t index = 0;
};

std::vector<Query> all_queries(const Tensor& q, TensorLayout layout);

/// At most `count` queries, always the same, from a few heads. The first and last of the tensor are among them.
std::vector<Query> sample_queries(const Tensor& q, TensorLayout layout, std::int64_t count);

/// The results of a list of queries, one after another.
struct Rows {
  std::vector<double> out;
  std::vector<double> lse;
};

/// In fp64.
Rows attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options,
               std::span<const Query> queries);

/// As unfused code computes it: each step works in f32, and its result is rounded to the inputs' type.
Rows plain_attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options,
                     std::span<const Query> queries);

/// What `out` holds for these queries, and `options.lse` if there is one.
Rows read_rows(const Tensor& out, const AttentionOptions& options, std::span<const Query> queries);

}  // namespace warpkiln::reference
