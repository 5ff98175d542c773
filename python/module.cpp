// The compiled half of the Python package. The Python half turns arrays into views and checks Python's types.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <exception>
#include <map>
#include <utility>

#include "api/attention/attention.h"
#include "api/attention/checks.h"
#include "backward.h"
#include "device_tensor.h"
#include "dlpack.h"
#include "matmul.h"
#include "serving.h"
#include "tracing.h"
#include "view.h"
#include "warpkiln/warpkiln.h"

namespace nb = nanobind;

namespace warpkiln::python {
namespace {

using Setter = void (*)(AttentionOptions&, nb::handle);

template <auto field>
void set_tensor(AttentionOptions& options, nb::handle view) {
  options.*field = tensor_of(view);
}

template <auto field>
void set_scale(AttentionOptions& options, nb::handle value) {
  options.*field = real_or_tensor(value);
}

template <auto field, typename Type>
void set_value(AttentionOptions& options, nb::handle value) {
  options.*field = nb::cast<Type>(value);
}

/// The options that a plain call does not have come in a dict, so that it does not pay for them.
const std::map<std::string_view, Setter> setters{
    {"q_offset", [](AttentionOptions& options, nb::handle value) { options.q_offset = integer_or_tensor(value); }},
    {"left", [](AttentionOptions& options, nb::handle value) { options.window.left = nb::cast<std::int64_t>(value); }},
    {"right",
     [](AttentionOptions& options, nb::handle value) { options.window.right = nb::cast<std::int64_t>(value); }},
    {"sink_tokens", set_value<&AttentionOptions::sink_tokens, std::int64_t>},
    {"sink_logits", set_tensor<&AttentionOptions::sink_logits>},
    {"softcap", set_value<&AttentionOptions::softcap, double>},
    {"bias", set_tensor<&AttentionOptions::bias>},
    {"mask", set_tensor<&AttentionOptions::mask>},
    {"alibi_slopes", set_tensor<&AttentionOptions::alibi_slopes>},
    {"dropout", set_value<&AttentionOptions::dropout, double>},
    {"seed", [](AttentionOptions& options, nb::handle value) { options.seed = integer_or_tensor(value); }},
    {"score_mod", set_value<&AttentionOptions::score_mod, ScoreMod>},
    {"mask_mod", set_value<&AttentionOptions::mask_mod, MaskMod>},
    {"cu_seqlens_q", set_tensor<&AttentionOptions::cu_seqlens_q>},
    {"cu_seqlens_k", set_tensor<&AttentionOptions::cu_seqlens_k>},
    {"kv_lengths", set_tensor<&AttentionOptions::kv_lengths>},
    {"page_table", set_tensor<&AttentionOptions::page_table>},
    {"splits", set_value<&AttentionOptions::splits, std::int64_t>},
    {"batch_invariant", set_value<&AttentionOptions::batch_invariant, bool>},
    {"deterministic", set_value<&AttentionOptions::deterministic, bool>},
    {"q_scale", set_scale<&AttentionOptions::q_scale>},
    {"k_scale", set_scale<&AttentionOptions::k_scale>},
    {"v_scale", set_scale<&AttentionOptions::v_scale>},
    {"workspace", set_tensor<&AttentionOptions::workspace>},
};

/// `function` is `attention_unless_lacking` or `workspace_bytes`.
template <auto function>
auto call(const nb::tuple& q, const nb::tuple& k, const nb::tuple& v, const nb::tuple& out,
          const std::optional<nb::tuple>& lse, bool heads_first, std::optional<double> scale, bool causal,
          bool top_left, const std::optional<nb::dict>& variant, std::string device, std::uintptr_t stream) {
  AttentionOptions options = options_of(heads_first, variant);
  options.scale = scale;
  options.causal = causal;
  options.align = top_left ? Align::top_left : Align::bottom_right;
  if (lse) options.lse = tensor_of(*lse);
  options.device = std::move(device);
  options.stream = reinterpret_cast<void*>(stream);
  const Tensor queries = tensor_of(q);
  const Tensor keys = tensor_of(k);
  const Tensor values = tensor_of(v);
  const Tensor output = tensor_of(out);
  const nb::gil_scoped_release released;
  return function(queries, keys, values, output, options);
}

template <auto function>
void define_call(nb::module_& module, const char* name) {
  module.def(name, call<function>, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
             nb::arg().none(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
}

void check_inputs(const nb::tuple& q, const nb::tuple& k, const nb::tuple& v, bool heads_first,
                  const std::optional<nb::dict>& variant) {
  api::check_attention_inputs(tensor_of(q), tensor_of(k), tensor_of(v), options_of(heads_first, variant));
}

int warm_up_with(const nb::callable& calls, std::string gpu, int multiprocessors, int threads) {
  const auto make_calls = [&] {
    const nb::gil_scoped_acquire held;
    calls();
  };
  const nb::gil_scoped_release released;
  return warm_up(make_calls, {std::move(gpu), multiprocessors, threads});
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
  for (const auto& [name, dtype] : {std::pair{"float32", DType::f32},
                                    {"float16", DType::f16},
                                    {"bfloat16", DType::bf16},
                                    {"float8_e4m3fn", DType::e4m3},
                                    {"float8_e5m2", DType::e5m2},
                                    {"float64", DType::f64},
                                    {"uint8", DType::u8},
                                    {"int32", DType::i32},
                                    {"int64", DType::i64},
                                    {"bool", DType::boolean}}) {
    dtypes[name] = static_cast<int>(dtype);
  }
  module.attr("dtypes") = dtypes;
  module.attr("first_hip_gpu") = first_hip_gpu;
  module.attr("version") = WARPKILN_PACKAGE_VERSION;
  define_call<api::attention_unless_lacking>(module, "attention");
  define_call<workspace_bytes>(module, "workspace_bytes");
  module.def("check_inputs", check_inputs, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  define_backward(module);
  define_matmul(module);
  define_serving(module);
  define_tracing(module);
  define_device_tensor(module);
  define_dlpack(module);
  module.def("devices", devices, nb::call_guard<nb::gil_scoped_release>());
  module.def("warm_up", warm_up_with);
  module.def("compiles", [] { return stats().compiles; });
}

}  // namespace

AttentionOptions options_of(bool heads_first, const std::optional<nb::dict>& variant) {
  AttentionOptions options{.layout = heads_first ? TensorLayout::bhsd : TensorLayout::bshd};
  if (!variant) return options;
  for (const auto& [name, value] : *variant) setters.at(nb::cast<std::string_view>(name))(options, value);
  return options;
}

}  // namespace warpkiln::python

NB_MODULE(_core, module) { warpkiln::python::define(module); }
