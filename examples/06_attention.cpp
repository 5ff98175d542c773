// Causal attention for one head: softmax(q k^T / sqrt(dim)) v, with a softmax that is kept up to date block by block.
// The library's own, in src/kernels/attention/, is this loop with every variant and more ways to overlap its steps.
#include "example.h"

using namespace warpkiln::lang;
using namespace example;

constexpr int dim = 64;
constexpr int side = 64;  // Of a block of scores.

void attention() {
  const GlobalTensor q = tensor_argument(DType::f16, {any_size, dim});
  const GlobalTensor k = tensor_argument(DType::f16, {any_size, dim});
  const GlobalTensor v = tensor_argument(DType::f16, {any_size, dim});
  const GlobalTensor out = tensor_argument(DType::f16, {any_size, dim});
  const Ring k_ring = ring(2);
  const Ring v_ring = ring(2);
  const Value row = block_index() * side;
  const Value queries = load(q, {row, 0}, side, dim, ring(1));

  Value top = full(side, 1, -INFINITY);
  Value mass = full(side, 1, 0);
  Value sum = full(side, dim, 0);
  // This is plain C++ that runs while the kernel is built, so `on_diagonal` costs nothing when the kernel runs.
  const auto attend = [&](const Value& key, bool on_diagonal) {
    Value scores = dot(queries, transpose(load(k, {key, 0}, side, dim, k_ring))) / std::sqrt(dim);
    if (on_diagonal) scores = where(column_numbers(side) <= row_numbers(side), scores, -INFINITY);

    const Value new_top = maximum(top, row_maxima(scores));
    const Value weights = exp(scores - new_top);
    const Value shrink = exp(top - new_top);
    top = new_top;
    mass = mass * shrink + row_sums(weights);
    sum = dot(convert(weights, DType::f16), load(v, {key, 0}, side, dim, v_ring), sum * shrink);
  };
  for_range(0, block_index(), [&](const Value& index) { attend(index * side, false); });
  attend(row, true);
  store(out, {row, 0}, sum / mass);
}

int main(int count, char** words) {
  constexpr int length = 150;
  const Matrix q = Matrix::random(DType::f16, length, dim);
  const Matrix k = Matrix::random(DType::f16, length, dim);
  const Matrix v = Matrix::random(DType::f16, length, dim);
  const Matrix out(DType::f16, length, dim);

  const Kernel kernel("attention", {.warps = 4, .producer_warps = 4}, attention);
  kernel.launch(tiles_over(length, side), {q.view(), k.view(), v.view(), out.view()},
                {.device = device_of(count, words)});

  std::vector<std::vector<double>> weights(length);
  for (int i = 0; i < length; ++i) {
    for (int j = 0; j <= i; ++j) {
      weights[i].push_back(std::exp(sum_over(dim, [&](int d) { return q(i, d) * k(j, d); }) / std::sqrt(dim)));
    }
  }
  return check(out, 1e-3, [&](int i, int d) {
    return sum_over(i + 1, [&](int j) { return weights[i][j] * v(j, d); }) /
           sum_over(i + 1, [&](int j) { return weights[i][j]; });
  });
}
