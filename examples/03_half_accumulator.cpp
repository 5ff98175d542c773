// A sum that is kept in f16. A dot's type is the least precision of its sums, so one program is legal on every device,
// also where the hardware has only f32 accumulators. The kernel's text shows what the compiler made of it.
#include "example.h"

using namespace warpkiln::lang;
using namespace example;

constexpr int side = 64;
constexpr int step = 32;

void half_accumulator() {
  const GlobalTensor a = tensor_argument(DType::f16, {side, any_size});
  const GlobalTensor b = tensor_argument(DType::f16, {any_size, side});
  const GlobalTensor c = tensor_argument(DType::f16, {side, side});

  Value sum = full(side, side, 0, DType::f16);
  for_range(0, (a.size(1) + step - 1) / step, [&](const Value& index) {
    // To round the sum after each step, this would have to be inside `round_to(..., DType::f16)`.
    sum = dot(load(a, {0, index * step}, side, step), load(b, {index * step, 0}, step, side), sum);
  });
  store(c, {0, 0}, sum);
}

int main(int count, char** words) {
  constexpr int length = 1000;
  const Matrix a = Matrix::random(DType::f16, side, length);
  const Matrix b = Matrix::random(DType::f16, length, side);
  const Matrix c(DType::f16, side, side);

  const std::string device = device_of(count, words);
  const Kernel kernel("half_accumulator", {.warps = 4}, half_accumulator);
  std::puts(kernel.show(Stage::tile, device).c_str());
  kernel.launch(1, {a.view(), b.view(), c.view()}, {.device = device});

  // That is the error of one rounding, for the store. A rounding in each of the 32 steps would exceed it.
  return check(c, 3e-4, [&](int i, int j) { return sum_over(length, [&](int k) { return a(i, k) * b(k, j); }); });
}
