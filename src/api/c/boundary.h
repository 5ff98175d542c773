// What every function of the C interface does at its edge: arguments come in checked, and exceptions go out as
// statuses.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "support/error.h"
#include "warpkiln/warpkiln.h"

namespace warpkiln::api::c {

/// Inside a `catch`. It keeps the message for `wk_last_error`.
wk_status status_of_exception();

template <typename Work>
wk_status guarded(const Work& work) {
  try {
    work();
    return WK_OK;
  } catch (...) {
    return status_of_exception();
  }
}

template <typename Pointer>
Pointer present(std::string_view name, Pointer pointer) {
  require(pointer != nullptr, "{} must be given, but is NULL", name);
  return pointer;
}

/// The `size` of a struct from the caller, which is `least_bytes` or more.
std::size_t checked_size(std::string_view name, const void* given, std::size_t least_bytes);

/// Copies a struct from a caller who may have been built with another version of it. An older one leaves the rest of
/// `own` as it is. A newer one must not have set a field that this version lacks.
void read_sized(std::string_view name, const void* given, std::size_t least_bytes, void* own, std::size_t own_bytes);

/// Fields that the caller lacks are zero, as all are if `given` is null.
template <typename Struct>
Struct fields_of(std::string_view name, const Struct* given) {
  Struct own{};
  if (given != nullptr) read_sized(name, given, sizeof own.size, &own, sizeof own);
  return own;
}

Tensor tensor_from(std::string_view name, const wk_tensor* given);
std::optional<Tensor> optional_tensor(std::string_view name, const wk_tensor* given);
wk_memory code_of(Memory memory);

TensorLayout layout_from(wk_layout layout);
inline std::string text_from(const char* text) { return text == nullptr ? "" : text; }

template <typename Number>
std::optional<Number> optional_number(const Number* given) {
  return given == nullptr ? std::nullopt : std::optional(*given);
}

/// Of the fields NAME and NAME_tensor. `tensor_name` is the second.
template <typename Number>
std::optional<std::variant<Number, Tensor>> number_or_tensor(const Number* number, std::string_view tensor_name,
                                                             const wk_tensor* tensor) {
  if (tensor == nullptr) return optional_number(number);
  require(number == nullptr, "{} takes the place of {}, but both are set", tensor_name,
          tensor_name.substr(0, tensor_name.rfind('_')));
  return tensor_from(tensor_name, tensor);
}

/// The same where the number's default is 0.
inline IntegerOrTensor integer_or_tensor(std::int64_t number, std::string_view tensor_name, const wk_tensor* tensor) {
  return number_or_tensor(number == 0 ? nullptr : &number, tensor_name, tensor).value_or(number);
}

}  // namespace warpkiln::api::c
