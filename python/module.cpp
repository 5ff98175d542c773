// The compiled half of the Python package. The Python half turns arrays into views and checks Python's types.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstdint>
#include <exception>

#include "api/attention_checks.h"
#include "warpkiln/warpkiln.h"

namespace nb = nanobind;

namespace warpkiln::python {
namespace {

std::int64_t integer_at(nb::handle tuple, Py_ssize_t index) {
  PyObject* item = PyTuple_GetItem(tuple.ptr(), index);
  const std::int64_t value = item == nullptr ? -1 : PyLong_AsLongLong(item);
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

/// A view is (address, dtype, shape, strides in elements, GPU or -1).
Tensor tensor_of(const nb::tuple& view) {
  const nb::object shape = view[2];
  const nb::object strides = view[3];
  const auto gpu = static_cast<int>(integer_at(view, 4));
  Tensor tensor{.data = reinterpret_cast<void*>(integer_at(view, 0)),
                .dtype = static_cast<DType>(integer_at(view, 1)),
                .rank = static_cast<int>(nb::len(shape)),
                .location = gpu < 0 ? Location{} : Location{Memory::cuda, gpu}};
  // A rank past the limit is kept, so that the call refuses it by name.
  for (int axis = 0; axis < std::min(tensor.rank, Tensor::max_rank); ++axis) {
    tensor.shape[axis] = integer_at(shape, axis);
    tensor.strides[axis] = integer_at(strides, axis);
  }
  return tensor;
}

TensorLayout layout_of(bool heads_first) { return heads_first ? TensorLayout::bhsd : TensorLayout::bshd; }

void attend(const nb::tuple& q, const nb::tuple& k, const nb::tuple& v, const nb::tuple& out,
            const std::optional<nb::tuple>& lse, bool heads_first, std::optional<double> scale, bool causal,
            bool top_left, std::optional<std::int64_t> q_offset, std::string device, std::uintptr_t stream) {
  const AttentionOptions options{.layout = layout_of(heads_first),
                                 .scale = scale,
                                 .causal = causal,
                                 .align = top_left ? Align::top_left : Align::bottom_right,
                                 .q_offset = q_offset,
                                 .lse = lse ? std::optional(tensor_of(*lse)) : std::nullopt,
                                 .device = std::move(device),
                                 .stream = reinterpret_cast<void*>(stream)};
  const Tensor queries = tensor_of(q);
  const Tensor keys = tensor_of(k);
  const Tensor values = tensor_of(v);
  const Tensor output = tensor_of(out);
  const nb::gil_scoped_release released;
  attention(queries, keys, values, output, options);
}

void check_inputs(const nb::tuple& q, const nb::tuple& k, const nb::tuple& v, bool heads_first) {
  api::check_attention_inputs(tensor_of(q), tensor_of(k), tensor_of(v), {.layout = layout_of(heads_first)});
}

/// Other errors become RuntimeError.
void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const TypeError& error) {
    PyErr_SetString(PyExc_TypeError, error.what());
  } catch (const ArgumentError& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  }
}

void define(nb::module_& module) {
  nb::register_exception_translator(translate);
  nb::dict dtypes;
  dtypes["float32"] = static_cast<int>(DType::f32);
  dtypes["float16"] = static_cast<int>(DType::f16);
  dtypes["bfloat16"] = static_cast<int>(DType::bf16);
  module.attr("dtypes") = dtypes;
  module.attr("version") = WARPKILN_PACKAGE_VERSION;
  module.def("attention", attend, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
             nb::arg().none(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  module.def("check_inputs", check_inputs);
  module.def("devices", devices, nb::call_guard<nb::gil_scoped_release>());
  module.def("compiles", [] { return stats().compiles; });
}

}  // namespace
}  // namespace warpkiln::python

NB_MODULE(_core, module) { warpkiln::python::define(module); }
