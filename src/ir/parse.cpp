#include <fmt/core.h>

#include <memory>
#include <unordered_map>
#include <utility>

#include "ir/scanner.h"
#include "ir/text.h"
#include "ir/words.h"
#include "support/integers.h"

namespace warpkiln::ir {
namespace {

/// Keeps the sorted list of attributes from taking quadratic time.
constexpr int max_attributes = 256;

layout::Point read_point(Scanner& scanner) {
  layout::Point point{};
  scanner.expect('(');
  point[0] = scanner.integer<int>();
  scanner.expect(',');
  point[1] = scanner.integer<int>();
  scanner.expect(')');
  return point;
}

layout::Dimension read_dimension(Scanner& scanner) {
  layout::Dimension dimension;
  while (scanner.peek() == '(') dimension.bases.push_back(read_point(scanner));
  while (is_digit(scanner.peek()) || scanner.peek() == '-') {
    const int count = scanner.integer<int>();
    scanner.expect('x');
    dimension.repeats.push_back({count, read_point(scanner)});
  }
  return dimension;
}

layout::Layout read_layout(Scanner& scanner) {
  layout::Layout layout;
  for (const auto& [word, member] : dimension_words) {
    if (!scanner.accept_word(word)) continue;
    layout.*member = read_dimension(scanner);
    if (!scanner.accept(',')) return layout;
  }
  if (!scanner.accept_word("padding"))
    scanner.fail("expected registers, lanes, warps, offsets or padding, in that order");
  layout.padding = scanner.integer<int>();
  return layout;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : scanner_(text) {}

  Kernel read_kernel() {
    scanner_.skip_blank_lines();
    while (scanner_.peek() == '#') read_layout_definition();
    const int level = accept_one_of(level_words);
    if (level < 0 || !scanner_.accept_word("kernel"))
      scanner_.fail("expected `tile kernel`, `async kernel` or `lane kernel`");
    kernel_.level = static_cast<Level>(level);
    kernel_.name = scanner_.name("the kernel's name");
    kernel_.body.arguments = read_arguments();
    kernel_.attributes = read_attributes();
    read_ops(kernel_.body, 0);
    scanner_.skip_blank_lines();
    if (!scanner_.at_end()) scanner_.fail("expected nothing after the kernel");
    return std::move(kernel_);
  }

 private:
  /// A name after `%` or `#`, and where it stands.
  struct Name {
    std::string_view text;
    std::size_t position;
  };

  template <typename Words>
  int accept_one_of(const Words& words) {
    for (int index = 0; index < length(words); ++index) {
      if (scanner_.accept_word(words[index])) return index;
    }
    return -1;
  }

  Name read_name(char sigil) {
    const std::size_t position = scanner_.position();
    scanner_.expect(sigil);
    return {scanner_.word("a name"), position};
  }

  template <typename Table>
  void define(Table& table, char sigil, Name name, typename Table::mapped_type meaning) {
    if (!table.emplace(name.text, std::move(meaning)).second) {
      scanner_.fail_at(name.position, fmt::format("{}{} is defined twice", sigil, name.text));
    }
  }

  template <typename Table>
  typename Table::mapped_type read_use(const Table& table, char sigil) {
    const Name name = read_name(sigil);
    const auto found = table.find(name.text);
    if (found == table.end()) scanner_.fail_at(name.position, fmt::format("{}{} is not defined", sigil, name.text));
    return found->second;
  }

  void read_layout_definition() {
    const Name name = read_name('#');
    scanner_.expect('=');
    define(layouts_, '#', name, std::make_shared<const layout::Layout>(read_layout(scanner_)));
    scanner_.end_line();
  }

  Type read_type() {
    Type type;
    type.kind = static_cast<Kind>(std::max(accept_one_of(kind_words), 0));
    if (const std::optional<DType> element = numeric::dtype_named(scanner_.peek_word())) {
      type.element = *element;
      scanner_.word("a type");
    } else if (type.kind != Kind::ring && type.kind != Kind::tensor_map) {
      scanner_.fail("expected a type");
    }
    if (scanner_.accept('[')) {
      do {
        type.shape.push_back(scanner_.accept('?') ? any_size : scanner_.integer<int>());
      } while (scanner_.accept('x'));
      scanner_.expect(']');
    }
    if (scanner_.accept_word("align")) type.alignment = scanner_.integer<int>();
    if (scanner_.peek() == '#') type.layout = read_use(layouts_, '#');
    return type;
  }

  Value read_type_of(Name name) {
    const Value value = kernel_.make_value(read_type());
    define(values_, '%', name, value);
    return value;
  }

  Values read_arguments() {
    Values arguments;
    scanner_.expect('(');
    if (scanner_.accept(')')) return arguments;
    do {
      scanner_.skip_blank_lines();
      const Name name = read_name('%');
      scanner_.expect(':');
      arguments.push_back(read_type_of(name));
    } while (scanner_.accept(','));
    scanner_.expect(')');
    return arguments;
  }

  Attribute read_attribute() {
    if (scanner_.peek() == '"') return scanner_.string();
    if (!scanner_.accept('[')) return scanner_.number();
    Integers numbers;
    if (scanner_.accept(']')) return numbers;
    do {
      numbers.push_back(scanner_.integer<std::int64_t>());
    } while (scanner_.accept(','));
    scanner_.expect(']');
    return numbers;
  }

  Attributes read_attributes() {
    Attributes attributes;
    while (is_word_letter(scanner_.peek()) || scanner_.peek() == '"') {
      const std::size_t position = scanner_.position();
      const std::string name = scanner_.name("an attribute");
      if (attributes.has(name)) scanner_.fail_at(position, "the attribute is given twice");
      if (length(attributes.entries()) == max_attributes) {
        scanner_.fail_at(position, fmt::format("there are more than {} attributes", max_attributes));
      }
      scanner_.expect('=');
      attributes.set(name, read_attribute());
    }
    return attributes;
  }

  void read_ops(Block& block, int depth) {
    if (depth > max_nesting) scanner_.fail(fmt::format("regions are nested more than {} deep", max_nesting));
    scanner_.expect('{');
    scanner_.end_line();
    while (!scanner_.accept('}')) {
      if (scanner_.at_end()) scanner_.fail("expected `}`");
      read_regions(block.ops.emplace_back(read_op()), depth);
      scanner_.end_line();
    }
  }

  void read_regions(Op& op, int depth) {
    if (scanner_.peek() != '(' && scanner_.peek() != '{') return;
    do {
      Block& region = op.regions.emplace_back();
      if (scanner_.peek() == '(') region.arguments = read_arguments();
      read_ops(region, depth + 1);
    } while (scanner_.accept_word("else"));
  }

  /// An op up to its regions.
  Op read_op() {
    std::vector<Name> results;
    if (scanner_.peek() == '%') {
      do {
        results.push_back(read_name('%'));
      } while (scanner_.accept(','));
      scanner_.expect('=');
    }

    const std::size_t position = scanner_.position();
    const std::string_view word = scanner_.word("an op");
    const std::optional<Opcode> code = opcode_named(word);
    if (!code) scanner_.fail_at(position, fmt::format("there is no op named `{}`", word));
    Op op{*code};
    if (scanner_.peek() == '%') {
      do {
        op.operands.push_back(read_use(values_, '%'));
      } while (scanner_.accept(','));
    }
    op.attributes = read_attributes();
    for (const Name name : results) {
      scanner_.expect(op.results.empty() ? ':' : ',');
      op.results.push_back(read_type_of(name));
    }
    return op;
  }

  Scanner scanner_;
  Kernel kernel_;
  std::unordered_map<std::string_view, Value> values_;
  std::unordered_map<std::string_view, std::shared_ptr<const layout::Layout>> layouts_;
};

}  // namespace

Kernel parse(std::string_view text) { return Parser(text).read_kernel(); }

layout::Layout parse_layout(std::string_view text) {
  Scanner scanner(text);
  layout::Layout layout = read_layout(scanner);
  scanner.skip_blank_lines();
  if (!scanner.at_end()) scanner.fail("expected nothing after the layout");
  return layout;
}

}  // namespace warpkiln::ir
