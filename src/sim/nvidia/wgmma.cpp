#include "sim/nvidia/wgmma.h"

#include <algorithm>
#include <limits>
#include <string>

#include "numeric/dtype.h"
#include "sim/nvidia/descriptors.h"
#include "sim/nvidia/hardware.h"
#include "sim/nvidia/matrices.h"
#include "sim/violation.h"
#include "support/integers.h"

namespace warpkiln::sim::nvidia {
namespace {

using ir::Opcode;

constexpr int most_columns = 256;

/// The group of a value that a later wgmma has overwritten. No wait covers it.
constexpr int overwritten = std::numeric_limits<int>::max();

bool has_register_a(const Warp& warp, const ir::Op& op) { return warp.registers.count(op.operands[0]) > 1; }

ir::Value accumulator_of(const ir::Op& op) { return op.operands.size() > 2 ? op.operands[2] : ir::Value{}; }

SharedOperand shared_operand(Warp& warp, const ir::Op& op, int operand, DType type) {
  const std::string name = operand == 0 ? "a" : "b";
  return {warp.launch(), static_cast<std::uint32_t>(warp.uniform(op.operands[operand], "a descriptor")),
          static_cast<std::uint32_t>(op.attributes.integer(name + "_high")),
          op.attributes.count_or(name + "_transposed", 0) != 0, type};
}

/// Each warp of the four takes 16 of the 64 rows.
LeftMatrix read_left(const Warp& warp, const SharedOperand& operand, const Event& event, int depth) {
  LeftMatrix a;
  for (int half = 0; half < 2; ++half) {
    const auto rows = operand.read(warp, event, matrix_side * (warp.index % warpgroup_warps) + 8 * half);
    for (int k = 0; k < depth; ++k) {
      for (int row = 0; row < 8; ++row) a[8 * half + row][k] = rows[k][row];
    }
  }
  return a;
}

}  // namespace

void Wgmmas::run(Warp& warp, const ir::Op& op) {
  if (op.code == Opcode::wgmma_fence) return fence(warp, op);
  if (op.code == Opcode::wgmma_commit) return groups_.commit();
  if (op.code == Opcode::wgmma_wait) return wait(warp, op);
  claim_registers(warp, op);
  issue(warp, op);
}

void Wgmmas::observe(const Warp& warp, const ir::Op& op) {
  if (op.code == Opcode::wgmma || op.code == Opcode::wgmma_fence || op.code == Opcode::wgmma_wait) return;
  const bool only_renames = op.code == Opcode::pick || op.code == Opcode::bitcast;
  int fence = only_renames ? marks_[op.operands[0].id].fence : 0;
  for (const ir::Value operand : op.operands) {
    Mark& mark = marks_[operand.id];
    if (mark.writer != nullptr) {
      violate_with(mark.writer, warp.active().lowest(),
                   "missing wait: this uses a wgmma's result, which has not come through a wait that covers it");
    }
    if (mark.fence == 0) fence = 0;
    if (mark.fence == 0 || only_renames) continue;
    for (const Reader& reader : readers_) {
      if (reader.fence != mark.fence) continue;
      violate_with(reader.op, warp.active().lowest(), "missing wait: this uses the `a` of a wgmma in flight");
    }
    mark.fence = 0;
  }
  for (const ir::Value result : op.results) marks_[result.id] = {.fence = fence};
}

void Wgmmas::fence(Warp& warp, const ir::Op& op) {
  for (int at = 0; at < length(op.operands); ++at) {
    warp.registers.copy(op.operands[at], op.results[at], warp.all());
    Mark mark = marks_[op.operands[at].id];
    if (mark.fence == 0) mark.fence = ++fences_;
    marks_[op.results[at].id] = mark;
  }
  fenced_since_wait_ = true;
}

void Wgmmas::claim_registers(const Warp& warp, const ir::Op& op) {
  if (has_register_a(warp, op)) {
    const Mark& a = marks_[op.operands[0].id];
    if (a.writer != nullptr) violate_with(a.writer, 0, "missing wait: `a` is the result of a wgmma in flight");
    if (a.fence == 0) violate(0, "missing wgmma fence: `a` has not come through one");
    readers_.push_back({&op, groups_.uncommitted(), a.fence});
  }
  if (const ir::Value accumulator = accumulator_of(op)) {
    Mark& mark = marks_[accumulator.id];
    if (mark.group == overwritten) violate_with(mark.writer, 0, "race: another wgmma has taken this accumulator");
    if (mark.writer == nullptr && mark.fence == 0) {
      violate(0, "missing wgmma fence: the accumulator has not come through one");
    }
    mark = mark.writer != nullptr ? Mark{&op, overwritten} : Mark{};
  } else if (!fenced_since_wait_) {
    // The result goes to registers that other ops may have used just before.
    violate(0, "missing wgmma fence: there has been none since the last wait, or none at all");
  }
  marks_[op.result().id] = {&op, groups_.uncommitted()};
}

void Wgmmas::issue(Warp& warp, const ir::Op& op) {
  const DType type = numeric::dtype_named(op.attributes.text("type")).value_or(DType::boolean);
  const DType b_type =
      op.attributes.has("b_type") ? numeric::dtype_named(op.attributes.text("b_type")).value_or(DType::boolean) : type;
  const auto is_byte = [](DType of) { return of == DType::e4m3 || of == DType::e5m2; };
  const bool halves = type == b_type && (type == DType::f16 || type == DType::bf16);
  if ((!halves && !(is_byte(type) && is_byte(b_type))) ||
      (has_register_a(warp, op) && warp.registers.element_type(op.operands[0]) != type)) {
    violate(0, "bad operand: a wgmma's operands are both f16, both bf16 or both fp8");
  }
  const int columns = 2 * warp.registers.count(op.result());
  if (columns % 8 != 0 || columns > most_columns) violate(0, "bad operand: a wgmma cannot have N = {}", columns);

  Event& event = warp.open_event(op, Proxy::async);
  groups_.add(event);
  const LeftMatrix a = has_register_a(warp, op) ? gather_left(warp.registers, op.operands[0])
                                                : read_left(warp, shared_operand(warp, op, 0, type), event,
                                                            contraction_bytes / numeric::bytes(type));
  const SharedOperand right = shared_operand(warp, op, 1, b_type);
  std::vector<RightMatrix> b;
  b.reserve(columns / 8);
  for (int column = 0; column < columns; column += 8) b.push_back(right.read(warp, event, column));
  (halves ? multiply : multiply_with_short_sums)(warp.registers, a, b, accumulator_of(op), op.result());
}

void Wgmmas::wait(Warp& warp, const ir::Op& op) {
  groups_.wait(op.attributes.count("in_flight"), warp.time());
  fenced_since_wait_ = false;
  for (const Reader& reader : readers_) {
    const auto holds_a = [&](ir::Value operand) { return marks_[operand.id].fence == reader.fence; };
    if (groups_.finished(reader.group) && std::none_of(op.operands.begin(), op.operands.end(), holds_a)) {
      violate_with(reader.op, 0, "missing wait: a wgmma's `a` does not pass through the wait that covers it");
    }
  }
  std::erase_if(readers_, [&](const Reader& reader) { return groups_.finished(reader.group); });
  for (int at = 0; at < length(op.operands); ++at) {
    warp.registers.copy(op.operands[at], op.results[at], warp.all());
    const Mark& mark = marks_[op.operands[at].id];
    marks_[op.results[at].id] = mark.writer != nullptr && groups_.finished(mark.group) ? Mark{} : mark;
  }
}

void Wgmmas::finish() const {
  if (const Event* wgmma = groups_.oldest()) {
    violate_with(wgmma->op, 0, "missing wait: the warp ends with a wgmma in flight");
  }
}

}  // namespace warpkiln::sim::nvidia
