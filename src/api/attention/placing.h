// What `append_to_cache` and `rotate` share: each copies tokens, with or without rotary embedding.
#pragma once

#include <optional>
#include <string_view>

#include "api/tensor_checks.h"
#include "warpkiln/cache.h"

namespace warpkiln::api {

struct TokenMove {
  Operand source, destination;
  TensorLayout layout;
  bool to_cache;
  IntegerOrTensor positions;
  std::optional<Tensor> starts{}, page_table{};
  std::optional<Rotary> rotary{};
  std::optional<RealOrTensor> scale{};
  std::string_view scale_name{};
};

/// The ranks of the source and the destination have been checked.
void check_move(const TokenMove& move);

}  // namespace warpkiln::api
