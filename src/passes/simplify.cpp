#include <algorithm>
#include <cmath>
#include <optional>
#include <unordered_map>
#include <utility>

#include "passes/passes.h"
#include "support/integers.h"

namespace warpkiln::passes {
namespace {

using namespace ir;

std::optional<std::int64_t> evaluate(Opcode code, std::int64_t left, std::int64_t right) {
  const auto left_bits = static_cast<std::uint64_t>(left);
  const auto right_bits = static_cast<std::uint64_t>(right);
  switch (code) {
    case Opcode::add: return left_bits + right_bits;
    case Opcode::subtract: return left_bits - right_bits;
    case Opcode::multiply: return left_bits * right_bits;
    case Opcode::divide: return right > 0 ? std::optional(left / right) : std::nullopt;
    case Opcode::remainder: return right > 0 ? std::optional(left % right) : std::nullopt;
    case Opcode::minimum: return std::min(left, right);
    case Opcode::maximum: return std::max(left, right);
    case Opcode::bit_and: return left & right;
    case Opcode::bit_or: return left | right;
    case Opcode::bit_xor: return left ^ right;
    case Opcode::less: return left < right;
    case Opcode::less_equal: return left <= right;
    case Opcode::equal: return left == right;
    case Opcode::not_equal: return left != right;
    default: return std::nullopt;
  }
}

/// The constant that leaves the other operand as it is.
std::optional<std::int64_t> neutral(Opcode code, DType element, bool on_the_right) {
  switch (code) {
    case Opcode::add:
    case Opcode::bit_or:
    case Opcode::bit_xor: return 0;
    case Opcode::subtract:
    case Opcode::shift_left:
    case Opcode::shift_right: return on_the_right ? std::optional(0) : std::nullopt;
    case Opcode::multiply: return 1;
    case Opcode::divide: return on_the_right ? std::optional(1) : std::nullopt;
    case Opcode::bit_and: return element == DType::boolean ? 1 : -1;
    default: return std::nullopt;
  }
}

std::size_t hash(const Op& op) {
  auto sum = static_cast<std::size_t>(op.code);
  for (const Value operand : op.operands) sum = sum * 1000003 + operand.id;
  for (const auto& [name, value] : op.attributes.entries()) {
    if (const auto* number = std::get_if<std::int64_t>(&value)) sum = sum * 1000003 + *number;
  }
  return sum;
}

/// Like ==, but 0 and -0 differ.
bool same_attributes(const Op& first, const Op& second) {
  if (first.attributes != second.attributes) return false;
  const auto* number = std::get_if<double>(first.attributes.find("value"));
  return number == nullptr || std::signbit(*number) == std::signbit(second.attributes.real("value"));
}

class Simplifier {
 public:
  explicit Simplifier(Kernel& kernel)
      : kernel_(kernel), same_as_(kernel.types.size()), constants_(kernel.types.size()) {}

  bool run() {
    simplify(kernel_.body);
    return changed_;
  }

 private:
  /// The pure ops of a block so far: a hash, and the place in the block.
  struct Scope {
    Block* block;
    std::unordered_multimap<std::size_t, std::size_t> known;
  };

  void simplify(Block& block) {
    scopes_.push_back({&block});
    for (Op& op : std::exchange(block.ops, {})) add(std::move(op));
    scopes_.pop_back();
  }

  void add(Op op) {
    for (Value& operand : op.operands) {
      if (same_as_[operand.id]) operand = same_as_[operand.id];
    }
    if (skip_known_control(op)) return;
    for (Block& region : op.regions) simplify(region);
    Block& block = *scopes_.back().block;
    if (is_pure(op.code)) {
      Value same = fold(op);
      if (!same) same = find_twin(op);
      if (same) return replace({op.result()}, {same});
      if (const Attribute* value = op.attributes.find("value"); value != nullptr && op.code == Opcode::constant) {
        constants_[op.result().id] = *value;
      }
      scopes_.back().known.emplace(hash(op), block.ops.size());
    }
    block.ops.push_back(std::move(op));
  }

