// c = a b^T in bf16: loops, rings and a schedule. `02_matmul cuda 8192` times it too.
#include "example.h"

using namespace warpkiln::lang;
using namespace example;

struct Schedule {
  int rows, columns, step, depth;
  Team team;
};

void matmul(const Schedule& schedule) {
  const GlobalTensor a = tensor_argument(DType::bf16, {any_size, any_size});
  const GlobalTensor b = tensor_argument(DType::bf16, {any_size, any_size});
  const GlobalTensor c = tensor_argument(DType::bf16, {any_size, any_size});
  const Ring a_ring = ring(schedule.depth);
  const Ring b_ring = ring(schedule.depth);
  const auto pieces = [](const Value& length, int extent) { return (length + extent - 1) / extent; };
  const Value down = pieces(c.size(0), schedule.rows);
  const Value across = pieces(c.size(1), schedule.columns);

  // Each block takes every so many tiles, so the rings run on into the next while this one is stored.
  for_range(0, (down * across - block_index() + block_count() - 1) / block_count(), [&](const Value& turn) {
    // Tiles go down bands of 16, so that those in flight share their operands in the cache.
    const Value tile = turn * block_count() + block_index();
    const Value band = tile / (16 * across) * 16;
    const Value height = minimum(down - band, 16);
    const Value row = (band + (tile - band * across) % height) * schedule.rows;
    const Value column = (tile - band * across) / height * schedule.columns;

    Value sum = full(schedule.rows, schedule.columns, 0);
    for_range(0, pieces(a.size(1), schedule.step), [&](const Value& step) {
      const Value left = load(a, {row, step * schedule.step}, schedule.rows, schedule.step, a_ring);
      const Value right = load(b, {column, step * schedule.step}, schedule.columns, schedule.step, b_ring);
      sum = dot(left, transpose(right), sum);
    });
    store(c, {row, column}, sum, Route::staged);
  });
}

int main(int count, char** words) {
  const std::string device = device_of(count, words);
  const int size = count > 2 ? std::stoi(words[2]) : 264;
  const Matrix a = Matrix::random(DType::bf16, size, size);
  const Matrix b = Matrix::random(DType::bf16, size, size);
  const Matrix c(DType::bf16, size, size);

  const Chip chip = chip_of(device);
  const Schedule schedule = chip.target == "sm_90a" ? Schedule{128, 256, 64, 3, {.warps = 8, .producer_warps = 4}}
                                                    : Schedule{64, 64, 32, 2, {.warps = 4}};
  const Kernel kernel("matmul", schedule.team, [&] { matmul(schedule); });
  kernel.launch(chip.cores, {a.view(), b.view(), c.view()}, {.device = device});

  if (count > 2) print_speed(kernel, chip.cores, {a, b, c}, device, 2.0 * size * size * size);
  return check(c, 4e-3, [&](int i, int j) { return sum_over(size, [&](int k) { return a(i, k) * b(j, k); }); });
}
