#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <cstdint>

#include "emit/cuda_printer.h"
#include "emit/dialects.h"
#include "numeric/element.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::emit {
namespace {

using namespace ir;

constexpr std::string_view prelude = R"(using u16 = unsigned short;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
#define EACH(count) _Pragma("unroll") for (int i = 0; i < (count); ++i)
#define INLINE __device__ __forceinline__

template <typename Element, int rank> struct Tensor { Element* data; i64 sizes[rank], strides[rank]; };
struct alignas(64) TensorMap { u64 opaque[16]; };

INLINE float fast_exp2(float x) { float y; asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x)); return y; }
INLINE float fast_divide(float x, float y) { float z; asm("div.full.f32 %0, %1, %2;" : "=f"(z) : "f"(x), "f"(y)); return z; }
INLINE u32 pack_f16(float low, float high) { u32 y; asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(y) : "f"(high), "f"(low)); return y; }
INLINE u32 pack_bf16(float low, float high) { u32 y; asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(y) : "f"(high), "f"(low)); return y; }
INLINE float widen_f16(u32 x) { float y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(u16(x))); return y; }
INLINE float widen_bf16(u32 x) { return __uint_as_float(x << 16); }
)";

bool is_packed(DType element) { return numeric::bits(element) == 16; }

/// In registers, where a lone 16-bit element is the low half of a word.
std::string_view register_type(DType element) {
  switch (element) {
    case DType::f32: return "float";
    case DType::f16:
    case DType::bf16: return "u32";
    case DType::i32: return "int";
    case DType::i64: return "i64";
    case DType::boolean: return "bool";
    default: fail<ArgumentError>("values of {} are not built yet on GPUs", numeric::name(element));
  }
}

std::string_view memory_type(DType element) { return is_packed(element) ? "u16" : register_type(element); }

/// CUDA's own type for this many registers, whose fields are x, y, z and w.
std::string wide_type(DType element, int words) {
  const std::string_view base =
      is_packed(element) ? "uint" : (element == DType::i64 ? "longlong" : register_type(element));
  return fmt::format("{}{}", base, words);
}

}  // namespace

std::string cuda_source(const Kernel& kernel, const target::Target& /*target*/) { return CudaPrinter(kernel).print(); }

void CudaPrinter::open_kernel() {
  write(prelude);
  std::vector<std::string> parameters;
  for (const Value argument : kernel().body.arguments) {
    const Type& of = type(argument);
    parameters.push_back(of.kind == Kind::tensor ? fmt::format("const Tensor<{}, {}> {}", memory_type(of.element),
                                                               of.shape.size(), name(argument))
                                                 : fmt::format("const {} {}", memory_type(of.element), name(argument)));
  }
  for (const Op& op : kernel().body.ops) {
    if (op.code == Opcode::tensor_map)
      parameters.push_back(fmt::format("const __grid_constant__ TensorMap {}", name(op.result())));
  }
  open(fmt::format("extern \"C\" __global__ __launch_bounds__({}, {}) void {}(\n    {})",
                   kernel().attributes.count("threads"), kernel().attributes.count_or("resident_blocks", 1),
                   kernel().name, fmt::join(parameters, ",\n    ")));
  write("extern __shared__ __align__(1024) char shared[];");
  write("const u32 shared_base = __cvta_generic_to_shared(shared);");
}

int CudaPrinter::words(Value value) const {
  return is_packed(type(value).element) ? divide_up(type(value).count(), 2) : type(value).count();
}

std::string CudaPrinter::declaration(const Type& type, std::string_view variable) const {
  if (type.is_scalar()) return fmt::format("{} {}", register_type(type.element), variable);
  return fmt::format("{} {}[{}]", register_type(type.element), variable,
                     is_packed(type.element) ? divide_up(type.count(), 2) : type.count());
}

std::string CudaPrinter::float_literal(double number, DType element) const {
  if (is_packed(element)) {
    std::uint16_t bits = 0;
    numeric::store(&bits, 0, element, number);
    return fmt::format("{:#x}u", bits * 0x10001U);
  }
  const auto single = static_cast<float>(number);
  if (!std::isfinite(single)) return fmt::format("__uint_as_float({:#x}u)", std::bit_cast<std::uint32_t>(single));
  const std::string digits = fmt::format("{:#}f", single);
  return std::signbit(single) ? fmt::format("({})", digits) : digits;
}

std::string CudaPrinter::word(Value value, std::string_view index) {
  return type(value).is_scalar() ? name(value) : fmt::format("{}[{}]", name(value), index);
}

