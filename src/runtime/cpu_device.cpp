#include <fmt/core.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <vector>

#include "runtime/device_kinds.h"
#include "runtime/host_compiler.h"
#include "runtime/program.h"
#include "runtime/thread_pool.h"
#include "sim/interpreter.h"
#include "support/integers.h"

namespace warpkiln::runtime {
namespace {

/// Each thread keeps the most that it has needed.
void* private_memory(int bytes) {
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };
  thread_local std::vector<Line> lines;
  const std::size_t wanted = divide_up<std::size_t>(bytes, sizeof(Line));
  if (lines.size() < wanted) lines.assign(wanted, {});
  return lines.data();
}

class CompiledExecutable final : public Executable {
 public:
  CompiledExecutable(const Program& program, const std::string& name, int threads)
      : signature_(program.signature), threads_(threads) {
    load_host_binary(program.binary).bind(entry_, name.c_str());
  }

  void launch(int blocks, std::span<const ir::Argument> arguments, Stream /*stream*/) const override {
    PackedArguments packed(signature_, arguments);
    const auto run = [&](int block) {
      entry_(packed.pointers(), block, blocks, private_memory(signature_.private_bytes));
    };
    parallel_for(blocks, threads_, std::cref(run));  // A reference fits in a std::function without an allocation.
  }

 private:
  Signature signature_;
  int threads_;
  void (*entry_)(const void* const* arguments, int block_index, int block_count, void* memory) = nullptr;
};

class InterpretedExecutable final : public Executable {
 public:
  explicit InterpretedExecutable(ir::Kernel kernel) : kernel_(std::move(kernel)) {}

  void launch(int blocks, std::span<const ir::Argument> arguments, Stream /*stream*/) const override {
    sim::interpret(kernel_, blocks, arguments);
  }

 private:
  ir::Kernel kernel_;
};

class CpuDevice final : public Device {
 public:
  CpuDevice(Properties properties, ProgramSource programs)
      : Device(std::move(properties)), programs_(std::move(programs)) {}

 private:
  std::unique_ptr<const Executable> load(ir::Kernel kernel) override {
    const std::string entry_point = kernel.name;
    if (programs_.missing_compiler().empty()) {
      return std::make_unique<CompiledExecutable>(programs_.obtain(std::move(kernel)), entry_point, cores());
    }
    if (const std::optional<Program> cached = programs_.cached(kernel)) {
      return std::make_unique<CompiledExecutable>(*cached, entry_point, cores());
    }
    if (!warned_.test_and_set()) std::fputs(fmt::format("warpkiln: cpu: {}\n", caveat()).c_str(), stderr);
    count_compile();
    return std::make_unique<InterpretedExecutable>(std::move(kernel));
  }

  ProgramSource programs_;
  std::atomic_flag warned_{};
};

}  // namespace

std::unique_ptr<Device> make_cpu_device() {
  const target::Target& target = target::named("cpu");
  ProgramSource programs(target, processor_identity(), find_host_compiler);
  Device::Properties properties{.name = "cpu", .target = &target, .cores = default_thread_count()};
  if (programs.is_barren()) properties.cores = 1;  // The interpreter has one thread.
  properties.description = fmt::format("{} thread{}, {}-bit vectors", properties.cores,
                                       properties.cores == 1 ? "" : "s", 8 * target.vector_bytes);
  if (const std::string& reason = programs.missing_compiler(); !reason.empty()) {
    properties.caveat = fmt::format("kernels that are not cached run in a slow interpreter ({})", reason);
  }
  return std::make_unique<CpuDevice>(std::move(properties), std::move(programs));
}

}  // namespace warpkiln::runtime
