#pragma once

#include <string>

#include "support/shared_library.h"

namespace warpkiln::runtime {

/// What the compiler takes "native" to mean here: machines may share a cache.
std::string processor_identity();

/// Loads what the host compiler made. It runs from a private copy, so nothing that befalls the cache can harm it.
SharedLibrary load_host_binary(const std::string& binary);

}  // namespace warpkiln::runtime
