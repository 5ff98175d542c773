#include "reference/row_rules.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "numeric/element.h"

namespace warpkiln::reference {
namespace {

std::int64_t place_of(const Tensor& tensor, std::initializer_list<std::int64_t> indices) {
  const std::int64_t* const index = indices.end() - tensor.rank;
  std::int64_t place = 0;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.shape[axis] != 1) place += index[axis] * tensor.strides[axis];
  }
  return place;
}

std::int64_t value_of(const IntegerOrTensor& value, std::int64_t index) {
  const Tensor* tensor = std::get_if<Tensor>(&value);
  return tensor != nullptr ? integer_at(*tensor, index) : std::get<std::int64_t>(value);
}

// Dropout's pattern, as docs/attention.md defines it.
std::uint32_t fold(std::uint32_t x) { return x ^ x >> 16U; }
std::uint32_t scramble(std::uint32_t x) { return fold(x * 0x85ebca6bU) * 0xc2b2ae35U; }

std::uint32_t row_hash(std::uint32_t state, std::int64_t seed, const Query& query) {
  for (const std::int64_t word : {seed, seed >> 32, query.batch, query.head, query.index}) {
    state = fold(scramble(scramble(state + 0x9e3779b9U) ^ static_cast<std::uint32_t>(word)));
  }
  return state;
}

}  // namespace

double real_at(const Tensor& tensor, std::initializer_list<std::int64_t> indices) {
  return numeric::load(tensor.data, place_of(tensor, indices), tensor.dtype);
}

std::int64_t integer_at(const Tensor& tensor, std::int64_t index) {
  return numeric::load_integer(tensor.data, place_of(tensor, {index}), tensor.dtype);
}

double Rounding::operator()(double value) const {
  return dtype == DType::f64 ? value : numeric::round_to(static_cast<float>(value), dtype);
}

RowRules::RowRules(const AttentionOptions& options, const Functions& functions, Query query, std::int64_t seq_q,
                   std::int64_t seq_k)
    : options_(options), functions_(functions), query_(query) {
  if (seq_k == 0) return;
  __int128 position = query.index;
  if (options.q_offset) {
    position += value_of(*options.q_offset, query.batch);
  } else if (options.align == Align::bottom_right) {
    position += seq_k - seq_q;
  }
  position_ = static_cast<double>(position);

  const auto among_keys = [&](__int128 key) { return static_cast<std::int64_t>(std::clamp<__int128>(key, 0, seq_k)); };
  end_ = options.causal ? among_keys(position + 1) : seq_k;
  if (options.window.right) end_ = std::min(end_, among_keys(position + *options.window.right + 1));
  if (options.window.left) begin_ = std::min(end_, among_keys(position - *options.window.left));

  if (options.dropout == 0) return;
  dropout_origin_ = row_hash(0, value_of(options.seed, 0), query);
  dropout_step_ = row_hash(1, value_of(options.seed, 0), query) | 1U;
}

bool RowRules::sees(std::int64_t key) const {
  const auto [batch, head, index] = query_;
  return key < end_ && (key >= begin_ || key < options_.sink_tokens) &&
         (!options_.mask || real_at(*options_.mask, {batch, head, index, key}) != 0) &&
         (!functions_.mask_mod || functions_.mask_mod(0, batch, head, index, key) != 0);
}

std::int64_t RowRules::in_window() const { return end_ - begin_ + std::min(options_.sink_tokens, begin_); }

double RowRules::adjust(double score, std::int64_t key, const Rounding& keep) const {
  const auto [batch, head, index] = query_;
  if (const auto cap = options_.softcap) score = keep(*cap * keep(std::tanh(keep(score / *cap))));
  if (options_.bias) score = keep(score + real_at(*options_.bias, {batch, head, index, key}));
  if (options_.alibi_slopes) {
    const double distance = std::abs(position_ - static_cast<double>(key));
    score = keep(score - real_at(*options_.alibi_slopes, {batch, head}) * distance);
  }
  return functions_.score_mod ? keep(functions_.score_mod(score, batch, head, index, key)) : score;
}

double RowRules::sink_logit() const {
  return options_.sink_logits ? real_at(*options_.sink_logits, {query_.head})
                              : -std::numeric_limits<double>::infinity();
}

double RowRules::dropout_factor(std::int64_t key) const {
  const double chance = options_.dropout;
  if (chance == 0 || chance == 1) return 1 - chance;
  const std::uint32_t count = dropout_origin_ + static_cast<std::uint32_t>(key) * dropout_step_;
  const std::uint32_t draw = scramble(fold(count)) ^ 0x80000000U;
  return draw >= std::min(std::round(chance * 0x1p32), 0x1p32 - 1) ? 1 / (1 - chance) : 0;
}

}  // namespace warpkiln::reference
