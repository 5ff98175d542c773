// The .safetensors format: the length of a JSON header, the header, and then each tensor's bytes.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cli/files/array.h"

namespace warpkiln::files {

class Safetensors {
 public:
  /// Checks the whole header against the file, which must outlive this object. Throws `ArgumentError` on any fault.
  explicit Safetensors(std::string_view file);

  [[nodiscard]] std::vector<std::string> names() const;
  /// Throws `ArgumentError` if there is no such tensor, or if warpkiln lacks its type.
  [[nodiscard]] Array read(const std::string& name) const;

  struct Entry {
    std::string dtype;
    Shape shape;
    std::int64_t begin = 0;
    std::int64_t end = 0;
  };

 private:
  std::map<std::string, Entry> entries_;
  std::string_view data_;
};

using NamedArrays = std::vector<std::pair<std::string, const Array*>>;

/// What goes before the arrays' bytes, which follow in the order given. Wide types come first, to keep each aligned.
std::string safetensors_header(const NamedArrays& arrays);

}  // namespace warpkiln::files
