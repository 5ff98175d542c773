#include "kernels/backward/row_terms.h"

#include <limits>
#include <numbers>

#include "kernels/attention/sequences.h"
#include "kernels/tensors.h"
#include "kernels/tiling.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

constexpr int term_rows = 64;
constexpr int term_columns = 32;

lang::GlobalTensor per_query_argument() { return heads_argument(DType::f32, ir::any_size, false); }

}  // namespace

std::array<std::int64_t, 3> row_terms_shape(const ir::TensorArgument& q, bool ragged) {
  const std::int64_t rows = round_up(q.sizes[2], row_terms_alignment);
  if (ragged) return {row_terms_alignment, q.sizes[1], rows + row_terms_alignment};
  return {q.sizes[0], q.sizes[1], rows};
}

ir::Kernel row_terms_kernel(const RowTermsProblem& problem) {
  return lang::build_kernel("row_terms", {.warps = problem.warps}, [&] {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    const lang::GlobalTensor out = heads_argument(problem.out_dtype, ir::any_size, problem.aligned);
    const lang::GlobalTensor d_out = heads_argument(problem.d_out_dtype, ir::any_size, problem.aligned);
    const lang::GlobalTensor copy = heads_argument(problem.dtype, ir::any_size, problem.aligned);
    const lang::GlobalTensor cleared = heads_argument(DType::f32, ir::any_size, true);
    const lang::GlobalTensor lse = per_query_argument();
    const lang::GlobalTensor d_lse = per_query_argument();
    const lang::GlobalTensor references = per_query_argument();
    const lang::GlobalTensor deltas = per_query_argument();
    const Value factor = lang::scalar_argument(DType::f32);

    const Value tiles = tiles_over(deltas.size(2), term_rows);
    const Value row = lang::block_index() % tiles * term_rows;
    const Value plane = lang::block_index() / tiles;
    const auto at = [&](const Value& column) {
      return std::vector{plane / out.size(1), plane % out.size(1), row, column};
    };

    for_range(0, tiles_over(cleared.size(3), term_columns), [&](const Value& step) {
      store(cleared, at(step * term_columns), lang::full(term_rows, term_columns, 0));
    });

    // The sweeps multiply dO in q's type, and only the same dO cancels where a row's values are all alike.
    Value sums = lang::full(term_rows, term_columns, 0);
    for_range(0, tiles_over(out.size(3), term_columns), [&](const Value& step) {
      const std::vector<Value> place = at(step * term_columns);
      const Value given = load(d_out, place, term_rows, term_columns);
      const Value rounded = problem.d_out_dtype == problem.dtype ? given : round_to(given, problem.dtype);
      if_then(copy.size(0) > 0, [&] { store(copy, place, rounded); });
      sums = multiply_add(convert(rounded, DType::f32), convert(load(out, place, term_rows, term_columns), DType::f32),
                          sums);
    });

    const Value log_sum_exp = load(lse, at(0), term_rows, 1);
    Value idle = log_sum_exp == -infinity;
    if (problem.q_starts) {
      const Tokens tokens{array_argument(*problem.q_starts, 1), out.size(2)};
      const Value rows = lang::row_numbers(term_rows);
      idle = idle | (rows < tokens.start(0) - row) | (rows >= tokens.start(tokens.starts.size(0) - 1) - row);
    }
    const auto store_term = [&](const lang::GlobalTensor& terms, const Value& column) {
      store(terms, at(0), column);
      for (int shift = 1; problem.q_starts && shift < row_terms_alignment; ++shift) {
        store(terms, {shift, plane, row + shift, 0}, column);
        if_then(row == 0, [&] {
          store(terms, {shift, plane, shift - row_terms_alignment, 0}, lang::full(row_terms_alignment, 1, 0));
        });
      }
    };
    store_term(references, where(idle, infinity, log_sum_exp * factor));
    store_term(deltas, where(idle, 0.0, row_sums(sums) - load(d_lse, at(0), term_rows, 1)));
  });
}

Launch row_terms_launch(const RowTermsProblem& problem, const RowTermsOperands& operands) {
  const auto& sizes = operands.out.sizes;
  Launch launch(sizes[0] * sizes[1] * divide_up(operands.deltas.sizes[2], term_rows));
  for (const ir::TensorArgument* tensor : {&operands.out, &operands.d_out, &operands.copy, &operands.cleared,
                                           &operands.lse, &operands.d_lse, &operands.references, &operands.deltas})
    launch.arguments.add(*tensor);
  launch.arguments.add(operands.in_base_2 ? std::numbers::log2e : 1.0);
  if (problem.q_starts) launch.arguments.add(operands.q_starts);
  return launch;
}

// A sink is a key whose value is 0, so its dS is -P delta. Each head has a block.
ir::Kernel sink_gradient_kernel(DType logits_dtype, DType gradient_dtype, int warps) {
  return lang::build_kernel("sink_gradient", {.warps = warps}, [&] {
    constexpr int rows = 256;
    const lang::GlobalTensor lse = per_query_argument();
    const lang::GlobalTensor deltas = per_query_argument();
    const lang::GlobalTensor logits = array_argument(logits_dtype, 1);
    const lang::GlobalTensor gradient = array_argument(gradient_dtype, 2);
    const Value head = lang::block_index();
    const Value logit = convert(element_of(logits, {head}), DType::f32);
    Value sums = lang::full(rows, 1, 0);
    for_range(0, lse.size(0), [&](const Value& batch) {
      for_range(0, tiles_over(lse.size(2), rows), [&](const Value& step) {
        const std::vector<Value> place{batch, head, step * rows, 0};
        const Value delta = load(deltas, place, rows, 1);
        sums = sums - where(delta == 0.0, 0.0, delta * exp(logit - load(lse, place, rows, 1)));
      });
    });
    store(gradient, {head, 0}, reduce(sums, lang::Combine::add, 0));
  });
}

Launch sink_gradient_launch(const RowTermsOperands& operands, const ir::TensorArgument& logits,
                            ir::TensorArgument gradient) {
  gradient.sizes[1] = gradient.strides[1] = 1;
  Launch launch(logits.sizes[0]);
  for (const ir::TensorArgument& tensor : {operands.lse, operands.deltas, logits, gradient})
    launch.arguments.add(tensor);
  return launch;
}

}  // namespace warpkiln::kernels
