// Vulkan's dialect. GLSL has no pointers: a tensor is an address, which each access casts to a reference, and each
// shared buffer is an array of whatever is written to it at once. One that matrices read is an array of 16-byte
// vectors, since only its type aligns it.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "emit/dialects.h"
#include "emit/glsl_prelude.h"
#include "emit/gpu_printer.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::emit {
namespace {

using namespace ir;

/// What holds a scalar or a vector in memory.
std::string glsl_memory_type(DType element, int count) {
  const auto spell = [](std::string_view scalar, std::string_view prefix, int fields) {
    return fields == 1 ? std::string(scalar) : fmt::format("{}vec{}", prefix, fields);
  };
  if (numeric::is_narrow_float(element)) {
    const int bits = count * numeric::bits(element);
    return bits < 32 ? fmt::format("u{}", bits) : spell("u32", "u", bits / 32);
  }
  if (numeric::bits(element) == 8) return spell("u8", "u8", count);
  if (element == DType::f32) return spell("float", "", count);
  if (element == DType::f64) return spell("double", "d", count);
  return element == DType::i32 ? spell("int", "i", count) : spell("i64", "i64", count);
}

std::string matrix_type(DType element, std::int64_t rows, std::int64_t columns, std::string_view use) {
  const std::string_view component =
      element == DType::f32 ? "float" : (element == DType::f16 ? "float16_t" : "bfloat16_t");
  return fmt::format("coopmat<{}, gl_ScopeSubgroup, {}, {}, gl_MatrixUse{}>", component, rows, columns, use);
}

std::string sums_type(std::int64_t rows, std::int64_t columns) {
  return matrix_type(DType::f32, rows, columns, "Accumulator");
}

class GlslPrinter final : public GpuPrinter {
 public:
  GlslPrinter(const Kernel& kernel, const target::Target& target) : GpuPrinter(kernel), target_(target) {}

 private:
  void open_kernel() override {
    const auto is_double = [](const Type& of) { return of.element == DType::f64; };
    require(target_.vulkan->doubles || std::none_of(kernel().types.begin(), kernel().types.end(), is_double),
            "this Vulkan device cannot read f64; convert such arrays to f32");
    write(glsl_prelude(kernel(), *target_.vulkan));
    line("layout(local_size_x = {}) in;", kernel().attributes.count("threads"));
    declare_arguments();
    declare_memory();
    open("void main()");
    write("const int block_index = int(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x);");
    write("if (block_index >= block_count) return;");
  }

  void declare_arguments() {
    open("layout(binding = 0, std140, align = 8) uniform Arguments");
    write("int block_count;");
    for (const Value argument : kernel().body.arguments) {
      const Type& of = type(argument);
      const std::string own = name(argument);
      if (of.kind == Kind::tensor) {
        Words fields{own};
        for (const std::string_view what : {"size", "stride"}) {
          for (int axis = 0; axis < length(of.shape); ++axis) fields.push_back(fmt::format("{}_{}{}", own, what, axis));
        }
        write_list("i64", fields, ",");
      } else if (numeric::bits(of.element) == 8) {
        line("u32 {};", own);
        set_name(argument, fmt::format("{}({})", register_type(of.element), own));
      } else {
        line("{} {};", register_type(of.element), own);
      }
    }
    close(";");
  }

  void declare_memory() {
    std::map<std::string, int> references;  // And their bytes.
    walk(kernel().body, [&](const Op& op) {
      if (op.code == Opcode::cooperative_load) widths_[op.operands[0]] = 16 / numeric::bytes(type(op.result()).element);
      const bool reads = op.code == Opcode::read;
      if (!reads && op.code != Opcode::write && op.code != Opcode::atomic_add && op.code != Opcode::atomic_maximum)
        return;
      const Type& moved = type(reads ? op.result() : op.operands[2]);
      if (type(op.operands[0]).kind == Kind::tensor) {
        references[glsl_memory_type(moved.element, moved.count())] = moved.count() * numeric::bytes(moved.element);
      } else if (!reads) {
        widths_.emplace(op.operands[0], moved.count());
      }
    });
    for (const auto& [held, bytes] : references) {
      line("layout(buffer_reference, buffer_reference_align = {0}) buffer At_{1} {{ {1} value; }};", bytes, held);
    }
    for (const Op& op : kernel().body.ops) {
      if (op.code != Opcode::allocate) continue;
      const Type& buffer = type(op.result());
      const int width = widths_.emplace(op.result(), 1).first->second;
      line("shared {} {}[{}];", glsl_memory_type(buffer.element, width), name(op.result()), buffer.count() / width);
    }
  }

  /// NVIDIA's driver would write out a loop of dots eight times, and take as many times as long over it.
  void before_loop() override { write("[[dont_unroll]]"); }
  /// Or the driver may regroup sums and fuse them with products.
  [[nodiscard]] std::string_view qualifier(DType element) const override {
    return element == DType::f32 ? "precise" : "const";
  }

