#include "runtime/absent_gpu.h"

#include <atomic>
#include <optional>
#include <utility>

#include "runtime/cache_slot.h"
#include "runtime/device_kinds.h"
#include "support/error.h"
#include "support/parse_number.h"

namespace warpkiln::runtime {
namespace {

class AbsentExecutable final : public Executable {
 public:
  void launch(int /*blocks*/, std::span<const ir::Argument> /*arguments*/, Stream /*stream*/) const override {
    fail<InternalError>("a kernel was launched on a GPU that is not there");
  }
};

class AbsentGpu final : public Device {
 public:
  AbsentGpu(std::string_view architecture, int cores, ProgramSource programs)
      : Device({.name = std::string(architecture),
                .description = "a GPU of another machine",
                .target = &programs.target(),
                .cores = cores}),
        programs_(std::move(programs)) {}

  void with_scratch(std::size_t /*bytes*/, Stream /*stream*/, const std::function<void(void*)>& work) override {
    work(nullptr);
  }

 private:
  std::unique_ptr<const Executable> load(ir::Kernel kernel) override {
    if (programs_.obtain(std::move(kernel)).is_on_disk) return std::make_unique<AbsentExecutable>();
    fail<DeviceError>("kernels for {} are of use only in the disk cache, but {}", name(), why_unwritten());
  }

  ProgramSource programs_;
};

/// The number after `start`, if that is all there is.
std::optional<int> number_after(std::string_view start, std::string_view text) {
  return text.starts_with(start) ? parse_number<int>(text.substr(start.size())) : std::nullopt;
}

ProgramSource programs_for(std::string_view architecture) {
  std::string reason;
  try {
    if (number_after("gfx", architecture)) return hip_programs(architecture);
    if (const auto capability = architecture == "sm_90a" ? 90 : number_after("sm_", architecture)) {
      return cuda_programs(*capability / 10, *capability % 10);
    }
  } catch (const DeviceError& error) {
    reason = fmt::format(": {}", error.what());
  }
  fail<ArgumentError>("gpu must be an architecture such as sm_90a, sm_89 or gfx942, but is \"{}\"{}", architecture,
                      reason);
}

}  // namespace

Device& absent_gpu(std::string_view architecture, int cores) {
  // Each is new, since one that remembered a kernel would not put it in the cache again.
  static std::atomic<std::uint64_t> count{0};
  static auto* const gpus = new OnceTable<Device>;
  return gpus->get(Key("absent", count++),
                   [&] { return std::make_unique<AbsentGpu>(architecture, cores, programs_for(architecture)); });
}

}  // namespace warpkiln::runtime
