// NumPy's .npy format, versions 1.0 to 3.0.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cli/files/array.h"

namespace warpkiln::files {

bool is_npy(std::string_view file);

/// The format has no name for bf16 or fp8, which are saved as raw bytes or as unsigned integers. `stated` gives their
/// type; a file that names its own must agree with it. Throws `ArgumentError` on any fault in the file.
Array read_npy(std::string_view file, std::optional<DType> stated = std::nullopt);

/// What goes before the array's bytes.
std::string npy_header(const Array& array);

}  // namespace warpkiln::files
