#include "reference/gradients.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>

#include "numeric/element.h"
#include "reference/row_rules.h"

namespace warpkiln::reference {
namespace {

using Numbers = std::vector<double>;

/// With these options, k and v are read as q is.
AttentionOptions for_keys(const AttentionOptions& options) {
  return {.layout = options.layout, .cu_seqlens_q = options.cu_seqlens_k};
}

Numbers all_rows(const Tensor& tensor, const AttentionOptions& options) {
  const AttentionOptions bare{.layout = options.layout, .cu_seqlens_q = options.cu_seqlens_q};
  return read_rows(tensor, bare, all_queries(tensor, bare)).out;
}

/// The sizes of a bias or of the sink logits, as four axes.
std::array<std::int64_t, 4> four_sizes(const Tensor& tensor) {
  std::array<std::int64_t, 4> sizes{1, 1, 1, 1};
  std::copy_n(tensor.shape.begin(), tensor.rank, sizes.end() - tensor.rank);
  return sizes;
}

Numbers row_major(const Tensor& tensor) {
  const auto [batch, heads, rows, columns] = four_sizes(tensor);
  Numbers all;
  for (std::int64_t at = 0; at < batch * heads * rows * columns; ++at)
    all.push_back(
        real_at(tensor, {at / columns / rows / heads, at / columns / rows % heads, at / columns % rows, at % columns}));
  return all;
}

/// The rows of one head of one sequence, among all that `all_queries` lists.
struct HeadRows {
  std::int64_t first = 0, count = 0;
};

HeadRows rows_of_head(const std::vector<Query>& rows, std::int64_t batch, std::int64_t head) {
  const auto found = std::ranges::equal_range(rows, std::pair(batch, head), {},
                                              [](const Query& row) { return std::pair(row.batch, row.head); });
  return {found.begin() - rows.begin(), std::ssize(found)};
}

/// The chain rule, a query at a time. The result of each step passes through `keep`.
class Differentiator {
 public:
  Differentiator(const BackwardInputs& inputs, Rounding keep) : inputs_(inputs), keep_(keep) {
    if (options_.bias) sums_.bias.resize(row_major(*options_.bias).size());
    if (options_.sink_logits) sums_.sink_logits.resize(options_.sink_logits->shape[0]);
  }

  Gradients run() {
    for (double& element : q_) element = keep_(scale_ * element);
    const std::optional<Tensor>& starts = options_.cu_seqlens_q;
    for (std::int64_t row = 0; row < std::ssize(queries_); ++row) {
      const bool left_over = starts && queries_[row].batch == starts->shape[0] - 1;
      if (!left_over) add_query(row);
    }
    for (double& element : sums_.q) element = scale_ * keep_(element);
    return sums_;
  }

 private:
  /// A key that the query sees.
  struct Seen {
    std::int64_t key;
    double weight;  ///< Its score, until the softmax.
    double d_weight;
    double cap_slope, formula_slope;
  };

  void add_query(std::int64_t row) {
    const Query& query = queries_[row];
    const int head_axis = options_.cu_seqlens_q || options_.layout == TensorLayout::bhsd ? 1 : 2;
    const std::int64_t group = inputs_.q.shape[head_axis] / inputs_.k.shape[head_axis];
    const HeadRows keys = rows_of_head(keys_, query.batch, query.head / group);
    const std::int64_t seq_q = rows_of_head(queries_, query.batch, query.head).count;
    const RowRules rules(options_, inputs_.functions, query, seq_q, keys.count);
    std::vector<Seen> seen = score(row, keys, rules, RowRules(options_, no_functions_, query, seq_q, keys.count));

    const double sink_weight = softmax(seen, rules.sink_logit());
    double delta = -d_lse(query);
    for (const Seen& at : seen) delta += at.weight * at.d_weight;
    if (sink_weight != 0) sums_.sink_logits[query.head] -= keep_(sink_weight * delta);

    for (const Seen& at : seen) {
      const double d_biased = keep_(keep_(at.weight * (at.d_weight - delta)) * at.formula_slope);
      const double d_product = keep_(d_biased * at.cap_slope);
      const std::int64_t key_row = keys.first + at.key;
      if (options_.bias) sums_.bias[bias_index(query, at.key)] += d_biased;
      add_row(sums_.q, row, d_product, k_, key_row, dim_);
      add_row(sums_.k, key_row, d_product, q_, row, dim_);
      add_row(sums_.v, key_row, keep_(at.weight * rules.dropout_factor(at.key)), d_out_, row, dim_v_);
    }
  }

  /// `built_in` are the rules without the user's functions.
  [[nodiscard]] std::vector<Seen> score(std::int64_t row, HeadRows keys, const RowRules& rules,
                                        const RowRules& built_in) const {
    std::vector<Seen> seen;
    for (std::int64_t key = 0; key < keys.count; ++key) {
      if (!rules.sees(key)) continue;
      const double product = multiply_rows(q_, row, k_, keys.first + key, dim_);
      const double score = rules.adjust(product, key, keep_);
      if (score == -std::numeric_limits<double>::infinity()) continue;
      const double d_weight =
          keep_(multiply_rows(d_out_, row, v_, keys.first + key, dim_v_) * rules.dropout_factor(key));
      const double ratio = options_.softcap ? keep_(std::tanh(product / *options_.softcap)) : 0;
      seen.push_back({key, score, d_weight, 1 - ratio * ratio,
                      formula_slope(built_in.adjust(product, key, keep_), queries_[row], key)});
    }
    return seen;
  }

