#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "ir/builder.h"
#include "warpkiln/lang.h"

namespace warpkiln::lang {

/// The kernel that this thread is building, and every `Value` that is alive in the C++ code that builds it. Loops and
/// branches compare those before and after their bodies to learn which were assigned.
class Recording {
 public:
  /// If the kernel has a line, each of its ops gets its own.
  Recording(std::string name, ir::Attributes attributes, ir::SourceLine line);
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

  static Recording& current();
  /// Whether this thread is running the body of a loop or branch, in a kernel that has lines.
  static bool is_in_a_users_body();

  ir::Builder& builder() { return builder_; }
  ir::Kernel& kernel() { return kernel_; }

  /// Throws if the handle names nothing in this kernel.
  [[nodiscard]] ir::Value resolve(const Handle& handle) const;
  void point(Handle& handle, ir::Value value) const;

  /// What each live `Value` holds, by its serial number.
  using Bindings = std::map<int, ir::Value>;
  [[nodiscard]] Bindings bindings() const;
  [[nodiscard]] ir::Value bound(int serial) const;
  void bind(int serial, ir::Value value);

 private:
  friend class Value;
  friend class Call;
  static void enrol(Value& value);
  [[nodiscard]] ir::Value named_by(const Handle& handle) const;

  ir::Kernel kernel_;
  ir::Builder builder_;
  std::uint32_t number_;  ///< Among the kernels of this process.
  std::map<int, Value*> live_;
  int serials_ = 0;
  int calls_ = 0;  ///< Under way, since the user's own code last ran.
  Recording* outer_;
};

/// Opens each public function of the language. Until the next, ops and mistakes belong to its caller's line, also those
/// of the functions that it is built from.
class Call {
 public:
  explicit Call(const Site& site);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { --recording_->calls_; }

  /// Runs a body that the caller wrote, whose calls have lines of their own.
  void call_back(const Body& body) const;

 private:
  Recording* recording_;
};

ir::SourceLine line_of(const Site& site);

inline ir::Builder& builder() { return Recording::current().builder(); }
inline ir::Value in_ir(const Handle& handle) { return Recording::current().resolve(handle); }
inline const ir::Type& type_of(const Handle& handle) { return builder().type(in_ir(handle)); }

template <typename Kind = Value>
Kind from_ir(ir::Value value) {
  Kind handle;
  Recording::current().point(handle, value);
  return handle;
}

}  // namespace warpkiln::lang
