// The tile language: C++ that runs once, while a `Kernel` is built, and records what each block of a launch will do.
//
//     Value sum = full(64, 64, 0);
//     for_range(0, steps, [&](const Value& step) { sum += load(x, {step * 64, 0}, 64, 64); });
//     store(y, {0, 0}, sum);
//
// A mistake throws an `ArgumentError` that starts with the file and line that made it.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <type_traits>
#include <utility>
#include <vector>

#include "warpkiln/dtype.h"

namespace warpkiln::lang {

/// Where a call was written. Leave it out, and the compiler fills it in.
class Site {
  struct Here {};  // Keeps a stray 0 from becoming a file's name.

 public:
  // NOLINTNEXTLINE(google-explicit-constructor): `std::source_location` would shut out Clang before 15.
  Site(Here /*unused*/ = {}, const char* in_file = __builtin_FILE(), int at_line = __builtin_LINE())
      : file(in_file), line(at_line) {}

  const char* file;
  int line;
};

class Recording;

/// Names a part of the kernel that is being built, and is of no use outside it.
class Handle {
 public:
  /// Whether it has been given anything to name.
  [[nodiscard]] bool defined() const { return id_ >= 0; }

 private:
  friend class Recording;
  int id_ = -1;
  std::uint32_t kernel_ = 0;
};

/// A tensor or a ring. Which one it names is settled while the kernel is built, so it cannot be assigned in the body of
/// a loop or branch.
class FixedHandle : public Handle {
 public:
  FixedHandle() = default;
  FixedHandle(const FixedHandle&) = default;
  FixedHandle& operator=(const FixedHandle& other);
  ~FixedHandle() = default;
};

// Values.

/// A scalar, or a tile of rows and columns. Assignment means what it does in C++, also inside `for_range`, `while_loop`
/// and `if_then`. It is no C++ `bool`: for `if`, `?:`, `&&` and `||`, write `if_then`, `where`, `&` and `|`.
///
/// Operands broadcast as in NumPy. A boolean becomes an integer and an integer a float, a float scalar takes a float
/// tile's type, and otherwise the wider type wins.
class Value : public Handle {
 public:
  Value();
  // NOLINTBEGIN(google-explicit-constructor): numbers are operands.
  /// An f32.
  Value(double number, Site site = {});
  /// An i32.
  Value(int number, Site site = {});
  /// A boolean, or an i64 for the types that an i32 cannot hold.
  template <std::integral Integer>
  Value(Integer number, Site site = {})
      : Value(static_cast<std::int64_t>(number),
              std::is_same_v<Integer, bool> ? DType::boolean : (sizeof number < sizeof(int) ? DType::i32 : DType::i64),
              site) {}
  // NOLINTEND(google-explicit-constructor)
  Value(const Value& other);
  Value& operator=(const Value& other);
  ~Value();

  [[nodiscard]] DType dtype(Site site = {}) const;
  [[nodiscard]] bool is_tile(Site site = {}) const;
  /// A scalar has one of each.
  [[nodiscard]] int rows(Site site = {}) const;
  [[nodiscard]] int columns(Site site = {}) const;

 private:
  friend class Recording;
  Value(std::int64_t number, DType dtype, Site site);

  Recording* recording_ = nullptr;
  int serial_ = 0;
};

/// How an operator, which can take no `Site`, learns its own. There is no need to name it.
struct Term : Value {
  Term(const Value& value, Site at = {}) : Value(value), site(at) {}  // NOLINT(google-explicit-constructor)
  template <typename Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
  Term(Number number, Site at = {}) : Value(number, at), site(at) {}  // NOLINT(google-explicit-constructor)

