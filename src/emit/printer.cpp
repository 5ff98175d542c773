#include "emit/printer.h"

#include <algorithm>
#include <cstdint>
#include <limits>

namespace warpkiln::emit {

using ir::Opcode;

std::string Printer::print() {
  open_kernel();
  print_block(kernel_.body);
  close();
  return std::move(text_);
}

void Printer::assign(std::string_view variable, ir::Value value) { line("{} = {};", variable, name(value)); }

const std::string& Printer::name(ir::Value value) {
  std::string& text = names_.at(value.id);
  if (text.empty()) text = fresh_name();
  return text;
}

std::string Printer::fresh_name() { return fmt::format("v{}", named_++); }

std::string Printer::literal(const ir::Op& constant) const {
  const DType element = type(constant.result()).element;
  if (numeric::is_float(element)) return float_literal(constant.attributes.real("value"), element);
  const std::int64_t number = constant.attributes.integer("value");
  if (element == DType::boolean) return number != 0 ? "true" : "false";
  const bool wide = element == DType::i64;
  const std::string_view suffix = wide ? "ll" : "";
  // C has no negative literals, and the least integer has no positive twin.
  if (number == (wide ? std::numeric_limits<std::int64_t>::min() : std::numeric_limits<std::int32_t>::min())) {
    return fmt::format("({}{} - 1)", number + 1, suffix);
  }
  return number < 0 ? fmt::format("({}{})", number, suffix) : fmt::format("{}{}", number, suffix);
}

std::string_view Printer::infix(Opcode code) {
  switch (code) {
    case Opcode::add: return "+";
    case Opcode::subtract: return "-";
    case Opcode::multiply: return "*";
    case Opcode::divide: return "/";
    case Opcode::remainder: return "%";
    case Opcode::bit_and: return "&";
    case Opcode::bit_or: return "|";
    case Opcode::bit_xor: return "^";
    case Opcode::shift_left: return "<<";
    case Opcode::shift_right: return ">>";
    case Opcode::less: return "<";
    case Opcode::less_equal: return "<=";
    case Opcode::equal: return "==";
    case Opcode::not_equal: return "!=";
    default: return {};
  }
}

void Printer::write(std::string_view text) {
  if (!text.empty()) text_.append(static_cast<std::size_t>(depth_) * 2, ' ').append(text);
  text_ += '\n';
}

void Printer::open(std::string_view head) {
  line("{}{}{{", head, head.empty() ? "" : " ");
  ++depth_;
}

void Printer::close(std::string_view tail) {
  --depth_;
  line("}}{}", tail);
}

void Printer::print_block(const ir::Block& block) {
  for (const ir::Op& op : block.ops) {
    if (op.code == Opcode::for_range) {
      print_for(op);
    } else if (op.code == Opcode::while_loop) {
      print_while(op);
    } else if (op.code == Opcode::if_else) {
      print_branch(op);
    } else if (op.code == Opcode::constant && type(op.result()).is_scalar()) {
      set_name(op.result(), literal(op));
    } else if (op.code != Opcode::yield) {
      print_op(op);
    }
  }
}

void Printer::print_for(const ir::Op& loop) {
  const ir::Block& body = loop.regions[0];
  declare_variables(loop.results, {loop.operands.begin() + 2, loop.operands.end()});
  for (std::size_t index = 0; index < loop.results.size(); ++index) {
    set_name(body.arguments[index + 1], name(loop.results[index]));
  }
  before_loop();
  const std::string counter = name(body.arguments[0]);
  const std::string test = loop_test(loop, fmt::format("{} < {}", counter, name(loop.operands[1])));
  open(fmt::format("for (int {0} = {1}; {2}; ++{0})", counter, name(loop.operands[0]), test));
  print_block(body);
  assign_together(loop.results, body.ops.back().operands);
  close();
}

void Printer::print_while(const ir::Op& loop) {
  const ir::Block& body = loop.regions[0];
  const ir::Values& yielded = body.ops.back().operands;
  declare_variables(loop.results, {loop.operands.begin() + 1, loop.operands.end()});
  for (std::size_t index = 0; index < loop.results.size(); ++index) {
    set_name(body.arguments[index], name(loop.results[index]));
  }
  const std::string again = fresh_name();
  before_loop();
  open(fmt::format("for (bool {0} = {1}; {0};)", again, name(loop.operands[0])));
  print_block(body);
  assign(again, yielded[0]);
  assign_together(loop.results, {yielded.begin() + 1, yielded.end()});
  close();
}

void Printer::print_branch(const ir::Op& branch) {
  declare_variables(branch.results, {});
  open(fmt::format("if ({})", name(branch.operands[0])));
  for (const ir::Block& region : branch.regions) {
    if (&region != branch.regions.data()) {
      if (region.ops.size() == 1 && branch.results.empty()) break;
      --depth_;
      open("} else");
    }
    print_block(region);
    assign_together(branch.results, region.ops.back().operands);
  }
  close();
}

void Printer::declare_variables(const ir::Values& variables, const ir::Values& initial) {
  for (const ir::Value variable : variables) line("{};", declaration(type(variable), name(variable)));
  for (std::size_t index = 0; index < initial.size(); ++index) assign(name(variables[index]), initial[index]);
}

/// A value that is itself one of the variables is saved before any is overwritten.
void Printer::assign_together(const ir::Values& variables, const ir::Values& values) {
  std::vector<std::pair<ir::Value, std::string>> renamed;
  for (std::size_t index = 0; index < values.size(); ++index) {
    const ir::Value value = values[index];
    const auto is_this = [&](ir::Value variable) { return name(variable) == name(value); };
    if (is_this(variables[index]) || std::none_of(variables.begin(), variables.end(), is_this)) continue;
    const std::string saved = fresh_name();
    line("{};", declaration(type(value), saved));
    assign(saved, value);
    renamed.emplace_back(value, std::exchange(names_[value.id], saved));
  }
  for (std::size_t index = 0; index < values.size(); ++index) {
    if (name(variables[index]) != name(values[index])) assign(name(variables[index]), values[index]);
  }
  for (auto& [value, original] : renamed) set_name(value, std::move(original));
}

}  // namespace warpkiln::emit
