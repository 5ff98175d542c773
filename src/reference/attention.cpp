#include "reference/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <utility>

#include "numeric/element.h"
#include "numeric/fp8.h"
#include "reference/row_rules.h"
#include "support/error.h"

namespace warpkiln::reference {
namespace {

/// q, k, v or out, as sequences of heads of rows.
class Heads {
 public:
  /// `starts` are those of a ragged batch.
  Heads(const Tensor& tensor, TensorLayout layout, const std::optional<Tensor>& starts)
      : tensor_(tensor),
        starts_(starts),
        row_axis_(starts ? 0 : (layout == TensorLayout::bshd ? 1 : 2)),
        head_axis_(starts ? 1 : 3 - row_axis_) {}

  /// k or v, which may be a cache.
  Heads(const Tensor& tensor, const AttentionOptions& options) : Heads(tensor, options.layout, options.cu_seqlens_k) {
    lengths_ = options.kv_lengths;
    pages_ = options.page_table;
  }

  [[nodiscard]] std::int64_t sequences() const { return starts_ ? starts_->shape[0] : tensor_.shape[0]; }
  [[nodiscard]] std::int64_t heads() const { return tensor_.shape[head_axis_]; }
  [[nodiscard]] std::int64_t dim() const { return tensor_.shape[tensor_.rank - 1]; }
  [[nodiscard]] bool is_left_over(std::int64_t batch) const { return starts_ && batch == sequences() - 1; }
  [[nodiscard]] std::int64_t start(std::int64_t batch) const { return starts_ ? integer_at(*starts_, batch) : 0; }
  [[nodiscard]] std::int64_t length(std::int64_t batch) const {
    if (lengths_) return integer_at(*lengths_, batch);
    if (pages_) return pages_->shape[1] * tensor_.shape[row_axis_];
    return (starts_ && !is_left_over(batch) ? start(batch + 1) : tensor_.shape[row_axis_]) - start(batch);
  }

  template <typename Real>
  void append_row(std::int64_t batch, std::int64_t head, std::int64_t index, std::vector<Real>& values) const {
    if (pages_) {
      batch = static_cast<std::int64_t>(real_at(*pages_, {batch, index / tensor_.shape[row_axis_]}));
      index %= tensor_.shape[row_axis_];
      // A page that no query sees need not exist.
      if (batch < 0 || batch >= tensor_.shape[0]) return values.resize(values.size() + dim());
    }
    const auto& strides = tensor_.strides;
    const std::int64_t first =
        (starts_ ? start(batch) : batch) * strides[0] + head * strides[head_axis_] + index * strides[row_axis_];
    for (std::int64_t d = 0; d < dim(); ++d) {
      const std::int64_t place = first + d * strides[tensor_.rank - 1];
      values.push_back(static_cast<Real>(numeric::load(tensor_.data, place, tensor_.dtype)));
    }
  }

  template <typename Real>
  void read_head(std::int64_t batch, std::int64_t head, std::int64_t rows, std::vector<Real>& values) const {
    values.clear();
    values.reserve(rows * dim());
    for (std::int64_t index = 0; index < rows; ++index) append_row(batch, head, index, values);
  }