  [[nodiscard]] std::string literal(const Op& constant) const override {
    const DType element = type(constant.result()).element;
    std::string text = GpuPrinter::literal(constant);
    if (element == DType::i64) text.erase(text.find('l'), 1);
    return element == DType::u8 ? fmt::format("u8({})", text) : text;
  }

  std::string elementwise(const Op& op, const Words& operands) override {
    const DType element = type(op.operands.back()).element;
    const bool real = numeric::is_float(element);
    require(element != DType::f64, "arithmetic in f64 is not built yet on GPUs");
    const auto call = [&](std::string_view function) {
      return fmt::format("{}({})", function, fmt::join(operands, ", "));
    };
    const auto between = [&](std::string_view sign) { return fmt::format("{} {} {}", operands[0], sign, operands[1]); };
    if (op.code == Opcode::select) return fmt::format("{} ? {} : {}", operands[0], operands[1], operands[2]);
    if (element == DType::boolean) return logic(op.code, operands);
    switch (op.code) {
      case Opcode::negate: return "-" + operands[0];
      case Opcode::remainder:
        return fmt::format("{0} - {0} / {1} * {1}", operands[0], operands[1]);  // % is for naturals.
      case Opcode::minimum: return call(real ? "minimum" : "min");
      case Opcode::maximum: return call(real ? "maximum" : "max");
      case Opcode::absolute: return element == DType::u8 ? operands[0] : call("abs");
      case Opcode::exp2: return call("exp2");
      case Opcode::log2: return call("log2");
      case Opcode::multiply_add: return real ? call("multiply_add") : fmt::format("{} + {}", between("*"), operands[2]);
      default: return between(infix(op.code));
    }
  }

  /// Booleans are not numbers here.
  static std::string logic(Opcode code, const Words& operands) {
    const Opcode alike = code == Opcode::minimum ? Opcode::bit_and : (code == Opcode::maximum ? Opcode::bit_or : code);
    if (alike == Opcode::bit_and || alike == Opcode::bit_or) {
      return fmt::format("{} {}{} {}", operands[0], infix(alike), infix(alike), operands[1]);
    }
    return fmt::format("bool(int({}) {} int({}))", operands[0], infix(code), operands[1]);
  }

  void print_op(const Op& op) override {
    switch (op.code) {
      case Opcode::allocate: return;
      case Opcode::read: return print_fetch(op);
      case Opcode::write: {
        const Type& moved = type(op.operands[2]);
        return line("{} = {}({});", place(op, moved.count()), glsl_memory_type(moved.element, moved.count()),
                    fmt::join(words(op.operands[2]), ", "));
      }
      case Opcode::size:
        return define(op.result(), fmt::format("int({}_size{})", name(op.operands[0]), op.attributes.count("axis")));
      case Opcode::stride:
        return define(op.result(), fmt::format("{}_stride{}", name(op.operands[0]), op.attributes.count("axis")));
      default: return GpuPrinter::print_op(op);
    }
  }

  /// The `count` elements at the op's first two operands.
  std::string place(const Op& op, int count) {
    const Type& memory = type(op.operands[0]);
    if (memory.kind == Kind::tensor) {
      return fmt::format("At_{}(uint64_t({} + i64({}) * {})).value", glsl_memory_type(memory.element, count),
                         name(op.operands[0]), name(op.operands[1]), numeric::bytes(memory.element));
    }
    std::string whole = fmt::format("{}[{}]", name(op.operands[0]), array_index(op));
    const int width = widths_.at(op.operands[0]);
    if (count == width) return whole;
    ensure(count * numeric::bits(memory.element) == 32, "in GLSL, a shared buffer is accessed by vectors or by fields");
    return fmt::format("{}[u32({}) % {}u / {}u]", whole, name(op.operands[1]), width, count);
  }

  std::string array_index(const Op& op) {
    const int width = widths_.at(op.operands[0]);
    return width == 1 ? name(op.operands[1]) : fmt::format("u32({}) / {}u", name(op.operands[1]), width);
  }

  void print_fetch(const Op& op) {
    const Type& moved = type(op.result());
    std::string whole = place(op, moved.count());
    const bool has_fields = words(op.result()).size() > 1;
    if (has_fields) {
      line("const {} {} = {};", glsl_memory_type(moved.element, moved.count()), name(op.result()), whole);
      whole = name(op.result());
    }
    define(op.result(), [&](int index) {
      return fmt::format("{}({}{})", register_type(moved.element), whole, has_fields ? fmt::format("[{}]", index) : "");
    });
  }

