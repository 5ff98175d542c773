#include "kernels/attention/merge.h"

#include <algorithm>

#include "kernels/attention/schedule.h"
#include "kernels/attention/softmax.h"
#include "kernels/tensors.h"
#include "support/integers.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

constexpr int merged_rows = 16;

int merged_columns(const MergeProblem& problem) { return std::min(tile_width(problem.dim), 64); }

}  // namespace

Merge::Merge(int rows, int columns)
    : sum_(lang::full(rows, columns, 0)), top_(lang::full(rows, 1, unseen)), mass_(lang::full(rows, 1, 0)) {}

void Merge::add(const Part& part) {
  const Value top = maximum(top_, part.top);
  const Value shrink = exp(top_ - finite(top));
  const Value weight = part.mass * exp(part.top - finite(top));
  sum_ = multiply_add(sum_, shrink, where(part.top == unseen, 0.0, part.out) * weight);
  mass_ = multiply_add(mass_, shrink, weight);
  top_ = top;
}

void Merge::fold() {
  const Value top = reduce(top_, lang::Combine::maximum, 0);
  const Value shrink = exp(top_ - finite(top));
  sum_ = reduce(sum_ * shrink, lang::Combine::add, 0);
  mass_ = reduce(mass_ * shrink, lang::Combine::add, 0);
  top_ = top;
}

Value Merge::out() const { return sum_ * where(mass_ == 0.0, 0.0, 1.0 / mass_); }

Value Merge::log_sum_exp() const { return top_ + log(mass_); }

ir::Kernel merge_kernel(const MergeProblem& problem) {
  return lang::build_kernel("merge", {.warps = 1}, [&] {
    const auto declare = [&](DType dtype) {
      const lang::GlobalTensor values = heads_argument(dtype, problem.dim, false);
      return std::pair{values, heads_argument(DType::f32, 1, false)};
    };
    const auto first = declare(problem.first_dtype);
    const auto second = declare(problem.second_dtype);
    const auto [out, lse] = declare(problem.out_dtype);

    const int columns = merged_columns(problem);
    const int across = divide_up(problem.dim, columns);
    const Value down = (out.size(2) - 1) / merged_rows + 1;
    const Value tile = lang::block_index() / across;
    const Value head = tile / down;
    const lang::Coordinates row{head / out.size(1), head % out.size(1), tile % down * merged_rows, 0};
    const lang::Coordinates place{row[0], row[1], row[2], lang::block_index() % across * columns};

    Merge merge(merged_rows, columns);
    for (const auto& [values, logs] : {first, second}) {
      merge.add({convert(load(values, place, merged_rows, columns), DType::f32), load(logs, row, merged_rows, 1), 1.0});
    }
    store(out, place, merge.out());
    store(lse, place, merge.log_sum_exp());  // It has one column, so only the first block of a row writes it.
  });
}

Launch merge_launch(const MergeProblem& problem, const MergeOperands& operands) {
  const auto& [first, first_lse, second, second_lse, out, lse] = operands;
  Launch launch(out.sizes[0] * out.sizes[1] * divide_up(out.sizes[2], merged_rows) *
                divide_up(problem.dim, merged_columns(problem)));
  for (const ir::TensorArgument& tensor : {first, first_lse, second, second_lse, out, lse})
    launch.arguments.add(tensor);
  return launch;
}

}  // namespace warpkiln::kernels
