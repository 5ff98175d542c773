#include "emit/gpu_printer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#include "numeric/element.h"
#include "numeric/fp8.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::emit {
namespace {

using namespace ir;

bool is_packed(DType element) { return numeric::is_narrow_float(element); }
int in_register(DType element) { return is_packed(element) ? 32 / numeric::bits(element) : 1; }

std::string_view memory_type(DType element) {
  if (element == DType::boolean) return "u8";  // Any byte but 0 is true.
  if (is_packed(element)) return numeric::bits(element) == 8 ? "u8" : "u16";
  return GpuPrinter::register_type(element);
}

std::vector<std::string> register_names(const Type& type, std::string_view variable) {
  if (type.is_scalar()) return {std::string(variable)};
  std::vector<std::string> names(divide_up(type.count(), in_register(type.element)));
  for (int index = 0; index < length(names); ++index) names[index] = fmt::format("{}_{}", variable, index);
  return names;
}

bool is_one(const Op* op) { return op != nullptr && op->code == Opcode::constant && op->attributes.real("value") == 1; }

/// The language's own type for this many registers, whose fields are x, y, z and w.
std::string wide_type(DType element, int words) {
  if (numeric::bits(element) == 8 && !is_packed(element)) return fmt::format("uchar{}", words);
  const std::string_view base =
      is_packed(element) ? "uint" : (element == DType::i64 ? "longlong" : GpuPrinter::register_type(element));
  return fmt::format("{}{}", base, words);
}

/// Whether the vector is two fp8 elements, which take half a register.
bool is_half_word(const Type& type) { return numeric::is_fp8(type.element) && type.count() == 2; }

/// Whether the vector is of u8 or booleans, and longer than any of the language's own.
bool is_many_bytes(const Type& type) {
  return numeric::bits(type.element) == 8 && !is_packed(type.element) && type.count() > 4;
}

/// Each four bytes, which have a register each, as one word.
std::vector<std::string> bytes_in_words(const std::vector<std::string>& bytes) {
  std::vector<std::string> words;
  for (std::size_t at = 0; at < bytes.size(); at += 4) {
    words.push_back(
        fmt::format("{} | {} << 8 | {} << 16 | {} << 24", bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]));
  }
  return words;
}

/// A register, and which byte of it.
using Byte = std::pair<std::string, int>;

/// A word made of these four bytes. One instruction picks from two registers.
std::string gather_bytes(std::array<Byte, 4> bytes) {
  const std::string low = bytes[0].first;
  const auto* other = std::find_if(bytes.begin(), bytes.end(), [&](const Byte& byte) { return byte.first != low; });
  const std::string high = other == bytes.end() ? low : other->first;
  int selector = 0;
  for (int at = 0; at < 4; ++at) {
    if (bytes[at].first != low && bytes[at].first != high) continue;
    selector |= (bytes[at].second + (at >= 2 && low == high ? 4 : (bytes[at].first == low ? 0 : 4))) << 4 * at;
  }
  const auto in_either = [&](const Byte& byte) { return byte.first == low || byte.first == high; };
  const bool complete = std::all_of(bytes.begin(), bytes.end(), in_either);
  if (complete && low == high && selector == 0x7610) return low;
  std::string merged = fmt::format("__byte_perm({}, {}, {:#x})", low, high, selector);
  if (complete) return merged;
  for (int at = 0; at < 4; ++at) {
    if (in_either(bytes[at])) bytes[at] = {merged, at};
  }
  return gather_bytes(bytes);
}

}  // namespace

std::string_view GpuPrinter::register_type(DType element) {
  switch (element) {
    case DType::f32: return "float";
    case DType::f16:
    case DType::bf16:
    case DType::e4m3:
    case DType::e5m2: return "u32";
    case DType::f64: return "double";
    case DType::u8: return "u8";
    case DType::i32: return "int";
    case DType::i64: return "i64";
    case DType::boolean: return "bool";
    default: fail<ArgumentError>("values of {} are not built yet on GPUs", numeric::name(element));
  }
}

GpuPrinter::Words GpuPrinter::parameters() {
  Words found;
  for (const Value argument : kernel().body.arguments) {
    const Type& of = type(argument);
    found.push_back(of.kind == Kind::tensor ? fmt::format("const Tensor<{}, {}> {}", memory_type(of.element),
                                                          of.shape.size(), name(argument))
                                            : fmt::format("const {} {}", memory_type(of.element), name(argument)));
  }
  return found;
}

