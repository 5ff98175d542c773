// y = w x^T with w in mxfp4: two e2m1 codes in a byte, and a power of two for each 32 of a row. `scaled_dot` unpacks
// and scales them in registers.
#include "example.h"

using namespace warpkiln::lang;
using namespace example;

constexpr int outputs = 64;  // Of one block. Warps share out the first operand's rows, so the weights go there.
constexpr int tokens = 16;
constexpr int step = 64;

void scaled_product() {
  const GlobalTensor codes = tensor_argument(DType::u8, {any_size, any_size});
  const GlobalTensor scales = tensor_argument(DType::u8, {any_size, any_size});
  const GlobalTensor x = tensor_argument(DType::e4m3, {tokens, any_size});
  const GlobalTensor y = tensor_argument(DType::f32, {any_size, tokens});
  const Ring code_ring = ring(2);
  const Ring x_ring = ring(2);
  const Value row = block_index() * outputs;

  Value sum = full(outputs, tokens, 0);
  for_range(0, (x.size(1) + step - 1) / step, [&](const Value& index) {
    const Scaled w{.codes = load(codes, {row, index * (step / 2)}, outputs, step / 2, code_ring),
                   .scales = load(scales, {row, index * (step / 32)}, outputs, step / 32)};
    sum = scaled_dot(w, {.codes = load(x, {0, index * step}, tokens, step, x_ring)}, sum);
  });
  store(y, {row, 0}, sum);
}

int main(int count, char** words) {
  constexpr int length = 352;
  const Matrix codes = Matrix::random_codes(DType::u8, 100, length / 2, 0, 255);
  const Matrix scales = Matrix::random_codes(DType::u8, 100, length / 32, 120, 130);
  const Matrix x = Matrix::random(DType::e4m3, tokens, length);
  const Matrix y(DType::f32, 100, tokens);

  const Kernel kernel("scaled_product", {.warps = 4}, scaled_product);
  kernel.launch(tiles_over(y.rows(), outputs), {codes.view(), scales.view(), x.view(), y.view()},
                {.device = device_of(count, words)});

  const auto w = [&](int i, int k) {
    const double code = format_of(DType::e2m1).decode(codes.code(i, k / 2) >> (k % 2 * 4));
    return std::ldexp(code, static_cast<int>(scales.code(i, k / 32)) - 127);
  };
  return check(y, 1e-5, [&](int i, int j) { return sum_over(length, [&](int k) { return w(i, k) * x(j, k); }); });
}
