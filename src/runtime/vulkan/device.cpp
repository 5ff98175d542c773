#include "runtime/vulkan/device.h"

#include <mutex>
#include <utility>

#include "runtime/program.h"
#include "runtime/vulkan/launcher.h"
#include "runtime/vulkan/matrix_orders.h"
#include "runtime/vulkan/shaderc.h"
#include "support/error.h"
#include "support/integers.h"
#include "support/process.h"

namespace warpkiln::runtime::vulkan {
namespace {

/// What costs time and memory, and so is not made merely to list the device. Memory and executables keep it alive.
struct Opened {
  Opened(const Api& api, const Adapter& adapter) : context(api, adapter), counters(heap.allocate(counter_bytes)) {
    const std::array<std::byte, counter_bytes> zeros{};
    heap.upload(counters, zeros.data(), zeros.size());
  }
  Opened(const Opened&) = delete;
  Opened& operator=(const Opened&) = delete;
  ~Opened() { context.drain(); }

  static constexpr std::size_t counter_bytes = counter_count * sizeof(std::int32_t);

  Context context;
  Heap heap{context};
  Launcher launcher{context};
  void* counters;  ///< No launches overlap, so all have the same.
};

class Pipeline final : public Executable {
 public:
  Pipeline(std::shared_ptr<Opened> opened, const std::string& name, const Program& program)
      : opened_(std::move(opened)),
        signature_(program.signature),
        pipeline_(opened_->launcher.make_pipeline(name, program.binary)) {}
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline() override { opened_->context.drain(); }

  void launch(int blocks, std::span<const ir::Argument> arguments, Stream /*stream*/) const override {
    opened_->launcher.launch(pipeline_.get(), signature_, blocks, arguments);
  }

 private:
  std::shared_ptr<Opened> opened_;
  Signature signature_;
  Owned pipeline_;
};

/// It stays at one address, since the target and the device point into it.
struct Described {
  explicit Described(Adapter found) : adapter(std::move(found)), target(target::vulkan_target(adapter.abilities)) {}

  Adapter adapter;
  target::Target target;
};

class VulkanDevice final : public Device {
 public:
  VulkanDevice(Properties properties, const Api& api, std::unique_ptr<Described> described, ProgramSource programs)
      : Device(std::move(properties)), api_(api), described_(std::move(described)), programs_(std::move(programs)) {}

  void* counters(Stream /*stream*/) override { return opened()->counters; }

  void with_scratch(std::size_t bytes, Stream /*stream*/, const std::function<void(void*)>& work) override {
    const std::lock_guard lock(scratch_mutex_);
    if (scratch_bytes_ < bytes) {
      scratch_ = allocate(bytes);
      scratch_bytes_ = bytes;
    }
    work(scratch_.get());
  }

  Memory allocate(std::size_t bytes) override {
    if (bytes == 0) return nullptr;
    return {opened()->heap.allocate(bytes), [owner = opened()](void* address) { owner->heap.free(address); }};
  }

  void copy_to_device(void* destination, const void* source, std::size_t bytes, Stream /*stream*/) override {
    if (bytes > 0) opened()->heap.upload(destination, source, bytes);
  }

  void copy_to_host(void* destination, const void* source, std::size_t bytes, Stream /*stream*/) override {
    if (bytes > 0) opened()->heap.download(destination, source, bytes);
  }

  void synchronize(Stream /*stream*/) override { opened()->context.wait(); }

  double time(const std::function<void()>& work, Stream stream) override {
    synchronize(stream);
    const auto work_and_wait = [&] {
      work();
      synchronize(stream);
    };
    return Device::time(work_and_wait, stream);
  }

 private:
  const std::shared_ptr<Opened>& opened() {
    return opened_.get(Key("context"), [&] {
      return std::make_unique<std::shared_ptr<Opened>>(std::make_shared<Opened>(api_, described_->adapter));
    });
  }

  std::unique_ptr<const Executable> load(ir::Kernel kernel) override {
    const std::string name = kernel.name;
    return std::make_unique<Pipeline>(opened(), name, programs_.obtain(std::move(kernel)));
  }

  Api api_;
  std::unique_ptr<Described> described_;
  ProgramSource programs_;
  OnceTable<std::shared_ptr<Opened>> opened_;
  std::mutex scratch_mutex_;
  Memory scratch_;
  std::size_t scratch_bytes_ = 0;
};

std::string description_of(const Adapter& adapter, bool held_back) {
  const target::VulkanAbilities& abilities = adapter.abilities;
  std::string matrices;
  for (const DType input : {DType::f16, DType::bf16}) {
    if (const auto shape = target::best_matrix(abilities, input)) {
      matrices +=
          fmt::format(", {}x{}x{} {} matrices", shape->rows, shape->columns, shape->contraction, numeric::name(input));
    }
  }
  return fmt::format("{}, {} lanes{}{}{}", adapter.model(), abilities.lanes,
                     matrices.empty() ? ", no cooperative matrices" : matrices,
                     abilities.matrix_conversions ? ", VK_NV_cooperative_matrix2" : "",
                     held_back ? "; a newer shaderc would allow more" : "");
}

Adapter adapter_numbered(const Api& api, int index, Matrices most) {
  const std::vector<Handle> all = physical_devices(api);
  if (index >= length(all)) fail<DeviceError>("there is no vulkan:{}: Vulkan finds {} in all", index, all.size());
  return inspect(api, all[index], most);
}

}  // namespace

int device_count() {
  const int count = length(physical_devices(system_api()));
  if (count == 0) fail<DeviceError>("Vulkan finds no device");
  return count;
}

Matrices allowed_matrices() {
  const std::string word = environment("WARPKILN_VULKAN_MATRICES").value_or("nv2");
  if (word == "none") return Matrices::none;
  if (word == "khr") return Matrices::khr;
  require(word == "nv2", "WARPKILN_VULKAN_MATRICES must be none, khr or nv2, but is \"{}\"", word);
  return Matrices::nv2;
}

Glance glance_at(const Api& api, int index, Matrices most) {
  Adapter adapter = adapter_numbered(api, index, most);
  const bool held_back = keep_to_shaderc(adapter.abilities);
  const target::Target target = target::vulkan_target(adapter.abilities);
  const ProgramSource programs(target, target::describe(adapter.abilities), find_shaderc);
  return {description_of(adapter, held_back), programs.caveat(), adapter.abilities.is_software};
}

std::unique_ptr<Device> make_device(const Api& api, int index, Matrices most) {
  Adapter adapter = adapter_numbered(api, index, most);
  const bool held_back = keep_to_shaderc(adapter.abilities);
  measure_orders(api, adapter);
  auto described = std::make_unique<Described>(std::move(adapter));
  // All Vulkan targets have one name, so their abilities are what tells their kernels apart.
  ProgramSource programs(described->target, target::describe(described->adapter.abilities), find_shaderc);
  Device::Properties properties{.name = fmt::format("vulkan:{}", index),
                                .description = description_of(described->adapter, held_back),
                                .target = &described->target,
                                .cores = described->adapter.multiprocessors,
                                .uses_host_memory = false,
                                .caveat = programs.caveat()};
  return std::make_unique<VulkanDevice>(std::move(properties), api, std::move(described), std::move(programs));
}

}  // namespace warpkiln::runtime::vulkan
