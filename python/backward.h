#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "warpkiln/attention.h"

namespace warpkiln::python {

/// `variant` holds the options that a plain call does not have.
AttentionOptions options_of(bool heads_first, const std::optional<nanobind::dict>& variant);

/// Adds the backward pass, and the size of its workspace.
void define_backward(nanobind::module_& module);

}  // namespace warpkiln::python
