#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/ir.h"

namespace warpkiln::emit {

/// What all C-like languages share: names, literals, control flow and infix operators. A dialect supplies the rest.
class Printer {
 public:
  explicit Printer(const ir::Kernel& kernel) : kernel_(kernel), names_(kernel.types.size()) {}
  Printer(const Printer&) = delete;
  Printer& operator=(const Printer&) = delete;
  virtual ~Printer() = default;

  std::string print();

 protected:
  /// Everything up to the entry point's opening brace, through `open`.
  virtual void open_kernel() = 0;
  /// Any op but a scalar constant, a loop, a branch or a yield.
  virtual void print_op(const ir::Op& op) = 0;
  /// A variable of this type, with no semicolon.
  [[nodiscard]] virtual std::string declaration(const ir::Type& type, std::string_view variable) const = 0;
  [[nodiscard]] virtual std::string float_literal(double number, DType element) const = 0;
  virtual void assign(std::string_view variable, ir::Value value);
  virtual void before_loop() {}
  [[nodiscard]] virtual std::string loop_test(const ir::Op& /*loop*/, const std::string& test) const { return test; }

  [[nodiscard]] const ir::Kernel& kernel() const { return kernel_; }
  [[nodiscard]] const ir::Type& type(ir::Value value) const { return kernel_.type(value); }

  /// Made up at first use. A scalar constant's name is its literal.
  const std::string& name(ir::Value value);
  void set_name(ir::Value value, std::string text) { names_.at(value.id) = std::move(text); }
  /// One element of a constant that has a `value`.
  [[nodiscard]] virtual std::string literal(const ir::Op& constant) const;
  /// The C operator for an elementwise op with two operands, or nothing if there is none.
  static std::string_view infix(ir::Opcode code);

  template <typename... Arguments>
  void line(fmt::format_string<Arguments...> text, Arguments&&... arguments) {
    write(fmt::format(text, std::forward<Arguments>(arguments)...));
  }
  void write(std::string_view text);
  /// Writes `head` and a brace, and indents until `close`.
  void open(std::string_view head);
  void close(std::string_view tail = "");

 private:
  void print_block(const ir::Block& block);
  void print_for(const ir::Op& loop);
  void print_while(const ir::Op& loop);
  void print_branch(const ir::Op& branch);
  void declare_variables(const ir::Values& variables, const ir::Values& initial);
  void assign_together(const ir::Values& variables, const ir::Values& values);
  std::string fresh_name();

  const ir::Kernel& kernel_;
  std::vector<std::string> names_;
  std::string text_;
  int depth_ = 0;
  int named_ = 0;
};

}  // namespace warpkiln::emit
