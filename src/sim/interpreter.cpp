#include "sim/interpreter.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "sim/elementwise.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::sim {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Value;

/// A scalar, a `local` buffer, or a tile row by row.
using Elements = std::vector<Element>;

void check_alignment(const ir::Type& type, const ir::TensorArgument& tensor, int position) {
  const int rank = length(type.shape);
  const auto sizes = std::span(tensor.sizes).first(rank);
  if (type.alignment == 0 || rank == 0 || std::count(sizes.begin(), sizes.end(), 0) > 0) return;
  const std::uintptr_t alignment_bytes = type.alignment * numeric::bits(type.element) / 8;
  bool kept = std::bit_cast<std::uintptr_t>(tensor.data) % std::max<std::uintptr_t>(alignment_bytes, 1) == 0 &&
              sizes.back() % type.alignment == 0 && (sizes.back() == 1 || tensor.strides[rank - 1] == 1);
  for (int axis = 0; axis < rank - 1; ++axis) {
    kept = kept && (sizes[axis] == 1 || tensor.strides[axis] % type.alignment == 0);
  }
  require(kept, "argument {} must have contiguous rows with an alignment of {} elements, but does not", position,
          type.alignment);
}

void check_tensor(const ir::Type& type, const ir::TensorArgument& tensor, int position) {
  const auto sizes = std::span(tensor.sizes).first(type.shape.size());
  const bool empty = std::count(sizes.begin(), sizes.end(), 0) > 0;
  for (int axis = 0; axis < length(sizes); ++axis) {
    require(empty || type.shape[axis] == ir::any_size || type.shape[axis] == sizes[axis],
            "axis {} of argument {} must have size {}, but has {}", axis, position, type.shape[axis], sizes[axis]);
  }
  check_alignment(type, tensor, position);
}

/// Whether `index` lies between the tensor's lowest and highest elements.
bool spans(const ir::TensorArgument& tensor, int rank, std::int64_t index) {
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
  for (int axis = 0; axis < rank; ++axis) {
    if (tensor.sizes[axis] == 0) return false;
    const std::int64_t reach = (tensor.sizes[axis] - 1) * tensor.strides[axis];
    (reach < 0 ? lowest : highest) += reach;
  }
  return lowest <= index && index <= highest;
}

class Interpreter {
 public:
  Interpreter(const ir::Kernel& kernel, int blocks, std::span<const ir::Argument> arguments)
      : kernel_(kernel), blocks_(blocks), values_(kernel.types.size()), tensors_(kernel.types.size()) {
    require(kernel.level == ir::Level::tile, "the interpreter runs only Tile IR");
    require(arguments.size() == kernel.body.arguments.size(), "{} takes {} arguments, but got {}", kernel.name,
            kernel.body.arguments.size(), arguments.size());
    for (int position = 0; position < length(arguments); ++position) bind(position, arguments[position]);
  }

  void run_block(int block) {
    block_ = block;
    for (const Op& op : kernel_.body.ops) run(op);
  }

 private:
  void bind(int position, const ir::Argument& argument) {
    const Value value = kernel_.body.arguments[position];
    const auto* tensor = std::get_if<ir::TensorArgument>(&argument);
    require((type(value).kind == ir::Kind::tensor) == (tensor != nullptr), "argument {} must be a {}", position,
            tensor != nullptr ? "number" : "tensor");
    if (tensor != nullptr) {
      check_tensor(type(value), *tensor, position);
      tensors_[value.id] = tensor;
    } else if (const auto* real = std::get_if<double>(&argument)) {
      at(value) = {from_real(*real, type(value).element)};
    } else {
      set_integer(value, std::get<std::int64_t>(argument));
    }
  }

  [[nodiscard]] const ir::Type& type(Value value) const { return kernel_.type(value); }
  Elements& at(Value value) { return values_[value.id]; }
  std::int64_t integer(Value value) { return to_integer(at(value).at(0), type(value).element); }
  void set_integer(Value value, std::int64_t number) { at(value) = {from_integer(number, type(value).element)}; }

