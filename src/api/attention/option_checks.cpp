#include "api/attention/option_checks.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "api/attention/cache_checks.h"
#include "api/attention/shapes.h"
#include "api/strided_copy.h"
#include "kernels/attention/sharing.h"
#include "numeric/dtype.h"
#include "support/error.h"

namespace warpkiln::api {
namespace {

/// Of one sequence. Where sequences differ they are the longest, or 0 if the lengths are on a GPU.
struct Sizes {
  std::int64_t batch, heads, queries, keys;
};

template <typename Visit>
void for_each_array(const AttentionOptions& options, const Visit& visit) {
  for_each_input(options, visit);
  for_each_captured(options, visit);
}

Sizes checked_sizes(const Tensor& q, const Tensor& k, const AttentionOptions& options) {
  const auto shape = heads_first(q, options).shape;
  Sizes sizes{shape[0], shape[1], shape[2], heads_first(k, options).shape[2]};
  if (!is_ragged(options)) return sizes;
  sizes.queries = check_offsets("cu_seqlens_q", *options.cu_seqlens_q, q.shape[0]);
  sizes.batch = options.cu_seqlens_q->shape[0] - 1;
  if (!options.cu_seqlens_k) return sizes;
  sizes.keys = check_offsets("cu_seqlens_k", *options.cu_seqlens_k, k.shape[0]);
  require(options.cu_seqlens_k->shape[0] == sizes.batch + 1,
          "cu_seqlens_k must have the {} elements of cu_seqlens_q, but has {}", sizes.batch + 1,
          options.cu_seqlens_k->shape[0]);
  return sizes;
}

/// The first key in the window of a sequence's first query. If the host cannot tell, it is none of them.
std::int64_t first_in_window(const AttentionOptions& options, const Sizes& sizes, std::int64_t sequence,
                             std::int64_t keys) {
  if (!options.window.left) return 0;
  const IntegerOrTensor starts = options.cu_seqlens_q ? IntegerOrTensor(*options.cu_seqlens_q) : std::int64_t{0};
  if (!is_on_host(starts) || (options.q_offset && !is_on_host(*options.q_offset))) return keys;
  const std::int64_t queries =
      is_ragged(options) ? integer_on_host(starts, sequence + 1) - integer_on_host(starts, sequence) : sizes.queries;
  std::int64_t position = options.align == Align::bottom_right ? keys - queries : 0;
  if (options.q_offset) position = integer_on_host(*options.q_offset, sequence);
  return position > *options.window.left ? position - *options.window.left : 0;
}

/// Returns the most keys that a sequence has, or 0 if the host cannot tell. Pages left of the window may be gone.
std::int64_t check_cache(const Tensor& k, const AttentionOptions& options, const Sizes& sizes) {
  const CacheChecks cache(heads_first(k, options), options.page_table, sizes.batch);
  IntegerOrTensor lengths = cache.room();
  if (options.kv_lengths) {
    check_integers("kv_lengths", *options.kv_lengths);
    if (options.kv_lengths->rank != 1 || options.kv_lengths->shape[0] != sizes.batch) {
      fail<ArgumentError>("kv_lengths must have the shape [{}], one for each sequence, but has {}", sizes.batch,
                          shape_text(*options.kv_lengths));
    }
    lengths = *options.kv_lengths;
  }
  std::int64_t longest = 0;
  for (std::int64_t sequence = 0; is_on_host(lengths) && sequence < sizes.batch; ++sequence) {
    const std::int64_t keys = integer_on_host(lengths, sequence);
    require(keys >= 0 && keys <= cache.room(),
            "kv_lengths must be from 0 to the {} keys that the cache has room for, but element {} is {}", cache.room(),
            sequence, keys);
    cache.check_pages(sequence, 0, std::min(options.sink_tokens, keys));
    cache.check_pages(sequence, first_in_window(options, sizes, sequence, keys), keys);
    longest = std::max(longest, keys);
  }
  return longest;
}

void check_broadcasts(std::string_view name, const Tensor& tensor, const Sizes& sizes,
                      const AttentionOptions& options) {
  const bool ragged_keys = options.cu_seqlens_k || has_cache(options);
  bool fits = tensor.rank <= 4;
  if (fits) {
    const auto shape = with_rank(tensor, 4).shape;
    const auto covers = [&](std::int64_t size, std::int64_t length, bool ragged) {
      return size == 1 || (ragged ? size >= length : size == length);
    };
    fits = (shape[0] == 1 || shape[0] == sizes.batch) && (shape[1] == 1 || shape[1] == sizes.heads) &&
           covers(shape[2], sizes.queries, is_ragged(options)) && covers(shape[3], sizes.keys, ragged_keys);
  }
  if (fits) return;
  fail<ArgumentError>(
      "{} must broadcast to [batch, heads, queries, keys], which is [{}, {}, {}, {}]{}, but has the shape {}; give it "
      "a size of 1 on each axis that it does not depend on",
      name, sizes.batch, sizes.heads, sizes.queries, sizes.keys, ragged_keys ? " for the longest sequences" : "",
      shape_text(tensor));
}

void check_scores(const AttentionOptions& options, const Sizes& sizes) {
  if (options.bias) {
    if (options.bias->dtype == DType::boolean) {
      fail<TypeError>("bias must be f32, f16 or bf16, but is bool; give it as mask instead");
    }
    check_float("bias", options.bias->dtype);
    check_broadcasts("bias", *options.bias, sizes, options);
  }
  if (!options.mask) return;
  if (options.mask->dtype != DType::boolean) {
    fail<TypeError>("mask must be boolean, but is {}; compare it with 0, or if it is to be added, give it as bias",
                    numeric::name(options.mask->dtype));
  }
  check_broadcasts("mask", *options.mask, sizes, options);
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
  const std::int64_t kv_heads = heads_first(k, options).shape[1];
  for_each_scale(options, [&](std::string_view name, const RealOrTensor& scale) {
    if (const DType dtype = name == "q_scale" ? q.dtype : k.dtype; !numeric::is_fp8(dtype)) {
      fail<TypeError>("{} is for e4m3 and e5m2 inputs, but {} is {}", name, name[0], numeric::name(dtype));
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
  const std::int64_t splits = options.splits.value_or(1);
  require(splits >= 1 && splits <= kernels::most_splits,
          "splits must be from 1 to {}, but is {}; to have it chosen, leave it out (None in Python)",
          kernels::most_splits, splits);
}

void check_attention_arrays(const Tensor& q, const Tensor& k, const AttentionOptions& options) {
  for_each_array(options, [&](std::string_view name, const Tensor& array) {
    check_on_host_or_with({name, array}, {"q", q});
  });
  Sizes sizes = checked_sizes(q, k, options);
  if (options.q_offset) check_integer_or_tensor("q_offset", *options.q_offset, sizes.batch);
  if (has_cache(options)) sizes.keys = check_cache(k, options, sizes);
  check_scores(options, sizes);
  check_per_head(options, sizes);
  check_scales(q, k, options, sizes);
  check_integer_or_tensor("seed", options.seed, 1);
}

void check_apart_from_arrays(const Operand& output, const AttentionOptions& options) {
  for_each_array(options, [&](std::string_view name, const Tensor& array) {
    if (array.location == output.tensor().location) check_apart(output, Operand(name, array));
  });
}

}  // namespace warpkiln::api
