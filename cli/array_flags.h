#pragma once

#include <map>

#include "cli/command.h"
#include "cli/files/safetensors.h"
#include "warpkiln/attention.h"

namespace warpkiln::cli {

/// An .npy file cannot name bf16 or e8m0, so one of raw bytes is taken to have the type `unnamed`, if that is either.
files::Array read_npy_beside(std::string_view bytes, DType unnamed);

/// The options that are arrays, or may be. Each flag takes an .npy file, the name of a tensor in the input file, or
/// numbers with commas between.
class ArrayFlags {
 public:
  /// `name` is the option's, and `numbers` the type of a list.
  void add(Flags& flags, const std::string& name, DType numbers, const std::string& help);
  void read_from(const files::Safetensors& input);
  /// A view of this object's array. `dtype` is for `read_npy_beside`, and `output` a path that it may not come from.
  std::optional<Tensor> tensor(const std::string& name, DType dtype, const std::string& output);

  /// The same for all of attention's.
  void declare(Flags& flags);
  void add_to(AttentionOptions& options, DType dtype, const std::string& output);

 private:
  struct Source {
    std::string flag;
    DType numbers = DType::f32;  ///< The type of a list on the command line.
    std::optional<std::string> text{};
    std::optional<files::Array> array{};
  };

  std::map<std::string, Source> sources_;  ///< By the option's name.
};

}  // namespace warpkiln::cli
