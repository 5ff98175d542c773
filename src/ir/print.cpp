#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "ir/text.h"
#include "ir/words.h"
#include "support/integers.h"

namespace warpkiln::ir {
namespace {

template <typename Items, typename Show>
std::string join(const Items& items, std::string_view separator, const Show& show) {
  std::string text;
  for (int index = 0; index < length(items); ++index) {
    if (index > 0) text += separator;
    text += show(items[index]);
  }
  return text;
}

std::string show(std::int64_t number) { return std::to_string(number); }

/// The shortest digits that read back exactly, and never those of an integer.
std::string show(double number) {
  if (std::isnan(number)) {
    const auto bits = std::bit_cast<std::uint64_t>(number);
    const bool usual = bits == std::bit_cast<std::uint64_t>(std::numeric_limits<double>::quiet_NaN());
    return usual ? "nan" : fmt::format("nan({:x})", bits);
  }
  const std::string digits = fmt::format("{}", number);
  return digits.find_first_of(".ei") == std::string::npos ? digits + ".0" : digits;
}

std::string show(const std::string& text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    if (letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\') {
      quoted += letter;
    } else {
      quoted += fmt::format("\\{:02x}", static_cast<unsigned char>(letter));
    }
  }
  return quoted + '"';
}

std::string show(const Integers& numbers) {
  return "[" + join(numbers, ", ", [](std::int64_t number) { return show(number); }) + "]";
}

std::string show_name(const std::string& name) { return is_identifier(name) ? name : show(name); }

std::string show(const Attributes& attributes) {
  std::string text;
  for (const auto& [name, attribute] : attributes.entries()) {
    text += " " + show_name(name) + "=" + std::visit([](const auto& held) { return show(held); }, attribute);
  }
  return text;
}

/// It prints broken kernels too, since the verifier's reports are made with it.
class Printer {
 public:
  Printer(const Kernel& kernel, const Op* marked)
      : kernel_(kernel), marked_(marked), numbers_(kernel.types.size(), -1) {
    number(kernel.body);
  }

  std::string print_kernel() {
    text_ = fmt::format("{} kernel {}{}{} {{\n", word_for(kernel_.level), show_name(kernel_.name),
                        arguments(kernel_.body), show(kernel_.attributes));
    for (const Op& op : kernel_.body.ops) print_op(op, 1);
    std::string header;
    for (int index = 0; index < length(layouts_); ++index) {
      header += fmt::format("#{} = {}\n", index, print(*layouts_[index]));
    }
    return header + text_ + "}\n";
  }

 private:
  [[nodiscard]] bool exists(Value value) const { return value && value.id < length(numbers_); }

  void number(const Values& values) {
    for (const Value value : values) {
      if (exists(value) && numbers_[value.id] < 0) numbers_[value.id] = next_number_++;
    }
  }

  void number(const Block& block) {
    number(block.arguments);
    for (const Op& op : block.ops) {
      number(op.results);
      for (const Block& region : op.regions) number(region);
    }
  }

  [[nodiscard]] std::string name(Value value) const {
    return exists(value) && numbers_[value.id] >= 0 ? "%" + std::to_string(numbers_[value.id]) : "%undefined";
  }

  [[nodiscard]] std::string names(const Values& values) const {
    return join(values, ", ", [&](Value value) { return name(value); });
  }

  std::string type_of(Value value) {
    if (!exists(value)) return "?";
    const Type& type = kernel_.type(value);
    if (!type.layout) return print(type);
    const auto is_same = [&](const layout::Layout* seen) { return *seen == *type.layout; };
    const auto index = std::find_if(layouts_.begin(), layouts_.end(), is_same) - layouts_.begin();
    if (index == length(layouts_)) layouts_.push_back(type.layout.get());
    return fmt::format("{} #{}", print(type), index);
  }

  std::string arguments(const Block& block) {
    return "(" + join(block.arguments, ", ", [&](Value value) { return name(value) + ": " + type_of(value); }) + ")";
  }

  void open(const Block& region) { text_ += region.arguments.empty() ? " {" : " " + arguments(region) + " {"; }

  void print_op(const Op& op, int depth) {
    const std::string indent(static_cast<std::size_t>(depth) * 2, ' ');
    text_ += indent;
    if (!op.results.empty()) text_ += names(op.results) + " = ";
    text_ += info(op.code).name;
    if (!op.operands.empty()) text_ += " " + names(op.operands);
    text_ += show(op.attributes);
    if (!op.results.empty()) text_ += " : " + join(op.results, ", ", [&](Value value) { return type_of(value); });
    if (!op.regions.empty()) open(op.regions[0]);
    if (&op == marked_) text_ += marker;
    text_ += '\n';
    for (int index = 0; index < length(op.regions); ++index) {
      for (const Op& inner : op.regions[index].ops) print_op(inner, depth + 1);
      text_ += indent + "}";
      if (index + 1 < length(op.regions)) {
        text_ += " else";
        open(op.regions[index + 1]);
      }
      text_ += '\n';
    }
  }

  const Kernel& kernel_;
  const Op* marked_;
  std::vector<int> numbers_;
  int next_number_ = 0;
  std::vector<const layout::Layout*> layouts_;
  std::string text_;
};

}  // namespace

std::string print(const Kernel& kernel, const Op* marked) { return Printer(kernel, marked).print_kernel(); }

std::string print(const Type& type) {
  std::string text(kind_words.at(static_cast<std::size_t>(type.kind)));
  const bool word_says_all = type.kind == Kind::ring || type.kind == Kind::tensor_map;
  if (!word_says_all || type.element != Type{}.element || !type.shape.empty()) {
    text += fmt::format("{}{}", text.empty() ? "" : " ", numeric::name(type.element));
  }
  const auto show_extent = [](int extent) { return extent == any_size ? "?" : std::to_string(extent); };
  if (!type.shape.empty()) text += "[" + join(type.shape, "x", show_extent) + "]";
  if (type.alignment != 0) text += fmt::format(" align {}", type.alignment);
  return text;
}

std::string print(const layout::Layout& layout) {
  std::vector<std::string> parts;
  for (const auto& [word, member] : dimension_words) {
    const layout::Dimension& dimension = layout.*member;
    if (dimension == layout::Dimension{}) continue;
    std::string& part = parts.emplace_back(word);
    for (const layout::Point basis : dimension.bases) part += fmt::format(" ({},{})", basis[0], basis[1]);
    for (const auto& [count, step] : dimension.repeats) part += fmt::format(" {}x({},{})", count, step[0], step[1]);
  }
  if (layout.padding != 0) parts.push_back(fmt::format("padding {}", layout.padding));
  return parts.empty() ? "registers" : join(parts, ", ", [](const std::string& part) { return part; });
}

}  // namespace warpkiln::ir
