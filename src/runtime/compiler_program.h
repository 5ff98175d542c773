// Compilers that are programs, run on files in a temporary folder.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "runtime/compile.h"

namespace warpkiln::runtime {

/// Runs `work` in a new temporary folder. That may be full, read-only or closed to code, so the cache's is tried next.
void in_scratch_folder(const std::function<void(const std::string& folder)>& work);

/// Returns the path. Throws `DeviceError` if it cannot be written.
std::string put_file(std::string path, std::string_view bytes);

struct CompilerProgram {
  std::string_view kind;  ///< For messages: "C++".
  std::string path;
  std::string_view source_name;  ///< "kernel.cpp"

  /// Runs `PATH SOURCE -o OUTPUT FLAGS...`. Throws `DeviceError`, with the log, if it fails.
  [[nodiscard]] Binary run(const std::string& source, std::span<const char* const> flags) const;
};

}  // namespace warpkiln::runtime
