#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.h"

namespace warpkiln::files {

/// The bytes of a file or a pipe. A file is mapped, so that only the parts that are used are read.
class InputFile {
 public:
  /// Throws `ArgumentError`, with the path and the reason.
  explicit InputFile(const std::string& path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  [[nodiscard]] std::string_view bytes() const;

 private:
  void* mapping_ = nullptr;
  std::size_t mapped_bytes_ = 0;
  std::string piped_;
};

/// Calls `parse` on the file's bytes, and puts the path before any complaint about them.
template <typename Parse>
auto parse_file(const std::string& path, const Parse& parse) {
  const InputFile file(path);
  try {
    return parse(file.bytes());
  } catch (const ArgumentError& error) {
    fail<ArgumentError>("{}: {}", path, error.what());
  }
}

/// Writes the pieces one after another. The file appears whole or not at all, and what was there stays until then.
void write_whole(const std::string& path, const std::vector<std::string_view>& pieces);

/// Throws `ArgumentError` if both paths lead to one file.
void check_not_overwritten(const std::string& input, const std::string& output);

}  // namespace warpkiln::files
