#include "ir/verify_op.h"

#include <fmt/core.h>

#include "ir/words.h"

namespace warpkiln::ir {
namespace {

void expect_number_of(std::string_view things, int found, int wanted) {
  if (found != wanted) throw BrokenRule{fmt::format("the number of {} must be {}, not {}", things, wanted, found)};
}

template <typename Wanted>
const Wanted& get(const Attributes& attributes, std::string_view name, std::string_view kind) {
  const Wanted* found = std::get_if<Wanted>(attributes.find(name));
  if (found == nullptr) throw BrokenRule{fmt::format("the attribute `{}` must be {}", name, kind)};
  return *found;
}

}  // namespace

int expect_count(const Attributes& attributes, std::string_view name, std::int64_t least, std::int64_t most) {
  const auto count = get<std::int64_t>(attributes, name, "an integer");
  if (count < least || count > most) {
    throw BrokenRule{fmt::format("the attribute `{}` must be from {} to {}, not {}", name, least, most, count)};
  }
  return static_cast<int>(count);
}

void expect_optional_count(const Attributes& attributes, std::string_view name, std::int64_t least, std::int64_t most) {
  if (attributes.has(name)) expect_count(attributes, name, least, most);
}

const std::string& expect_combine(const CheckedOp& checked) {
  const std::string& combine = checked.text("combine");
  expect(combine == "add" || combine == "minimum" || combine == "maximum", "`combine` must be add, minimum or maximum");
  return combine;
}

void CheckedOp::expect_counts(int operands, int results, int regions) const {
  expect_number_of("operands", operand_count(), operands);
  expect_number_of("results", length(op.results), results);
  expect_number_of("regions", length(op.regions), regions);
}

void CheckedOp::expect_scalar(int index, DType element) const {
  if (index < operand_count() && operand(index).is_scalar() && operand(index).element == element) return;
  throw BrokenRule{fmt::format("operand {} must be a scalar {}", index, numeric::name(element))};
}

void CheckedOp::expect_scalar_result(DType element) const {
  if (result().is_scalar() && result().element == element) return;
  throw BrokenRule{fmt::format("the result must be a scalar {}", numeric::name(element))};
}

void CheckedOp::expect_index(int index) const {
  const Type& type = operand(index);
  if (type.is_scalar() && (type.element == DType::i32 || type.element == DType::i64)) return;
  throw BrokenRule{fmt::format("operand {} must be an index, a scalar i32 or i64", index)};
}

void CheckedOp::expect_kind(int index, Kind kind) const {
  if (index < operand_count() && operand(index).kind == kind) return;
  const std::string_view noun = kind == Kind::pending || kind == Kind::shared ? " tile" : "";
  throw BrokenRule{
      fmt::format("operand {} must be a {}{}", index, kind_words.at(static_cast<std::size_t>(kind)), noun)};
}

const std::string& CheckedOp::text(std::string_view name) const {
  return get<std::string>(op.attributes, name, "a string");
}

const Integers& CheckedOp::integers(std::string_view name) const {
  return get<Integers>(op.attributes, name, "a list of integers");
}

}  // namespace warpkiln::ir
