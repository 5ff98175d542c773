#pragma once

#include <nanobind/nanobind.h>

namespace warpkiln::python {

/// `merge_attention`, `append_to_cache` and `rotate`.
void define_serving(nanobind::module_& module);

}  // namespace warpkiln::python
