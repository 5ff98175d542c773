#include "cli/files/npy.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "api/strided_copy.h"
#include "numeric/dtype.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::files {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

/// A `descr` without its byte order.
constexpr std::array<std::pair<std::string_view, DType>, 8> named_types{{
    {"f8", DType::f64},
    {"f4", DType::f32},
    {"f2", DType::f16},
    {"f1", DType::e5m2},
    {"u1", DType::u8},
    {"i4", DType::i32},
    {"i8", DType::i64},
    {"b1", DType::boolean},
}};

struct Header {
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
};

/// Reads the one kind of Python literal that a header is: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    Header header;
    expect("{");
    list("}", [&] {
      const std::string_view key = string();
      expect(":");
      if (key == "descr" && !header.descr) {
        require(!accept("["), "its elements must be numbers, but are records");
        header.descr = string();
      } else if (key == "fortran_order" && !header.fortran_order) {
        header.fortran_order = accept("True");
        if (!*header.fortran_order) expect("False");
      } else if (key == "shape" && !header.shape) {
        header.shape = shape();
      } else {
        fail<ArgumentError>("its header has the unknown or repeated key {}", printable(key));
      }
    });
    skip_space();
    if (!rest_.empty()) complain("its end");
    require(header.descr && header.fortran_order && header.shape,
            "its header must have descr, fortran_order and shape, but lacks one");
    return header;
  }

 private:
  [[noreturn]] void complain(std::string_view expected) const {
    fail<ArgumentError>("its header should have {} at {}", expected, printable(rest_));
  }

  void skip_space() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool accept(std::string_view word) {
    skip_space();
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  void expect(std::string_view word) {
    if (!accept(word)) complain(printable(word));
  }

  /// Items with commas between them, and perhaps one after the last.
  template <typename Item>
  void list(std::string_view close, const Item& item) {
    while (!accept(close)) {
      item();
      if (!accept(",")) return expect(close);
    }
  }

  std::string_view string() {
    const char quote = accept("\"") ? '"' : '\'';
    if (quote == '\'') expect("'");
    const std::size_t end = rest_.find(quote);
    if (end == std::string_view::npos) complain("a closed string");
    return std::exchange(rest_, rest_.substr(end + 1)).substr(0, end);
  }

  Shape shape() {
    Shape lengths;
    expect("(");
    list(")", [&] {
      require(lengths.size() < Tensor::max_rank, "it must have at most {} axes, but has more", Tensor::max_rank);
      std::int64_t length = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), length);
      if (error != std::errc() || length < 0) complain("a length from 0 to 2^63 - 1");
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // Python 2 wrote long integers so.
      lengths.push_back(length);
    });
    return lengths;
  }

  std::string_view rest_;
};

DType dtype_of(std::string_view descr, std::optional<DType> stated) {
  const std::string_view kind = descr.find_first_of("<>|=") == 0 ? descr.substr(1) : descr;
  const auto is_raw = [&](char letter) { return kind == fmt::format("{}{}", letter, numeric::bytes(*stated)); };
  const bool has_no_name = stated == DType::bf16 || stated == DType::e4m3 || stated == DType::e8m0;
  if (has_no_name && (is_raw('V') || is_raw('u'))) return *stated;

  for (const auto& [name, dtype] : named_types) {
    if (name != kind) continue;
    if (!stated || stated == dtype) return dtype;
    fail<TypeError>("its elements are {}, but --dtype says {}", numeric::name(dtype), numeric::name(*stated));
  }
  if (kind == "V2" || kind == "u2") {
    fail<TypeError>("its type {} names no float; if its elements are bf16, say so with --dtype bf16", printable(descr));
  }
  fail<TypeError>("its type {} is not supported", printable(descr));
}

/// Takes the header off the front of `file`.
std::string_view take_header(std::string_view& file) {
  require(is_npy(file), "it is not an .npy file: it does not start with \\x93NUMPY");
  const auto take = [&](std::uint64_t bytes) {
    require(bytes <= file.size(), "it is cut short inside its header");
    return std::exchange(file, file.substr(bytes)).substr(0, bytes);
  };
  take(magic.size());
  const std::uint64_t major = read_little_endian(take(1));
  const std::uint64_t minor = read_little_endian(take(1));
  require(major >= 1 && major <= 3 && minor == 0, "its version must be 1.0, 2.0 or 3.0, but is {}.{}", major, minor);
  const std::uint64_t bytes = read_little_endian(take(major == 1 ? 2 : 4));
  require(bytes <= header_limit_bytes, "its header must be at most 100 MB, but is {} bytes", bytes);
  return take(bytes);
}

/// Fortran's order is the row-major order of the transpose.
Tensor fortran_view(const Array& array, const char* data) {
  Tensor view = Tensor::dense(data, array.dtype, Shape(array.shape.rbegin(), array.shape.rend()));
  std::reverse(view.shape.begin(), view.shape.begin() + view.rank);
  std::reverse(view.strides.begin(), view.strides.begin() + view.rank);
  return view;
}

}  // namespace

bool is_npy(std::string_view file) { return file.starts_with(magic); }

Array read_npy(std::string_view file, std::optional<DType> stated) {
  const Header header = HeaderParser(take_header(file)).parse();
  const DType dtype = dtype_of(*header.descr, stated);
  const std::int64_t bytes = size_in_bytes(*header.shape, numeric::bits(dtype));
  require(std::ssize(file) == bytes, "it is {}: its header promises {} bytes of data, but {} follow",
          std::ssize(file) < bytes ? "cut short" : "inconsistent", bytes, file.size());

  Array array = Array::zeros(dtype, *header.shape);
  if (*header.fortran_order) {
    api::copy_elements(fortran_view(array, file.data()), array.tensor());
  } else {
    std::copy(file.begin(), file.end(), array.data.begin());
  }
  if (header.descr->starts_with('>')) {
    const int width = numeric::bytes(dtype);
    for (auto element = array.data.begin(); element != array.data.end(); element += width) {
      std::reverse(element, element + width);
    }
  }
  return array;
}

std::string npy_header(const Array& array) {
  std::string kind = fmt::format("V{}", numeric::bytes(array.dtype));
  for (const auto& [name, dtype] : named_types) {
    if (dtype == array.dtype) kind = name;
  }
  std::string text = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}", kind,
                                 fmt::join(array.shape, ", "), array.shape.size() == 1 ? "," : "");
  // The data starts at a multiple of 64 bytes, after a newline.
  const std::size_t preamble_bytes = magic.size() + 4;
  text.resize(round_up(preamble_bytes + text.size() + 1, 64) - preamble_bytes, ' ');
  text.back() = '\n';
  return std::string(magic) + little_endian(1, 2) + little_endian(text.size(), 2) + text;
}

}  // namespace warpkiln::files
