// C++ with the vector extensions of GCC and Clang. A vector of booleans is one of i32, with all bits set for true.
#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "emit/cpp_prelude.h"
#include "emit/dialects.h"
#include "emit/printer.h"
#include "numeric/element.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::emit {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Type;
using ir::Value;

/// Whether elements are kept as their bits, and converted by the prelude's functions.
bool is_coded(DType element) { return numeric::is_narrow_float(element); }

std::string_view element_name(DType element) {
  require(element != DType::e2m1 && element != DType::e8m0, "the CPU cannot compute with {}", numeric::name(element));
  return numeric::name(element);
}

std::string_view memory_element(DType element) { return element == DType::boolean ? "u8" : element_name(element); }

std::string type_name(const Type& type) {
  if (type.is_scalar()) return std::string(element_name(type.element));
  return fmt::format("{}x{}", element_name(type.element), type.count());
}

/// Source text, and the type that it has.
struct Expression {
  std::string text;
  Type type;
};

/// Calls one of the prelude's functions of vectors. A scalar passes as a vector of one.
std::string call(std::string_view function, const std::vector<Expression>& operands) {
  const bool scalar = operands[0].type.is_scalar();
  std::vector<std::string> texts;
  for (const auto& [text, type] : operands) {
    texts.push_back(scalar ? fmt::format("Vector<{}, 1>{{{}}}", type_name(type), text) : text);
  }
  return fmt::format("{}<{}>({}){}", function, operands[0].type.count(), fmt::join(texts, ", "), scalar ? "[0]" : "");
}

/// Applies a function of scalars to each lane.
std::string call_on_each(std::string_view function, DType result, const std::vector<Expression>& operands) {
  std::vector<std::string> texts;
  for (const Expression& operand : operands) texts.push_back(operand.text);
  if (operands[0].type.is_scalar()) return fmt::format("{}({})", function, fmt::join(texts, ", "));
  return fmt::format("each<{}, {}>([](auto... x) {{ return {}(x...); }}, {})", element_name(result),
                     operands[0].type.count(), function, fmt::join(texts, ", "));
}

std::string vector_cast(std::string_view text, std::string_view element, int count) {
  return fmt::format("__builtin_convertvector({}, Vector<{}, {}>)", text, element, count);
}

/// A comparison of vectors gives integers as wide as its operands.
std::string as_boolean(const std::string& comparison, const Type& compared) {
  const bool fits = compared.is_scalar() || numeric::bits(compared.element) == 32;
  return fits ? comparison : vector_cast(comparison, "i32", compared.count());
}

/// Booleans become 0 and 1, and narrow floats f32.
Expression as_number(const Expression& from) {
  const auto& [text, type] = from;
  if (is_coded(type.element))
    return {call(fmt::format("from_{}", numeric::name(type.element)), {from}), type.with(DType::f32)};
  if (type.element != DType::boolean) return from;
  return {fmt::format(fmt::runtime(type.is_scalar() ? "i32({})" : "(-{})"), text), type.with(DType::i32)};
}

std::string convert(const Expression& from, DType element) {
  if (from.type.element == element) return from.text;
  const Expression number = as_number(from);
  const auto& [text, type] = number;
  if (type.element == element) return text;
  if (element == DType::boolean) return as_boolean(fmt::format("({}) != 0", text), type);
  if (is_coded(element)) {
    return call(fmt::format("to_{}", numeric::name(element)), {{convert(number, DType::f32), type.with(DType::f32)}});
  }
  if (numeric::is_float(type.element) && !numeric::is_float(element)) {
    return call_on_each(fmt::format("saturate<{}>", element_name(element)), element, {number});
  }
  if (type.is_scalar()) return fmt::format("({})({})", element_name(element), text);
  return vector_cast(text, element_name(element), type.count());
}

std::string splat(std::string_view scalar, const Type& vector) {
  if (vector.element == DType::boolean) return fmt::format("{}{{}} - i32({})", type_name(vector), scalar);
  return fmt::format("{}({}) - {}{{}}", element_name(vector.element), scalar, type_name(vector));
}

/// An op that only floats have.
std::string float_function(Opcode code, const std::vector<Expression>& operands) {
  const DType element = operands[0].type.element;
  const std::string_view name = ir::info(code).name;
  if (element == DType::f32 && (code == Opcode::exp2 || code == Opcode::multiply_add)) return call(name, operands);
  const std::string_view function = code == Opcode::multiply_add ? "fma" : code == Opcode::absolute ? "fabs" : name;
  if (code == Opcode::absolute && element == DType::f32 && operands[0].type.is_vector()) {
    const auto& [text, type] = operands[0];
    return fmt::format("({})((Vector<i32, {}>){} & 0x7FFFFFFF)", type_name(type), type.count(), text);
  }
  return call_on_each(fmt::format("__builtin_{}{}", function, element == DType::f32 ? "f" : ""), element, operands);
}

class CppPrinter final : public Printer {
 public:
  using Printer::Printer;

