#include "serving.h"

#include <nanobind/stl/string.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "view.h"
#include "warpkiln/attention.h"
#include "warpkiln/cache.h"

namespace nb = nanobind;

namespace warpkiln::python {
namespace {

// Each call's arguments come in a dict, by their Python names.

std::optional<Tensor> tensor_if_given(const nb::dict& given, const char* name) {
  return given.contains(name) ? std::optional(tensor_of(given[name])) : std::nullopt;
}

template <typename Options>
Options common_options(const nb::dict& given) {
  return {.layout = nb::cast<bool>(given["heads_first"]) ? TensorLayout::bhsd : TensorLayout::bshd,
          .device = nb::cast<std::string>(given["device"]),
          .stream = reinterpret_cast<void*>(nb::cast<std::uintptr_t>(given["stream"]))};
}

Rotary rotary_of(const nb::dict& given) {
  return {tensor_of(given["cos"]), tensor_of(given["sin"]), nb::cast<bool>(given["interleaved"])};
}

void call_merge(const nb::dict& given) {
  const AttentionResult first{tensor_of(given["out_a"]), tensor_of(given["lse_a"])};
  const AttentionResult second{tensor_of(given["out_b"]), tensor_of(given["lse_b"])};
  const AttentionResult merged{tensor_of(given["out"]), tensor_of(given["lse"])};
  const auto options = common_options<MergeOptions>(given);
  const nb::gil_scoped_release released;
  merge_attention(first, second, merged, options);
}

void call_append(const nb::dict& given) {
  auto options = common_options<AppendOptions>(given);
  options.kv_lengths = integer_or_tensor(given["kv_lengths"]);
  options.page_table = tensor_if_given(given, "page_table");
  options.cu_seqlens = tensor_if_given(given, "cu_seqlens");
  if (given.contains("cos")) options.rotary = rotary_of(given);
  if (given.contains("k_scale")) options.k_scale = real_or_tensor(given["k_scale"]);
  if (given.contains("v_scale")) options.v_scale = real_or_tensor(given["v_scale"]);
  const Tensor k_cache = tensor_of(given["k_cache"]);
  const Tensor k = tensor_of(given["k"]);
  const std::optional<Tensor> v_cache = tensor_if_given(given, "v_cache");
  const std::optional<Tensor> v = tensor_if_given(given, "v");
  const nb::gil_scoped_release released;
  if (!v_cache || !v) return append_to_cache(k_cache, k, options);
  append_to_cache(k_cache, *v_cache, k, *v, options);
}

void call_rotate(const nb::dict& given) {
  auto options = common_options<RotateOptions>(given);
  options.positions = integer_or_tensor(given["positions"]);
  options.cu_seqlens = tensor_if_given(given, "cu_seqlens");
  const Tensor x = tensor_of(given["x"]);
  const Tensor out = tensor_of(given["out"]);
  const Rotary rotary = rotary_of(given);
  const nb::gil_scoped_release released;
  rotate(x, out, rotary, options);
}

}  // namespace

void define_serving(nb::module_& module) {
  module.def("merge_attention", call_merge);
  module.def("append_to_cache", call_append);
  module.def("rotate", call_rotate);
}

}  // namespace warpkiln::python
