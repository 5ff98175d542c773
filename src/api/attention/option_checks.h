#pragma once

#include "api/tensor_checks.h"
#include "warpkiln/attention.h"

namespace warpkiln::api {

/// The options that are numbers.
void check_attention_numbers(const AttentionOptions& options);

/// The tensors that the options hold or their functions captured, given a sound q and k.
void check_attention_arrays(const Tensor& q, const Tensor& k, const AttentionOptions& options);

/// After those have been checked: none of them shares memory with `output`.
void check_apart_from_arrays(const Operand& output, const AttentionOptions& options);

}  // namespace warpkiln::api
