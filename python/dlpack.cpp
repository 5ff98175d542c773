#include "dlpack.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <string_view>
#include <vector>

#include "api/placement.h"
#include "support/error.h"
#include "view.h"

namespace warpkiln::python {
namespace {

using Exported = nanobind::ndarray<nanobind::ro>;

Location location_of_export(std::string_view name, const Exported& array) {
  namespace device = nanobind::device;
  switch (array.device_type()) {
    case device::cpu::value:
    case device::cuda_host::value:
    case device::rocm_host::value: return {};
    case device::cuda::value:
    case device::cuda_managed::value: return {Memory::cuda, array.device_id()};
    case device::rocm::value: return {Memory::hip, array.device_id()};
    default:
      fail<ArgumentError>("{} must be on the CPU or an NVIDIA or AMD GPU, but has DLPack's device type {}", name,
                          array.device_type());
  }
}

/// The capsule is used up, so the view lasts only as long as the array that gave it.
nanobind::tuple view_of_export(const char* name, const Exported& array, int dtype) {
  const auto axes = [&](const std::int64_t* numbers) {
    return nanobind::tuple(nanobind::cast(std::vector(numbers, numbers + array.ndim())));
  };
  return nanobind::make_tuple(reinterpret_cast<std::intptr_t>(array.data()), dtype, axes(array.shape_ptr()),
                              axes(array.stride_ptr()), gpu_of_location(location_of_export(name, array)));
}

void wait_for_default_stream(int gpu) { api::device_for(location_of_gpu(gpu), {}).synchronize(nullptr); }

}  // namespace

void define_dlpack(nanobind::module_& module) {
  module.def("dlpack_view", view_of_export, nanobind::arg(), nanobind::arg().noconvert(), nanobind::arg());
  module.def("wait_for_default_stream", wait_for_default_stream, nanobind::call_guard<nanobind::gil_scoped_release>());
}

}  // namespace warpkiln::python
