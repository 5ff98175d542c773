#include "api/attention_option_checks.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "api/attention_shapes.h"
#include "numeric/dtype.h"
#include "numeric/element.h"
#include "support/error.h"

namespace warpkiln::api {
namespace {

/// Of one sequence. In a ragged batch they are the longest, or 0 if the offsets are on a GPU.
struct Sizes {
  std::int64_t batch, heads, queries, keys;
};

template <typename Visit>
void for_each_array(const AttentionOptions& options, const Visit& visit) {
  for_each_input(options, visit);
  for_each_captured(options, visit);
}

Sizes checked_sizes(const Tensor& q, const Tensor& k, const AttentionOptions& options) {
  if (!is_ragged(options)) {
    const int sequence = sequence_axis(options.layout);
    return {q.shape[0], q.shape[head_axis(options.layout)], q.shape[sequence], k.shape[sequence]};
  }
  const std::int64_t queries = check_offsets("cu_seqlens_q", *options.cu_seqlens_q, q.shape[0]);
  const std::int64_t keys = check_offsets("cu_seqlens_k", *options.cu_seqlens_k, k.shape[0]);
  const std::int64_t count = options.cu_seqlens_q->shape[0];
  require(options.cu_seqlens_k->shape[0] == count, "cu_seqlens_k must have the {} elements of cu_seqlens_q, but has {}",
          count, options.cu_seqlens_k->shape[0]);
  return {count - 1, q.shape[1], queries, keys};
}

void check_broadcasts(std::string_view name, const Tensor& tensor, const Sizes& sizes, bool ragged) {
  bool fits = tensor.rank <= 4;
  if (fits) {
    const auto shape = with_rank(tensor, 4).shape;
    const auto covers = [&](std::int64_t size, std::int64_t length) {
      return size == 1 || (ragged ? size >= length : size == length);
    };
    fits = (shape[0] == 1 || shape[0] == sizes.batch) && (shape[1] == 1 || shape[1] == sizes.heads) &&
           covers(shape[2], sizes.queries) && covers(shape[3], sizes.keys);
  }
  if (fits) return;
  fail<ArgumentError>(
      "{} must broadcast to [batch, heads, queries, keys], which is [{}, {}, {}, {}]{}, but has the shape {}; give it "
      "a size of 1 on each axis that it does not depend on",
      name, sizes.batch, sizes.heads, sizes.queries, sizes.keys, ragged ? " for the longest sequences" : "",
      shape_text(tensor));
}

void check_scores(const AttentionOptions& options, const Sizes& sizes) {
  if (options.bias) {
    if (options.bias->dtype == DType::boolean) {
      fail<TypeError>("bias must be f32, f16 or bf16, but is bool; give it as mask instead");
    }
    check_float("bias", options.bias->dtype);
    check_broadcasts("bias", *options.bias, sizes, is_ragged(options));
  }
  if (!options.mask) return;
  if (options.mask->dtype != DType::boolean) {
    fail<TypeError>("mask must be boolean, but is {}; compare it with 0, or if it is to be added, give it as bias",
                    numeric::name(options.mask->dtype));
  }
  check_broadcasts("mask", *options.mask, sizes, is_ragged(options));
}

void check_per_head(const AttentionOptions& options, const Sizes& sizes) {
  if (const auto& logits = options.sink_logits) {
    check_float("sink_logits", logits->dtype);
    if (logits->rank != 1 || logits->shape[0] != sizes.heads) {
      fail<ArgumentError>("sink_logits must have the shape [{}], one for each head of q, but has {}", sizes.heads,
                          shape_text(*logits));
    }
  }
  const auto& slopes = options.alibi_slopes;
  if (!slopes) return;
  check_float("alibi_slopes", slopes->dtype);
  const bool by_batch = slopes->rank == 2 && (slopes->shape[0] == sizes.batch || slopes->shape[0] == 1);
  if ((slopes->rank == 1 || by_batch) && slopes->shape[slopes->rank - 1] == sizes.heads) return;
  fail<ArgumentError>("alibi_slopes must have the shape [{0}] or [{1}, {0}], one for each head of q, but has {2}",
                      sizes.heads, sizes.batch, shape_text(*slopes));
}

void check_scales(const Tensor& q, const Tensor& k, const AttentionOptions& options, const Sizes& sizes) {
  const std::int64_t kv_heads = k.shape[is_ragged(options) ? 1 : head_axis(options.layout)];
  for_each_scale(options, [&](std::string_view name, const RealOrTensor& scale) {
    if (!numeric::is_fp8(q.dtype)) {
      fail<TypeError>("{} is for e4m3 and e5m2 inputs, but q is {}", name, numeric::name(q.dtype));
    }
    const Tensor* scales = std::get_if<Tensor>(&scale);
    if (scales == nullptr) return;
    check_float(name, scales->dtype);
    if (scales->rank <= 2) {
      const auto shape = with_rank(*scales, 2).shape;
      const bool by_head = shape[1] == 1 || shape[1] == sizes.heads || shape[1] == kv_heads;
      if (by_head && (shape[0] == 1 || shape[0] == sizes.batch)) return;
    }
    fail<ArgumentError>(
        "{} must be a number or have the shape [n] or [{}, n], where n is the {} heads of q or the {} of k, but has {}",
        name, sizes.batch, sizes.heads, kv_heads, shape_text(*scales));
  });
}

void check_integer_or_tensor(std::string_view name, const IntegerOrTensor& value, std::int64_t count) {
  const Tensor* tensor = std::get_if<Tensor>(&value);
  if (tensor == nullptr) return;
  check_integers(name, *tensor);
  if (tensor->rank == 0 || (tensor->rank == 1 && (tensor->shape[0] == count || tensor->shape[0] == 1))) return;
  fail<ArgumentError>("{} must be a number or have the shape [{}], but has {}", name, count, shape_text(*tensor));
}

}  // namespace

void check_attention_numbers(const AttentionOptions& options) {
  if (const auto scale = options.scale) {
    require(std::isfinite(*scale), "scale must be finite, but is {}", *scale);
    require(std::abs(*scale) <= std::numeric_limits<float>::max(), "scale must be within f32's range, but is {}",
            *scale);
  }
  double product = options.scale.value_or(1);
  for_each_scale(options, [&](std::string_view name, const RealOrTensor& scale) {
    const double* number = std::get_if<double>(&scale);
    if (number == nullptr) return;
    require(std::abs(*number) <= std::numeric_limits<float>::max(),
            "{} must be finite and within f32's range, but is {}", name, *number);
    if (name != "v_scale") product *= *number;
  });
  require(std::abs(product) <= std::numeric_limits<float>::max(),
          "scale times q_scale times k_scale must be within f32's range, but is {}", product);
  const auto check_bound = [](std::string_view side, std::int64_t bound) {
    require(bound >= 0, "window's {} bound must be 0 or more, but is {}; for no bound, leave it out (None in Python)",
            side, bound);
  };
  check_bound("left", options.window.left.value_or(0));
  check_bound("right", options.window.right.value_or(0));
  require(options.sink_tokens >= 0, "sink_tokens must be 0 or more, but is {}", options.sink_tokens);
  if (const auto cap = options.softcap) {
    require(*cap >= std::numeric_limits<float>::min() && *cap <= std::numeric_limits<float>::max(),
            "softcap must be positive and within f32's range, but is {}; for no cap, leave it out (None in Python)",
            *cap);
  }
  require(options.dropout >= 0 && options.dropout <= 1,
          "dropout is the chance that a weight is dropped and must be from 0 to 1, but is {}", options.dropout);
}

void check_attention_arrays(const Tensor& q, const Tensor& k, const AttentionOptions& options) {
  for_each_array(options, [&](std::string_view name, const Tensor& array) {
    const Operand sound(name, array);
    if (array.location.memory == Memory::host || array.location == q.location) return;
    fail<ArgumentError>("{} must be on the host or with q, which is in {}, but is in {}", name,
                        location_text(q.location), location_text(array.location));
  });
  const Sizes sizes = checked_sizes(q, k, options);
  check_scores(options, sizes);
  check_per_head(options, sizes);
  check_scales(q, k, options, sizes);
  if (options.q_offset) check_integer_or_tensor("q_offset", *options.q_offset, sizes.batch);
  check_integer_or_tensor("seed", options.seed, 1);
}

void check_apart_from_arrays(const Operand& output, const AttentionOptions& options) {
  for_each_array(options, [&](std::string_view name, const Tensor& array) {
    if (array.location == output.tensor().location) check_apart(output, Operand(name, array));
  });
}

}  // namespace warpkiln::api
