#pragma once

#include <bit>
#include <cstdint>

namespace warpkiln::sim {

/// A set of one warp's lanes. Iterating gives their numbers, lowest first.
struct Lanes {
  std::uint64_t bits = 0;

  static Lanes only(int lane) { return {std::uint64_t{1} << lane}; }
  static Lanes first(int count) { return {~std::uint64_t{0} >> (64 - count)}; }

  [[nodiscard]] bool empty() const { return bits == 0; }
  [[nodiscard]] bool has(int lane) const { return (bits >> lane & 1U) != 0; }
  [[nodiscard]] int lowest() const { return std::countr_zero(bits); }

  template <typename Predicate>
  [[nodiscard]] Lanes where(const Predicate& holds) const {
    Lanes found;
    for (const int lane : *this) {
      if (holds(lane)) found = found | only(lane);
    }
    return found;
  }

  Lanes operator|(Lanes other) const { return {bits | other.bits}; }
  Lanes operator&(Lanes other) const { return {bits & other.bits}; }
  Lanes operator-(Lanes other) const { return {bits & ~other.bits}; }
  bool operator==(const Lanes&) const = default;

  [[nodiscard]] Lanes begin() const { return *this; }
  [[nodiscard]] static Lanes end() { return {}; }
  int operator*() const { return lowest(); }
  void operator++() { bits &= bits - 1; }
};

}  // namespace warpkiln::sim