void CudaPrinter::assign(std::string_view variable, Value value) {
  if (type(value).is_scalar()) return Printer::assign(variable, value);
  line("EACH({}) {}[i] = {}[i];", words(value), variable, name(value));
}

void CudaPrinter::define(Value value, std::string_view expression) {
  const std::string declared = declaration(type(value), name(value));
  if (type(value).is_scalar()) return line("const {} = {};", declared, expression);
  line("{}; EACH({}) {}[i] = {};", declared, words(value), name(value), expression);
}

void CudaPrinter::define_words(Value value, const std::vector<std::string>& words) {
  if (type(value).is_scalar()) return define(value, words[0]);
  line("{} = {{{}}};", declaration(type(value), name(value)), fmt::join(words, ", "));
}

std::string CudaPrinter::pointer(Value memory, Value index) {
  return fmt::format("{}{} + {}", name(memory), type(memory).kind == Kind::tensor ? ".data" : "", name(index));
}

void CudaPrinter::print_op(const Op& op) {
  switch (op.code) {
    case Opcode::constant: return print_constant(op);
    case Opcode::convert:
    case Opcode::round_to: return print_conversion(op);
    case Opcode::pick: return print_pick(op);
    case Opcode::bitcast: return print_bitcast(op);
    case Opcode::allocate: return print_allocate(op);
    case Opcode::read: return print_read(op);
    case Opcode::write: return print_write(op);
    case Opcode::tensor_map: return;
    case Opcode::block_index: return define(op.result(), "blockIdx.x");
    case Opcode::block_count: return define(op.result(), "gridDim.x");
    case Opcode::thread_index: return define(op.result(), "threadIdx.x");
    case Opcode::size:
    case Opcode::stride:
      return define(op.result(),
                    fmt::format("{}.{}s[{}]", name(op.operands[0]), info(op.code).name, op.attributes.count("axis")));
    case Opcode::broadcast:
      if (!is_packed(type(op.result()).element)) return define(op.result(), name(op.operands[0]));
      return define(op.result(), fmt::format("__byte_perm({}, 0, 0x1010)", name(op.operands[0])));
    case Opcode::atomic_maximum:
      return line("atomicMax({}, {});", pointer(op.operands[0], op.operands[1]), name(op.operands[2]));
    case Opcode::shuffle:
      return define(op.result(),
                    fmt::format("__shfl_sync(~0u, {}, {})", word(op.operands[0], "i"), name(op.operands[1])));
    case Opcode::vote_any: return define(op.result(), fmt::format("__any_sync(~0u, {})", name(op.operands[0])));
    case Opcode::sync_warp: return write("__syncwarp();");
    default: return is_elementwise(op.code) ? print_elementwise(op) : print_instruction(op);
  }
}

void CudaPrinter::print_constant(const Op& op) {
  if (!op.attributes.has("values")) return define(op.result(), literal(op));
  line("const {} = {{{}}};", declaration(type(op.result()), name(op.result())),
       fmt::join(op.attributes.integers("values"), ", "));
}

void CudaPrinter::print_elementwise(const Op& op) {
  ensure(!is_packed(type(op.operands.back()).element), "{} of 16-bit elements should have been widened",
         info(op.code).name);
  std::vector<std::string> operands;
  operands.reserve(op.operands.size());
  for (const Value operand : op.operands) operands.push_back(word(operand, "i"));
  define(op.result(), elementwise(op, operands));
}

std::string CudaPrinter::elementwise(const Op& op, const std::vector<std::string>& operands) {
  const DType element = type(op.operands.back()).element;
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
    case Opcode::divide: return real ? call("fast_divide") : fmt::format("{} / {}", operands[0], operands[1]);
    case Opcode::minimum: return call(real ? "fminf" : "min");
    case Opcode::maximum: return call(real ? "fmaxf" : "max");
    case Opcode::absolute: return call(real ? "fabsf" : "abs");
    case Opcode::exp2: return call("fast_exp2");
    case Opcode::log2: return call("__log2f");
    case Opcode::multiply_add:
      return real ? call("fmaf") : fmt::format("{} * {} + {}", wrapping, operands[1], operands[2]);
    case Opcode::select: return fmt::format("{} ? {} : {}", operands[0], operands[1], operands[2]);
    default: return fmt::format("{} {} {}", operands[0], infix(op.code), operands[1]);
  }
}

