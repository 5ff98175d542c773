// Your own changes to attention's scores and mask, written as ordinary functions:
//
//     const warpkiln::MaskMod same_document = [&](Traced, Traced, Traced query, Traced key) {
//       return lookup(document, {query}) == lookup(document, {key});
//     };
//
// The function runs once, on values that record what is done to them, and the record is compiled into the kernel.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

#include "warpkiln/tensor.h"

namespace warpkiln {

namespace api {
class Tracer;
struct Trace;
}  // namespace api

/// A boolean, a 64-bit integer or an f32 that is known only when the kernel runs. Where kinds meet, a boolean becomes
/// an integer and an integer a float. It is of use only while the function that it was given to runs.
class Traced {
 public:
  template <typename Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
  Traced(Number number) {  // NOLINT(google-explicit-constructor): literals are operands.
    if constexpr (std::is_floating_point_v<Number>) {
      dtype_ = DType::f32;
      real_ = static_cast<double>(number);
    } else {
      dtype_ = std::is_same_v<Number, bool> ? DType::boolean : DType::i64;
      integer_ = static_cast<std::int64_t>(number);
    }
  }

  /// `boolean`, `i64` or `f32`.
  [[nodiscard]] DType dtype() const { return dtype_; }

  /// In place of `if` and `?:`, write `where`.
  explicit operator bool() const = delete;

 private:
  friend class api::Tracer;
  Traced() = default;

  DType dtype_{};
  int step_ = 0;
  std::uint64_t trace_ = 0;  ///< 0 for a literal.
  std::int64_t integer_ = 0;
  double real_ = 0;
};

Traced operator+(const Traced& left, const Traced& right);
Traced operator-(const Traced& left, const Traced& right);
Traced operator*(const Traced& left, const Traced& right);
/// One operand must be a float. For integers, see `floor_divide`.
Traced operator/(const Traced& left, const Traced& right);
/// Rounds down, as Python's `//` does. An integer divided by 0 is 0.
Traced floor_divide(const Traced& left, const Traced& right);
/// Has the sign of `right`, as in Python. An integer modulo 0 is 0.
Traced operator%(const Traced& left, const Traced& right);
Traced operator-(const Traced& operand);

Traced operator&(const Traced& left, const Traced& right);
Traced operator|(const Traced& left, const Traced& right);
Traced operator^(const Traced& left, const Traced& right);
/// Of a boolean, its opposite.
Traced operator~(const Traced& operand);
/// A count outside 0 to 63 shifts every bit out.
Traced operator<<(const Traced& left, const Traced& right);
Traced operator>>(const Traced& left, const Traced& right);

Traced operator<(const Traced& left, const Traced& right);
Traced operator<=(const Traced& left, const Traced& right);
Traced operator>(const Traced& left, const Traced& right);
Traced operator>=(const Traced& left, const Traced& right);
Traced operator==(const Traced& left, const Traced& right);
Traced operator!=(const Traced& left, const Traced& right);
/// Both operands are always worked out, which is harmless: nothing here can fault.
Traced operator&&(const Traced& left, const Traced& right);
Traced operator||(const Traced& left, const Traced& right);
Traced operator!(const Traced& operand);

inline Traced& operator+=(Traced& left, const Traced& right) { return left = left + right; }
inline Traced& operator-=(Traced& left, const Traced& right) { return left = left - right; }
inline Traced& operator*=(Traced& left, const Traced& right) { return left = left * right; }
inline Traced& operator/=(Traced& left, const Traced& right) { return left = left / right; }
inline Traced& operator&=(Traced& left, const Traced& right) { return left = left & right; }
inline Traced& operator|=(Traced& left, const Traced& right) { return left = left | right; }

Traced where(const Traced& condition, const Traced& if_true, const Traced& if_false);
/// NaN if either is, like the next two.
Traced minimum(const Traced& left, const Traced& right);
Traced maximum(const Traced& left, const Traced& right);
Traced clamp(const Traced& operand, const Traced& least, const Traced& most);
Traced abs(const Traced& operand);
Traced floor(const Traced& operand);
Traced ceil(const Traced& operand);
/// Halves go to the even neighbour.
Traced round(const Traced& operand);

Traced exp(const Traced& operand);
Traced exp2(const Traced& operand);
Traced log(const Traced& operand);
Traced log2(const Traced& operand);
Traced sqrt(const Traced& operand);
Traced tanh(const Traced& operand);
Traced sigmoid(const Traced& operand);
Traced sin(const Traced& operand);
Traced cos(const Traced& operand);
/// An integer if both are, unless the exponent could be negative.
Traced pow(const Traced& base, const Traced& exponent);

/// The value as `dtype` would hold it: boolean, u8, i32, i64, f16, bf16, f32, or f64, which counts as f32. A float goes
/// toward zero to become an integer.
Traced cast(const Traced& operand, DType dtype);

/// An element of `array`, with an integer for each axis. A negative index counts from the end, and one outside the
/// array gives 0. The view is kept, and each call reads what it then holds.
Traced lookup(const Tensor& array, std::span<const Traced> indices);
Traced lookup(const Tensor& array, std::initializer_list<Traced> indices);

/// What `ScoreMod` and `MaskMod` share. Copies are cheap, and threads may share one.
class TracedFunction {
 public:
  /// Whether it holds a function.
  explicit operator bool() const { return trace_ != nullptr; }

 private:
  friend class api::Tracer;
  friend class ScoreMod;
  friend class MaskMod;
  std::shared_ptr<const api::Trace> trace_;
};

/// A function of (score, batch, head, query, key) that gives the new score. It may have 10,000 operations and look into
/// 12 arrays.
class ScoreMod : public TracedFunction {
 public:
  using Function = std::function<Traced(Traced, Traced, Traced, Traced, Traced)>;

  ScoreMod() = default;
  /// Runs the function, and does not keep it.
  template <typename Callable, std::enable_if_t<std::is_constructible_v<Function, Callable>, int> = 0>
  ScoreMod(Callable function) {  // NOLINT(google-explicit-constructor): a lambda may stand in the options.
    trace(Function(std::move(function)));
  }

 private:
  void trace(const Function& function);
};

/// A function of (batch, head, query, key) that gives true where the query sees the key, within the same limits.
class MaskMod : public TracedFunction {
 public:
  using Function = std::function<Traced(Traced, Traced, Traced, Traced)>;

  MaskMod() = default;
  template <typename Callable, std::enable_if_t<std::is_constructible_v<Function, Callable>, int> = 0>
  MaskMod(Callable function) {  // NOLINT(google-explicit-constructor)
    trace(Function(std::move(function)));
  }

 private:
  void trace(const Function& function);
};

}  // namespace warpkiln
