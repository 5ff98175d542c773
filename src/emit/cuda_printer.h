// CUDA's dialect.
#pragma once

#include <string>

#include "emit/gpu_printer.h"

namespace warpkiln::emit {

class CudaPrinter : public GpuPrinter {
 public:
  using GpuPrinter::GpuPrinter;

 private:
  // cuda.cpp: the language.
  void open_kernel() override;
  void print_instruction(const ir::Op& op) override;
  [[nodiscard]] std::string shared_pointer(int offset) const override;
  [[nodiscard]] std::string loop_test(const ir::Op& loop, const std::string& test) const override;

  // ptx.cpp: the instructions.
  void print_ptx(const ir::Op& op);
  void print_tensor_copy(const ir::Op& op);
  void print_matrix_move(const ir::Op& op);
  void print_wgmma(const ir::Op& op);
  void print_pins(const ir::Op& op);
  void continue_in(ir::Value result, ir::Value accumulator);
  std::string shared_address(ir::Value buffer, ir::Value index);
};

}  // namespace warpkiln::emit