void CudaPrinter::print_conversion(const Op& op) {
  const Value source = op.operands[0];
  const Type& from = type(source);
  const DType to = type(op.result()).element;
  const auto element = [&](std::string_view index) {
    if (!is_packed(from.element)) return word(source, index);
    if (from.is_scalar()) return fmt::format("widen_{}({})", numeric::name(from.element), name(source));
    return fmt::format("widen_{0}({1}[({2}) / 2] >> ({2}) % 2 * 16)", numeric::name(from.element), name(source), index);
  };
  if (!is_packed(to)) return define(op.result(), fmt::format("{}({})", register_type(to), element("i")));
  const std::string second = from.count() % 2 == 0 ? "2 * i + 1" : fmt::format("min(2 * i + 1, {})", from.count() - 1);
  define(op.result(), fmt::format("pack_{}({}, {})", numeric::name(to), element("2 * i"), element(second)));
}

void CudaPrinter::print_pick(const Op& op) {
  const int per_word = is_packed(type(op.result()).element) ? 2 : 1;
  std::vector<std::pair<Value, int>> elements;
  for (const Value operand : op.operands) {
    for (int index = 0; index < type(operand).count(); ++index) elements.emplace_back(operand, index);
  }
  const Integers& indices = op.attributes.integers("indices");
  std::vector<std::string> picked;
  for (int at = 0; at < length(indices); at += per_word) {
    const auto [low, low_index] = elements[indices[at]];
    const auto [high, high_index] = elements[indices[std::min(at + per_word, length(indices)) - 1]];
    picked.push_back(word(low, low_index / per_word));
    if (per_word == 1 || (low == high && low_index % 2 == 0 && high_index == low_index + 1)) continue;
    const int selector = (0x10 + low_index % 2 * 0x22) | (0x54 + high_index % 2 * 0x22) << 8;
    picked.back() = fmt::format("__byte_perm({}, {}, {:#x})", picked.back(), word(high, high_index / 2), selector);
  }
  define_words(op.result(), picked);
}

void CudaPrinter::print_bitcast(const Op& op) {
  const Value source = op.operands[0];
  const DType from = type(source).element;
  const DType to = type(op.result()).element;
  const auto bits = [&](std::string_view index) {
    if (from == DType::i64)
      return fmt::format("u32({} >> ({}) % 2 * 32)", word(source, fmt::format("({}) / 2", index)), index);
    return fmt::format("{}({})", from == DType::f32 ? "__float_as_uint" : "u32", word(source, index));
  };
  const std::string index = type(op.result()).is_scalar() ? "0" : "i";
  if (to == DType::i64)
    return define(op.result(), fmt::format("u64({}) << 32 | {}", bits("2 * " + index + " + 1"), bits("2 * " + index)));
  define(op.result(), to == DType::f32 ? fmt::format("__uint_as_float({})", bits(index)) : bits(index));
}

void CudaPrinter::print_allocate(const Op& op) {
  const Type& buffer = type(op.result());
  const std::string_view element = memory_type(buffer.element);
  if (op.attributes.text("space") == "private") return line("{} {}[{}];", element, name(op.result()), buffer.count());
  line("{0}* const {1} = reinterpret_cast<{0}*>(shared + {2});", element, name(op.result()),
       op.attributes.count("offset"));
  line("const u32 {}_address = shared_base + {};", name(op.result()), op.attributes.count("offset"));
}

void CudaPrinter::print_read(const Op& op) {
  const Value result = op.result();
  const std::string place = pointer(op.operands[0], op.operands[1]);
  if (type(result).count() == 1) return define(result, fmt::format("*({})", place));
  line("const auto {}_read = *reinterpret_cast<const {}*>({});", name(result),
       wide_type(type(result).element, words(result)), place);
  std::vector<std::string> fields(words(result));
  for (int index = 0; index < length(fields); ++index)
    fields[index] = fmt::format("{}_read.{}", name(result), "xyzw"[index]);
  define_words(result, fields);
}

void CudaPrinter::print_write(const Op& op) {
  const Value value = op.operands[2];
  const std::string place = pointer(op.operands[0], op.operands[1]);
  if (type(value).count() == 1) return line("*({}) = {};", place, word(value, 0));
  std::vector<std::string> fields(words(value));
  for (int index = 0; index < length(fields); ++index) fields[index] = word(value, index);
  line("*reinterpret_cast<{}*>({}) = {{{}}};", wide_type(type(value).element, words(value)), place,
       fmt::join(fields, ", "));
}

}  // namespace warpkiln::emit
