#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace warpkiln::runtime {

/// A field of a key as a number. One that is absent is 0.
template <typename Field>
constexpr std::uint64_t code_of(Field field) {
  return static_cast<std::uint64_t>(field);
}
template <typename Field>
constexpr std::uint64_t code_of(std::optional<Field> field) {
  return field ? 1 + code_of(*field) : 0;
}

/// Names something within one process, cheaply enough to be made on every call:
///
///   Key("matmul", problem.dtype, schedule.rows, schedule.ping_pong)
class Key {
 public:
  /// `family` is a string literal. The fields are integers, enumerators or flags, and may be optional.
  template <typename... Fields>
  explicit Key(std::string_view family, Fields... fields)
      : family_(family), count_(sizeof...(Fields)), fields_{code_of(fields)...} {}

  [[nodiscard]] std::uint64_t hash() const {
    std::uint64_t mixed = family_.size();
    for (std::size_t i = 0; i < count_; ++i) mixed = (mixed ^ fields_[i]) * 0x9e3779b97f4a7c15U;
    return mixed >> 32U;
  }

  bool operator==(const Key&) const = default;

 private:
  std::string_view family_;
  std::size_t count_;
  std::array<std::uint64_t, 44> fields_;
};

}  // namespace warpkiln::runtime
