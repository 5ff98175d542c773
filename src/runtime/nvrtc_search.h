#pragma once

#include <string>

namespace warpkiln::runtime {

/// The file of an NVRTC, found without loading it. One no newer than `driver_major` is preferred, since an older driver
/// cannot load a newer compiler's binaries. Throws `DeviceError` if there is none.
std::string nvrtc_path(int driver_major);

}  // namespace warpkiln::runtime
