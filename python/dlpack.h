#pragma once

#include <nanobind/nanobind.h>

namespace warpkiln::python {

void define_dlpack(nanobind::module_& module);

}  // namespace warpkiln::python
