#include "backward.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <array>
#include <cstdint>
#include <string>
#include <utility>

#include "view.h"
#include "warpkiln/attention_backward.h"

namespace nb = nanobind;

namespace warpkiln::python {
namespace {

std::optional<Tensor> optional_tensor_of(nb::handle view) {
  return view.is_none() ? std::nullopt : std::optional(tensor_of(view));
}

/// `saved` has the views of d_out, q, k, v, out, lse and d_lse, and `wanted` those of the gradients of q, k, v, bias
/// and sink_logits. `arrays` has a pair of views for each array of score_mod.
template <auto function>
auto call_backward(const nb::list& saved, const nb::list& wanted, const nb::list& arrays, bool heads_first,
                   std::optional<double> scale, bool causal, bool top_left, const nb::dict& variant, std::string device,
                   std::uintptr_t stream) {
  AttentionOptions options = options_of(heads_first, variant);
  options.scale = scale;
  options.causal = causal;
  options.align = top_left ? Align::top_left : Align::bottom_right;
  options.device = std::move(device);
  options.stream = reinterpret_cast<void*>(stream);
  AttentionGradients gradients{optional_tensor_of(wanted[0]), optional_tensor_of(wanted[1]),
                               optional_tensor_of(wanted[2]), optional_tensor_of(wanted[3]),
                               optional_tensor_of(wanted[4])};
  for (const nb::handle pair : arrays) gradients.arrays.push_back({tensor_of(pair[0]), tensor_of(pair[1])});
  std::array<Tensor, 6> tensors;
  for (std::size_t index = 0; index < tensors.size(); ++index) tensors.at(index) = tensor_of(saved[index]);
  const std::optional<Tensor> d_lse = optional_tensor_of(saved[6]);
  const nb::gil_scoped_release released;
  const auto& [d_out, q, k, v, out, lse] = tensors;
  return function(d_out, q, k, v, out, lse, gradients, options, d_lse);
}

template <auto function>
void define_backward_call(nb::module_& module, const char* name) {
  module.def(name, call_backward<function>, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
             nb::arg(), nb::arg(), nb::arg(), nb::arg());
}

}  // namespace

void define_backward(nb::module_& module) {
  define_backward_call<attention_backward>(module, "attention_backward");
  define_backward_call<backward_workspace_bytes>(module, "backward_workspace_bytes");
}

}  // namespace warpkiln::python
