// CUDA's dialect. A vector is an array that the compiler keeps in registers; 16-bit elements lie two to a word.
#pragma once

#include <string>
#include <string_view>

#include "emit/printer.h"

namespace warpkiln::emit {

class CudaPrinter : public Printer {
 public:
  using Printer::Printer;

 private:
  // cuda.cpp: the language.
  void open_kernel() override;
  void print_op(const ir::Op& op) override;
  [[nodiscard]] std::string declaration(const ir::Type& type, std::string_view variable) const override;
  [[nodiscard]] std::string float_literal(double number, DType element) const override;
  void assign(std::string_view variable, ir::Value value) override;
  void before_loop() override { write("#pragma unroll 1"); }

  void print_elementwise(const ir::Op& op);
  void print_conversion(const ir::Op& op);
  void print_pick(const ir::Op& op);
  void print_bitcast(const ir::Op& op);
  void print_constant(const ir::Op& op);
  void print_allocate(const ir::Op& op);
  void print_read(const ir::Op& op);
  void print_write(const ir::Op& op);
  std::string elementwise(const ir::Op& op, const std::vector<std::string>& operands);

  /// Defines a scalar, or each word of a vector, where `expression` may use the word's number `i`.
  void define(ir::Value value, std::string_view expression);
  void define_words(ir::Value value, const std::vector<std::string>& words);
  std::string word(ir::Value value, std::string_view index);
  std::string word(ir::Value value, int index) { return word(value, std::to_string(index)); }
  [[nodiscard]] int words(ir::Value value) const;
  std::string pointer(ir::Value memory, ir::Value index);

  // ptx.cpp: the instructions.
  void print_instruction(const ir::Op& op);
  void print_tensor_copy(const ir::Op& op);
  void print_matrix_move(const ir::Op& op);
  void print_wgmma(const ir::Op& op);
  void print_pins(const ir::Op& op);
  std::string shared_address(ir::Value buffer, ir::Value index);
};

}  // namespace warpkiln::emit
