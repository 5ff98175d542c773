#pragma once

#include <nanobind/nanobind.h>

namespace warpkiln::python {

void define_device_tensor(nanobind::module_& module);

}  // namespace warpkiln::python