std::string GpuPrinter::declaration(const Type& type, std::string_view variable) const {
  return fmt::format("{} {}", register_type(type.element), fmt::join(register_names(type, variable), ", "));
}

std::string GpuPrinter::float_literal(double number, DType element) const {
  if (is_packed(element)) {
    std::uint16_t bits = 0;
    numeric::store(&bits, 0, element, number);
    return fmt::format("{:#x}u", bits * (numeric::bits(element) == 8 ? 0x1010101U : 0x10001U));
  }
  const auto single = static_cast<float>(number);
  if (!std::isfinite(single)) return fmt::format("__uint_as_float({:#x}u)", std::bit_cast<std::uint32_t>(single));
  const std::string digits = fmt::format("{:#}f", single);
  return std::signbit(single) ? fmt::format("({})", digits) : digits;
}

GpuPrinter::Words GpuPrinter::words(Value value) {
  const auto found = aliases_.find(value);
  return found != aliases_.end() ? found->second : register_names(type(value), name(value));
}

void GpuPrinter::write_list(std::string_view head, const Words& items, std::string_view separator) {
  constexpr std::size_t width = 120;
  std::string text(head);
  for (const std::string& item : items) {
    if (&item != items.data() && text.size() + item.size() > width)
      write(std::exchange(text, head.empty() ? "" : "   "));
    text += fmt::format("{}{}{}", text.empty() ? "" : " ", item, &item == &items.back() ? ";" : separator);
  }
  write(text);
}

void GpuPrinter::assign(std::string_view variable, Value value) {
  Words statements = register_names(type(value), variable);
  const Words sources = words(value);
  for (int index = 0; index < length(sources); ++index) statements[index] += " = " + sources[index];
  write_list("", statements, ";");
}

void GpuPrinter::define(Value value, const std::function<std::string(int)>& expression, bool constant) {
  Words items = words(value);
  for (int index = 0; index < length(items); ++index) items[index] += " = " + expression(index);
  write_list(fmt::format("{}{}", constant ? "const " : "", register_type(type(value).element)), items, ",");
}

void GpuPrinter::define(Value scalar, const std::string& expression) {
  define(scalar, [&](int) { return expression; });
}

void GpuPrinter::alias(Value value, Words words) {
  if (type(value).is_scalar()) return define(value, words[0]);
  aliases_[value] = std::move(words);
}

std::string GpuPrinter::pointer(Value memory, Value index) {
  return fmt::format("{}{} + {}", name(memory), type(memory).kind == Kind::tensor ? ".data" : "", name(index));
}

void GpuPrinter::print_op(const Op& op) {
  switch (op.code) {
    case Opcode::constant: return print_constant(op);
    case Opcode::convert:
    case Opcode::round_to: return print_conversion(op);
    case Opcode::pick: return print_pick(op);
    case Opcode::bitcast: return print_bitcast(op);
    case Opcode::allocate: return print_allocate(op);
    case Opcode::read: return print_read(op);
    case Opcode::write: return print_write(op);
    case Opcode::size:
    case Opcode::stride:
      return define(op.result(),
                    fmt::format("{}.{}s[{}]", name(op.operands[0]), info(op.code).name, op.attributes.count("axis")));
    case Opcode::broadcast: return print_broadcast(op);
    default: return is_elementwise(op.code) ? print_elementwise(op) : print_instruction(op);
  }
}

void GpuPrinter::print_constant(const Op& op) {
  Words literals = words(op.result());
  for (int index = 0; index < length(literals); ++index) {
    literals[index] =
        op.attributes.has("values") ? fmt::format("({})", op.attributes.integers("values")[index]) : literal(op);
  }
  alias(op.result(), literals);
}

void GpuPrinter::print_broadcast(const Op& op) {
  const std::string& scalar = name(op.operands[0]);
  const DType element = type(op.result()).element;
  const std::string word =
      is_packed(element) ? fmt::format("__byte_perm({}, 0, {})", scalar, numeric::bits(element) == 8 ? "0" : "0x1010")
                         : scalar;
  rename(op, Words(words(op.result()).size(), word));
}

void GpuPrinter::rename(const Op& op, Words words) {
  // A loop's variables change one by one at the end of a trip, so nothing may stand for them.
  const bool stable =
      std::all_of(op.operands.begin(), op.operands.end(), [&](Value at) { return definitions_[at.id] != nullptr; });
  if (stable) return alias(op.result(), std::move(words));
  define(op.result(), [&](int index) { return words[index]; });
}

