#pragma once

#include <string_view>

#include "runtime/device.h"

namespace warpkiln::runtime {

/// A GPU of another machine, as the understudy of a rehearsal. It chooses and compiles the kernels that the real one
/// would, and only puts them in the disk cache. Tensors anywhere are within its reach, since it touches none.
///
/// `architecture` is as "sm_89" or "gfx942". The device lasts as long as the process.
Device& absent_gpu(std::string_view architecture, int cores);

}  // namespace warpkiln::runtime