  Site site;
};

Value operator+(const Term& left, const Term& right);
Value operator-(const Term& left, const Term& right);
Value operator*(const Term& left, const Term& right);
/// Integers round toward zero. Divided by 0 they give 0, and leave 0.
Value operator/(const Term& left, const Term& right);
Value operator%(const Term& left, const Term& right);
Value operator&(const Term& left, const Term& right);
Value operator|(const Term& left, const Term& right);
Value operator^(const Term& left, const Term& right);
/// A count that is negative, or the type's width or more, shifts every bit out.
Value operator<<(const Term& left, const Term& right);
Value operator>>(const Term& left, const Term& right);
Value operator<(const Term& left, const Term& right);
Value operator<=(const Term& left, const Term& right);
Value operator>(const Term& left, const Term& right);
Value operator>=(const Term& left, const Term& right);
Value operator==(const Term& left, const Term& right);
Value operator!=(const Term& left, const Term& right);
Value operator-(const Term& operand);
Value operator!(const Term& operand);
Value operator~(const Term& operand);

inline Value& operator+=(Value& left, const Term& right) { return left = left + right; }
inline Value& operator-=(Value& left, const Term& right) { return left = left - right; }
inline Value& operator*=(Value& left, const Term& right) { return left = left * right; }
inline Value& operator/=(Value& left, const Term& right) { return left = left / right; }
inline Value& operator%=(Value& left, const Term& right) { return left = left % right; }
inline Value& operator&=(Value& left, const Term& right) { return left = left & right; }
inline Value& operator|=(Value& left, const Term& right) { return left = left | right; }
inline Value& operator^=(Value& left, const Term& right) { return left = left ^ right; }
inline Value& operator<<=(Value& left, const Term& right) { return left = left << right; }
inline Value& operator>>=(Value& left, const Term& right) { return left = left >> right; }

Value where(const Value& condition, const Value& if_true, const Value& if_false, Site site = {});
/// A NaN loses to a number, here and in the next two.
Value minimum(const Value& left, const Value& right, Site site = {});
Value maximum(const Value& left, const Value& right, Site site = {});
Value clamp(const Value& operand, const Value& least, const Value& most, Site site = {});
Value absolute(const Value& operand, Site site = {});
/// `left * right + addend`, rounded once. Nothing else is ever fused.
Value multiply_add(const Value& left, const Value& right, const Value& addend, Site site = {});

/// These two are the hardware's own, good to about 2^-22. The rest are built from them.
Value exp2(const Value& operand, Site site = {});
Value log2(const Value& operand, Site site = {});
Value exp(const Value& operand, Site site = {});
Value log(const Value& operand, Site site = {});
/// Exact where the root is.
Value sqrt(const Value& operand, Site site = {});
/// To about 2^-19 of the result, near 0 too.
Value tanh(const Value& operand, Site site = {});

/// To another type. If it is narrower and the value is widened again, the compiler may keep the precision.
Value convert(const Value& operand, DType dtype, Site site = {});
/// To another type, with a rounding that always happens.
Value round_to(const Value& operand, DType dtype, Site site = {});

// Tiles. Their extents are 1, 2, 4 or multiples of 8.

Value full(int rows, int columns, double number, DType dtype = DType::f32, Site site = {});
/// A column that counts 0, 1, 2 and so on.
Value row_numbers(int rows, Site site = {});
/// A row that counts likewise.
Value column_numbers(int columns, Site site = {});
Value broadcast(const Value& operand, int rows, int columns, Site site = {});
Value transpose(const Value& tile, Site site = {});

enum class Combine : std::uint8_t { add, minimum, maximum };

/// Shrinks `axis` to `extent` by combining the elements whose positions agree modulo `extent`. Stopping short of 1
/// saves the exchange between lanes, which a loop can then leave until its end. Booleans add up to a count.
Value reduce(const Value& tile, Combine combine, int axis, int extent = 1, Site site = {});

inline Value row_sums(const Value& tile, Site site = {}) { return reduce(tile, Combine::add, 1, 1, site); }
inline Value row_maxima(const Value& tile, Site site = {}) { return reduce(tile, Combine::maximum, 1, 1, site); }

/// The matrix product, summed in at least the precision of `dtype`.
Value dot(const Value& a, const Value& b, DType dtype = DType::f32, Site site = {});
/// `accumulator` plus the matrix product.
Value dot(const Value& a, const Value& b, const Value& accumulator, Site site = {});

/// An operand of `scaled_dot`, with the contraction along its rows.
struct Scaled {
  Value codes;     ///< fp8, or u8 with two e2m1 in each. With no scales: fp8, bf16 or f16.
  Value scales{};  ///< e8m0 codes in u8 or i32, one for each 32 elements of a row.
  /// A promise that the codes are e2m1 and each scale is from 114 to 140, which lets them be multiplied as fp8.
  bool folded = false;
};

/// `a` [M,K] times the transpose of `b` [N,K], in f32, plus the accumulator if there is one.
Value scaled_dot(const Scaled& a, const Scaled& b, const Value& accumulator = {}, Site site = {});

/// Asks that the dots which use the tile read it from registers.
Value in_registers(const Value& tile, Site site = {});

// The launch.

/// An argument of the kernel in global memory. A kernel may read it or write it, but not both.
class GlobalTensor : public FixedHandle {
 public:
  /// An i32.
  [[nodiscard]] Value size(int axis, Site site = {}) const;
  [[nodiscard]] DType dtype(Site site = {}) const;
};

/// In a tensor's shape, a length that is known only at launch.
inline constexpr int any_size = -1;

/// Each of these two declares the kernel's next argument. A scalar is an i32, an i64, an f32 or a boolean.
GlobalTensor tensor_argument(DType dtype, std::vector<int> shape, Site site = {});
Value scalar_argument(DType dtype, Site site = {});

Value block_index(Site site = {});
Value block_count(Site site = {});

// Memory.

/// Slots in shared memory through which loads run ahead of their use. Its position carries across loops.
class Ring : public FixedHandle {};

/// Outside every loop and branch.
Ring ring(int depth, Site site = {});

/// An i32 scalar for each axis.
using Coordinates = std::vector<Value>;
/// From a row's coordinates, on every axis but the last, to those at which it really lies. It may only compute with
/// scalars, and gather them.
using RowFinder = std::function<Coordinates(const Coordinates& row)>;

/// Where a tile starts. It spans the tensor's last two axes, unless `find_row` sends its rows elsewhere.
struct Place {
  Place(std::initializer_list<Value> start) : start(start) {}
  Place(Coordinates start, RowFinder find_row = {})  // NOLINT(google-explicit-constructor): most places are just that.
      : start(std::move(start)), find_row(std::move(find_row)) {}

