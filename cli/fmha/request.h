// The flags of Composable Kernel's `tile_example_fmha_fwd`, in warpkiln's terms.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "warpkiln/attention.h"

namespace warpkiln::fmha {

enum class Bias : std::uint8_t { none, elementwise, alibi };
enum class Init : std::uint8_t { uniform, normal, uniform_integers, normal_integers, trigonometric, whole_range };
enum class Scales : std::uint8_t { none, per_tensor, per_head };

/// Of each sequence.
struct Lengths {
  std::vector<std::int64_t> real;
  std::vector<std::int64_t> allotted;  ///< With its padding.
  bool padding_given = false;
};

inline std::int64_t longest(const Lengths& lengths) { return *std::ranges::max_element(lengths.allotted); }

struct Request {
  std::string device, precision;
  DType dtype = DType::f16;
  DType out_dtype = DType::f16;
  Scales scales = Scales::none;
  bool group = false;
  std::int64_t batch = 0, heads = 0, kv_heads = 0, dim = 0, dim_v = 0;
  Lengths queries, keys;
  bool input_heads_first = true, output_heads_first = true, v_column_major = false;

  std::int64_t page_size = 0, new_keys = 0;
  std::int64_t rotated = 0;  ///< Columns.
  bool interleaved = true, pack_heads = true;

  AttentionOptions options;  ///< Those that are numbers.
  std::string mask_name;
  Bias bias = Bias::none;
  std::int64_t bias_rank = 0;  ///< The number after the colon.
  bool lse = false, sink_logits = false, seed_on_device = false;
  Init init = Init::uniform;
  std::uint64_t data_seed = 0;

  bool validate = true, host_timer = false, name_kernel = false;
  std::int64_t warmup = 0, repeat = 0;
  std::string json_path;  ///< Empty if none is wanted.
};

/// Each word is "-key=value". Throws `ArgumentError`.
Request parse(const std::vector<std::string>& words);

std::string help();

}  // namespace warpkiln::fmha
