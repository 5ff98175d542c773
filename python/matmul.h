#pragma once

#include <nanobind/nanobind.h>

namespace warpkiln::python {

/// Adds the scaled matmul, and the functions to and from mxfp4.
void define_matmul(nanobind::module_& module);

}  // namespace warpkiln::python
