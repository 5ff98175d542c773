#include "lang/tensor_uses.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>

#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::lang {
namespace {

using ir::Opcode;

/// How many low bits of each i32 are sure to be 0. All start with the most and are lowered until nothing changes, so
/// that `column = 0; while (...) column += 64` keeps its 6.
class LowZeros {
 public:
  explicit LowZeros(const ir::Kernel& kernel) : zeros_(kernel.types.size(), most), defined_by_(definitions(kernel)) {
    lower_all(kernel.body.arguments);
    do {
      changed_ = false;
      walk(kernel.body, [&](const ir::Op& op) { visit(op); });
    } while (changed_);
  }

  int operator[](ir::Value value) const { return zeros_[value.id]; }

 private:
  static constexpr int most = 12;
  using Span = std::span<const ir::Value>;

  void visit(const ir::Op& op) {
    const auto yielded = [&](int region) { return Span(op.regions[region].ops.back().operands); };
    if (op.code == Opcode::for_range || op.code == Opcode::while_loop) {
      // The carried values come last, after bounds, an index or a condition.
      const std::size_t count = op.results.size();
      const Span arguments(op.regions[0].arguments);
      lower_all(arguments.first(arguments.size() - count));
      pass_on(Span(op.operands).last(count), arguments.last(count));
      pass_on(yielded(0).last(count), arguments.last(count));
      pass_on(arguments.last(count), op.results);
    } else if (op.code == Opcode::if_else) {
      pass_on(yielded(0), op.results);
      pass_on(yielded(1), op.results);
    } else {
      for (const ir::Block& region : op.regions) lower_all(region.arguments);
      for (const ir::Value result : op.results) lower(result, zeros_of(op));
    }
  }

  [[nodiscard]] int zeros_of(const ir::Op& op) const {
    const auto of = [&](int operand) { return (*this)[op.operands[operand]]; };
    switch (op.code) {
      case Opcode::constant: return std::countr_zero(static_cast<std::uint32_t>(number_of(op, 1)));
      case Opcode::add:
      case Opcode::subtract:
      case Opcode::remainder:
      case Opcode::minimum:
      case Opcode::maximum:
      case Opcode::bit_or:
      case Opcode::bit_xor: return std::min(of(0), of(1));
      case Opcode::multiply: return of(0) + of(1);
      case Opcode::bit_and: return std::max(of(0), of(1));
      case Opcode::negate:
      case Opcode::absolute: return of(0);
      case Opcode::select: return std::min(of(1), of(2));
      case Opcode::shift_left: return of(0) + static_cast<int>(std::clamp<std::int64_t>(right_number(op), 0, most));
      default: return 0;
    }
  }

  static std::int64_t number_of(const ir::Op& op, std::int64_t otherwise) {
    const auto* number = op.code == Opcode::constant ? std::get_if<std::int64_t>(op.attributes.find("value")) : nullptr;
    return number != nullptr ? *number : otherwise;
  }

  /// 0, unless the second operand is a constant.
  [[nodiscard]] std::int64_t right_number(const ir::Op& op) const {
    const ir::Op* right = defined_by_[op.operands[1].id];
    return right != nullptr ? number_of(*right, 0) : 0;
  }

  void lower(ir::Value value, int zeros) {
    if (zeros >= zeros_[value.id]) return;
    zeros_[value.id] = zeros;
    changed_ = true;
  }

  void lower_all(Span values) {
    for (const ir::Value value : values) lower(value, 0);
  }

  void pass_on(Span from, Span to) {
    for (int index = 0; index < length(from); ++index) lower(to[index], (*this)[from[index]]);
  }

  std::vector<int> zeros_;
  std::vector<const ir::Op*> defined_by_;
  bool changed_ = false;
};

}  // namespace

std::vector<TensorUse> tensor_uses(const ir::Kernel& kernel) {
  const ir::Values& arguments = kernel.body.arguments;
  const LowZeros zeros(kernel);
  std::vector<TensorUse> uses(arguments.size());
  walk(kernel.body, [&](const ir::Op& op) {
    if (op.code != Opcode::load && op.code != Opcode::gather && op.code != Opcode::store) return;
    const auto position = std::ranges::find(arguments, op.operands[0]) - arguments.begin();
    TensorUse& use = uses.at(position);
    (op.code == Opcode::store ? use.is_written : use.is_read) = true;
    require(!use.is_read || !use.is_written,
            "a kernel may read a tensor or write it, but does both to argument {}; write to another", position);
    if (op.code == Opcode::gather) return;
    const int multiple = 1 << zeros[op.operands[kernel.type(op.operands[0]).shape.size()]];
    use.column_multiple = use.column_multiple == 0 ? multiple : std::min(use.column_multiple, multiple);
  });
  return uses;
}

}  // namespace warpkiln::lang
