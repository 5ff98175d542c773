#include "kernels/backward/query_sums.h"

#include "kernels/backward/row_terms.h"
#include "kernels/tensors.h"
#include "kernels/tiling.h"
#include "support/integers.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

constexpr int summed_queries = 64;

}  // namespace

ir::TensorArgument query_sums_argument(void* data, const ir::TensorArgument& q, bool transposed) {
  const auto [batch, heads, rows] = row_terms_shape(q, false);
  const std::int64_t dim = q.sizes[3];
  return dense_argument(data, {batch, heads, transposed ? dim : rows, transposed ? rows : dim});
}

ir::Kernel query_sums_kernel(const QuerySumsProblem& problem) {
  return lang::build_kernel("query_sums", {.warps = 4}, [&] {
    const lang::GlobalTensor sums = array_argument(DType::f32, 4, true);
    const lang::GlobalTensor d_q = array_argument(problem.dtype, 4, true);
    const Value scale = lang::scalar_argument(DType::f32);

    const Value tiles = tiles_over(d_q.size(2), summed_queries);
    const Value row = lang::block_index() % tiles * summed_queries;
    const Value head = lang::block_index() / tiles % d_q.size(1);
    const Value batch = lang::block_index() / tiles / d_q.size(1);
    const Value tile = problem.transposed ? load(sums, {batch, head, 0, row}, problem.width, summed_queries)
                                          : load(sums, {batch, head, row, 0}, summed_queries, problem.width);
    const Value gradient = round_to(tile * scale, problem.dtype);
    store(d_q, {batch, head, row, 0}, problem.transposed ? transpose(gradient) : gradient, lang::Route::staged);
  });
}

Launch query_sums_launch(const ir::TensorArgument& sums, const ir::TensorArgument& d_q, double scale) {
  Launch launch(d_q.sizes[0] * d_q.sizes[1] * divide_up(d_q.sizes[2], summed_queries));
  launch.arguments.add(sums);
  launch.arguments.add(d_q);
  launch.arguments.add(scale);
  return launch;
}

}  // namespace warpkiln::kernels
