#include "reference/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <utility>

#include "numeric/element.h"

namespace warpkiln::reference {
namespace {

/// A tensor seen as [batch, heads, length, dim].
class Heads {
 public:
  Heads(const Tensor& tensor, TensorLayout layout) : tensor_(tensor) {
    if (layout == TensorLayout::bshd) {
      std::swap(tensor_.shape[1], tensor_.shape[2]);
      std::swap(tensor_.strides[1], tensor_.strides[2]);
    }
  }

  [[nodiscard]] std::int64_t batch() const { return tensor_.shape[0]; }
  [[nodiscard]] std::int64_t heads() const { return tensor_.shape[1]; }
  [[nodiscard]] std::int64_t length() const { return tensor_.shape[2]; }
  [[nodiscard]] std::int64_t dim() const { return tensor_.shape[3]; }

  template <typename Real>
  void append_row(std::int64_t batch, std::int64_t head, std::int64_t index, std::vector<Real>& values) const {
    const auto& strides = tensor_.strides;
    const std::int64_t start = batch * strides[0] + head * strides[1] + index * strides[2];
    for (std::int64_t d = 0; d < dim(); ++d) {
      values.push_back(static_cast<Real>(numeric::load(tensor_.data, start + d * strides[3], tensor_.dtype)));
    }
  }

  template <typename Real>
  void read_head(std::int64_t batch, std::int64_t head, std::vector<Real>& values) const {
    values.clear();
    values.reserve(length() * dim());
    for (std::int64_t index = 0; index < length(); ++index) append_row(batch, head, index, values);
  }

 private:
  Tensor tensor_;
};

/// The query sees this many keys, from the first on.
std::int64_t visible_keys(std::int64_t index, std::int64_t seq_q, std::int64_t seq_k, const AttentionOptions& options) {
  if (!options.causal) return seq_k;
  const auto offset = std::get<std::int64_t>(options.q_offset.value_or(options.align == Align::bottom_right ? seq_k - seq_q : 0));
  return offset >= seq_k ? seq_k : std::clamp<std::int64_t>(index + offset + 1, 0, seq_k);
}

/// Turns scores into probabilities, and returns the log of their denominator.
template <typename Real>
Real softmax(std::vector<Real>& scores) {
  constexpr Real unseen = -std::numeric_limits<Real>::infinity();
  if (std::all_of(scores.begin(), scores.end(), [](Real score) { return score == unseen; })) {
    scores.clear();
    return unseen;
  }
  const Real largest = *std::max_element(scores.begin(), scores.end());
  for (Real& score : scores) score = std::exp(score - largest);
  const auto sum = static_cast<Real>(std::accumulate(scores.begin(), scores.end(), 0.0));
  for (Real& score : scores) score /= sum;
  return largest + std::log(sum);
}

/// Works in `Real`, and passes the result of each step through `keep`.
template <typename Real, typename Keep>
Rows attend(const Heads& q, const Heads& k, const Heads& v, const AttentionOptions& options,
            std::span<const Query> queries, Keep keep) {
  const auto scale = static_cast<Real>(options.scale.value_or(1 / std::sqrt(static_cast<double>(q.dim()))));
  Rows rows;
  std::vector<Real> keys;
  std::vector<Real> values;
  std::pair<std::int64_t, std::int64_t> loaded{-1, -1};
  for (const Query& query : queries) {
    const std::int64_t kv_head = query.head / (q.heads() / k.heads());
    if (loaded != std::pair(query.batch, kv_head)) {
      loaded = {query.batch, kv_head};
      k.read_head(query.batch, kv_head, keys);
      v.read_head(query.batch, kv_head, values);
    }

    std::vector<Real> scaled;
    q.append_row(query.batch, query.head, query.index, scaled);
    for (Real& element : scaled) element = keep(scale * element);

    std::vector<Real> weights(visible_keys(query.index, q.length(), k.length(), options));
    for (std::int64_t j = 0; j < std::ssize(weights); ++j) {
      weights[j] = keep(std::inner_product(scaled.begin(), scaled.end(), keys.begin() + j * k.dim(), Real{0}));
    }
    rows.lse.push_back(softmax(weights));

    std::vector<Real> sums(v.dim());
    for (std::int64_t j = 0; j < std::ssize(weights); ++j) {
      const Real weight = keep(weights[j]);
      for (std::int64_t d = 0; d < v.dim(); ++d) sums[d] += weight * values[j * v.dim() + d];
    }
    for (const Real sum : sums) rows.out.push_back(keep(sum));
  }
  return rows;
}

/// `count` of the numbers below `total`: the first, the last, and one from each equal share of those between.
std::vector<std::int64_t> spread(std::int64_t total, std::int64_t count, std::mt19937_64& random) {
  std::vector<std::int64_t> chosen;
  for (std::int64_t share = 0; share < count; ++share) {
    const std::int64_t begin = share * total / count;
    const std::int64_t end = (share + 1) * total / count;
    chosen.push_back(begin + static_cast<std::int64_t>(random() % (end - begin)));
  }
  chosen.front() = 0;
  chosen.back() = total - 1;
  return chosen;
}

}  // namespace

std::vector<Query> all_queries(const Tensor& q, TensorLayout layout) {
  const Heads view(q, layout);
  std::vector<Query> queries;
  if (view.heads() == 0 || view.length() == 0) return queries;
  for (std::int64_t batch = 0; batch < view.batch(); ++batch) {
    for (std::int64_t head = 0; head < view.heads(); ++head) {
      for (std::int64_t index = 0; index < view.length(); ++index) queries.push_back({batch, head, index});
    }
  }
  return queries;
}

std::vector<Query> sample_queries(const Tensor& q, TensorLayout layout, std::int64_t count) {
  const Heads view(q, layout);
  const std::int64_t heads = view.batch() * view.heads();
  if (heads * view.length() <= count) return all_queries(q, layout);

  // Reading a head's keys costs as much as several queries do, so each head serves many.
  constexpr std::int64_t queries_per_head = 12;
  const std::int64_t chosen_heads =
      std::clamp<std::int64_t>(count / std::min(queries_per_head, view.length()), 1, heads);
  std::mt19937_64 random(count);
  std::vector<Query> queries;
  for (const std::int64_t head : spread(heads, chosen_heads, random)) {
    for (const std::int64_t index : spread(view.length(), std::min(count / chosen_heads, view.length()), random)) {
      queries.push_back({head / view.heads(), head % view.heads(), index});
    }
  }
  return queries;
}

Rows attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options,
               std::span<const Query> queries) {
  return attend<double>({q, options.layout}, {k, options.layout}, {v, options.layout}, options, queries,
                        [](double value) { return value; });
}

Rows plain_attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options,
                     std::span<const Query> queries) {
  return attend<float>({q, options.layout}, {k, options.layout}, {v, options.layout}, options, queries,
                       [&](float value) { return static_cast<float>(numeric::round_to(value, q.dtype)); });
}

Rows read_rows(const Tensor& out, const AttentionOptions& options, std::span<const Query> queries) {
  const Heads view(out, options.layout);
  Rows rows;
  for (const Query& query : queries) {
    view.append_row(query.batch, query.head, query.index, rows.out);
    if (!options.lse) continue;
    const auto& strides = options.lse->strides;
    const std::int64_t index = query.batch * strides[0] + query.head * strides[1] + query.index * strides[2];
    rows.lse.push_back(numeric::load(options.lse->data, index, options.lse->dtype));
  }
  return rows;
}

}  // namespace warpkiln::reference
