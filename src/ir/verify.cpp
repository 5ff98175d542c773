#include "ir/verify.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/argument.h"
#include "ir/text.h"
#include "ir/verify_op.h"
#include "ir/words.h"

namespace warpkiln::ir {
namespace {

constexpr int max_tile_extent = 1 << 12;
constexpr int max_tile_elements = 1 << 20;
constexpr int max_vector_extent = 1 << 16;
constexpr int max_buffer_extent = 1 << 26;

bool has_extents(const Type& type, int rank, int most) {
  const auto fits = [&](int extent) { return extent >= 1 && extent <= most; };
  return length(type.shape) == rank && std::all_of(type.shape.begin(), type.shape.end(), fits);
}

void check_layout(const Type& type) {
  expect(type.layout != nullptr, "a tile in Async IR must have a layout");
  const layout::Layout& layout = *type.layout;
  if (const auto flaw = layout::find_flaw(layout)) throw BrokenRule{fmt::format("in a layout, {}", *flaw)};
  const layout::Point covered = layout::shape(layout);
  expect(covered[0] >= type.shape[0] && covered[1] >= type.shape[1], "a layout must cover its tile");
  if (type.kind == Kind::shared) {
    expect(layout.offsets.size() == covered[0] * covered[1] && layout.lanes.size() == 1,
           "a shared tile's layout must be of offsets");
  } else {
    expect(layout.offsets.size() == 1, "only a shared tile's layout may be of offsets");
  }
}

void check_tile_type(const Type& type, Level level) {
  expect(level != Level::lane, "Lane IR has no tiles");
  expect(level == Level::async || type.kind == Kind::value, "only Async IR has pending and shared tiles");
  expect(has_extents(type, 2, max_tile_extent) && type.count() <= max_tile_elements,
         "a tile must have two extents from 1 to 4096, and at most 2^20 elements");
  if (level == Level::async) check_layout(type);
}

void check_type(const Type& type, Level level) {
  const bool is_tile =
      type.kind == Kind::pending || type.kind == Kind::shared || (type.kind == Kind::value && type.shape.size() > 1);
  expect(!type.layout || (is_tile && level == Level::async), "only a tile in Async IR may have a layout");
  expect(type.alignment == 0 || type.kind == Kind::tensor || type.kind == Kind::tensor_map,
         "only a tensor may have an alignment");
  if (is_tile) {
    check_tile_type(type, level);
  } else if (type.is_vector()) {
    expect(level == Level::lane, "only Lane IR has vectors");
    expect(has_extents(type, 1, max_vector_extent), "a vector must have from 1 to 2^16 elements");
  } else if (type.kind == Kind::buffer) {
    expect(has_extents(type, 1, max_buffer_extent), "a buffer must have one extent, from 1 to 2^26");
  } else if (type.kind == Kind::matrix) {
    expect(level == Level::lane && has_extents(type, 2, 256),
           "a matrix must be in Lane IR, with two extents up to 256");
  } else if (type.kind == Kind::tensor) {
    expect(!type.shape.empty() && length(type.shape) <= max_rank, "a tensor must have from 1 to 5 axes");
    expect(*std::min_element(type.shape.begin(), type.shape.end()) >= any_size,
           "a tensor's extents must not be negative");
    expect(type.alignment >= 0 && type.alignment <= max_tile_extent, "an alignment must be from 0 to 4096");
  }
}

/// Whether one thread can run the op while the others do something else.
bool suits_one_thread(Opcode code) { return info(code).legal_at(Level::lane) && info(code).legal_at(Level::tile); }

class Verifier {
 public:
  explicit Verifier(const Kernel& kernel)
      : kernel_(kernel),
        definitions_(kernel.types.size()),
        homes_(kernel.types.size()),
        visible_(kernel.types.size()) {}

  void check_kernel() {
    expect(is_identifier(kernel_.name) && kernel_.name.size() <= 200,
           "the kernel's name must be an identifier of at most 200 characters");
    expect_optional_count(kernel_.attributes, "warps", 1, 32);
    expect_optional_count(kernel_.attributes, "producer_warps", 0, 32);
    expect_optional_count(kernel_.attributes, "ping_pong", 0, 1);
    expect_optional_count(kernel_.attributes, "resident_blocks", 1, 32);
    expect_optional_count(kernel_.attributes, "producer_registers", 24, 64);
    expect_optional_count(kernel_.attributes, "early_start", 0, 1);
    expect_optional_count(kernel_.attributes, "next_at_once", 0, 1);
    expect_optional_count(kernel_.attributes, "spread_rows", 0, 1);
    expect_optional_count(kernel_.attributes, "threads", 1, 1024);
    expect_optional_count(kernel_.attributes, "shared_bytes", 0, 1 << 20);
    define(kernel_.body.arguments, kernel_.body);
    for (const Value argument : kernel_.body.arguments) {
      const Type& type = kernel_.type(argument);
      expect(type.is_scalar() || type.kind == Kind::tensor, "the kernel's arguments must be tensors and scalars");
    }
    check_ops(kernel_.body, 0, false);
  }

  /// The op that was being checked last, or null if that was the kernel itself.
  [[nodiscard]] const Op* current() const { return current_; }

 private:
  [[nodiscard]] bool exists(Value value) const { return value && value.id < length(homes_); }

