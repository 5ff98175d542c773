#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "ir/ir.h"

namespace warpkiln::ir {

/// Appends ops to a block. A float constant's `value` is a double, and any other's an integer.
class Builder {
 public:
  Builder(Kernel& kernel, Block& block) : kernel_(&kernel), block_(&block) {}

  [[nodiscard]] Kernel& kernel() const { return *kernel_; }
  [[nodiscard]] Block& block() const { return *block_; }
  [[nodiscard]] const Type& type(Value value) const { return kernel_->type(value); }

  /// Of the ops appended from now on, unless they have their own.
  void set_line(SourceLine line) { line_ = std::move(line); }
  [[nodiscard]] const SourceLine& line() const { return line_; }

  void append(Op op);
  /// An op with no result.
  void effect(Opcode code, Values operands = {}, Attributes attributes = {});
  /// An op with one result.
  Value value(Opcode code, Type result, Values operands = {}, Attributes attributes = {});
  Values values(Opcode code, const std::vector<Type>& results, Values operands, Attributes attributes = {},
                std::vector<Block> regions = {});

  Value constant(const Type& type, double number);
  Value integer(std::int64_t number, DType element = DType::i32);
  /// An elementwise op whose result's type follows from its operands.
  Value apply(Opcode code, Values operands);
  /// `left` combined with a constant of its own type.
  Value apply(Opcode code, Value left, double right) { return apply(code, {left, constant(type(left), right)}); }
  /// `operand` itself if it has that element type.
  Value convert(Value operand, DType element);

  /// Builds a region: while `fill` runs, ops go there. It takes the region's arguments and returns what to yield.
  Block region(const std::vector<Type>& arguments, const std::function<Values(const Values&)>& fill);
  Values for_range(Value begin, Value end, const Values& initial,
                   const std::function<Values(Value index, const Values& carried)>& body);
  Values if_else(Value condition, const std::function<Values()>& then, const std::function<Values()>& otherwise);
  void if_then(Value condition, const std::function<void()>& then);

  [[nodiscard]] std::vector<Type> types(const Values& values) const;

 private:
  Kernel* kernel_;
  Block* block_;
  SourceLine line_;
};

/// Rebuilds a block and the regions in it, innermost first. `rewrite` gets each op and appends whatever replaces it;
/// the op's results must still be defined afterwards, or no longer used.
void rewrite_ops(Kernel& kernel, Block& block, const std::function<void(Builder&, Op)>& rewrite);

}  // namespace warpkiln::ir
