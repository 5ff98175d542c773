#include "tracing.h"

#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

#include "support/error.h"
#include "view.h"
#include "warpkiln/formula.h"

namespace nb = nanobind;

namespace warpkiln::python {
namespace {

using Unary = Traced (*)(const Traced&);
using Binary = Traced (*)(const Traced&, const Traced&);

/// Of a `Value`, a bool, an int or a float.
Traced traced(nb::handle operand) {
  if (PyBool_Check(operand.ptr())) return operand.is(Py_True);
  if (PyFloat_Check(operand.ptr())) return nb::cast<double>(operand);
  if (!PyLong_Check(operand.ptr())) return nb::cast<Traced>(operand);
  std::int64_t number = 0;
  require(nb::try_cast(operand, number), "an integer in a score_mod or mask_mod must fit in 64 bits with its sign");
  return number;
}

Traced true_divide(const Traced& left, const Traced& right) { return cast(left, DType::f32) / right; }

/// By NumPy's names.
void define_operations(nb::module_& module) {
  // clang-format off
  const std::initializer_list<std::pair<const char*, Unary>> unary{
      {"negative", operator-}, {"invert", operator~}, {"logical_not", operator!},
      {"abs", abs}, {"floor", floor}, {"ceil", ceil}, {"round", round},
      {"exp", exp}, {"exp2", exp2}, {"log", log}, {"log2", log2}, {"sqrt", sqrt},
      {"tanh", tanh}, {"sigmoid", sigmoid}, {"sin", sin}, {"cos", cos}};
  const std::initializer_list<std::pair<const char*, Binary>> binary{
      {"add", operator+}, {"subtract", operator-}, {"multiply", operator*}, {"divide", true_divide},
      {"floor_divide", floor_divide}, {"remainder", operator%}, {"power", pow},
      {"bitwise_and", operator&}, {"bitwise_or", operator|}, {"bitwise_xor", operator^},
      {"left_shift", operator<<}, {"right_shift", operator>>},
      {"less", operator<}, {"less_equal", operator<=}, {"greater", operator>}, {"greater_equal", operator>=},
      {"equal", operator==}, {"not_equal", operator!=},
      {"logical_and", operator&&}, {"logical_or", operator||}, {"minimum", minimum}, {"maximum", maximum}};
  // clang-format on
  nb::dict operations;
  nb::dict operand_counts;
  const auto define = [&](const char* name, int operands, const auto& function) {
    operations[name] = nb::cpp_function(function);
    operand_counts[name] = operands;
  };
  for (const auto& entry : unary) {
    define(entry.first, 1, [apply = entry.second](nb::handle a) { return apply(traced(a)); });
  }
  for (const auto& entry : binary) {
    define(entry.first, 2, [apply = entry.second](nb::handle a, nb::handle b) { return apply(traced(a), traced(b)); });
  }
  define("where", 3, [](nb::handle a, nb::handle b, nb::handle c) { return where(traced(a), traced(b), traced(c)); });
  module.attr("operations") = operations;
  module.attr("operand_counts") = operand_counts;
}

Traced look_up(const nb::tuple& array, const nb::list& indices) {
  std::vector<Traced> list;
  list.reserve(indices.size());
  for (const nb::handle index : indices) list.push_back(traced(index));
  return lookup(tensor_of(array), list);
}

template <typename Function>
void define_function(nb::module_& module, const char* name) {
  nb::class_<Function>(module, name).def("__init__", [](Function* place, const nb::callable& function) {
    new (place) Function([&](auto... inputs) { return traced(function(std::move(inputs)...)); });
  });
}

}  // namespace

void define_tracing(nb::module_& module) {
  nb::class_<Traced>(module, "Value").def_prop_ro("dtype", [](const Traced& value) {
    return static_cast<int>(value.dtype());
  });
  define_function<ScoreMod>(module, "ScoreMod");
  define_function<MaskMod>(module, "MaskMod");
  define_operations(module);
  module.def("cast", [](nb::handle operand, int dtype) { return cast(traced(operand), static_cast<DType>(dtype)); });
  module.def("lookup", look_up);
}

}  // namespace warpkiln::python
