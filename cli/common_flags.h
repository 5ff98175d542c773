// Flags that several commands take.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/command.h"
#include "passes/pipeline.h"
#include "runtime/device.h"
#include "warpkiln/attention.h"

namespace warpkiln::cli {

/// Takes warpkiln's names ("bf16") and those of NumPy and PyTorch ("bfloat16").
DType dtype_from_flag(std::string_view flag, std::string_view name);

void add_device_flag(Flags& flags, std::string& name);
/// Also takes "best".
runtime::Device& device_from_flag(std::string_view name);

void add_layout_flag(Flags& flags, std::string& name);
TensorLayout layout_from_flag(std::string_view name);

/// The options of attention that are not arrays.
class AttentionFlags {
 public:
  void declare(Flags& flags);
  /// They have been checked.
  [[nodiscard]] AttentionOptions options() const;

 private:
  AttentionOptions options_;
  std::string align_ = "bottom_right";
  std::vector<std::string> window_;
  std::optional<double> dropout_;
};

/// The switches for watching passes run. What they show goes to the standard error.
class PassFlags {
 public:
  void declare(Flags& flags);
  /// Valid while this object lives. A name that is no pass of the target is an `ArgumentError`.
  [[nodiscard]] passes::RunOptions options(const target::Target& target);
  void report_total() const;

 private:
  std::vector<std::string> dump_after_;
  std::vector<std::string> skip_;
  bool time_ = false;
  double total_seconds_ = 0;
};

/// To the standard output if `path` is empty or "-".
void write_text(const std::string& path, std::string_view text);

}  // namespace warpkiln::cli
