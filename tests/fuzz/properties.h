// What must hold of any input at all: it is refused with an `ArgumentError`, or else what was read can be written and
// read again unchanged. A broken property is an `InternalError`. The fuzzers search with these, and a test replays
// their corpus.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cli/files/npy.h"
#include "cli/files/safetensors.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "support/error.h"

namespace warpkiln::fuzz {

template <typename Read>
auto unless_refused(const Read& read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const ArgumentError&) {
    return std::nullopt;
  }
}

inline void ensure_same(const files::Array& a, const files::Array& b) {
  ensure(a.dtype == b.dtype && a.shape == b.shape && a.data == b.data, "an array changed on its way through a file");
}

// Each returns whether the input was accepted.

inline bool check_npy(std::string_view input) {
  auto array = unless_refused([&] { return files::read_npy(input); });
  if (!array) array = unless_refused([&] { return files::read_npy(input, DType::bf16); });
  if (!array) return false;
  ensure_same(*array, files::read_npy(files::npy_header(*array).append(array->bytes()), array->dtype));
  return true;
}

inline bool check_safetensors(std::string_view input) {
  const auto file = unless_refused([&] { return files::Safetensors(input); });
  if (!file) return false;
  for (const std::string& name : file->names()) {
    const auto array = unless_refused([&] { return file->read(name); });
    if (!array) continue;
    const std::string written = files::safetensors_header({{name, &*array}}).append(array->bytes());
    ensure_same(*array, files::Safetensors(written).read(name));
  }
  return true;
}

inline bool check_ir(std::string_view input) {
  const auto kernel = unless_refused([&] { return ir::parse(input); });
  if (!kernel || ir::verify(*kernel)) return false;
  const std::string printed = ir::print(*kernel);
  ensure(ir::print(ir::parse(printed)) == printed, "a kernel changed on its way through text");
  return true;
}

}  // namespace warpkiln::fuzz
