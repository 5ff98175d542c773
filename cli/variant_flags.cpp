#include "cli/variant_flags.h"

#include "api/attention/checks.h"
#include "api/tensor_checks.h"
#include "numeric/dtype.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::cli {

void VariantFlags::declare(Flags& flags) {
  flags.add("kernel", kernel_, "What to compile", {.required = true, .choices = {"attention", "matmul"}});
  flags.add("--dtype", dtype_, "f32, f16, bf16, e4m3 or e5m2; by default bf16, and for the matmul e4m3");
  flags.add("--out-dtype", out_dtype_, "By default --dtype, or bf16 for fp8");
  flags.add("--dim", dim_, "Of a head of q and k");
  flags.add("--dim-v", dim_v_, "Of a head of v; by default --dim");
  option_flags_.declare(flags);
  flags.add("--bias", bias_, "With a bias of the inputs' type, or of bf16 for fp8");
  flags.add("--mask", mask_, "With a boolean mask");
  flags.add("--alibi-slopes,--alibi", alibi_slopes_, "With ALiBi");
  flags.add("--sink-logits", sink_logits_, "With sink logits");
  flags.add("--scales,--q-scale,--k-scale,--v-scale", scales_, "With arrays for the scales of fp8 inputs");
  flags.add("--q-offsets", q_offsets_, "With an array for q_offset");
  flags.add("--ragged,--cu-seqlens-q,--cu-seqlens-k", ragged_, "For a ragged batch");
  flags.add("--kv-lengths", kv_lengths_, "With an array of each sequence's keys");
  flags.add("--page-size", page_size_, "With a page table, whose pages have this many keys");
  flags.add("--cache-dtype", cache_dtype_, "e4m3 or e5m2: the type of k and v under a 16-bit q");
  flags.add("--latent", latent_, "With a v that is the first --dim-v columns of k");
  flags.add("--v-column-major", v_column_major_, "With the keys as v's innermost axis");
  flags.add("--unaligned", unaligned_, "For any strides and addresses");
  flags.add("--seq-q", seq_q_, "Lengths are not compiled in, but help to choose the schedule");
  flags.add("--seq-k", seq_k_, "By default --seq-q");
  flags.add("--batch", batch_, "This and the heads help to choose it too");
  flags.add("--heads", heads_, "Of q");
  flags.add("--kv-heads", kv_heads_, "By default --heads");
  matmul_shape_.declare(flags);
  flags.add("--x-scale", x_scale_, "Of a matmul: with an array for x_scale");
}

AttentionCall VariantFlags::attention_call() const {
  require(!matmul_shape_.any_given() && !x_scale_,
          "--m, --n, --k, --experts and --x-scale are for the matmul, not for attention");
  const DType dtype = dtype_from_flag("--dtype", dtype_.value_or("bf16"));
  const DType out_dtype = out_dtype_ ? dtype_from_flag("--out-dtype", *out_dtype_) : api::usual_out_dtype(dtype);
  const std::int64_t dim_v = dim_v_.value_or(dim_);
  const std::int64_t seq_k = seq_k_.value_or(seq_q_);
  const std::int64_t kv_heads = kv_heads_.value_or(heads_);
  api::check_attention_variant(dtype, out_dtype, dim_, dim_v);
  api::check_length("--seq-q", seq_q_);
  api::check_length("--seq-k", seq_k);
  api::check_length("--batch", batch_);
  api::check_length("--heads", heads_);
  api::check_length("--kv-heads", kv_heads);
  require(heads_ % kv_heads == 0, "--heads must be a multiple of --kv-heads, but they are {} and {}", heads_, kv_heads);

  const DType cache_dtype = cache_dtype_ ? dtype_from_flag("--cache-dtype", *cache_dtype_) : dtype;
  require(cache_dtype == dtype || (numeric::is_fp8(cache_dtype) && numeric::bits(dtype) == 16),
          "--cache-dtype must be e4m3 or e5m2 under a --dtype of f16 or bf16, but they are {} and {}",
          numeric::name(cache_dtype), numeric::name(dtype));
  if (page_size_) api::check_length("--page-size", *page_size_);

  const auto rows = [&](DType type, std::int64_t length, std::int64_t heads, std::int64_t dim) {
    return ragged_ ? Tensor::dense(nullptr, type, {batch_ * length, heads, dim})
                   : Tensor::dense(nullptr, type, {batch_, length, heads, dim});
  };
  const auto keys_or_values = [&](std::int64_t dim) {
    return has_cache() ? Tensor::dense(nullptr, cache_dtype, {batch_, page_size_.value_or(seq_k), kv_heads, dim})
                       : rows(cache_dtype, seq_k, kv_heads, dim);
  };
  AttentionCall call{rows(dtype, seq_q_, heads_, dim_), keys_or_values(dim_), keys_or_values(dim_v),
                     rows(out_dtype, seq_q_, heads_, dim_v), attention_options(dtype, cache_dtype, seq_k)};
  if (Tensor& v = call.v; v_column_major_) {
    const int keys = v.rank - 3;
    v.strides[keys] = 1;
    v.strides[keys + 1] = v.shape[keys] * dim_v;
    v.strides[keys + 2] = v.shape[keys];
  }
  if (latent_) {
    require(dim_v <= dim_ && !v_column_major_, "--latent needs a --dim-v of at most --dim, and no --v-column-major");
    call.v.strides = call.k.strides;
  }
  if (unaligned_) call.q.strides[call.q.rank - 1] = 2;
  return call;
}

AttentionOptions VariantFlags::attention_options(DType dtype, DType cache_dtype, std::int64_t seq_k) const {
  AttentionOptions options = option_flags_.options();
  const auto array = [](DType type, std::int64_t size) { return Tensor::dense(nullptr, type, {size}); };
  if (bias_) options.bias = Tensor::dense(nullptr, api::usual_out_dtype(dtype), {seq_q_, seq_k});
  if (mask_) options.mask = Tensor::dense(nullptr, DType::boolean, {seq_q_, seq_k});
  if (alibi_slopes_) options.alibi_slopes = array(DType::f32, heads_);
  if (sink_logits_) options.sink_logits = array(DType::f32, heads_);
  require(!scales_ || numeric::is_fp8(cache_dtype), "--scales is for e4m3 and e5m2, but --dtype is {}",
          numeric::name(dtype));
  if (scales_) options.k_scale = options.v_scale = array(DType::f32, 1);
  if (numeric::is_fp8(dtype)) options.q_scale = options.k_scale;
  if (q_offsets_) options.q_offset = array(DType::i32, batch_);
  if (ragged_) options.cu_seqlens_q = array(DType::i32, batch_ + 1);
  if (!has_cache()) options.cu_seqlens_k = options.cu_seqlens_q;
  if (kv_lengths_) options.kv_lengths = array(DType::i32, batch_);
  if (page_size_) options.page_table = Tensor::dense(nullptr, DType::i32, {batch_, divide_up(seq_k, *page_size_)});
  return options;
}

bench::MatmulCall VariantFlags::matmul_call() const {
  bench::MatmulCase shape = matmul_shape_.shape();
  if (dtype_) shape.dtype = dtype_from_flag("--dtype", *dtype_);
  if (out_dtype_) shape.out_dtype = dtype_from_flag("--out-dtype", *out_dtype_);
  shape.bias = bias_;
  shape.x_scale = x_scale_;
  bench::MatmulCall call = shape.call();
  if (unaligned_) call.x.strides[1] = 2;
  return call;
}

}  // namespace warpkiln::cli
