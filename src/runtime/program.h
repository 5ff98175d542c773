#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "ir/ir.h"
#include "runtime/cache_slot.h"
#include "runtime/compiler.h"
#include "runtime/signature.h"
#include "target/target.h"

namespace warpkiln::runtime {

struct Program {
  Signature signature;
  std::string binary;
  bool is_on_disk = false;
};

/// Where the programs for one architecture come from: the disk cache, and else a compiler. With a compiler, only its
/// own work counts as cached, so that an upgrade takes effect. Without one, any compiler's does.
class ProgramSource {
 public:
  /// `architecture` covers all that a binary asks of the hardware. `find_compiler` throws `DeviceError` if there is
  /// none.
  ProgramSource(const target::Target& target, std::string architecture,
                const std::function<std::unique_ptr<Compiler>()>& find_compiler);

  [[nodiscard]] const target::Target& target() const { return *target_; }
  /// Why there is no compiler. Empty if there is one.
  [[nodiscard]] const std::string& missing_compiler() const { return missing_compiler_; }
  /// Whether there is neither a compiler nor anything cached for the target.
  [[nodiscard]] bool is_barren() const;
  /// What a device should tell its user: nothing if there is a compiler. Throws `DeviceError` if the source is barren.
  [[nodiscard]] std::string caveat() const;

  [[nodiscard]] std::optional<Program> cached(const ir::Kernel& kernel) const { return cached_in(slot_of(kernel)); }
  /// What is not cached is lowered, emitted, compiled and put in the cache. Throws `DeviceError` if it cannot be had.
  [[nodiscard]] Program obtain(ir::Kernel kernel) const;

 private:
  [[nodiscard]] CacheSlot slot_of(const ir::Kernel& kernel) const;
  [[nodiscard]] std::optional<Program> cached_in(const CacheSlot& slot) const;

  const target::Target* target_;
  std::string architecture_;
  std::unique_ptr<Compiler> compiler_;
  std::string missing_compiler_;
};

/// Throws `DeviceError` if the user has asked that no compiler be used.
void check_compilers_are_allowed();

/// For the devices that run IR, and so obtain no program.
void count_compile();

}  // namespace warpkiln::runtime
