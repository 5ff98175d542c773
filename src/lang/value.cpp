#include "lang/value.h"

#include <algorithm>
#include <initializer_list>

#include "ir/text.h"
#include "lang/recording.h"
#include "support/error.h"

namespace warpkiln::lang {

using ir::Opcode;

Value::Value() { Recording::enrol(*this); }
Value::Value(ir::Value value) : value_(value) { Recording::enrol(*this); }
Value::Value(int number) : Value(builder().integer(number)) {}
Value::Value(double number) : Value(builder().constant(ir::scalar_type(DType::f32), static_cast<float>(number))) {}
Value::Value(const Value& other) : Value(other.value_) {}

Value& Value::operator=(const Value& other) {
  if (this == &other) return *this;
  Recording::enrol(*this);
  value_ = other.value_;
  return *this;
}

Value::~Value() {
  if (recording_ != nullptr) recording_->live_.erase(serial_);
}

ir::Value Value::ir() const {
  require(defined(), "a value was used before it was set, or outside the loop or branch that first set it");
  return value_;
}

const ir::Type& Value::type() const { return builder().type(ir()); }
int Value::rows() const { return type().is_tile() ? type().shape[0] : 1; }
int Value::columns() const { return type().is_tile() ? type().shape[1] : 1; }

namespace {

DType common_dtype(const ir::Type& left, const ir::Type& right) {
  if (left.element == right.element) return left.element;
  const bool left_float = numeric::is_float(left.element);
  if (left_float != numeric::is_float(right.element)) return left_float ? left.element : right.element;
  if (left.is_tile() != right.is_tile()) return left.is_tile() ? left.element : right.element;
  const int extra_bits = numeric::bits(left.element) - numeric::bits(right.element);
  if (extra_bits == 0) return left_float ? DType::f32 : DType::i32;
  return extra_bits > 0 ? left.element : right.element;
}

Value apply(Opcode code, std::initializer_list<Value> operands) {
  ir::Values spread;
  const bool tiled = std::any_of(operands.begin(), operands.end(), [](const Value& at) { return at.type().is_tile(); });
  int rows = 1;
  int columns = 1;
  for (const Value& operand : operands) {
    rows = std::max(rows, operand.rows());
    columns = std::max(columns, operand.columns());
  }
  for (const Value& operand : operands) spread.push_back(tiled ? broadcast(operand, rows, columns).ir() : operand.ir());
  return Value(builder().apply(code, spread));
}

Value combine(Opcode code, const Value& left, const Value& right) {
  const DType dtype = common_dtype(left.type(), right.type());
  return apply(code, {convert(left, dtype), convert(right, dtype)});
}

}  // namespace

Value literal(std::int64_t number, DType dtype) { return Value(builder().integer(number, dtype)); }

Value operator+(const Value& left, const Value& right) { return combine(Opcode::add, left, right); }
Value operator-(const Value& left, const Value& right) { return combine(Opcode::subtract, left, right); }
Value operator*(const Value& left, const Value& right) { return combine(Opcode::multiply, left, right); }
Value operator/(const Value& left, const Value& right) { return combine(Opcode::divide, left, right); }
Value operator%(const Value& left, const Value& right) { return combine(Opcode::remainder, left, right); }
Value operator&(const Value& left, const Value& right) { return combine(Opcode::bit_and, left, right); }
Value operator|(const Value& left, const Value& right) { return combine(Opcode::bit_or, left, right); }
Value operator^(const Value& left, const Value& right) { return combine(Opcode::bit_xor, left, right); }
Value operator<<(const Value& left, const Value& right) { return combine(Opcode::shift_left, left, right); }
Value operator>>(const Value& left, const Value& right) { return combine(Opcode::shift_right, left, right); }
Value operator<(const Value& left, const Value& right) { return combine(Opcode::less, left, right); }
Value operator<=(const Value& left, const Value& right) { return combine(Opcode::less_equal, left, right); }
Value operator>(const Value& left, const Value& right) { return right < left; }
Value operator>=(const Value& left, const Value& right) { return right <= left; }
Value operator==(const Value& left, const Value& right) { return combine(Opcode::equal, left, right); }
Value operator!=(const Value& left, const Value& right) { return combine(Opcode::not_equal, left, right); }
Value operator-(const Value& operand) { return apply(Opcode::negate, {operand}); }
Value operator!(const Value& operand) { return operand ^ literal(1, DType::boolean); }

Value minimum(const Value& left, const Value& right) { return combine(Opcode::minimum, left, right); }
Value maximum(const Value& left, const Value& right) { return combine(Opcode::maximum, left, right); }
Value absolute(const Value& operand) { return apply(Opcode::absolute, {operand}); }
Value exp2(const Value& operand) { return apply(Opcode::exp2, {operand}); }
Value log2(const Value& operand) { return apply(Opcode::log2, {operand}); }

Value multiply_add(const Value& left, const Value& right, const Value& addend) {
  const DType dtype = common_dtype(left.type().with(common_dtype(left.type(), right.type())), addend.type());
  return apply(Opcode::multiply_add, {convert(left, dtype), convert(right, dtype), convert(addend, dtype)});
}

Value where(const Value& condition, const Value& if_true, const Value& if_false) {
  const DType dtype = common_dtype(if_true.type(), if_false.type());
  return apply(Opcode::select, {condition, convert(if_true, dtype), convert(if_false, dtype)});
}

Value convert(const Value& operand, DType dtype) { return Value(builder().convert(operand.ir(), dtype)); }

Value round_to(const Value& operand, DType dtype) {
  // A narrow operand may carry more precision than its type shows, so it is rounded all the same.
  if (operand.dtype() == dtype && !numeric::is_narrow_float(dtype)) return operand;
  return Value(builder().value(Opcode::round_to, operand.type().with(dtype), {operand.ir()}));
}

Value broadcast(const Value& operand, int rows, int columns) {
  const ir::Type wanted = ir::tile_type(operand.dtype(), rows, columns);
  if (operand.type() == wanted) return operand;
  if ((operand.rows() != 1 && operand.rows() != rows) || (operand.columns() != 1 && operand.columns() != columns)) {
    fail<ArgumentError>("{} does not broadcast to {}", ir::print(operand.type()), ir::print(wanted));
  }
  return Value(builder().value(Opcode::broadcast, wanted, {operand.ir()}));
}

}  // namespace warpkiln::lang
