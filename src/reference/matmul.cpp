#include "reference/matmul.h"

#include <cmath>
#include <initializer_list>
#include <limits>
#include <random>

#include "numeric/element.h"
#include "reference/accuracy.h"

namespace warpkiln::reference {
namespace {

/// The indices are those of the last axes. A tensor with fewer axes, or one element along an axis, is broadcast.
std::int64_t offset_in(const Tensor& tensor, std::initializer_list<std::int64_t> indices) {
  std::int64_t offset = 0;
  int axis = tensor.rank - static_cast<int>(indices.size());
  for (const std::int64_t index : indices) {
    if (axis >= 0 && tensor.shape[axis] > 1) offset += index * tensor.strides[axis];
    ++axis;
  }
  return offset;
}

double value_in(const Tensor& tensor, std::initializer_list<std::int64_t> indices) {
  return numeric::load(tensor.data, offset_in(tensor, indices), tensor.dtype);
}

double weight_at(const Tensor& weights, const Tensor& scales, std::int64_t expert, std::int64_t n, std::int64_t k) {
  const std::int64_t byte = weights.rank == scales.rank ? offset_in(weights, {expert, n, k / 2})
                                                        : offset_in(weights, {expert, n, k / 32, k % 32 / 2});
  const double weight = numeric::load(weights.data, 2 * byte + k % 2, DType::e2m1) *
                        numeric::load(scales.data, offset_in(scales, {expert, n, k / 32}), DType::e8m0);
  return std::abs(weight) >= 0x1p128 ? weight * std::numeric_limits<double>::infinity() : weight;
}

/// -1 for a row past the last offset.
std::int64_t expert_of(const MatmulOptions& options, std::int64_t row) {
  if (!options.group_offsets) return 0;
  for (std::int64_t expert = 0; expert + 1 < options.group_offsets->shape[0]; ++expert) {
    if (static_cast<double>(row) < value_in(*options.group_offsets, {expert + 1})) return expert;
  }
  return -1;
}

}  // namespace

std::vector<Entry> sample_entries(const Tensor& out, std::int64_t count) {
  const std::int64_t rows = out.shape[0];
  const std::int64_t columns = out.shape[1];
  std::vector<Entry> entries;
  if (rows * columns <= count) {
    for (std::int64_t at = 0; at < rows * columns; ++at) entries.push_back({at / columns, at % columns});
    return entries;
  }
  entries = {{0, 0}, {0, columns - 1}, {rows - 1, 0}, {rows - 1, columns - 1}};
  std::mt19937 random(count);
  while (std::ssize(entries) < count) {
    entries.push_back({static_cast<std::int64_t>(random() % rows), static_cast<std::int64_t>(random() % columns)});
  }
  return entries;
}

std::vector<double> scaled_matmul(const Tensor& x, const Tensor& weights, const Tensor& scales,
                                  const MatmulOptions& options, std::span<const Entry> entries) {
  std::vector<double> results;
  for (const auto& [row, column] : entries) {
    const std::int64_t expert = expert_of(options, row);
    if (expert < 0) {
      results.push_back(0);
      continue;
    }
    double sum = 0;
    for (std::int64_t k = 0; k < x.shape[1]; ++k) {
      sum += value_in(x, {row, k}) * weight_at(weights, scales, expert, column, k);
    }
    const Tensor* x_scales = std::get_if<Tensor>(&options.x_scale);
    sum *= x_scales != nullptr ? value_in(*x_scales, {row}) : std::get<double>(options.x_scale);
    results.push_back(options.bias ? sum + value_in(*options.bias, {expert, column}) : sum);
  }
  return results;
}

std::vector<double> read_entries(const Tensor& out, std::span<const Entry> entries) {
  std::vector<double> values;
  for (const auto& [row, column] : entries) values.push_back(value_in(out, {row, column}));
  return values;
}

MatmulAccuracy compare(const Tensor& out, std::span<const Entry> entries, std::span<const double> exact) {
  std::vector<double> wanted(exact.begin(), exact.end());
  std::vector<double> rounded;
  for (double& value : wanted) {
    rounded.push_back(numeric::round_to(value, out.dtype));
    if (std::isinf(rounded.back())) value = rounded.back();
  }
  return {relative_error(read_entries(out, entries), wanted), matmul_relative_bound + relative_error(rounded, wanted)};
}

}  // namespace warpkiln::reference
