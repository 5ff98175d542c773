#include "lang/value.h"

#include <algorithm>
#include <initializer_list>

#include "ir/text.h"
#include "lang/recording.h"
#include "support/error.h"

namespace warpkiln::lang {

using ir::Opcode;

FixedHandle& FixedHandle::operator=(const FixedHandle& other) {
  if (this == &other) return *this;
  require(!Recording::is_in_a_users_body(),
          "a tensor or ring was assigned inside a loop or branch, which carry only values; load from each in its own "
          "branch");
  Handle::operator=(other);
  return *this;
}

Value::Value() { Recording::enrol(*this); }

Value::Value(int number, Site site) : Value(number, DType::i32, site) {}

Value::Value(std::int64_t number, DType dtype, Site site) : Value() {
  const Call call(site);
  Recording::current().point(*this, builder().integer(number, dtype));
}

Value::Value(double number, Site site) : Value() {
  const Call call(site);
  Recording::current().point(*this, builder().constant(ir::scalar_type(DType::f32), static_cast<float>(number)));
}

Value::Value(const Value& other) : Handle(other) { Recording::enrol(*this); }

Value& Value::operator=(const Value& other) {
  if (this == &other) return *this;
  Recording::enrol(*this);
  Handle::operator=(other);
  return *this;
}

Value::~Value() {
  if (recording_ != nullptr) recording_->live_.erase(serial_);
}

DType Value::dtype(Site site) const {
  const Call call(site);
  return type_of(*this).element;
}

bool Value::is_tile(Site site) const {
  const Call call(site);
  return type_of(*this).is_tile();
}

int Value::rows(Site site) const { return is_tile(site) ? type_of(*this).shape[0] : 1; }
int Value::columns(Site site) const { return is_tile(site) ? type_of(*this).shape[1] : 1; }

namespace {

DType common_dtype(const ir::Type& left, const ir::Type& right) {
  if (left.element == right.element) return left.element;
  const bool left_float = numeric::is_float(left.element);
  if (left_float != numeric::is_float(right.element)) return left_float ? left.element : right.element;
  if (left_float && left.is_tile() != right.is_tile()) return left.is_tile() ? left.element : right.element;
  if (left.element == DType::boolean || right.element == DType::boolean)
    return left.element == DType::boolean ? right.element : left.element;
  const int extra_bits = numeric::bits(left.element) - numeric::bits(right.element);
  if (extra_bits == 0) return DType::f32;
  return extra_bits > 0 ? left.element : right.element;
}

Value apply(Opcode code, std::initializer_list<Value> operands) {
  ir::Values spread;
  const bool tiled = std::any_of(operands.begin(), operands.end(), [](const Value& at) { return at.is_tile(); });
  int rows = 1;
  int columns = 1;
  for (const Value& operand : operands) {
    rows = std::max(rows, operand.rows());
    columns = std::max(columns, operand.columns());
  }
  for (const Value& operand : operands)
    spread.push_back(tiled ? in_ir(broadcast(operand, rows, columns)) : in_ir(operand));
  return from_ir(builder().apply(code, spread));
}

Value combine(Opcode code, const Value& left, const Value& right, const Site& site) {
  const Call call(site);
  const DType dtype = common_dtype(type_of(left), type_of(right));
  return apply(code, {convert(left, dtype), convert(right, dtype)});
}

Value unary(Opcode code, const Value& operand, const Site& site) {
  const Call call(site);
  return apply(code, {operand});
}

}  // namespace

Value literal(std::int64_t number, DType dtype) { return from_ir(builder().integer(number, dtype)); }

Value operator+(const Term& left, const Term& right) { return combine(Opcode::add, left, right, right.site); }
Value operator-(const Term& left, const Term& right) { return combine(Opcode::subtract, left, right, right.site); }
Value operator*(const Term& left, const Term& right) { return combine(Opcode::multiply, left, right, right.site); }
Value operator/(const Term& left, const Term& right) { return combine(Opcode::divide, left, right, right.site); }
Value operator%(const Term& left, const Term& right) { return combine(Opcode::remainder, left, right, right.site); }
Value operator&(const Term& left, const Term& right) { return combine(Opcode::bit_and, left, right, right.site); }
Value operator|(const Term& left, const Term& right) { return combine(Opcode::bit_or, left, right, right.site); }
Value operator^(const Term& left, const Term& right) { return combine(Opcode::bit_xor, left, right, right.site); }
Value operator<<(const Term& left, const Term& right) { return combine(Opcode::shift_left, left, right, right.site); }
Value operator>>(const Term& left, const Term& right) { return combine(Opcode::shift_right, left, right, right.site); }
Value operator<(const Term& left, const Term& right) { return combine(Opcode::less, left, right, right.site); }
Value operator<=(const Term& left, const Term& right) { return combine(Opcode::less_equal, left, right, right.site); }
Value operator>(const Term& left, const Term& right) { return combine(Opcode::less, right, left, right.site); }
Value operator>=(const Term& left, const Term& right) { return combine(Opcode::less_equal, right, left, right.site); }
Value operator==(const Term& left, const Term& right) { return combine(Opcode::equal, left, right, right.site); }
Value operator!=(const Term& left, const Term& right) { return combine(Opcode::not_equal, left, right, right.site); }

Value operator-(const Term& operand) { return unary(Opcode::negate, operand, operand.site); }

Value operator!(const Term& operand) {
  const Call call(operand.site);
  return operand.dtype() == DType::boolean ? operand ^ literal(1, DType::boolean) : operand == 0;
}

Value operator~(const Term& operand) {
  const Call call(operand.site);
  return operand.dtype() == DType::boolean ? !operand : operand ^ convert(-1, operand.dtype());
}

Value as_float(const Value& operand) {
  return numeric::is_float(operand.dtype()) ? operand : convert(operand, DType::f32);
}

Value minimum(const Value& left, const Value& right, Site site) { return combine(Opcode::minimum, left, right, site); }
Value maximum(const Value& left, const Value& right, Site site) { return combine(Opcode::maximum, left, right, site); }
Value absolute(const Value& operand, Site site) { return unary(Opcode::absolute, operand, site); }

Value exp2(const Value& operand, Site site) {
  const Call call(site);
  return apply(Opcode::exp2, {as_float(operand)});
}

Value log2(const Value& operand, Site site) {
  const Call call(site);
  return apply(Opcode::log2, {as_float(operand)});
}

Value tanh(const Value& operand, Site site) {
  const Call call(site);
  return apply(Opcode::tanh, {as_float(operand)});
}

Value rough_tanh(const Value& operand) {
  return from_ir(builder().value(Opcode::tanh, type_of(operand), {in_ir(operand)}, {{"rough", 1}}));
}

Value multiply_add(const Value& left, const Value& right, const Value& addend, Site site) {
  const Call call(site);
  const DType dtype = common_dtype(type_of(left).with(common_dtype(type_of(left), type_of(right))), type_of(addend));
  return apply(Opcode::multiply_add, {convert(left, dtype), convert(right, dtype), convert(addend, dtype)});
}

Value where(const Value& condition, const Value& if_true, const Value& if_false, Site site) {
  const Call call(site);
  const DType dtype = common_dtype(type_of(if_true), type_of(if_false));
  return apply(Opcode::select, {condition, convert(if_true, dtype), convert(if_false, dtype)});
}

Value convert(const Value& operand, DType dtype, Site site) {
  const Call call(site);
  return from_ir(builder().convert(in_ir(operand), dtype));
}

Value round_to(const Value& operand, DType dtype, Site site) {
  const Call call(site);
  // A narrow operand may carry more precision than its type shows, so it is rounded all the same.
  if (operand.dtype() == dtype && !numeric::is_narrow_float(dtype)) return operand;
  return from_ir(builder().value(Opcode::round_to, type_of(operand).with(dtype), {in_ir(operand)}));
}

Value broadcast(const Value& operand, int rows, int columns, Site site) {
  const Call call(site);
  const ir::Type wanted = ir::tile_type(operand.dtype(), rows, columns);
  if (type_of(operand) == wanted) return operand;
  if ((operand.rows() != 1 && operand.rows() != rows) || (operand.columns() != 1 && operand.columns() != columns)) {
    fail<ArgumentError>("{} does not broadcast to {}", ir::print(type_of(operand)), ir::print(wanted));
  }
  return from_ir(builder().value(Opcode::broadcast, wanted, {in_ir(operand)}));
}

}  // namespace warpkiln::lang
