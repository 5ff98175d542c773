// The arguments of `warpkiln::attention_backward`, and their checks.
#pragma once

#include <optional>

#include "warpkiln/attention_backward.h"

namespace warpkiln::api {

struct BackwardCall {
  Tensor d_out, q, k, v, out, lse;
  AttentionGradients gradients;
  AttentionOptions options;
  std::optional<Tensor> d_lse;
  /// For tools and tests: whether one sweep gives dQ, dK and dV where it can. By default, if that is faster.
  std::optional<bool> one_sweep{};
};

/// Calls `visit(name, tensor)` for each tensor that is read, but for those in the options.
template <typename Call, typename Visit>
void for_each_saved(Call& call, const Visit& visit) {
  visit("d_out", call.d_out);
  visit("q", call.q);
  visit("k", call.k);
  visit("v", call.v);
  visit("out", call.out);
  visit("lse", call.lse);
  if (call.d_lse) visit("d_lse", *call.d_lse);
}

/// The same for those that are written.
template <typename Gradients, typename Visit>
void for_each_gradient(Gradients& gradients, const Visit& visit) {
  if (gradients.q) visit("dq", *gradients.q);
  if (gradients.k) visit("dk", *gradients.k);
  if (gradients.v) visit("dv", *gradients.v);
  if (gradients.bias) visit("the gradient of bias", *gradients.bias);
  if (gradients.sink_logits) visit("the gradient of sink_logits", *gradients.sink_logits);
  for (auto& wanted : gradients.arrays) visit("the gradient of an array of score_mod", wanted.gradient);
}

/// Throws `ArgumentError` or `TypeError` at the first rule that is broken.
void check_backward_call(const BackwardCall& call);
/// The part of those checks that needs no tensors.
void check_backward_dtype(DType dtype);

/// Which of `score_mod`'s arrays this is. Throws `ArgumentError` if none.
int number_of_array(const AttentionOptions& options, const Tensor& array);

}  // namespace warpkiln::api
