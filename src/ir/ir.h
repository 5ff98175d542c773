// One SSA form with structured regions serves all three levels. Kernels, blocks and ops are plain values: to copy one
// is to clone it, and a pass builds new blocks from the old.
#pragma once

#include <compare>
#include <cstdint>
#include <deque>
#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "ir/opcode.h"
#include "ir/source_line.h"
#include "ir/type.h"

namespace warpkiln::ir {

/// Names a result or an argument. Its type is kept by the kernel.
struct Value {
  int id = -1;
  explicit operator bool() const { return id >= 0; }
  bool operator==(const Value&) const = default;
  bool operator<(const Value& other) const { return id < other.id; }
};

using Values = std::vector<Value>;
using Integers = std::vector<std::int64_t>;
using Attribute = std::variant<std::int64_t, double, std::string, Integers>;

/// Named constants, sorted by name. Asking for one that is missing or of another kind is an internal error.
class Attributes {
 public:
  using Entry = std::pair<std::string, Attribute>;

  Attributes() = default;
  Attributes(std::initializer_list<Entry> entries);

  void set(std::string_view name, Attribute value);
  [[nodiscard]] const Attribute* find(std::string_view name) const;
  [[nodiscard]] bool has(std::string_view name) const { return find(name) != nullptr; }

  [[nodiscard]] std::int64_t integer(std::string_view name) const;
  /// An integer that is a count, a size or a flag.
  [[nodiscard]] int count(std::string_view name) const { return static_cast<int>(integer(name)); }
  [[nodiscard]] int count_or(std::string_view name, int otherwise) const { return has(name) ? count(name) : otherwise; }
  [[nodiscard]] double real(std::string_view name) const;
  [[nodiscard]] const std::string& text(std::string_view name) const;
  [[nodiscard]] const Integers& integers(std::string_view name) const;

  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  bool operator==(const Attributes&) const = default;

 private:
  std::vector<Entry> entries_;
};

struct Op;

struct Block {
  Values arguments;
  std::vector<Op> ops;
};

struct Op {
  Opcode code{};
  Values operands;
  Values results;
  Attributes attributes;
  std::vector<Block> regions;
  SourceLine line{};

  [[nodiscard]] Value result() const { return results.at(0); }
};

/// A program that each block of a launch runs. The body's arguments are tensors and scalars; it has no `yield`.
///
/// The attributes state the schedule, and do not change the result:
///   warps            that share out the tiles
///   producer_warps   that fill the rings; with 0 the same warps do both
///   ping_pong        1 if warpgroups take turns to start their dots
///   resident_blocks  that should fit on one multiprocessor
/// Lane IR for a GPU also has `threads` and `shared_bytes`, for the launch.
struct Kernel {
  std::string name;
  Level level = Level::tile;
  Attributes attributes;
  Block body;
  std::deque<Type> types;  ///< By value. A deque, so that references outlive the making of new values.

  [[nodiscard]] const Type& type(Value value) const { return types.at(value.id); }
  [[nodiscard]] Type& type(Value value) { return types.at(value.id); }
  Value make_value(Type type);
};

/// Calls `visit` on each op in the order written, an op before those in its regions. Its mistakes name the op's line.
void walk(const Block& block, const std::function<void(const Op&)>& visit);
void walk_and_edit(Block& block, const std::function<void(Op&)>& visit);

/// Whether `holds` is true of the op or of any op inside it.
bool any_within(const Op& op, const std::function<bool(const Op&)>& holds);

/// A copy of the block that defines new values. `renamed` replaces operands, and learns each new value.
Block clone(Kernel& kernel, const Block& block, std::map<Value, Value>& renamed);

/// The op that gives each value, by id; null for arguments. Valid until the kernel changes.
std::vector<const Op*> definitions(const Kernel& kernel);

}  // namespace warpkiln::ir
