#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "ir/argument.h"

namespace warpkiln::kernels {

/// A list that allocates nothing.
class ArgumentList {
 public:
  void add(const ir::Argument& argument) { items_.at(count_++) = argument; }
  operator std::span<const ir::Argument>() const {
    return {items_.data(), count_};
  }  // NOLINT(google-explicit-constructor)

 private:
  std::array<ir::Argument, 56> items_;
  std::size_t count_ = 0;
};

}  // namespace warpkiln::kernels
