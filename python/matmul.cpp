#include "matmul.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "api/matmul/checks.h"
#include "view.h"

namespace nb = nanobind;

namespace warpkiln::python {
namespace {

/// With no `out`, only checks the inputs. On a GPU, a call that lacks the workspace it needs only returns its size.
std::int64_t call_matmul(const nb::tuple& x, const nb::tuple& weights, const nb::tuple& scales, nb::handle x_scale,
                         const std::optional<nb::tuple>& bias, const std::optional<nb::tuple>& group_offsets,
                         const std::optional<nb::tuple>& out, const std::optional<nb::tuple>& workspace,
                         std::string device, std::uintptr_t stream) {
  MatmulOptions options{.device = std::move(device), .stream = reinterpret_cast<void*>(stream)};
  options.x_scale = real_or_tensor(x_scale);
  if (bias) options.bias = tensor_of(*bias);
  if (group_offsets) options.group_offsets = tensor_of(*group_offsets);
  if (workspace) options.workspace = tensor_of(*workspace);
  const Tensor rows = tensor_of(x);
  const Tensor codes = tensor_of(weights);
  const Tensor powers = tensor_of(scales);
  if (!out) {
    api::matmul_out_for(rows, codes, powers, DType::f32, options);
    return 0;
  }
  const Tensor output = tensor_of(*out);
  const nb::gil_scoped_release released;
  const bool asks = !options.workspace && rows.location.memory != Memory::host;
  const std::int64_t lacking = asks ? matmul_workspace_bytes(rows, codes, powers, output, options) : 0;
  if (lacking == 0) scaled_matmul(rows, codes, powers, output, options);
  return lacking;
}

template <auto function>
void call_on_three(const nb::tuple& first, const nb::tuple& second, const nb::tuple& third) {
  const std::array tensors{tensor_of(first), tensor_of(second), tensor_of(third)};
  const nb::gil_scoped_release released;
  function(tensors[0], tensors[1], tensors[2]);
}

}  // namespace

void define_matmul(nb::module_& module) {
  module.def("scaled_matmul", call_matmul, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg().none(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg());
  module.def("quantize_mxfp4", call_on_three<quantize_mxfp4>);
  module.def("dequantize_mxfp4", call_on_three<dequantize_mxfp4>);
}

}  // namespace warpkiln::python
