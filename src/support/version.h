// What the build knows of the library.
#pragma once

namespace warpkiln {

/// As "0.1.0".
extern const char* const version;

/// Of the library's source files. Every program and library that is built from them has the same, and so they can
/// share compiled kernels.
extern const char* const source_digest;

}  // namespace warpkiln