 private:
  void open_kernel() override {
    // A namespace keeps the kernel's name from clashing with the prelude's.
    write("namespace warpkiln {");
    write(cpp_prelude());
    declare_vector_types();
    write("");
    line("void entry(const void* const*, int, int, void*) asm(\"{}\");", kernel().name);
    open("void entry(const void* const* arguments, int block_index, int block_count, void* memory)");
    for (int position = 0; position < length(kernel().body.arguments); ++position) {
      const Value argument = kernel().body.arguments[position];
      const Type& of = type(argument);
      const std::string spelled =
          of.is_scalar() ? type_name(of) : fmt::format("Tensor<{}, {}>", memory_element(of.element), of.shape.size());
      line("const auto {} = *(const {}*)arguments[{}];", name(argument), spelled, position);
    }
  }

  void declare_vector_types() {
    std::set<std::pair<DType, int>> vectors;
    ir::walk(kernel().body, [&](const Op& op) {
      for (const Value result : op.results) {
        if (type(result).is_vector()) vectors.emplace(type(result).element, type(result).count());
      }
    });
    for (const auto& [element, count] : vectors) {
      require(std::has_single_bit(static_cast<unsigned>(count)),
              "a vector on the CPU must have a power of two of elements, but one has {}", count);
      const std::string vector = type_name(ir::vector_type(element, count));
      line("using {} = Vector<{}, {}>;", vector, element == DType::boolean ? "i32" : element_name(element), count);
      line("typedef {} {}_in_memory __attribute__((vector_size({}), aligned(1)));", memory_element(element), vector,
           count * numeric::bytes(element));
    }
  }

  [[nodiscard]] std::string declaration(const Type& of, std::string_view variable) const override {
    return fmt::format("{} {}", type_name(of), variable);
  }

  [[nodiscard]] std::string float_literal(double number, DType element) const override {
    if (is_coded(element)) return fmt::format("u{}({:#x})", numeric::bits(element), numeric::encode(number, element));
    const double rounded = numeric::round_to(number, element);
    const std::string_view suffix = element == DType::f32 ? "f" : "";
    if (std::isnan(rounded)) return fmt::format("__builtin_nan{}(\"\")", suffix);
    std::string text =
        element == DType::f32 ? fmt::format("{}", static_cast<float>(rounded)) : fmt::format("{}", rounded);
    if (text.find_first_of(".ei") == std::string::npos) text += ".0";
    text += suffix;
    if (std::isinf(rounded)) text = fmt::format("{}__builtin_inf{}()", rounded < 0 ? "-" : "", suffix);
    return std::signbit(rounded) ? fmt::format("({})", text) : text;
  }

  void print_op(const Op& op) override {
    switch (op.code) {
      case Opcode::allocate:
        require(op.attributes.text("space") == "private" && op.attributes.has("offset"),
                "a buffer on the CPU must be private, and have an offset");
        return line("auto* {} = ({}*)((u8*)memory + {});", name(op.result()), memory_element(type(op.result()).element),
                    op.attributes.integer("offset"));
      case Opcode::write: {
        const Expression data = operand(op, 2);
        const bool boolean = data.type.element == DType::boolean;
        return line("{} = {};", place(op, data.type), boolean ? convert(data, DType::u8) : data.text);
      }
      case Opcode::atomic_maximum:
        return line(
            "for (i32 seen = __atomic_load_n({0}, __ATOMIC_RELAXED); seen < {1} && !__atomic_compare_exchange_n({0}, "
            "&seen, {1}, true, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED);) {{}}",
            address(op), name(op.operands[2]));
      case Opcode::prefetch: return line("__builtin_prefetch({}, 0, 2);", address(op));
      default: break;
    }
    require(op.results.size() == 1, "the CPU has no op `{}`", ir::info(op.code).name);
    const std::string text = expression(op);
    line("{} = {};", declaration(type(op.result()), name(op.result())), text);
  }

  Expression operand(const Op& op, int index) { return {name(op.operands[index]), type(op.operands[index])}; }

  std::string address(const Op& op) {
    const bool tensor = type(op.operands[0]).kind == ir::Kind::tensor;
    return fmt::format("{}{} + {}", name(op.operands[0]), tensor ? ".data" : "", name(op.operands[1]));
  }

  std::string place(const Op& op, const Type& moved) {
    if (moved.is_scalar()) return fmt::format("*({})", address(op));
    return fmt::format("*({}_in_memory*)({})", type_name(moved), address(op));
  }