  void print_instruction(const Op& op) override {
    switch (op.code) {
      case Opcode::block_index:
      case Opcode::block_count: return define(op.result(), std::string(info(op.code).name));
      case Opcode::thread_index:
        return define(op.result(), fmt::format("int(gl_SubgroupID * {} + gl_SubgroupInvocationID)", target_.lanes));
      case Opcode::atomic_add:
        return define(op.result(), fmt::format("atomicAdd({}, {}, {})", place(op, 1), name(op.operands[2]),
                                               ordering(op, op.attributes.has("relaxed"))));
      case Opcode::atomic_maximum:
        return line("atomicMax({}, {}, {});", place(op, 1), name(op.operands[2]), ordering(op, true));
      case Opcode::shuffle:
        return define(op.result(), [&, own = words(op.operands[0])](int index) {
          return fmt::format("subgroupShuffle({}, u32({}))", own[index], name(op.operands[1]));
        });
      case Opcode::vote_any: return define(op.result(), fmt::format("subgroupAny({})", name(op.operands[0])));
      case Opcode::sync_warp:
        // Lavapipe takes any barrier for the whole block's. Its lanes are one vector, and never part.
        return write(target_.vulkan->is_software ? "subgroupMemoryBarrierShared();" : "subgroupBarrier();");
      case Opcode::sync_threads: return write("barrier();");
      default: return print_matrix_op(op);
    }
  }

  [[nodiscard]] std::string ordering(const Op& op, bool relaxed) const {
    return fmt::format("gl_Scope{}, {}", type(op.operands[0]).kind == Kind::tensor ? "QueueFamily" : "Workgroup",
                       relaxed ? "0, 0"
                               : "gl_StorageSemanticsBuffer | gl_StorageSemanticsShared, gl_SemanticsAcquireRelease | "
                                 "gl_SemanticsMakeAvailable | gl_SemanticsMakeVisible");
  }

  void print_matrix_op(const Op& op) {
    const Type& result = type(op.result());
    const std::string made = name(op.result());
    if (op.code == Opcode::cooperative_load) {
      const std::string& use = op.attributes.text("use");
      line("{} {};",
           use == "sums" ? sums_type(op.attributes.integers("shape")[0], op.attributes.integers("shape")[1])
                         : matrix_type(result.element, result.shape[0], result.shape[1], use == "a" ? "A" : "B"),
           made);
      line("coopMatLoad({}, {}, {}, {}, gl_CooperativeMatrixLayout{}Major);", made, name(op.operands[0]),
           array_index(op), op.attributes.count("stride") / widths_.at(op.operands[0]),
           op.attributes.count("by_columns") != 0 ? "Column" : "Row");
    } else if (op.code == Opcode::cooperative_multiply) {
      const std::string sums = sums_type(type(op.operands[0]).shape[0], type(op.operands[1]).shape[1]);
      line("{} {} = coopMatMulAdd({}, {}, {});", sums, made, name(op.operands[0]), name(op.operands[1]),
           as_matrix(op, 2, sums));
    } else {
      ensure(op.code == Opcode::cooperative_convert, "GLSL has no {}", info(op.code).name);
      print_operand_from_registers(op);
    }
    if (!result.is_vector()) return;
    Words elements(result.count());
    for (int index = 0; index < length(elements); ++index) elements[index] = fmt::format("{}[{}]", made, index);
    matrices_[elements] = made;
    alias(op.result(), elements);
  }

  void print_operand_from_registers(const Op& op) {
    const Type& result = type(op.result());
    const std::string spelling = matrix_type(result.element, result.shape[0], result.shape[1], "A");
    if (type(op.operands[0]).element == DType::f32) {
      const std::string sums = as_matrix(op, 0, sums_type(result.shape[0], result.shape[1]));
      return line("{0} {1} = {0}({2});", spelling, name(op.result()), sums);
    }
    const Words pairs = words(op.operands[0]);
    Words elements;
    for (int index = 0; index < type(op.operands[0]).count(); ++index) {
      elements.push_back(result.element == DType::f16
                             ? fmt::format("unpackFloat2x16({})[{}]", pairs[index / 2], index % 2)
                             : fmt::format("uintBitsToBFloat16EXT(u16({} >> {}))", pairs[index / 2], index % 2 * 16));
    }
    declare_matrix(spelling, name(op.result()), elements);
  }

  /// The name of a matrix that holds this operand's elements: the one that they came from, if they are just that.
  std::string as_matrix(const Op& op, int operand, const std::string& spelling) {
    const Words elements = words(op.operands[operand]);
    if (const auto found = matrices_.find(elements); found != matrices_.end()) return found->second;
    std::string matrix = name(op.result()) + "_in";
    declare_matrix(spelling, matrix, elements);
    return matrix;
  }

  void declare_matrix(const std::string& spelling, const std::string& matrix, Words elements) {
    line("{0} {1} = {0}(0.0);", spelling, matrix);
    for (int index = 0; index < length(elements); ++index)
      elements[index] = fmt::format("{}[{}] = {}", matrix, index, elements[index]);
    write_list("", elements, ";");
  }

  [[nodiscard]] std::string shared_pointer(int /*offset*/) const override {
    fail<InternalError>("GLSL has no pointers");
  }

  const target::Target& target_;
  std::map<Value, int> widths_;  ///< Of each shared buffer's vectors, in elements.
  std::map<Words, std::string> matrices_;
};

}  // namespace

std::string glsl_source(const Kernel& kernel, const target::Target& target) {
  return GlslPrinter(kernel, target).print();
}

}  // namespace warpkiln::emit
