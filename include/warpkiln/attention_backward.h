#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "warpkiln/attention.h"

namespace warpkiln {

/// Receives the gradient of an array that `score_mod` looks into.
struct ArrayGradient {
  Tensor array;     ///< The very view that `lookup` was given.
  Tensor gradient;  ///< Contiguous.
};

/// Each has the shape of its input and the type f32, f16 or bf16, lies where q does, and is overwritten. One that is
/// left out is not worked out.
struct AttentionGradients {
  std::optional<Tensor> q{}, k{}, v{};
  std::optional<Tensor> bias{};  ///< It is summed over the axes on which the bias has a size of 1.
  std::optional<Tensor> sink_logits{};
  std::vector<ArrayGradient> arrays{};
};

/// The gradients of a loss, from its gradients `d_out` and `d_lse` with respect to the two results of `attention`.
/// `options` are those of that call, but for `lse`, which is ignored, and `workspace`. Inputs of fp8 are refused.
///
/// With `options.deterministic`, the same arguments on the same device always give the same bits; without it, the last
/// bits of q's gradient may vary. Otherwise it behaves as `attention` does.
void attention_backward(const Tensor& d_out, const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                        const Tensor& lse, const AttentionGradients& gradients, const AttentionOptions& options = {},
                        const std::optional<Tensor>& d_lse = {});

/// The size of `workspace` that `attention_backward` needs with these arguments. Nothing is written.
std::int64_t backward_workspace_bytes(const Tensor& d_out, const Tensor& q, const Tensor& k, const Tensor& v,
                                      const Tensor& out, const Tensor& lse, const AttentionGradients& gradients,
                                      const AttentionOptions& options = {}, const std::optional<Tensor>& d_lse = {});

}  // namespace warpkiln
