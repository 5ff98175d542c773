// A softmax over each row: arguments, tiles, a reduction and a launch.
#include "example.h"

using namespace warpkiln::lang;
using namespace example;

constexpr int rows = 32;      // Of one block.
constexpr int columns = 128;  // The most that a row may have.

void softmax() {
  const GlobalTensor x = tensor_argument(DType::f32, {any_size, any_size});
  const GlobalTensor y = tensor_argument(DType::f32, {any_size, any_size});
  const Value row = block_index() * rows;

  // A load gives 0 past the end of a row, and that would count in the sum.
  const Value real = column_numbers(columns) < x.size(1);
  const Value scores = where(real, load(x, {row, 0}, rows, columns), -INFINITY);
  const Value weights = exp(scores - row_maxima(scores));
  store(y, {row, 0}, weights / row_sums(weights));
}

int main(int count, char** words) {
  const Matrix x = Matrix::random(DType::f32, 70, 100);
  const Matrix y(DType::f32, 70, 100);

  const Kernel kernel("softmax", {.warps = 2}, softmax);
  kernel.launch(tiles_over(x.rows(), rows), {x.view(), y.view()}, {.device = device_of(count, words)});

  return check(y, 1e-6, [&](int i, int j) {
    return std::exp(x(i, j)) / sum_over(x.columns(), [&](int k) { return std::exp(x(i, k)); });
  });
}
