// The gradients of attention, as loops that share nothing with the kernels.
#pragma once

#include <optional>
#include <vector>

#include "reference/accuracy.h"
#include "reference/attention.h"
#include "warpkiln/attention_backward.h"

namespace warpkiln::reference {

/// Those of q, k and v go by batch, head, position and dim, whatever the layout. That of a bias is row-major.
struct Gradients {
  std::vector<double> q, k, v, bias, sink_logits;
};

/// All on the host, with shapes that agree.
struct BackwardInputs {
  Tensor d_out, q, k, v;
  AttentionOptions options{};
  std::optional<Tensor> d_lse{};
  Functions functions{};
};

/// In fp64. The slope of a `score_mod` is found from two values close by, so it must be smooth.
Gradients gradients(const BackwardInputs& inputs);

/// Holds each gradient that `actual` has, but for its `arrays`, against fp64, and returns how the worst does. The bound
/// is three times the error of the unfused computation.
Accuracy check_gradients(const BackwardInputs& inputs, const AttentionGradients& actual);

}  // namespace warpkiln::reference
