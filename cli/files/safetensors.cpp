#include "cli/files/safetensors.h"

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <tuple>

#include "numeric/dtype.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::files {
namespace {

using Json = nlohmann::json;

constexpr std::size_t length_bytes = 8;

struct Format {
  std::string_view name;
  int bits;
  std::optional<DType> dtype;  ///< A file may hold the others too, as tensors that are not read.
};

constexpr std::array<Format, 22> formats{{
    {"F32", 32, DType::f32},
    {"F16", 16, DType::f16},
    {"BF16", 16, DType::bf16},
    {"F64", 64, DType::f64},
    {"F8_E4M3", 8, DType::e4m3},
    {"F8_E5M2", 8, DType::e5m2},
    {"F8_E8M0", 8, DType::e8m0},
    {"F4", 4, DType::e2m1},
    {"U8", 8, DType::u8},
    {"I32", 32, DType::i32},
    {"I64", 64, DType::i64},
    {"BOOL", 8, DType::boolean},
    {"I8", 8, {}},
    {"I16", 16, {}},
    {"U16", 16, {}},
    {"U32", 32, {}},
    {"U64", 64, {}},
    {"C64", 64, {}},
    {"F6_E2M3", 6, {}},
    {"F6_E3M2", 6, {}},
    {"F8_E4M3FNUZ", 8, {}},
    {"F8_E5M2FNUZ", 8, {}},
}};

const Format& format_named(std::string_view name) {
  for (const Format& format : formats) {
    if (format.name == name) return format;
  }
  fail<ArgumentError>("its dtype {} is unknown", printable(name));
}

/// Finds what a parsed document would hide or could not hold: a repeated key, and nesting without end.
class Screen final : public Json::json_sax_t {
 public:
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_object(std::size_t /*size*/) override { return open(); }
  bool start_array(std::size_t /*size*/) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    if (!keys_.back().insert(name).second) fail<ArgumentError>("its header repeats the name {}", printable(name));
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/, const Json::exception& /*error*/) override {
    fail<ArgumentError>("its header is not valid JSON, at byte {} of it", position);
  }

 private:
  static constexpr std::size_t depth_limit = 16;

  bool open() {
    require(keys_.size() < depth_limit, "its header must nest at most {} deep, but nests deeper", depth_limit);
    keys_.emplace_back();
    return true;
  }

  bool close() {
    keys_.pop_back();
    return true;
  }

  std::vector<std::set<std::string>> keys_;
};

Shape integers_of(const Json& entry, const char* field) {
  const auto list = entry.find(field);
  require(list != entry.end() && list->is_array(), "its {} must be a list", field);
  Shape integers;
  for (const Json& item : *list) {
    require(item.is_number_unsigned() && item.get<std::uint64_t>() <= std::numeric_limits<std::int64_t>::max(),
            "its {} must hold integers from 0 to 2^63 - 1", field);
    integers.push_back(item.get<std::int64_t>());
  }
  return integers;
}

Safetensors::Entry entry_of(const Json& entry) {
  const auto dtype = entry.find("dtype");
  require(dtype != entry.end() && dtype->is_string(), "it must have a dtype");
  const Format& format = format_named(dtype->get<std::string>());
  const Shape shape = integers_of(entry, "shape");
  const Shape offsets = integers_of(entry, "data_offsets");
  require(offsets.size() == 2, "its data_offsets must be two numbers, but are {}", offsets.size());
  const std::int64_t bytes = size_in_bytes(shape, format.bits);
  require(offsets[1] - offsets[0] == bytes, "its shape and dtype take {} bytes, but its data_offsets are [{}, {}]",
          bytes, offsets[0], offsets[1]);
  return {.dtype = std::string(format.name), .shape = shape, .begin = offsets[0], .end = offsets[1]};
}

void check_coverage(const std::map<std::string, Safetensors::Entry>& entries, std::int64_t data_bytes) {
  std::vector<std::tuple<std::int64_t, std::int64_t, std::string_view>> ranges;
  for (const auto& [name, entry] : entries) ranges.emplace_back(entry.begin, entry.end, name);
  std::sort(ranges.begin(), ranges.end());
  std::int64_t covered = 0;
  for (const auto& [begin, end, name] : ranges) {
    if (begin != covered) {
      fail<ArgumentError>("its tensors must follow one another, but {} starts at byte {} instead of {}",
                          printable(name), begin, covered);
    }
    covered = end;
  }
  require(covered == data_bytes, "it is {}: its header promises {} bytes of data, but {} follow",
          data_bytes < covered ? "cut short" : "inconsistent", covered, data_bytes);
}

}  // namespace

Safetensors::Safetensors(std::string_view file) {
  require(file.size() >= length_bytes, "it is cut short: it has only {} bytes", file.size());
  const std::uint64_t header_bytes = read_little_endian(file.substr(0, length_bytes));
  file.remove_prefix(length_bytes);
  require(header_bytes <= header_limit_bytes,
          "it is no .safetensors file, or its header of {} bytes is past the limit of 100 MB", header_bytes);
  require(header_bytes <= file.size(), "it is cut short inside its header");
  const std::string_view text = file.substr(0, header_bytes);
  data_ = file.substr(header_bytes);

  Screen screen;
  Json::sax_parse(text, &screen);
  const Json header = Json::parse(text);
  require(header.is_object(), "its header must be a JSON object, but is of type {}", header.type_name());
  for (const auto& item : header.items()) {
    if (item.key() == "__metadata__") continue;
    try {
      entries_.emplace(item.key(), entry_of(item.value()));
    } catch (const ArgumentError& error) {
      fail<ArgumentError>("tensor {}: {}", printable(item.key()), error.what());
    }
  }
  check_coverage(entries_, std::ssize(data_));
}

std::vector<std::string> Safetensors::names() const {
  std::vector<std::string> found;
  for (const auto& [name, entry] : entries_) found.push_back(name);
  return found;
}

Array Safetensors::read(const std::string& name) const {
  const auto found = entries_.find(name);
  require(found != entries_.end(), "it has no tensor named {}", printable(name));
  const Entry& entry = found->second;
  const std::optional<DType> dtype = format_named(entry.dtype).dtype;
  if (!dtype) fail<TypeError>("tensor {}: its dtype {} is not supported", printable(name), entry.dtype);
  require(entry.shape.size() <= Tensor::max_rank, "tensor {}: it must have at most {} axes, but has {}",
          printable(name), Tensor::max_rank, entry.shape.size());
  return {.dtype = *dtype, .shape = entry.shape, .data = {data_.begin() + entry.begin, data_.begin() + entry.end}};
}

std::string safetensors_header(const NamedArrays& arrays) {
  Json header = Json::object();
  std::size_t offset = 0;
  for (const auto& [name, array] : arrays) {
    const DType dtype = array->dtype;
    const auto* format =
        std::find_if(formats.begin(), formats.end(), [&](const Format& each) { return each.dtype == dtype; });
    header[name] = {
        {"dtype", format->name}, {"shape", array->shape}, {"data_offsets", {offset, offset + array->data.size()}}};
    offset += array->data.size();
  }
  std::string text = header.dump();
  text.resize(round_up(text.size(), length_bytes), ' ');
  return little_endian(text.size(), length_bytes) + text;
}

}  // namespace warpkiln::files
