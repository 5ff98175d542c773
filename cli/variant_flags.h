#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "cli/bench/matmul_cases.h"
#include "cli/common_flags.h"

namespace warpkiln::cli {

struct AttentionCall {
  Tensor q, k, v, out;
  AttentionOptions options;
};

/// A call of attention or of the matmul, told by its shapes and features alone. Its tensors have no data.
class VariantFlags {
 public:
  void declare(Flags& flags);

  [[nodiscard]] bool is_matmul() const { return kernel_ == "matmul"; }
  [[nodiscard]] AttentionCall attention_call() const;
  [[nodiscard]] bench::MatmulCall matmul_call() const;
  [[nodiscard]] bool is_latent() const { return latent_; }

 private:
  [[nodiscard]] AttentionOptions attention_options(DType dtype, DType cache_dtype, std::int64_t seq_k) const;
  [[nodiscard]] bool has_cache() const { return kv_lengths_ || page_size_; }

  std::string kernel_;
  std::optional<std::string> dtype_, out_dtype_, cache_dtype_;
  std::int64_t dim_ = 128;
  std::int64_t seq_q_ = 4096;
  std::int64_t batch_ = 1;
  std::int64_t heads_ = 1;
  std::optional<std::int64_t> dim_v_, seq_k_, kv_heads_, page_size_;
  AttentionFlags option_flags_;
  bool bias_ = false;
  bool mask_ = false;
  bool alibi_slopes_ = false;
  bool sink_logits_ = false;
  bool scales_ = false;
  bool q_offsets_ = false;
  bool ragged_ = false;
  bool kv_lengths_ = false;
  bool latent_ = false;
  bool v_column_major_ = false;
  bool unaligned_ = false;
  bench::MatmulShapeFlags matmul_shape_;
  bool x_scale_ = false;
};

}  // namespace warpkiln::cli
