#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/builder.h"
#include "lang/value.h"

namespace warpkiln::lang {

/// The kernel that this thread is building, and every `Value` that is alive in the C++ code that builds it. Loops and
/// branches compare those before and after their bodies to learn which were assigned.
class Recording {
 public:
  Recording(std::string name, ir::Attributes attributes);
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

  static Recording& current();

  ir::Builder& builder() { return builder_; }
  ir::Kernel& kernel() { return kernel_; }

  /// What each live `Value` holds, by its serial number.
  using Bindings = std::map<int, ir::Value>;
  [[nodiscard]] Bindings bindings() const;
  [[nodiscard]] ir::Value bound(int serial) const;
  void bind(int serial, ir::Value value);

 private:
  friend class Value;
  static void enrol(Value& value);

  ir::Kernel kernel_;
  ir::Builder builder_;
  std::map<int, Value*> live_;
  int serials_ = 0;
  Recording* outer_;
};

inline ir::Builder& builder() { return Recording::current().builder(); }

}  // namespace warpkiln::lang
