#include "kernels/attention/merge.h"

#include <array>

#include "api/attention/checks.h"
#include "api/attention/operands.h"
#include "support/error.h"

namespace warpkiln::api {
namespace {

void check_merge(const AttentionResult& first, const AttentionResult& second, const AttentionResult& merged,
                 TensorLayout layout) {
  const bool ragged = first.out.rank == 3;
  const auto values = [&](std::string_view name, const Tensor& tensor) {
    const Operand operand = heads_operand(name, tensor, ragged, layout);
    check_float(name, tensor.dtype);
    check_shape(operand, first.out);
    return operand;
  };
  const std::array inputs{values("out_a", first.out), checked_lse("lse_a", first.lse, first.out, layout),
                          values("out_b", second.out), checked_lse("lse_b", second.lse, first.out, layout)};
  const std::array outputs{values("out", merged.out), checked_lse("lse", merged.lse, first.out, layout)};
  for (const Operand& input : inputs) check_same_location(input, inputs[0]);
  for (const Operand& output : outputs) {
    check_same_location(output, inputs[0]);
    check_writable(output);
    for (const Operand& input : inputs) check_apart(output, input);
  }
  check_apart(outputs[1], outputs[0]);
  require(first.out.shape[first.out.rank - 1] >= 1, "the dim of out_a must be at least 1, but is 0");
}

}  // namespace
}  // namespace warpkiln::api

void warpkiln::merge_attention(const AttentionResult& first, const AttentionResult& second,
                               const AttentionResult& merged, const MergeOptions& options) {
  using namespace api;
  check_merge(first, second, merged, options.layout);
  runtime::Device& device = device_for(first.out.location, options.device);
  if (is_empty(merged.out)) return;

  Stage stage(device, options.stream);
  const auto rows = [&](const Tensor& tensor) { return argument_of(heads_first(tensor, options.layout)); };
  const kernels::MergeProblem problem{first.out.dtype, second.out.dtype, merged.out.dtype,
                                      static_cast<int>(first.out.shape[first.out.rank - 1])};
  const kernels::Launch launch =
      merge_launch(problem, {rows(stage.input(first.out)), lse_argument_of(stage.input(first.lse)),
                             rows(stage.input(second.out)), lse_argument_of(stage.input(second.lse)),
                             rows(stage.output(merged.out)), lse_argument_of(stage.output(merged.lse))});
  const auto& [first_dtype, second_dtype, out_dtype, dim] = problem;
  device
      .executable(runtime::Key("merge", first_dtype, second_dtype, out_dtype, dim),
                  [&] { return merge_kernel(problem); })
      .launch(launch.blocks, launch.arguments, options.stream);
  stage.finish();
}
