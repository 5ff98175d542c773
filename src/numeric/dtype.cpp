#include "numeric/dtype.h"

#include <array>
#include <cstddef>

namespace warpkiln::numeric {
namespace {

struct Format {
  std::string_view name;
  int bits;
  bool is_float;
};

// In the order of `DType`.
constexpr std::array<Format, 12> formats{{
    {"f32", 32, true},
    {"f16", 16, true},
    {"bf16", 16, true},
    {"e4m3", 8, true},
    {"e5m2", 8, true},
    {"e2m1", 4, true},
    {"e8m0", 8, true},
    {"f64", 64, true},
    {"u8", 8, false},
    {"i32", 32, false},
    {"i64", 64, false},
    {"bool", 8, false},
}};

const Format& format_of(DType type) { return formats.at(static_cast<std::size_t>(type)); }

}  // namespace

int bits(DType type) { return format_of(type).bits; }
bool is_float(DType type) { return format_of(type).is_float; }
std::string_view name(DType type) { return format_of(type).name; }

std::optional<DType> dtype_named(std::string_view name) {
  for (std::size_t index = 0; index < formats.size(); ++index) {
    if (formats[index].name == name) return static_cast<DType>(index);
  }
  return std::nullopt;
}

}  // namespace warpkiln::numeric