  Coordinates start;
  RowFinder find_row;
};

/// What lies outside the tensor is 0.
Value load(const GlobalTensor& tensor, const Place& at, int rows, int columns, Ring through = {}, Site site = {});

/// The elements at these i32 indices, one for each axis, which broadcast together. What lies outside the tensor is 0.
Value gather(const GlobalTensor& tensor, std::vector<Value> indices, Site site = {});

enum class Route : std::uint8_t {
  direct,
  staged,  ///< By way of shared memory, if that lets the copy engine do the rest. No coordinate may be negative.
};

/// Converts the tile to the tensor's type. What lies outside the tensor is dropped. Stores are in no order,
/// so a launch may store to an element only once.
void store(const GlobalTensor& tensor, const Place& at, const Value& tile, Route route = Route::direct, Site site = {});

// Loops and branches. Each body runs once, while the kernel is built. A `Value` from outside that the body assigns is
// carried from trip to trip and out of the body, and must keep its type and shape.

using Body = std::function<void()>;

void for_range(const Value& begin, const Value& end, const std::function<void(const Value& index)>& body,
               Site site = {});
void while_loop(const std::function<Value()>& condition, const Body& body, Site site = {});
/// The condition is a scalar. For a choice in each element, see `where`.
void if_then(const Value& condition, const Body& then, const Body& otherwise = {}, Site site = {});

/// Who does the work of a block. With the tiles' extents and the rings' depths, it is a kernel's schedule. It changes
/// the result only by rounding, and a target ignores what it has no use for.
struct Team {
  int warps = 4;            ///< That share out the rows of each tile.
  int producer_warps = 0;   ///< That do nothing but fill the rings: 0, or a warpgroup of 4.
  bool ping_pong = false;   ///< Warpgroups take turns to start their dots.
  int resident_blocks = 1;  ///< That should fit on one multiprocessor.
};

}  // namespace warpkiln::lang
