// Compiling alone, with no device and no cache.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ir/ir.h"
#include "target/target.h"

namespace warpkiln::runtime {

struct Binary {
  std::string bytes;  ///< A cubin, an AMD code object, or a shared library.
  std::string log;    ///< What the compiler said. For a GPU, that includes its registers and spills.
};

/// Why `compile` cannot work for this target here; empty if it can.
std::string missing_compiler(const target::Target& target);

/// `architecture` is a GPU's own, such as "sm_89", and by default the target's name. Throws `DeviceError`, with the
/// log, if the compiler is missing or fails.
Binary compile(const std::string& source, const target::Target& target, std::string_view architecture = {});

/// The instructions that `compile` makes of HIP source, as text.
std::string amd_assembly(const std::string& source, const target::Target& target);

/// Lowers a kernel of any level, emits it and compiles it.
Binary compile(ir::Kernel kernel, const target::Target& target, std::string_view architecture = {});

/// What this process's devices did for the kernels that they did not yet hold.
struct Statistics {
  std::int64_t compiles = 0;       ///< Built from Tile IR.
  std::int64_t disk_hits = 0;      ///< Read from the disk cache.
  std::int64_t failed_writes = 0;  ///< Compiled, but not put in the disk cache.
};

Statistics statistics();

}  // namespace warpkiln::runtime