void GpuPrinter::print_call(const Op& op, std::string_view function) {
  std::vector<Words> operands(words(op.result()).size());
  for (const Value operand : op.operands) {
    const Words own = words(operand);
    for (int index = 0; index < length(own); ++index) operands[index].push_back(own[index]);
  }
  define(op.result(), [&](int index) { return fmt::format("{}({})", function, fmt::join(operands[index], ", ")); });
}

void GpuPrinter::print_elementwise(const Op& op) {
  if (op.code == Opcode::multiply && type(op.result()).element == DType::bf16) return print_call(op, "multiply_bf16");
  ensure(!is_packed(type(op.operands.back()).element), "{} of narrow floats should have been widened",
         info(op.code).name);
  std::vector<Words> by_register(type(op.result()).count());
  for (const Value operand : op.operands) {
    const Words own = words(operand);
    for (int index = 0; index < length(own); ++index) by_register[index].push_back(own[index]);
  }
  // A broadcast operand makes many registers alike, and one statement serves them all.
  const Words names = words(op.result());
  std::map<Words, std::string> known;
  Words items;
  Words results;
  for (const Words& operands : by_register) {
    const auto [at, is_new] = known.emplace(operands, names[known.size()]);
    if (is_new) items.push_back(fmt::format("{} = {}", at->second, elementwise(op, operands)));
    results.push_back(at->second);
  }
  write_list(fmt::format("{} {}", qualifier(type(op.result()).element), register_type(type(op.result()).element)),
             items, ",");
  aliases_[op.result()] = results;
}

std::string GpuPrinter::elementwise(const Op& op, const Words& operands) {
  const DType element = type(op.operands.back()).element;
  require(element != DType::f64, "arithmetic in f64 is not built yet on GPUs");
  const bool real = element == DType::f32;
  const auto call = [&](std::string_view function) {
    return fmt::format("{}({})", function, fmt::join(operands, ", "));
  };
  // Only unsigned arithmetic may wrap.
  const std::string wrapping =
      real ? operands[0] : fmt::format("{}({})", element == DType::i64 ? "u64" : "u32", operands[0]);
  switch (op.code) {
    case Opcode::add:
    case Opcode::subtract:
    case Opcode::multiply:
    case Opcode::shift_left: return fmt::format("{} {} {}", wrapping, infix(op.code), operands[1]);
    case Opcode::negate: return "-" + wrapping;
    case Opcode::divide:
      if (real && is_one(definitions_[op.operands[0].id])) return fmt::format("reciprocal({})", operands[1]);
      return real ? call("fast_divide") : fmt::format("{} / {}", operands[0], operands[1]);
    case Opcode::minimum: return call(real ? "fminf" : "min");
    case Opcode::maximum: return call(real ? "fmaxf" : "max");
    case Opcode::absolute: return call(real ? "fabsf" : "abs");
    case Opcode::exp2: return call("fast_exp2");
    case Opcode::log2: return call("__log2f");
    case Opcode::tanh: return call("rough_tanh");
    case Opcode::multiply_add:
      return real ? call("fmaf") : fmt::format("{} * {} + {}", wrapping, operands[1], operands[2]);
    case Opcode::select: return fmt::format("{} ? {} : {}", operands[0], operands[1], operands[2]);
    default: return fmt::format("{} {} {}", operands[0], infix(op.code), operands[1]);
  }
}

void GpuPrinter::print_conversion(const Op& op) {
  const Type& from = type(op.operands[0]);
  const DType to = type(op.result()).element;
  const Words source = words(op.operands[0]);
  const auto element = [&](int index) {
    if (!is_packed(from.element)) return source[index];
    const std::string& word = source[index / in_register(from.element)];
    // One instruction widens either half of a word of e4m3, and two elements then share it.
    if (from.element == DType::e4m3) return fmt::format("widen_e4m3({}, {})", word, index % 4);
    const int shift = index * numeric::bits(from.element) % 32;
    return fmt::format("widen_{}({}{})", numeric::name(from.element), word,
                       shift == 0 ? "" : fmt::format(" >> {}", shift));
  };
  define(op.result(), [&](int index) {
    if (!is_packed(to)) return fmt::format("{}({})", register_type(to), element(index));
    Words parts(in_register(to));
    for (int at = 0; at < length(parts); ++at)
      parts[at] = element(std::min(length(parts) * index + at, from.count() - 1));
    return fmt::format("pack_{}({})", numeric::name(to), fmt::join(parts, ", "));
  });
}