  /// Sets a tile from `element(row, column)`.
  template <typename Function>
  void set_tile(Value value, const Function& element) {
    const ir::Shape& shape = type(value).shape;
    Elements& elements = at(value);
    elements.clear();
    for (int row = 0; row < shape[0]; ++row) {
      for (int column = 0; column < shape[1]; ++column) elements.push_back(element(row, column));
    }
  }

  std::vector<Elements> contents_of(std::span<const Value> values) {
    std::vector<Elements> contents;
    for (const Value value : values) contents.push_back(at(value));
    return contents;
  }

  void assign(std::span<const Value> values, std::vector<Elements> contents) {
    for (int index = 0; index < length(values); ++index) at(values[index]) = std::move(contents[index]);
  }

  /// Returns what the region yields.
  std::vector<Elements> run_region(const ir::Block& region) {
    for (const Op& op : region.ops) run(op);
    return contents_of(region.ops.back().operands);
  }

  void run(const Op& op) {
    if (ir::is_elementwise(op.code)) return elementwise(op);
    switch (op.code) {
      case Opcode::constant: return constant(op);
      case Opcode::block_index: return set_integer(op.result(), block_);
      case Opcode::block_count: return set_integer(op.result(), blocks_);
      case Opcode::size: return set_integer(op.result(), tensor(op).sizes.at(op.attributes.count("axis")));
      case Opcode::stride: return set_integer(op.result(), tensor(op).strides.at(op.attributes.count("axis")));
      case Opcode::for_range: return for_range(op);
      case Opcode::while_loop: return while_loop(op);
      case Opcode::if_else:
      case Opcode::if_any: return branch(op);
      case Opcode::once: return assign(op.results, run_region(op.regions[0]));
      case Opcode::yield:
      case Opcode::sync:
      case Opcode::prefetch:
      case Opcode::ring: return;
      case Opcode::local: return at(op.result()).assign(type(op.result()).count(), 0);
      case Opcode::read:
      case Opcode::write:
      case Opcode::atomic_add:
      case Opcode::atomic_maximum: return type(op.operands[1]).is_tile() ? scatter(op) : access(op);
      case Opcode::iota: return iota(op);
      case Opcode::broadcast: return broadcast(op);
      case Opcode::reduce: return reduce(op);
      case Opcode::transpose: return transpose(op);
      case Opcode::dot: return dot(op);
      case Opcode::scaled_dot: return scaled_dot(op);
      case Opcode::unpack: return unpack(op);
      case Opcode::load: return load(op);
      case Opcode::gather: return gather(op);
      case Opcode::in_registers: return assign(op.results, contents_of(op.operands));
      case Opcode::shelve: shelf_ = contents_of(op.operands); return;
      case Opcode::unshelve: return unshelve(op);
      case Opcode::store: return store(op);
      default: fail<InternalError>("`{}` is not an op of Tile IR", ir::info(op.code).name);
    }
  }

  void constant(const Op& op) {
    at(op.result()).resize(type(op.result()).count());
    evaluate_constant(op, type(op.result()).element, at(op.result()));
  }

  void elementwise(const Op& op) {
    std::vector<const Element*> operands;
    for (const Value operand : op.operands) operands.push_back(at(operand).data());
    at(op.result()).resize(type(op.result()).count());
    evaluate_elementwise(op.code, type(op.operands.back()).element, type(op.result()).element, operands,
                         at(op.result()));
  }

  void for_range(const Op& op) {
    const ir::Block& body = op.regions[0];
    std::vector<Elements> carried = contents_of(std::span(op.operands).subspan(2));
    const std::int64_t end = integer(op.operands[1]);
    for (std::int64_t index = integer(op.operands[0]); index < end; ++index) {
      set_integer(body.arguments[0], index);
      assign(std::span(body.arguments).subspan(1), std::move(carried));
      carried = run_region(body);
    }
    assign(op.results, std::move(carried));
  }

  void while_loop(const Op& op) {
    std::vector<Elements> state = contents_of(op.operands);
    for (;;) {
      const bool goes_on = state.front().at(0) != 0;
      state.erase(state.begin());
      if (!goes_on) break;
      assign(op.regions[0].arguments, std::move(state));
      state = run_region(op.regions[0]);
    }
    assign(op.results, std::move(state));
  }

