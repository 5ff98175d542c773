// The ops of Lane IR that CUDA can only say as inline PTX.
#include <fmt/format.h>

#include "emit/cuda_printer.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::emit {
namespace {

using namespace ir;

/// The operands of one `asm` statement. Each call adds one and returns its placeholder; outputs come first.
class Assembly {
 public:
  std::string output(std::string_view constraint, std::string_view expression) {
    return add(outputs_, constraint, expression);
  }
  std::string input(std::string_view expression, std::string_view constraint = "r") {
    return add(inputs_, constraint, expression);
  }

  /// A list in braces of outputs, or of inputs if the constraint is not an output's.
  std::string list(std::string_view constraint, std::vector<std::string> placeholders) {
    const bool is_output = constraint[0] == '=' || constraint[0] == '+';
    for (std::string& each : placeholders) each = add(is_output ? outputs_ : inputs_, constraint, each);
    return fmt::format("{{{}}}", fmt::join(placeholders, ","));
  }

  [[nodiscard]] std::string statement(std::string_view text, bool touches_memory = true) const {
    return fmt::format("asm volatile(\"{}\" : {} : {}{});", text, fmt::join(outputs_, ", "), fmt::join(inputs_, ", "),
                       touches_memory ? " : \"memory\"" : "");
  }

 private:
  std::string add(std::vector<std::string>& list, std::string_view constraint, std::string_view expression) {
    list.push_back(fmt::format("\"{}\"({})", constraint, expression));
    return fmt::format("%{}", outputs_.size() + inputs_.size() - 1);
  }

  std::vector<std::string> outputs_, inputs_;
};

/// Instructions with no operands.
std::string plain_instruction(const Op& op) {
  const Attributes& attributes = op.attributes;
  switch (op.code) {
    case Opcode::fence_proxy: return "fence.proxy.async.shared::cta;";
    case Opcode::set_registers:
      return fmt::format("setmaxnreg.{}.sync.aligned.u32 {};", attributes.count("grow") != 0 ? "inc" : "dec",
                         attributes.count("count"));
    case Opcode::tensor_store_commit: return "cp.async.bulk.commit_group;";
    case Opcode::tensor_store_wait:
      return fmt::format("cp.async.bulk.wait_group{} {};", attributes.count_or("reads_only", 0) != 0 ? ".read" : "",
                         attributes.count("in_flight"));
    case Opcode::copy_commit: return "cp.async.commit_group;";
    case Opcode::copy_wait: return fmt::format("cp.async.wait_group {};", attributes.count("in_flight"));
    case Opcode::wgmma_fence: return "wgmma.fence.sync.aligned;";
    case Opcode::wgmma_commit: return "wgmma.commit_group.sync.aligned;";
    case Opcode::wgmma_wait: return fmt::format("wgmma.wait_group.sync.aligned {};", attributes.count("in_flight"));
    default: fail<InternalError>("CUDA has no spelling for {}", info(op.code).name);
  }
}

}  // namespace

std::string CudaPrinter::shared_address(Value buffer, Value index) {
  return fmt::format("shared_base + {} + u32({}) * {}", definition(buffer)->attributes.count("offset"), name(index),
                     numeric::bytes(type(buffer).element));
}

