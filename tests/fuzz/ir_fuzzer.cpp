#include <cstddef>
#include <cstdint>

#include "fuzz/properties.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  warpkiln::fuzz::check_ir({reinterpret_cast<const char*>(data), size});
  return 0;
}