  void branch(const Op& op) {
    const Elements& condition = at(op.operands[0]);
    const bool any = std::any_of(condition.begin(), condition.end(), [](Element element) { return element != 0; });
    assign(op.results, run_region(op.regions[any ? 0 : 1]));
  }

  [[nodiscard]] const ir::TensorArgument& tensor(const Op& op) const { return *tensors_[op.operands[0].id]; }

  void access(const Op& op) {
    const Value memory = op.operands[0];
    const DType element = type(memory).element;
    const std::int64_t index = integer(op.operands[1]);
    const bool global = type(memory).kind == ir::Kind::tensor;
    const bool inside =
        global ? spans(tensor(op), length(type(memory).shape), index) : 0 <= index && index < length(at(memory));
    require(inside, "`{}` in block {} of {} has index {}, which is out of bounds", ir::info(op.code).name, block_,
            kernel_.name, index);

    const Element old = global ? read_element(tensor(op).data, index, element) : at(memory)[index];
    if (!op.results.empty()) at(op.result()) = {old};
    if (op.code == Opcode::read) return;

    Element fresh = at(op.operands[2]).at(0);
    if (op.code != Opcode::write) {
      const std::array<const Element*, 2> operands{&old, &fresh};
      evaluate_elementwise(op.code == Opcode::atomic_add ? Opcode::add : Opcode::maximum, element, element, operands,
                           {&fresh, 1});
    }
    if (global) {
      write_element(tensor(op).data, index, element, fresh);
    } else {
      at(memory)[index] = fresh;
    }
  }

  void scatter(const Op& op) {
    const bool adds = op.code == Opcode::atomic_add;
    for (int place = 0; place < length(at(op.operands[1])); ++place) {
      const std::int64_t index = to_integer(at(op.operands[1])[place], DType::i32);
      const std::int64_t value = to_integer(at(op.operands[2])[place], DType::i32);
      if (value == 0) continue;
      if (type(op.operands[0]).kind == ir::Kind::buffer) {
        auto& local = at(op.operands[0]);
        require(0 <= index && index < length(local), "`{}` in block {} of {} has index {}, which is out of bounds",
                ir::info(op.code).name, block_, kernel_.name, index);
        local[index] = from_integer(std::max(to_integer(local[index], DType::i32), value), DType::i32);
        continue;
      }
      const int rank = length(type(op.operands[0]).shape);
      require(spans(tensor(op), rank, index) && spans(tensor(op), rank, adds ? index + 1 : index),
              "`{}` in block {} of {} has index {}, which is out of bounds", ir::info(op.code).name, block_,
              kernel_.name, index);
      const auto word = [&](int which) {
        return to_integer(read_element(tensor(op).data, index + which, DType::i32), DType::i32);
      };
      const auto set_word = [&](int which, std::int64_t number) {
        write_element(tensor(op).data, index + which, DType::i32, from_integer(number, DType::i32));
      };
      const std::int64_t low = adds ? (word(0) & 0xffffffff) + value : std::max(word(0), value);
      set_word(0, low);
      if (adds) set_word(1, word(1) + (low >> 32));
    }
  }

  void iota(const Op& op) {
    const bool rows = op.attributes.count("axis") == 0;
    set_tile(op.result(), [&](int row, int column) { return static_cast<Element>(rows ? row : column); });
  }

  void broadcast(const Op& op) {
    const Elements& source = at(op.operands[0]);
    const ir::Shape shape = type(op.operands[0]).is_scalar() ? ir::Shape{1, 1} : type(op.operands[0]).shape;
    set_tile(op.result(), [&](int row, int column) { return source[row % shape[0] * shape[1] + column % shape[1]]; });
  }

  void transpose(const Op& op) {
    const Elements& source = at(op.operands[0]);
    const int columns = type(op.operands[0]).shape[1];
    set_tile(op.result(), [&](int row, int column) { return source[column * columns + row]; });
  }

