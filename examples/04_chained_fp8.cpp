// Two layers in fp8: y = relu(x u^T / 8) v^T. The first dot's sums become the second's operand without leaving the
// registers: the compiler finds the byte permutes and shuffles. A device with no fp8 instruction widens.
#include "example.h"

using namespace warpkiln::lang;
using namespace example;

constexpr int rows = 64;
constexpr int width = 32;

void two_layers() {
  const GlobalTensor x = tensor_argument(DType::e4m3, {any_size, width});
  const GlobalTensor u = tensor_argument(DType::e4m3, {width, width});
  const GlobalTensor v = tensor_argument(DType::e4m3, {width, width});
  const GlobalTensor y = tensor_argument(DType::f32, {any_size, width});
  const Value scale = scalar_argument(DType::f32);
  const Value row = block_index() * rows;
  const auto layer = [](const Value& input, const GlobalTensor& weights) {
    return dot(input, transpose(load(weights, {0, 0}, width, width, ring(1))));
  };

  const Value hidden = maximum(layer(load(x, {row, 0}, rows, width, ring(1)), u) * scale, 0);
  store(y, {row, 0}, layer(convert(hidden, DType::e4m3), v));
}

int main(int count, char** words) {
  const Matrix x = Matrix::random(DType::e4m3, 100, width);
  const Matrix u = Matrix::random(DType::e4m3, width, width);
  const Matrix v = Matrix::random(DType::e4m3, width, width);
  const Matrix y(DType::f32, 100, width);

  const Kernel kernel("two_layers", {.warps = 4, .producer_warps = 4}, two_layers);
  kernel.launch(tiles_over(x.rows(), rows), {x.view(), u.view(), v.view(), y.view(), 1.0 / 8},
                {.device = device_of(count, words)});

  std::vector<double> hidden;
  for (int at = 0; at < x.rows() * width; ++at) {
    hidden.push_back(std::max(sum_over(width, [&](int k) { return x(at / width, k) * u(at % width, k); }) / 8, 0.0));
  }
  // e4m3 keeps three bits of each hidden value.
  return check(y, 3.5e-2,
               [&](int i, int j) { return sum_over(width, [&](int k) { return hidden[i * width + k] * v(j, k); }); });
}
