#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace warpkiln::runtime {

/// Names something within one process, cheaply enough to be made on every call:
///
///   Key("matmul", problem.dtype, schedule.rows, schedule.ping_pong)
class Key {
 public:
  /// `family` is a string literal. The fields are integers, enumerators or flags.
  template <typename... Fields>
  explicit Key(std::string_view family, Fields... fields)
      : family_(family), count_(sizeof...(Fields)), fields_{static_cast<std::uint64_t>(fields)...} {}

  [[nodiscard]] std::uint64_t hash() const {
    std::uint64_t mixed = family_.size();
    for (std::size_t i = 0; i < count_; ++i) mixed = (mixed ^ fields_[i]) * 0x9e3779b97f4a7c15U;
    return mixed >> 32U;
  }

  bool operator==(const Key&) const = default;

 private:
  std::string_view family_;
  std::size_t count_;
  std::array<std::uint64_t, 40> fields_;
};

}  // namespace warpkiln::runtime