  std::string expression(const Op& op) {
    const Type& result = type(op.result());
    switch (op.code) {
      case Opcode::constant:
        if (!op.attributes.has("values")) return splat(literal(op), result);
        return fmt::format("{{{}}}", fmt::join(op.attributes.integers("values"), ", "));
      case Opcode::block_index: return "block_index";
      case Opcode::block_count: return "block_count";
      case Opcode::thread_index: return "0";
      case Opcode::size: return fmt::format("{}.sizes[{}]", name(op.operands[0]), op.attributes.count("axis"));
      case Opcode::stride: return fmt::format("{}.strides[{}]", name(op.operands[0]), op.attributes.count("axis"));
      case Opcode::read:
        if (op.attributes.has("held")) return fmt::format("in_register<{}>({})", type_name(result), place(op, result));
        if (result.element != DType::boolean) return place(op, result);
        return convert({place(op, result), result.with(DType::u8)}, DType::boolean);
      case Opcode::atomic_add:
        return fmt::format("__atomic_fetch_add({}, {}, __ATOMIC_ACQ_REL)", address(op), name(op.operands[2]));
      case Opcode::broadcast: return splat(name(op.operands[0]), result);
      case Opcode::pick: return pick(op);
      case Opcode::look_up: return call("look_up", {operand(op, 0), operand(op, 1)});
      case Opcode::bitcast:
        return fmt::format("bitcast<{}, {}>({})", type_name(result), type_name(type(op.operands[0])),
                           name(op.operands[0]));
      case Opcode::convert:
      case Opcode::round_to: return convert(operand(op, 0), result.element);
      case Opcode::select: return select(op);
      case Opcode::bit_and:
      case Opcode::bit_or:
      case Opcode::bit_xor: return fmt::format("{} {} {}", name(op.operands[0]), infix(op.code), name(op.operands[1]));
      default: return convert(arithmetic(op), result.element);
    }
  }

  std::string pick(const Op& op) {
    const Type& result = type(op.result());
    const ir::Integers& indices = op.attributes.integers("indices");
    const Value first = op.operands.front();
    const Value last = op.operands.back();
    if (result.is_vector() && op.operands.size() <= 2 && type(first) == result && type(last) == result) {
      return fmt::format("PICK({}, {}, {})", name(first), name(last), fmt::join(indices, ", "));
    }
    std::vector<std::string> elements;
    for (const Value from : op.operands) {
      if (type(from).is_scalar()) {
        elements.push_back(fmt::format("{}{}", result.element == DType::boolean ? "-" : "", name(from)));
        continue;
      }
      for (int lane = 0; lane < type(from).count(); ++lane) elements.push_back(fmt::format("{}[{}]", name(from), lane));
    }
    std::vector<std::string> picked;
    for (const std::int64_t index : indices) picked.push_back(elements[index]);
    return result.is_scalar() ? picked[0] : fmt::format("{{{}}}", fmt::join(picked, ", "));
  }

  std::string select(const Op& op) {
    const Type& result = type(op.result());
    std::string condition = name(op.operands[0]);
    const int bits = result.element == DType::boolean ? 32 : numeric::bits(result.element);
    if (result.is_vector() && bits != 32) {
      condition = vector_cast(condition, bits == 64 ? "i64" : bits == 16 ? "u16" : "u8", result.count());
    }
    return fmt::format("{} ? {} : {}", condition, name(op.operands[1]), name(op.operands[2]));
  }

  Expression arithmetic(const Op& op) {
    require(ir::is_elementwise(op.code), "the CPU has no op `{}`", ir::info(op.code).name);
    std::vector<Expression> operands;
    for (int index = 0; index < length(op.operands); ++index) operands.push_back(as_number(operand(op, index)));
    const Type& of = operands[0].type;
    const bool floats = numeric::is_float(of.element);
    const std::string& a = operands.front().text;
    const std::string& b = operands.back().text;
    const std::string_view function = ir::info(op.code).name;
    switch (op.code) {
      case Opcode::less:
      case Opcode::less_equal:
      case Opcode::equal:
      case Opcode::not_equal: return {as_boolean(fmt::format("{} {} {}", a, infix(op.code), b), of), type(op.result())};
      case Opcode::negate: return {"-" + a, of};
      case Opcode::exp2:
      case Opcode::log2: return {float_function(op.code, operands), of};
      case Opcode::absolute:
        return {floats ? float_function(op.code, operands) : fmt::format("{0} < 0 ? -{0} : {0}", a), of};
      case Opcode::multiply_add:
        return {floats ? float_function(op.code, operands) : fmt::format("{} * {} + {}", a, operands[1].text, b), of};
      case Opcode::shift_left:
      case Opcode::shift_right:
        return {fmt::format("{}<{}, {}>({}, {})", function, numeric::bits(of.element) - 1, type_name(of), a, b), of};
      case Opcode::divide:
        if (floats) break;
        [[fallthrough]];
      case Opcode::remainder:
      case Opcode::minimum:
      case Opcode::maximum:
        if (of.is_scalar()) return {fmt::format("{}<{}>({}, {})", function, type_name(of), a, b), of};
        return {fmt::format("{}({}, {})", function, a, b), of};
      default: break;
    }
    return {fmt::format("{} {} {}", a, infix(op.code), b), of};
  }
};

}  // namespace

std::string cpp_source(const ir::Kernel& kernel, const target::Target& /*target*/) {
  return CppPrinter(kernel).print() + "\n}  // namespace warpkiln\n";
}

}  // namespace warpkiln::emit