  void reduce(const Op& op) {
    const Opcode combine = ir::opcode_named(op.attributes.text("combine")).value_or(Opcode::add);
    const ir::Type& from = type(op.operands[0]);
    const ir::Type& to = type(op.result());
    const Elements& source = at(op.operands[0]);
    Elements& result = at(op.result());
    result.resize(to.count());
    for (int row = 0; row < from.shape[0]; ++row) {
      const std::span<Element> total = std::span(result).subspan(row % to.shape[0] * to.shape[1], to.shape[1]);
      for (int column = 0; column < from.shape[1]; column += to.shape[1]) {
        const Element* part = &source[row * from.shape[1] + column];
        if (row < to.shape[0] && column == 0) {
          std::copy_n(part, total.size(), total.begin());
        } else {
          const std::array<const Element*, 2> operands{total.data(), part};
          evaluate_elementwise(combine, to.element, to.element, operands, total);
        }
      }
    }
  }

  std::vector<float> floats(Value value) {
    std::vector<float> numbers;
    for (const Element element : at(value))
      numbers.push_back(static_cast<float>(to_real(element, type(value).element)));
    return numbers;
  }

  void dot(const Op& op) {
    const ir::Type& result = type(op.result());
    const int columns = result.shape[1];
    const int depth = type(op.operands[0]).shape[1];
    const std::vector<float> a = floats(op.operands[0]);
    const std::vector<float> b = floats(op.operands[1]);
    std::vector<float> sums = op.operands.size() > 2 ? floats(op.operands[2]) : std::vector<float>(result.count());
    for (int row = 0; row < result.shape[0]; ++row) {
      for (int step = 0; step < depth; ++step) {
        const float factor = a[row * depth + step];
        for (int column = 0; column < columns; ++column) {
          sums[row * columns + column] += factor * b[step * columns + column];
        }
      }
    }
    set_tile(op.result(), [&](int row, int column) { return from_real(sums[row * columns + column], result.element); });
  }

  std::vector<float> scaled_floats(const Op& op, Value codes, Value scales) {
    std::vector<float> numbers;
    for (const Element element : at(codes)) {
      if (type(codes).element != DType::u8) {
        numbers.push_back(static_cast<float>(to_real(element, type(codes).element)));
        continue;
      }
      for (const Element code : {element & 15, element >> 4})
        numbers.push_back(static_cast<float>(to_real(code, DType::e2m1)));
    }
    const bool folded = op.attributes.has("folded");
    for (int index = 0; index < length(numbers); ++index) {
      const std::int64_t scale = to_integer(at(scales)[index / ir::scale_block], type(scales).element);
      require(scale >= (folded ? ir::least_folded_scale : 0) && scale <= (folded ? ir::greatest_folded_scale : 255),
              "`{}` in block {} of {} has the scale {}, which is out of range", ir::info(op.code).name, block_,
              kernel_.name, scale);
      numbers[index] *= static_cast<float>(to_real(scale, DType::e8m0));
    }
    return numbers;
  }

  void unpack(const Op& op) {
    const std::vector<float> numbers = scaled_floats(op, op.operands[0], op.operands[1]);
    const ir::Type& result = type(op.result());
    set_tile(op.result(),
             [&](int row, int column) { return from_real(numbers[row * result.shape[1] + column], result.element); });
  }

  void scaled_dot(const Op& op) {
    int next = 2;
    const auto factor = [&](Value codes, const char* flag) {
      return op.attributes.count(flag) != 0 ? scaled_floats(op, codes, op.operands[next++]) : floats(codes);
    };
    const std::vector<float> a = factor(op.operands[0], "a_scaled");
    const std::vector<float> b = factor(op.operands[1], "b_scaled");
    const ir::Shape& shape = type(op.result()).shape;
    const int depth = length(a) / shape[0];
    const std::vector<float> initial = next < length(op.operands) ? floats(op.operands[next]) : std::vector<float>();
    set_tile(op.result(), [&](int row, int column) {
      float sum = initial.empty() ? 0 : initial[row * shape[1] + column];
      for (int step = 0; step < depth; ++step) sum += a[row * depth + step] * b[column * depth + step];
      return from_real(sum, DType::f32);
    });
  }

  /// The part of a tensor that a `load` or `store` names.
  struct Window {
    const ir::TensorArgument& tensor;
    std::vector<std::vector<std::int64_t>> starts;  ///< Of each row.