  /// A branch whose condition is known, or a loop with no trips.
  bool skip_known_control(Op& op) {
    if (op.code == Opcode::if_else && integer(op.operands[0])) {
      std::vector<Op>& taken = op.regions[*integer(op.operands[0]) != 0 ? 0 : 1].ops;
      for (std::size_t index = 0; index + 1 < taken.size(); ++index) add(std::move(taken[index]));
      replace(op.results, taken.back().operands);
      return true;
    }
    if (op.code != Opcode::for_range) return false;
    const auto begin = integer(op.operands[0]);
    const auto end = integer(op.operands[1]);
    if (op.operands[0] != op.operands[1] && !(begin && end && *begin >= *end)) return false;
    replace(op.results, {op.operands.begin() + 2, op.operands.end()});
    return true;
  }

  /// Returns a value that equals the op's result, or may turn the op into a constant.
  Value fold(Op& op) {
    const Type& type = kernel_.type(op.result());
    if (op.code == Opcode::size) {
      const int extent = kernel_.type(op.operands[0]).shape[op.attributes.count("axis")];
      if (extent != any_size) make_constant(op, std::int64_t{extent});
    } else if (op.code == Opcode::broadcast || op.code == Opcode::transpose || op.code == Opcode::convert_layout) {
      if (const auto& constant = constants_[op.operands[0].id]) make_constant(op, *constant);
    } else if (op.code == Opcode::convert && integer(op.operands[0])) {
      const std::int64_t number = *integer(op.operands[0]);
      if (type.element == DType::f32) make_constant(op, double{static_cast<float>(number)});
      if (type.element == DType::i64) make_constant(op, number);
    } else if (op.code == Opcode::select && integer(op.operands[0])) {
      return op.operands[*integer(op.operands[0]) != 0 ? 1 : 2];
    } else if (op.code == Opcode::pick) {
      return picks_everything(op) ? op.operands[0] : Value();
    } else if (is_elementwise(op.code) && op.operands.size() == 2) {
      return fold_integers(op, type.element);
    }
    return {};
  }

  Value fold_integers(Op& op, DType element) {
    const auto left = integer(op.operands[0]);
    const auto right = integer(op.operands[1]);
    if (right && right == neutral(op.code, element, true)) return op.operands[0];
    if (left && left == neutral(op.code, element, false)) return op.operands[1];
    if ((op.code == Opcode::multiply || op.code == Opcode::bit_and) && (left == 0 || right == 0)) {
      return op.operands[left == 0 ? 0 : 1];
    }
    if (op.code == Opcode::remainder && right == 1) make_constant(op, std::int64_t{0});
    const auto result = left && right && element != DType::u8 ? evaluate(op.code, *left, *right) : std::nullopt;
    if (result) make_constant(op, element == DType::i32 ? static_cast<std::int32_t>(*result) : *result);
    return {};
  }

  [[nodiscard]] bool picks_everything(const Op& pick) const {
    if (kernel_.type(pick.operands[0]) != kernel_.type(pick.result())) return false;
    std::int64_t next = 0;
    const Integers& indices = pick.attributes.integers("indices");
    return std::all_of(indices.begin(), indices.end(), [&](std::int64_t index) { return index == next++; });
  }

  [[nodiscard]] Value find_twin(const Op& op) const {
    const std::size_t key = hash(op);
    for (const Scope& scope : scopes_) {
      for (auto [at, end] = scope.known.equal_range(key); at != end; ++at) {
        const Op& other = scope.block->ops[at->second];
        if (other.code == op.code && other.operands == op.operands && same_attributes(other, op) &&
            kernel_.type(other.result()) == kernel_.type(op.result())) {
          return other.result();
        }
      }
    }
    return {};
  }

  [[nodiscard]] std::optional<std::int64_t> integer(Value value) const {
    const auto& constant = constants_[value.id];
    const auto* number = constant ? std::get_if<std::int64_t>(&*constant) : nullptr;
    return number != nullptr ? std::optional(*number) : std::nullopt;
  }

  void make_constant(Op& op, const Attribute& value) {
    op = {Opcode::constant, {}, op.results, {{"value", value}}};
    changed_ = true;
  }

  void replace(const Values& old, const Values& by) {
    for (int index = 0; index < length(old); ++index) {
      same_as_[old[index].id] = same_as_[by[index].id] ? same_as_[by[index].id] : by[index];
    }
    changed_ = true;
  }

  Kernel& kernel_;
  Values same_as_;
  std::vector<std::optional<Attribute>> constants_;
  std::vector<Scope> scopes_;
  bool changed_ = false;
};

}  // namespace

bool simplify(Kernel& kernel, const target::Target& target) {
  const bool folded = Simplifier(kernel).run();
  return remove_dead_code(kernel, target) || folded;
}

}  // namespace warpkiln::passes