void CudaPrinter::print_ptx(const Op& op) {
  Assembly assembly;
  const Values& operands = op.operands;
  const auto place = [&] { return assembly.input(shared_address(operands[0], operands[1])); };
  const auto say = [&](const std::string& text) { write(assembly.statement(text)); };
  switch (op.code) {
    case Opcode::shared_address: return define(op.result(), shared_address(operands[0], operands[1]));
    case Opcode::tensor_load:
    case Opcode::tensor_store: return print_tensor_copy(op);
    case Opcode::load_matrix:
    case Opcode::store_matrix: return print_matrix_move(op);
    case Opcode::wgmma: return print_wgmma(op);
    case Opcode::wgmma_fence: print_pins(op); return say(plain_instruction(op));
    case Opcode::wgmma_wait: say(plain_instruction(op)); return print_pins(op);
    case Opcode::elect:
      write("#if __CUDA_ARCH__ >= 900");
      line("u32 {};", name(op.result()));
      assembly.output("=r", name(op.result()));
      write(assembly.statement("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}", false));
      write("#else");
      define(op.result(), "threadIdx.x % 32 == 0");
      return write("#endif");
    case Opcode::sync_threads:
    case Opcode::arrive_threads:
      assembly.input(name(operands[0]));
      return say(fmt::format("bar.{} %0, {};", op.code == Opcode::sync_threads ? "sync" : "arrive",
                             op.attributes.count("threads")));
    case Opcode::barrier_init:
      return say(fmt::format("mbarrier.init.shared::cta.b64 [{}], {};", place(), op.attributes.count("count")));
    case Opcode::barrier_arrive:
      if (op.attributes.has("after_copies"))
        return say(fmt::format("cp.async.mbarrier.arrive.shared::cta.b64 [{}];", place()));
      if (!op.attributes.has("bytes")) return say(fmt::format("mbarrier.arrive.shared::cta.b64 _, [{}];", place()));
      return say(
          fmt::format("mbarrier.arrive.expect_tx.shared::cta.b64 _, [{}], {};", place(), op.attributes.count("bytes")));
    case Opcode::barrier_wait:
      place();
      assembly.input(name(operands[2]));
      return say("{.reg .pred p; wait: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra wait;}");
    case Opcode::atomic_add:
      line("int {};", name(op.result()));
      assembly.output("=r", name(op.result()));
      assembly.input(pointer(operands[0], operands[1]), "l");
      assembly.input(name(operands[2]));
      return say(fmt::format("atom.{}.gpu.add.s32 %0, [%1], %2;",
                             op.attributes.count_or("relaxed", 0) != 0 ? "relaxed" : "acq_rel"));
    case Opcode::copy_async:
      place();
      assembly.input(fmt::format("__cvta_generic_to_global({})", pointer(operands[2], operands[3])), "l");
      assembly.input(fmt::format("{} ? 16 : 0", name(operands[4])));
      return say("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;");
    case Opcode::mma: {
      declare(op.result());
      const std::array lists{assembly.list("=f", words(op.result())), assembly.list("r", words(operands[0])),
                             assembly.list("r", words(operands[1])), assembly.list("f", words(operands[2]))};
      return write(assembly.statement(fmt::format("mma.sync.aligned.m16n8k16.row.col.f32.{0}.{0}.f32 {1};",
                                                  numeric::name(type(operands[0]).element), fmt::join(lists, ", ")),
                                      false));
    }
    default: return say(plain_instruction(op));
  }
}

void CudaPrinter::print_tensor_copy(const Op& op) {
  Assembly assembly;
  const bool loads = op.code == Opcode::tensor_load;
  assembly.input("&" + name(op.operands[0]), "l");
  assembly.input(shared_address(op.operands[1], op.operands[2]));
  if (loads) assembly.input(shared_address(op.operands[3], op.operands[4]));
  std::vector<std::string> innermost_first;
  for (int at = length(op.operands) - 1; at >= (loads ? 5 : 3); --at)
    innermost_first.push_back(assembly.input(name(op.operands[at])));
  const std::string box = fmt::format("[%0, {{{}}}]", fmt::join(innermost_first, ", "));
  const bool adds = op.attributes.has("adds");
  const bool hinted = op.attributes.has("evict_first");
  const std::string rest = loads
                               ? fmt::format("shared::cluster.global.mbarrier::complete_tx::bytes{} [%1], {}, [%2]",
                                             hinted ? ".L2::cache_hint" : "", box)
                               : fmt::format("global.shared::cta{}.tile.bulk_group {}, [%1]", adds ? ".add" : "", box);
  const std::string copy =
      fmt::format("cp{}.async.bulk.tensor.{}d.{}", adds ? ".reduce" : "", innermost_first.size(), rest);
  if (!hinted) return write(assembly.statement(copy + ";"));
  write(assembly.statement(
      fmt::format("{{.reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy, 1.0; {}, policy;}}", copy)));
}