 private:
  Tensor tensor_;
  std::optional<Tensor> starts_, lengths_, pages_;
  int row_axis_;
  int head_axis_;
};

/// No query sees the tokens past the last offset.
std::int64_t key_count(const Heads& q, const Heads& k, std::int64_t batch) {
  return q.is_left_over(batch) ? 0 : k.length(batch);
}

double scale_of(const std::optional<RealOrTensor>& scale, const Query& query, const Heads& q) {
  if (!scale) return 1;
  const Tensor* scales = std::get_if<Tensor>(&*scale);
  if (scales == nullptr) return std::get<double>(*scale);
  if (q.is_left_over(query.batch)) return 1;
  const std::int64_t groups = scales->rank == 0 ? 1 : scales->shape[scales->rank - 1];
  return real_at(*scales, {query.batch, query.head * groups / q.heads()});
}

/// Turns scores into probabilities, and returns the log of their denominator.
template <typename Real>
Real softmax(std::vector<Real>& scores, Real sink) {
  Real largest = sink;
  for (const Real score : scores) largest = std::max(largest, score);
  if (scores.empty()) return sink;
  for (Real& score : scores) score = std::exp(score - largest);
  const auto sum = static_cast<Real>(std::accumulate(scores.begin(), scores.end(), 0.0 + std::exp(sink - largest)));
  for (Real& score : scores) score /= sum;
  return largest + std::log(sum);
}

/// Works in `Real`, and passes the result of each step through `keep`.
template <typename Real>
Rows attend(const Tensor& q_tensor, const Tensor& k_tensor, const Tensor& v_tensor, const AttentionOptions& options,
            std::span<const Query> queries, const Functions& functions, const Rounding& keep) {
  ensure((!options.score_mod || functions.score_mod) && (!options.mask_mod || functions.mask_mod),
         "the reference needs the options' functions on the host, from api::host_functions");
  const Heads q(q_tensor, options.layout, options.cu_seqlens_q);
  const Heads k(k_tensor, options);
  const Heads v(v_tensor, options);
  const auto scale = static_cast<Real>(options.scale.value_or(1 / std::sqrt(static_cast<double>(q.dim()))));
  Rows rows;
  std::vector<Real> keys;
  std::vector<Real> values;
  std::pair<std::int64_t, std::int64_t> loaded{-1, -1};
  for (const Query& query : queries) {
    const std::int64_t kv_head = query.head / (q.heads() / k.heads());
    const std::int64_t seq_k = key_count(q, k, query.batch);
    if (loaded != std::pair(query.batch, kv_head)) {
      loaded = {query.batch, kv_head};
      k.read_head(query.batch, kv_head, seq_k, keys);
      v.read_head(query.batch, kv_head, seq_k, values);
    }

    std::vector<Real> scaled;
    q.append_row(query.batch, query.head, query.index, scaled);
    const auto factor =
        static_cast<Real>(scale * scale_of(options.q_scale, query, q) * scale_of(options.k_scale, query, q));
    for (Real& element : scaled) element = static_cast<Real>(keep(factor * element));

    const RowRules rules(options, functions, query, q.length(query.batch), seq_k);
    std::vector<std::int64_t> seen;
    std::vector<Real> weights;
    for (std::int64_t j = 0; j < seq_k; ++j) {
      if (!rules.sees(j)) continue;
      const Real product = std::inner_product(scaled.begin(), scaled.end(), keys.begin() + j * k.dim(), Real{0});
      const double score = rules.adjust(keep(product), j, keep);
      if (score == -std::numeric_limits<double>::infinity()) continue;
      seen.push_back(j);
      weights.push_back(static_cast<Real>(score));
    }
    rows.lse.push_back(softmax(weights, static_cast<Real>(rules.sink_logit())));

    std::vector<Real> sums(v.dim());
    for (std::size_t n = 0; n < seen.size(); ++n) {
      const auto weight = static_cast<Real>(keep(keep(weights[n]) * rules.dropout_factor(seen[n])));
      const Real* const value = &values[seen[n] * v.dim()];
      for (std::size_t d = 0; d < sums.size(); ++d) sums[d] += weight * value[d];
    }
    for (const Real sum : sums) rows.out.push_back(keep(sum * scale_of(options.v_scale, query, q)));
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

std::vector<Query> all_queries(const Tensor& q, const AttentionOptions& options) {
  const Heads view(q, options.layout, options.cu_seqlens_q);
  std::vector<Query> queries;
  for (std::int64_t batch = 0; batch < view.sequences() && view.heads() > 0; ++batch) {
    for (std::int64_t head = 0; head < view.heads() && view.length(batch) > 0; ++head) {
      for (std::int64_t index = 0; index < view.length(batch); ++index) queries.push_back({batch, head, index});
    }
  }
  return queries;
}

std::vector<Query> sample_queries(const Tensor& q, const AttentionOptions& options, std::int64_t count) {
  const Heads view(q, options.layout, options.cu_seqlens_q);
  std::vector<std::int64_t> filled;
  std::int64_t tokens = 0;
  for (std::int64_t batch = 0; batch < view.sequences(); ++batch) {
    if (view.length(batch) > 0) filled.push_back(batch);
    tokens += view.length(batch);
  }
  if (tokens * view.heads() <= count) return all_queries(q, options);

  // Reading a head's keys costs as much as several queries do, so each head serves many.
  constexpr std::int64_t queries_per_head = 12;
  const std::int64_t heads = std::ssize(filled) * view.heads();
  const std::int64_t chosen_heads =
      std::clamp<std::int64_t>(count / std::min(queries_per_head, tokens / std::ssize(filled)), 1, heads);
  std::mt19937_64 random(count);
  std::vector<Query> queries;
  for (const std::int64_t head : spread(heads, chosen_heads, random)) {
    const std::int64_t batch = filled[head / view.heads()];
    const std::int64_t length = view.length(batch);
    for (const std::int64_t index : spread(length, std::min(count / chosen_heads, length), random)) {
      queries.push_back({batch, head % view.heads(), index});
    }
  }
  return queries;
}

Rows attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options,
               std::span<const Query> queries, const Functions& functions) {
  return attend<double>(q, k, v, options, queries, functions, {});
}

Rows plain_attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options,
                     std::span<const Query> queries, const Functions& functions) {
  return attend<float>(q, k, v, options, queries, functions, {numeric::is_fp8(q.dtype) ? DType::bf16 : q.dtype});
}

double visible_pairs(const Tensor& q, const Tensor& k, const AttentionOptions& options) {
  const Heads queries(q, options.layout, options.cu_seqlens_q);
  const Heads keys(k, options);
  const Functions none;
  std::int64_t pairs = 0;
  for (std::int64_t batch = 0; batch < queries.sequences(); ++batch) {
    for (std::int64_t index = 0; index < queries.length(batch); ++index) {
      pairs += RowRules(options, none, {batch, 0, index}, queries.length(batch), key_count(queries, keys, batch))
                   .in_window();
    }
  }
  return static_cast<double>(pairs) * static_cast<double>(queries.heads());
}

Rows read_rows(const Tensor& out, const AttentionOptions& options, std::span<const Query> queries) {
  const Heads view(out, options.layout, options.cu_seqlens_q);
  Rows rows;
  for (const Query& query : queries) {
    view.append_row(query.batch, query.head, query.index, rows.out);
    if (!options.lse) continue;
    rows.lse.push_back(real_at(*options.lse, {query.batch, query.head, view.start(query.batch) + query.index}));
  }
  return rows;
}

}  // namespace warpkiln::reference