    /// Nothing if the element lies outside the tensor.
    [[nodiscard]] std::optional<std::int64_t> index(int row, int column) const {
      const int rank = length(starts[row]);
      std::int64_t sum = 0;
      for (int axis = 0; axis < rank; ++axis) {
        const std::int64_t position = starts[row][axis] + (axis == rank - 1 ? column : 0);
        if (position < 0 || position >= tensor.sizes[axis]) return std::nullopt;
        sum += position * tensor.strides[axis];
      }
      return sum;
    }
  };

  void find_row(const ir::Block& finder, std::vector<std::int64_t>& start) {
    for (int axis = 0; axis < length(finder.arguments); ++axis) set_integer(finder.arguments[axis], start[axis]);
    run_region(finder);
    for (int axis = 0; axis < length(finder.arguments); ++axis) start[axis] = integer(finder.ops.back().operands[axis]);
  }

  Window window(const Op& op, Value tile) {
    const ir::Type& whole = type(op.operands[0]);
    std::vector<std::int64_t> start;
    for (int axis = 0; axis < length(whole.shape); ++axis) start.push_back(integer(op.operands[1 + axis]));
    require(whole.alignment == 0 || start.back() % whole.alignment == 0,
            "`{}` in block {} of {} starts at column {}, which breaks the tensor's alignment of {} elements",
            ir::info(op.code).name, block_, kernel_.name, start.back(), whole.alignment);
    Window found{tensor(op), {}};
    for (int row = 0; row < type(tile).shape[0]; ++row, ++start[start.size() - 2]) {
      found.starts.push_back(start);
      if (!op.regions.empty()) find_row(op.regions[0], found.starts.back());
    }
    return found;
  }

  void load(const Op& op) {
    const Window from = window(op, op.result());
    const DType element = type(op.result()).element;
    set_tile(op.result(), [&](int row, int column) {
      const std::optional<std::int64_t> index = from.index(row, column);
      return index ? read_element(from.tensor.data, *index, element) : Element{0};
    });
  }

  void gather(const Op& op) {
    const ir::TensorArgument& from = tensor(op);
    Elements& result = at(op.result());
    result.assign(type(op.result()).count(), 0);
    for (int place = 0; place < length(result); ++place) {
      std::int64_t index = 0;
      bool inside = true;
      for (int axis = 0; inside && axis + 1 < length(op.operands); ++axis) {
        const std::int64_t position = to_integer(at(op.operands[1 + axis])[place], DType::i32);
        inside = position >= 0 && position < from.sizes[axis];
        if (inside) index += position * from.strides[axis];
      }
      if (inside) result[place] = read_element(from.data, index, type(op.result()).element);
    }
  }

  void unshelve(const Op& op) {
    require(!shelf_.empty() && std::cmp_equal(shelf_[0].size(), type(op.result()).count()),
            "the shelf holds no tile of that shape");
    assign(op.results, shelf_);
  }

  void store(const Op& op) {
    for (std::size_t at = 1; op.attributes.count_or("staged", 0) != 0 && at + 1 < op.operands.size(); ++at) {
      require(integer(op.operands[at]) >= 0, "a staged store cannot start at coordinate {}", integer(op.operands[at]));
    }
    const Window to = window(op, op.operands.back());
    const ir::Type& tile = type(op.operands.back());
    const Elements& source = at(op.operands.back());
    for (int row = 0; row < tile.shape[0]; ++row) {
      for (int column = 0; column < tile.shape[1]; ++column) {
        const std::optional<std::int64_t> index = to.index(row, column);
        if (!index) continue;
        const Element element = source[row * tile.shape[1] + column];
        if (op.attributes.has("adds")) {
          static_cast<float*>(to.tensor.data)[*index] += static_cast<float>(to_real(element, tile.element));
        } else {
          write_element(to.tensor.data, *index, tile.element, element);
        }
      }
    }
  }

  const ir::Kernel& kernel_;
  int blocks_;
  int block_ = 0;
  std::vector<Elements> values_;
  std::vector<Elements> shelf_;
  std::vector<const ir::TensorArgument*> tensors_;
};

}  // namespace

void interpret(const ir::Kernel& kernel, int blocks, std::span<const ir::Argument> arguments) {
  Interpreter interpreter(kernel, blocks, arguments);
  for (int block = 0; block < blocks; ++block) interpreter.run_block(block);
}

}  // namespace warpkiln::sim
