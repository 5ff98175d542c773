// HIP's dialect, in clang's builtins alone.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>
#include <set>

#include "emit/dialects.h"
#include "emit/gpu_printer.h"
#include "emit/hip_prelude.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::emit {
namespace {

using namespace ir;

bool meets(const Op& op) {
  return any_within(op, [](const Op& at) { return at.code == Opcode::sync_threads; });
}

bool is_meeting_loop(const Op& op) {
  return (op.code == Opcode::for_range || op.code == Opcode::while_loop) && meets(op);
}

/// What the main loops use: the innermost of those in which the block meets.
std::set<Value> used_in_main_loops(const Kernel& kernel) {
  std::set<Value> used;
  walk(kernel.body, [&](const Op& op) {
    if (!is_meeting_loop(op) || any_within(op, [&](const Op& at) { return &at != &op && is_meeting_loop(at); })) return;
    walk(op.regions[0], [&](const Op& at) { used.insert(at.operands.begin(), at.operands.end()); });
  });
  return used;
}

/// clang reads every argument at the start, and there are too many for the scalar registers. So those that no main loop
/// needs are read where they are used, through a pointer that each barrier makes new.
class HipPrinter : public GpuPrinter {
 public:
  HipPrinter(const Kernel& kernel, const target::Target& target) : GpuPrinter(kernel), target_(target) {}

 private:
  void open_kernel() override {
    write(hip_prelude(target_));
    write_fp8_conversions();
    open(fmt::format("extern \"C\" __attribute__((global, amdgpu_flat_work_group_size({0}, {0}))) void {1}(\n    {2})",
                     threads(), kernel().name, fmt::join(parameters(), ",\n    ")));
    line("__attribute__((shared, aligned(16))) char shared[{}];",
         std::max(kernel().attributes.count("shared_bytes"), 1));

    const Words fields = parameters();
    Words names;
    for (const Value argument : kernel().body.arguments) {
      in_memory_[argument] = "arguments->" + names.emplace_back(name(argument));
      if (!held_.contains(argument)) set_name(argument, in_memory_.at(argument));
    }
    write("struct Arguments {");
    for (const std::string& field : fields) line("  {};", field);
    line("}} const given{{{}}};", fmt::join(names, ", "));
    write("auto* arguments = in_memory(given);");
  }

  void print_op(const Op& op) override {
    if ((op.code != Opcode::size && op.code != Opcode::stride) || held_.contains(op.result()))
      return GpuPrinter::print_op(op);
    set_name(op.result(), fmt::format("{}({}.{}s[{}])", op.code == Opcode::size ? "int" : "i64",
                                      in_memory_.at(op.operands[0]), info(op.code).name, op.attributes.count("axis")));
  }

  [[nodiscard]] std::string shared_pointer(int offset) const override {
    return fmt::format("static_cast<void*>(shared + {})", offset);
  }

  [[nodiscard]] int threads() const { return kernel().attributes.count("threads"); }

