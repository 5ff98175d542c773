#pragma once

#include "api/formula.h"
#include "reference/attention.h"

namespace warpkiln::api {

/// The options' `score_mod` and `mask_mod`, as the reference takes them.
inline reference::Functions host_functions(const AttentionOptions& options) {
  return {on_host(options.score_mod), on_host(options.mask_mod)};
}

}  // namespace warpkiln::api
