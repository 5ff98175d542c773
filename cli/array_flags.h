#pragma once

#include <map>

#include "cli/command.h"
#include "cli/files/safetensors.h"
#include "warpkiln/attention.h"

namespace warpkiln::cli {

/// The options of attention that are arrays, or may be. Each flag takes an .npy file, the name of a tensor in the input
/// file, or numbers with commas between.
class ArrayFlags {
 public:
  void declare(Flags& flags);
  void read_from(const files::Safetensors& input);
  /// The options view this object's arrays. `dtype` is the inputs', and `output` a path that none may come from.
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
