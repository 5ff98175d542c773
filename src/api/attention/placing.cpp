#include "api/attention/placing.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "api/attention/checks.h"
#include "api/attention/operands.h"
#include "api/attention/shapes.h"
#include "kernels/attention/placing.h"
#include "support/error.h"

namespace warpkiln::api {
namespace {

/// [batch, length, heads, dim].
ir::TensorArgument tokens_first(const Tensor& tensor, TensorLayout layout) {
  ir::TensorArgument argument = argument_of(heads_first(tensor, layout));
  std::swap(argument.sizes[1], argument.sizes[2]);
  std::swap(argument.strides[1], argument.strides[2]);
  return argument;
}

runtime::Key placing_key(const kernels::PlacingProblem& problem) {
  const auto& [source_dtype, destination_dtype, dim, to_cache, interleaved, position_of_each, rotary, positions, starts,
               page_table, scales] = problem;
  return runtime::Key("place_tokens", source_dtype, destination_dtype, dim, to_cache, interleaved, position_of_each,
                      rotary, positions, starts, page_table, scales);
}

void launch_move(const TokenMove& move, runtime::Device& device, Stage& stage, runtime::Stream stream) {
  const Tensor& source = move.source.tensor();
  if (is_empty(source) || is_empty(move.destination.tensor())) return;
  kernels::PlacingProblem problem{.source_dtype = source.dtype,
                                  .destination_dtype = move.destination.tensor().dtype,
                                  .dim = static_cast<int>(source.shape[source.rank - 1]),
                                  .to_cache = move.to_cache};
  kernels::PlacingOperands operands{.source = tokens_first(stage.input(source), move.layout),
                                    .destination = tokens_first(stage.updated(move.destination.tensor()), move.layout)};
  if (const Tensor* positions = std::get_if<Tensor>(&move.positions)) {
    problem.position_of_each = positions->rank == 2;
    problem.positions = set_array(stage.input(*positions), operands.positions);
    std::fill(operands.positions.sizes.begin() + positions->rank, operands.positions.sizes.begin() + 2, 1);
  } else {
    operands.position =
        std::clamp(std::get<std::int64_t>(move.positions), -(std::int64_t{1} << 32), std::int64_t{1} << 32);
  }
  if (move.starts) problem.starts = set_array(stage.input(*move.starts), operands.starts);
  if (move.page_table) problem.page_table = set_array(stage.input(*move.page_table), operands.page_table);
  if (move.rotary) {
    problem.interleaved = move.rotary->interleaved;
    problem.rotary = set_array(stage.input(move.rotary->cos), operands.cos);
    operands.sin = argument_of(stage.input(move.rotary->sin));
  }
  std::optional<RealOrTensor> scale = move.scale;
  if (Tensor* scales = scale ? std::get_if<Tensor>(&*scale) : nullptr) *scales = stage.input(*scales);
  problem.scales = set_scale(scale, operands.scale, operands.scales);

  const kernels::Launch launch = placing_launch(problem, operands);
  device.executable(placing_key(problem), [&] { return placing_kernel(problem); })
      .launch(launch.blocks, launch.arguments, stream);
}

/// Nothing is written unless all are sound.
void move_tokens(std::initializer_list<TokenMove> moves, std::string_view device_name, runtime::Stream stream) {
  const Operand& first = moves.begin()->source;
  for (const TokenMove& move : moves) {
    check_same_location(move.source, first);
    check_move(move);
  }
  runtime::Device& device = device_for(first.tensor().location, device_name);
  Stage stage(device, stream);
  for (const TokenMove& move : moves) launch_move(move, device, stage, stream);
  stage.finish();
}

TokenMove move_of_keys(const Tensor& k_cache, const Tensor& k, const AppendOptions& options) {
  return {.source = heads_operand("k", k, options.cu_seqlens.has_value(), options.layout),
          .destination = heads_operand("k_cache", k_cache, false, options.layout),
          .layout = options.layout,
          .to_cache = true,
          .positions = options.kv_lengths,
          .starts = options.cu_seqlens,
          .page_table = options.page_table,
          .rotary = options.rotary,
          .scale = options.k_scale,
          .scale_name = "k_scale"};
}

}  // namespace
}  // namespace warpkiln::api

void warpkiln::append_to_cache(const Tensor& k_cache, const Tensor& v_cache, const Tensor& k, const Tensor& v,
                               const AppendOptions& options) {
  using namespace api;
  const TokenMove keys = move_of_keys(k_cache, k, options);
  TokenMove values = keys;
  values.source = heads_operand("v", v, options.cu_seqlens.has_value(), options.layout);
  values.destination = heads_operand("v_cache", v_cache, false, options.layout);
  values.rotary.reset();
  values.scale = options.v_scale;
  values.scale_name = "v_scale";
  check_shape(values.source, out_for(k, v, v.dtype));
  check_shape(values.destination, out_for(k_cache, v_cache, v.dtype));
  check_apart(values.destination, keys.destination);
  check_apart(keys.destination, values.source);
  move_tokens({keys, values}, options.device, options.stream);
}

void warpkiln::append_to_cache(const Tensor& k_cache, const Tensor& k, const AppendOptions& options) {
  require(!options.v_scale, "v_scale is given, but there is no v_cache");
  api::move_tokens({api::move_of_keys(k_cache, k, options)}, options.device, options.stream);
}

void warpkiln::rotate(const Tensor& x, const Tensor& out, const Rotary& rotary, const RotateOptions& options) {
  using namespace api;
  const bool ragged = options.cu_seqlens.has_value();
  const TokenMove move{.source = heads_operand("x", x, ragged, options.layout),
                       .destination = heads_operand("out", out, ragged, options.layout),
                       .layout = options.layout,
                       .to_cache = false,
                       .positions = options.positions,
                       .starts = options.cu_seqlens,
                       .rotary = rotary};
  check_shape(move.destination, x);
  move_tokens({move}, options.device, options.stream);
}
