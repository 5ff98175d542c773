#pragma once

#include "ir/ir.h"

namespace warpkiln::lang {

class Recording;

/// A scalar or a tile of the kernel that is being built. Operators record ops. Assignment means what it does in C++,
/// also inside the loops and branches of control.h.
///
/// Operands broadcast as in NumPy. A scalar takes a tile's type, an integer becomes a float, and otherwise the wider
/// type wins.
class Value {
 public:
  Value();
  explicit Value(ir::Value value);
  Value(int number);     // NOLINT(google-explicit-constructor): literals are operands.
  Value(double number);  // NOLINT(google-explicit-constructor)
  Value(const Value& other);
  Value& operator=(const Value& other);
  ~Value();

  /// Whether it has been given a value.
  [[nodiscard]] bool defined() const { return static_cast<bool>(value_); }
  [[nodiscard]] ir::Value ir() const;
  [[nodiscard]] const ir::Type& type() const;
  [[nodiscard]] DType dtype() const { return type().element; }
  [[nodiscard]] bool is_tile() const { return type().is_tile(); }
  [[nodiscard]] int rows() const;
  [[nodiscard]] int columns() const;

 private:
  friend class Recording;
  ir::Value value_;
  Recording* recording_ = nullptr;
  int serial_ = 0;
};

/// A scalar of an integer type, or a boolean.
Value literal(std::int64_t number, DType dtype);

Value operator+(const Value& left, const Value& right);
Value operator-(const Value& left, const Value& right);
Value operator*(const Value& left, const Value& right);
Value operator/(const Value& left, const Value& right);
Value operator%(const Value& left, const Value& right);
Value operator&(const Value& left, const Value& right);
Value operator|(const Value& left, const Value& right);
Value operator^(const Value& left, const Value& right);
Value operator<<(const Value& left, const Value& right);
Value operator>>(const Value& left, const Value& right);
Value operator<(const Value& left, const Value& right);
Value operator<=(const Value& left, const Value& right);
Value operator>(const Value& left, const Value& right);
Value operator>=(const Value& left, const Value& right);
Value operator==(const Value& left, const Value& right);
Value operator!=(const Value& left, const Value& right);
Value operator-(const Value& operand);
Value operator!(const Value& operand);

inline Value& operator+=(Value& left, const Value& right) { return left = left + right; }
inline Value& operator*=(Value& left, const Value& right) { return left = left * right; }

Value minimum(const Value& left, const Value& right);
Value maximum(const Value& left, const Value& right);
Value absolute(const Value& operand);
Value exp2(const Value& operand);
Value log2(const Value& operand);
/// `left * right + addend`, rounded once.
Value multiply_add(const Value& left, const Value& right, const Value& addend);
Value where(const Value& condition, const Value& if_true, const Value& if_false);

/// To another type. If it is narrower and the value is widened again, the compiler may keep the precision.
Value convert(const Value& operand, DType dtype);
/// To another type, with a rounding that always happens.
Value round_to(const Value& operand, DType dtype);
Value broadcast(const Value& operand, int rows, int columns);

}  // namespace warpkiln::lang