void CudaPrinter::print_matrix_move(const Op& op) {
  Assembly assembly;
  const bool loads = op.code == Opcode::load_matrix;
  const Value vector = loads ? op.result() : op.operands[2];
  if (loads) declare(vector);
  const std::string registers = assembly.list(loads ? "=r" : "r", words(vector));
  const std::string place = fmt::format("[{}]", assembly.input(shared_address(op.operands[0], op.operands[1])));
  write(assembly.statement(fmt::format("{}matrix.sync.aligned.m8n8.x{}{}.shared.b16 {}, {};", loads ? "ld" : "st",
                                       type(vector).count() / 2,
                                       op.attributes.count_or("transposed", 0) != 0 ? ".trans" : "",
                                       loads ? registers : place, loads ? place : registers)));
}

void CudaPrinter::print_wgmma(const Op& op) {
  const bool accumulates = op.operands.size() == 3;
  const bool shared_a = type(op.operands[0]).is_scalar();
  const Value result = op.result();
  if (accumulates) {
    continue_in(result, op.operands[2]);
  } else {
    declare(result);
  }
  Assembly assembly;
  const auto descriptor = [&](Value low, std::string_view high) {
    return assembly.input(
        fmt::format("{:#x}ull << 32 | u32({})", static_cast<std::uint32_t>(op.attributes.integer(high)), name(low)),
        "l");
  };
  const std::array operands{assembly.list(accumulates ? "+f" : "=f", words(result)),
                            shared_a ? descriptor(op.operands[0], "a_high") : assembly.list("r", words(op.operands[0])),
                            descriptor(op.operands[1], "b_high")};
  const std::string& a_type = op.attributes.text("type");
  const bool halves = a_type == "f16" || a_type == "bf16";
  std::string transposes;
  if (halves && shared_a) transposes += fmt::format(", {}", op.attributes.count("a_transposed"));
  if (halves) transposes += fmt::format(", {}", op.attributes.count("b_transposed"));
  write(assembly.statement(
      fmt::format("wgmma.mma_async.sync.aligned.m64n{}k{}.f32.{}.{} {}, {}, 1, 1{};", 2 * type(result).count(),
                  halves ? 16 : 32, a_type, op.attributes.has("b_type") ? op.attributes.text("b_type") : a_type,
                  fmt::join(operands, ", "), accumulates ? 1 : 0, transposes),
      false));
}

/// The compiler cannot see that a fence or a wait concerns these registers. An empty `asm` that names them keeps their
/// writes before the fence and their reads after the wait.
void CudaPrinter::print_pins(const Op& op) {
  for (int index = 0; index < length(op.operands); ++index) {
    Assembly assembly;
    if (type(op.operands[index]).element == DType::f32) {
      continue_in(op.results[index], op.operands[index]);
      assembly.list("+f", words(op.results[index]));
    } else {
      // Only read, so that an operand which outlives the dot is not copied.
      define(op.results[index], [own = words(op.operands[index])](int at) { return own[at]; });
      assembly.list("r", words(op.results[index]));
    }
    write(assembly.statement(""));
  }
}

/// Gives `result` variables that hold `accumulator`, for an instruction to update. One in flight has no other reader,
/// so it hands on its own.
void CudaPrinter::continue_in(Value result, Value accumulator) {
  const Op* source = definition(accumulator);
  if (source != nullptr && (source->code == Opcode::wgmma || source->code == Opcode::wgmma_fence)) {
    return alias(result, words(accumulator));
  }
  define(
      result, [own = words(accumulator)](int index) { return own[index]; }, false);
}

}  // namespace warpkiln::emit
