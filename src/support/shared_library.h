#pragma once

#include <string>

namespace warpkiln {

/// A library opened at run time. It is never closed, so its functions stay valid.
class SharedLibrary {
 public:
  /// Throws `DeviceError`, with the loader's reason.
  explicit SharedLibrary(std::string path);

  /// Whether the process holds a library of this name already.
  static bool is_loaded(const std::string& name);

  /// Throws `DeviceError` if there is no such function.
  template <typename Function>
  void bind(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(address(name));
  }

 private:
  [[nodiscard]] void* address(const char* name) const;

  std::string path_;
  void* handle_;
};

}  // namespace warpkiln