  void define(const Values& values, const Block& home) {
    for (const Value value : values) {
      expect(exists(value), "a value must have a type");
      expect(homes_[value.id] == nullptr, "a value must be defined only once");
      homes_[value.id] = &home;
      check_type(kernel_.type(value), kernel_.level);
    }
    // Results come into scope only after their op's regions.
    if (&values == &home.arguments) set_visible(values, true);
  }

  void set_visible(const Values& values, bool visible) {
    for (const Value value : values) visible_[value.id] = visible;
  }

  void check_operands(const Op& op, const Block& block) const {
    for (int index = 0; index < length(op.operands); ++index) {
      const Value operand = op.operands[index];
      if (!exists(operand) || !visible_[operand.id])
        throw BrokenRule{
            fmt::format("operand {} is not in scope: it comes later, or from inside a loop or branch", index)};
      if (kernel_.type(operand).kind != Kind::pending) continue;
      expect(op.code == Opcode::await || (op.code == Opcode::start_dot && index == 2),
             "a pending tile may only be awaited, or be a started dot's accumulator");
      expect(homes_[operand.id] == &block, "a pending tile must be used in its own block");
    }
  }

  void check_ops(const Block& block, int depth, bool in_one_thread) {
    for (const Op& op : block.ops) {
      current_ = &op;
      if (!info(op.code).legal_at(kernel_.level)) {
        throw BrokenRule{fmt::format("the op is not legal at the {} level", word_for(kernel_.level))};
      }
      expect(op.code != Opcode::yield || (depth > 0 && &op == &block.ops.back()), "a yield may only end a region");
      check_operands(op, block);
      define(op.results, block);
      if (in_one_thread) {
        const auto is_scalar = [&](Value value) { return kernel_.type(value).is_scalar(); };
        expect(suits_one_thread(op.code) && std::all_of(op.results.begin(), op.results.end(), is_scalar),
               "`once` and `post` may hold only scalar ops");
      }
      for (const Block& region : op.regions) {
        check_region(region, depth + 1, in_one_thread || op.code == Opcode::once || op.code == Opcode::post);
        current_ = &op;
      }
      const CheckedOp checked{kernel_, op, definitions_, depth == 0, in_one_thread};
      if (info(op.code).legal_at(Level::tile) || !info(op.code).legal_at(Level::lane)) {
        check_tile_op(checked);
      } else {
        check_lane_op(checked);
      }
      set_visible(op.results, true);
      for (const Value result : op.results) definitions_[result.id] = &op;
    }
  }

  void check_region(const Block& region, int depth, bool in_one_thread) {
    expect(depth <= max_nesting, "regions may be nested at most 256 deep");
    expect(!region.ops.empty() && region.ops.back().code == Opcode::yield, "a region must end in a yield");
    define(region.arguments, region);
    check_ops(region, depth, in_one_thread);
    set_visible(region.arguments, false);
    for (const Op& op : region.ops) set_visible(op.results, false);
  }

  const Kernel& kernel_;
  const Op* current_ = nullptr;
  // By value.
  std::vector<const Op*> definitions_;
  std::vector<const Block*> homes_;
  std::vector<bool> visible_;
};

/// The kernel's layouts and first line, and the lines around the marked one.
std::string excerpt(const Kernel& kernel, const Op* marked) {
  constexpr int lines_around = 12;
  const std::string printed = print(kernel, marked);
  const std::string_view text = printed;
  std::vector<std::string_view> lines;
  for (std::size_t start = 0; start < text.size(); start += lines.back().size() + 1) {
    lines.push_back(text.substr(start, text.find('\n', start) - start));
  }
  const auto first_where = [&](auto holds) { return std::find_if(lines.begin(), lines.end(), holds) - lines.begin(); };
  const auto head = first_where([](std::string_view line) { return !line.starts_with('#'); });
  const auto middle =
      marked == nullptr ? head : first_where([](std::string_view line) { return line.ends_with(marker); });

  std::string shown;
  for (int index = 0; index < length(lines); ++index) {
    if (index <= head || std::abs(index - middle) <= lines_around) {
      shown += fmt::format("\n{}", lines[index]);
    } else if (!shown.ends_with("...")) {
      shown += "\n  ...";
    }
  }
  return shown;
}

std::string operand_types(const Kernel& kernel, const Op& op) {
  std::string text;
  for (const Value operand : op.operands) {
    text += text.empty() ? "\nits operands are " : ", ";
    text += operand && operand.id < length(kernel.types) ? print(kernel.type(operand)) : "?";
  }
  return text;
}

}  // namespace

std::optional<Flaw> find_flaw(const Kernel& kernel) {
  Verifier verifier(kernel);
  try {
    verifier.check_kernel();
    return std::nullopt;
  } catch (const BrokenRule& broken) {
    const Op* op = verifier.current();
    if (op == nullptr) return Flaw{op, broken.rule};
    return Flaw{op, fmt::format("{}: {}{}", info(op->code).name, broken.rule, operand_types(kernel, *op))};
  }
}

std::optional<std::string> verify(const Kernel& kernel) {
  const std::optional<Flaw> flaw = find_flaw(kernel);
  if (!flaw) return std::nullopt;
  return flaw->rule + excerpt(kernel, flaw->op);
}

}  // namespace warpkiln::ir
