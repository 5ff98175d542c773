// What CUDA, HIP and GLSL share. A vector is a variable for each register, v7_0, v7_1 and so on: NVRTC takes several
// times as long over arrays and unrolled loops. Narrow floats lie two or four to a register. Each dialect's prelude
// defines the same types and small functions.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "emit/printer.h"

namespace warpkiln::emit {

class GpuPrinter : public Printer {
 public:
  using Printer::Printer;

  /// In registers, where a lone narrow float is the low part of a word, and the rest may be anything.
  static std::string_view register_type(DType element);

 protected:
  /// Any op that has to do with the launch, other threads or the chip.
  virtual void print_instruction(const ir::Op& op) = 0;
  /// An untyped pointer to this byte of shared memory.
  [[nodiscard]] virtual std::string shared_pointer(int offset) const = 0;

  using Words = std::vector<std::string>;
  void print_op(const ir::Op& op) override;
  /// One register's worth of an elementwise op.
  virtual std::string elementwise(const ir::Op& op, const Words& operands);
  /// Comes before the type of an elementwise op's results.
  [[nodiscard]] virtual std::string_view qualifier(DType /*element*/) const { return "const"; }

  /// The names of a value's registers. A scalar has one.
  Words words(ir::Value value);
  /// Defines each register from the expression for its number.
  void define(ir::Value value, const std::function<std::string(int)>& expression, bool constant = true);
  void define(ir::Value scalar, const std::string& expression);
  /// Applies a function of the prelude to each register.
  void print_call(const ir::Op& op, std::string_view function);
  void declare(ir::Value value) { line("{};", declaration(type(value), name(value))); }
  /// Lets a value stand for other registers or literals, with no statement.
  void alias(ir::Value value, Words words);
  /// The op's result is made of its operands' registers.
  void rename(const ir::Op& op, Words words);
  /// Writes a long list over several lines.
  void write_list(std::string_view head, const Words& items, std::string_view separator);
  std::string pointer(ir::Value memory, ir::Value index);
  /// Follows the dialect's prelude. Writes nothing if the kernel has no fp8.
  void write_fp8_conversions();
  /// The declarations of the kernel's arguments.
  Words parameters();
  /// Null for an argument.
  [[nodiscard]] const ir::Op* definition(ir::Value value) const { return definitions_[value.id]; }

 private:
  [[nodiscard]] std::string declaration(const ir::Type& type, std::string_view variable) const override;
  [[nodiscard]] std::string float_literal(double number, DType element) const override;
  void assign(std::string_view variable, ir::Value value) override;
  void before_loop() override { write("#pragma unroll 1"); }

  void print_elementwise(const ir::Op& op);
  void print_conversion(const ir::Op& op);
  void print_pick(const ir::Op& op);
  void print_bitcast(const ir::Op& op);
  void print_constant(const ir::Op& op);
  void print_broadcast(const ir::Op& op);
  void print_allocate(const ir::Op& op);
  void print_read(const ir::Op& op);
  void print_write(const ir::Op& op);

  std::map<ir::Value, Words> aliases_;
  std::vector<const ir::Op*> definitions_ = ir::definitions(kernel());
};

}  // namespace warpkiln::emit
