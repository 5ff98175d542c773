#pragma once

#include <nanobind/nanobind.h>

namespace warpkiln::python {

/// Adds "warpkiln/formula.h" to the module.
void define_tracing(nanobind::module_& module);

}  // namespace warpkiln::python