  [[nodiscard]] double formula_slope(double score, const Query& query, std::int64_t key) const {
    const Functions::Function& formula = inputs_.functions.score_mod;
    if (!formula) return 1;
    const auto at = [&](double near) { return formula(near, query.batch, query.head, query.index, key); };
    constexpr double nudge = 0x1p-24;
    return (at(score + nudge) - at(score - nudge)) / (2 * nudge);
  }

  /// Returns the sink's weight.
  double softmax(std::vector<Seen>& seen, double sink) const {
    double largest = sink;
    for (const Seen& at : seen) largest = std::max(largest, at.weight);
    if (largest == -std::numeric_limits<double>::infinity()) return 0;
    double sum = std::exp(sink - largest);
    for (const Seen& at : seen) sum += std::exp(at.weight - largest);
    for (Seen& at : seen) at.weight = keep_(std::exp(at.weight - largest) / sum);
    return keep_(std::exp(sink - largest) / sum);
  }

  [[nodiscard]] double d_lse(const Query& query) const {
    if (!inputs_.d_lse) return 0;
    const std::int64_t start = options_.cu_seqlens_q ? integer_at(*options_.cu_seqlens_q, query.batch) : 0;
    return real_at(*inputs_.d_lse, {query.batch, query.head, start + query.index});
  }

  [[nodiscard]] std::int64_t bias_index(const Query& query, std::int64_t key) const {
    const auto [batch, heads, rows, columns] = four_sizes(*options_.bias);
    return ((query.batch % batch * heads + query.head % heads) * rows + query.index % rows) * columns + key % columns;
  }

  [[nodiscard]] double multiply_rows(const Numbers& a, std::int64_t a_row, const Numbers& b, std::int64_t b_row,
                                     std::int64_t dim) const {
    const auto first = a.begin() + a_row * dim;
    return keep_(std::inner_product(first, first + dim, b.begin() + b_row * dim, 0.0));
  }

  static void add_row(Numbers& to, std::int64_t to_row, double factor, const Numbers& from, std::int64_t from_row,
                      std::int64_t dim) {
    for (std::int64_t d = 0; d < dim; ++d) to[to_row * dim + d] += factor * from[from_row * dim + d];
  }

  const BackwardInputs& inputs_;
  Rounding keep_;
  const AttentionOptions& options_ = inputs_.options;
  Functions no_functions_;
  std::int64_t dim_ = inputs_.q.shape[inputs_.q.rank - 1];
  std::int64_t dim_v_ = inputs_.v.shape[inputs_.v.rank - 1];
  double scale_ = options_.scale.value_or(1 / std::sqrt(static_cast<double>(dim_)));
  std::vector<Query> queries_ = all_queries(inputs_.q, options_);
  std::vector<Query> keys_ = all_queries(inputs_.k, for_keys(options_));
  Numbers q_ = all_rows(inputs_.q, options_);  ///< Times the scale, once `run` has begun.
  Numbers d_out_ = all_rows(inputs_.d_out, options_);
  Numbers k_ = all_rows(inputs_.k, for_keys(options_));
  Numbers v_ = all_rows(inputs_.v, for_keys(options_));
  Gradients sums_{Numbers(q_.size()), Numbers(k_.size()), Numbers(v_.size())};
};

}  // namespace

Gradients gradients(const BackwardInputs& inputs) { return Differentiator(inputs, {}).run(); }

Accuracy check_gradients(const BackwardInputs& inputs, const AttentionGradients& actual) {
  const DType dtype = inputs.q.dtype;
  const Gradients exact = gradients(inputs);
  const Gradients plain = Differentiator(inputs, {dtype}).run();
  Accuracy worst;
  const auto check = [&](const Numbers& found, DType held_as, Numbers Gradients::*which) {
    Numbers unfused = plain.*which;
    for (double& value : unfused) value = numeric::round_to(numeric::round_to(value, dtype), held_as);
    const Accuracy accuracy = judge(found, exact.*which, unfused, {dtype, held_as, 3});
    if (worst.within_bounds && (!accuracy.within_bounds || accuracy.relative_error > worst.relative_error))
      worst = accuracy;
  };
  if (actual.q) check(all_rows(*actual.q, inputs.options), actual.q->dtype, &Gradients::q);
  if (actual.k) check(all_rows(*actual.k, for_keys(inputs.options)), actual.k->dtype, &Gradients::k);
  if (actual.v) check(all_rows(*actual.v, for_keys(inputs.options)), actual.v->dtype, &Gradients::v);
  if (actual.bias) check(row_major(*actual.bias), actual.bias->dtype, &Gradients::bias);
  if (actual.sink_logits) check(row_major(*actual.sink_logits), actual.sink_logits->dtype, &Gradients::sink_logits);
  return worst;
}

}  // namespace warpkiln::reference