void GpuPrinter::print_pick(const Op& op) {
  const int per_register = in_register(type(op.result()).element);
  const int bytes_each = 4 / per_register;
  std::vector<Byte> elements;  // Where each starts.
  for (const Value operand : op.operands) {
    const Words own = words(operand);
    for (int index = 0; index < type(operand).count(); ++index)
      elements.emplace_back(own[index / per_register], index % per_register * bytes_each);
  }
  const Integers& indices = op.attributes.integers("indices");
  Words picked;
  for (int first = 0; first < length(indices); first += per_register) {
    std::array<Byte, 4> bytes;
    for (int at = 0; at < 4; ++at) {
      bytes[at] = elements[indices[std::min(first + at / bytes_each, length(indices) - 1)]];
      bytes[at].second += at % bytes_each;
    }
    picked.push_back(gather_bytes(bytes));
  }
  rename(op, picked);
}

void GpuPrinter::print_bitcast(const Op& op) {
  const DType from = type(op.operands[0]).element;
  const DType to = type(op.result()).element;
  const Words source = words(op.operands[0]);
  const auto bits = [&](int index) {
    if (from == DType::i64) return fmt::format("u32({} >> {})", source[index / 2], index % 2 * 32);
    return fmt::format("{}({})", from == DType::f32 ? "__float_as_uint" : "u32", source[index]);
  };
  define(op.result(), [&](int index) {
    if (to == DType::i64) return fmt::format("u64({}) << 32 | {}", bits(2 * index + 1), bits(2 * index));
    return fmt::format("{}({})", to == DType::f32 ? "__uint_as_float" : register_type(to), bits(index));
  });
}

void GpuPrinter::print_allocate(const Op& op) {
  const Type& buffer = type(op.result());
  const std::string_view element = memory_type(buffer.element);
  if (op.attributes.text("space") == "private") return line("{} {}[{}];", element, name(op.result()), buffer.count());
  line("{0}* const {1} = static_cast<{0}*>({2});", element, name(op.result()),
       shared_pointer(op.attributes.count("offset")));
}

void GpuPrinter::print_read(const Op& op) {
  const Value result = op.result();
  const std::string place = pointer(op.operands[0], op.operands[1]);
  if (op.attributes.has("early")) {
    // This leaves no copy in L1, which could go stale and then serve a later read.
    return define(result,
                  fmt::format("*static_cast<const volatile {}*>({})", memory_type(type(result).element), place));
  }
  if (type(result).count() == 1) return define(result, fmt::format("*({})", place));
  if (is_half_word(type(result))) return define(result, fmt::format("*reinterpret_cast<const u16*>({})", place));
  if (type(result).element == DType::u8 && type(result).count() == 2) {
    // As one number, which the compiler then need not take apart if the two are put together again.
    line("const u32 {} = *reinterpret_cast<const u16*>({});", name(result), place);
    return define(result, [&](int index) { return fmt::format("{} >> {}", name(result), 8 * index); });
  }
  if (is_many_bytes(type(result))) {
    line("const auto {} = *reinterpret_cast<const uint{}*>({});", name(result), type(result).count() / 4, place);
    return define(result, [&](int index) {
      return fmt::format("u8({}.{} >> {})", name(result), "xyzw"[index / 4], index % 4 * 8);
    });
  }
  line("const auto {} = *reinterpret_cast<const {}*>({});", name(result),
       wide_type(type(result).element, length(words(result))), place);
  define(result, [&](int index) { return fmt::format("{}.{}", name(result), "xyzw"[index]); });
}

void GpuPrinter::print_write(const Op& op) {
  const Value value = op.operands[2];
  Words fields = words(value);
  const std::string place = pointer(op.operands[0], op.operands[1]);
  if (type(value).count() == 1) return line("*({}) = {};", place, fields[0]);
  if (is_half_word(type(value))) return line("*reinterpret_cast<u16*>({}) = {};", place, fields[0]);
  DType element = type(value).element;
  if (is_many_bytes(type(value))) {
    element = DType::i32;
    fields = bytes_in_words(fields);
  }
  line("*reinterpret_cast<{}*>({}) = {{{}}};", wide_type(element, length(fields)), place, fmt::join(fields, ", "));
}

}  // namespace warpkiln::emit
