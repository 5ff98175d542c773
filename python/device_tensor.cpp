#include "device_tensor.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <span>
#include <string>
#include <vector>

#include "api/tensor_checks.h"
#include "view.h"
#include "warpkiln/device_tensor.h"

namespace warpkiln::python {
namespace {

nanobind::tuple axes_of(const std::array<std::int64_t, Tensor::max_rank>& numbers, int rank) {
  return nanobind::tuple(nanobind::cast(std::vector(numbers.begin(), numbers.begin() + rank)));
}

nanobind::tuple view_of(const DeviceTensor& owner) {
  const Tensor& tensor = owner.view();
  return nanobind::make_tuple(reinterpret_cast<std::intptr_t>(tensor.data), static_cast<int>(tensor.dtype),
                              axes_of(tensor.shape, tensor.rank), axes_of(tensor.strides, tensor.rank),
                              gpu_of_location(tensor.location));
}

template <auto copy>
void copy_without_the_lock(const DeviceTensor& owner, const nanobind::tuple& view) {
  const Tensor host = tensor_of(view);
  const nanobind::gil_scoped_release released;
  (owner.*copy)(host);
}

}  // namespace

void define_device_tensor(nanobind::module_& module) {
  const auto make = [](DeviceTensor* place, const std::string& device, int dtype,
                       const std::vector<std::int64_t>& shape) {
    new (place) DeviceTensor(device, static_cast<DType>(dtype), shape);
  };
  nanobind::class_<DeviceTensor>(module, "DeviceTensor")
      .def("__init__", make)
      .def("view", view_of)
      .def("device", [](const DeviceTensor& owner) { return api::location_text(owner.view().location); })
      .def("copy_from", copy_without_the_lock<&DeviceTensor::copy_from>)
      .def("copy_to", copy_without_the_lock<&DeviceTensor::copy_to>);
}

}  // namespace warpkiln::python