  void print_instruction(const Op& op) override {
    const Values& operands = op.operands;
    switch (op.code) {
      case Opcode::block_index: return define(op.result(), "__builtin_amdgcn_workgroup_id_x()");
      case Opcode::block_count:
        return define(op.result(), fmt::format("__builtin_amdgcn_grid_size_x() / {}", threads()));
      case Opcode::thread_index: return define(op.result(), "__builtin_amdgcn_workitem_id_x()");
      case Opcode::elect: return define(op.result(), "lane() == 0");
      case Opcode::vote_any:
        return define(op.result(),
                      fmt::format("__builtin_amdgcn_ballot_w{}({}) != 0", target_.lanes, name(operands[0])));
      case Opcode::shuffle: {
        const Op* lane = definition(operands[1]);
        return move_words(op, lane != nullptr && lane->code == Opcode::constant ? "read_lane" : "shuffle",
                          name(operands[1]));
      }
      case Opcode::exchange: return move_words(op, "exchange", std::to_string(op.attributes.count("distance")));
      case Opcode::sync_warp: return write("sync_warp();");
      case Opcode::sync_threads:
        ensure(op.attributes.count("threads") == threads(), "on AMD only the whole block can meet");
        return line("sync_threads({}); arguments = in_memory(given);", op.attributes.has("global"));
      case Opcode::atomic_add:
        return define(op.result(),
                      atomic(op, "add", op.attributes.count_or("relaxed", 0) != 0 ? "RELAXED" : "ACQ_REL"));
      case Opcode::atomic_maximum: return line("{};", atomic(op, "max", "RELAXED"));
      case Opcode::wave_mma: return print_wave_mma(op);
      case Opcode::load_transposed:
        return unpack(op.result(), fmt::format("load_transposed({})", pointer(operands[0], operands[1])));
      case Opcode::mover_load: return print_mover_load(op);
      case Opcode::mover_wait: return line("__builtin_amdgcn_s_wait_tensorcnt({});", op.attributes.count("in_flight"));
      case Opcode::keep_order: return write("__builtin_amdgcn_sched_barrier(scalars_may_cross);");
      default: fail<InternalError>("HIP has no spelling for {}", info(op.code).name);
    }
  }

  void move_words(const Op& op, std::string_view function, const std::string& argument) {
    define(op.result(), [&, own = words(op.operands[0])](int index) {
      return fmt::format("{}({}, {})", function, own[index], argument);
    });
  }

  std::string atomic(const Op& op, std::string_view operation, std::string_view order) {
    return fmt::format("__hip_atomic_fetch_{}({}, {}, __ATOMIC_{}, __HIP_MEMORY_SCOPE_{})", operation,
                       pointer(op.operands[0], op.operands[1]), name(op.operands[2]), order,
                       type(op.operands[0]).kind == Kind::tensor ? "AGENT" : "WORKGROUP");
  }

  /// Defines a value's registers from an expression that gives a vector of them.
  void unpack(Value value, const std::string& expression) {
    line("const auto {} = {};", name(value), expression);
    define(value, [&](int index) { return fmt::format("{}[{}]", name(value), index); });
  }

  void print_wave_mma(const Op& op) {
    const auto vector = [&](std::string_view element, Value value) {
      return fmt::format("{}{}{{{}}}", element, words(value).size(), fmt::join(words(value), ", "));
    };
    unpack(op.result(), fmt::format("mma_{}({}, {},\n        {})", numeric::name(type(op.operands[0]).element),
                                    vector("uint", op.operands[0]), vector("uint", op.operands[1]),
                                    vector("float", op.operands[2])));
  }

  void print_mover_load(const Op& op) {
    const auto bits = [](int power) { return std::countr_zero(static_cast<unsigned>(power)); };
    int flags = bits(numeric::bytes(type(op.operands[0]).element)) << 16;
    if (const int pad = op.attributes.count("pad_bytes"); pad > 0) {
      flags |= 1 << 20 | bits(op.attributes.count("pad_every_bytes") / 8) << 22 | (pad / 4 - 1) << 25;
    }
    line("mover_load({}, {}, {}, {}, {}, {}, {:#x}u);", pointer(op.operands[0], op.operands[1]),
         pointer(op.operands[2], op.operands[3]), name(op.operands[4]), name(op.operands[5]), name(op.operands[6]),
         fmt::join(op.attributes.integers("box"), ", "), static_cast<unsigned>(flags));
  }

  const target::Target& target_;
  std::set<Value> held_ = used_in_main_loops(kernel());
  std::map<Value, std::string> in_memory_;  ///< By argument.
};

}  // namespace

std::string hip_source(const Kernel& kernel, const target::Target& target) {
  return HipPrinter(kernel, target).print() + "\n}  // namespace kernel\n";
}

}  // namespace warpkiln::emit
