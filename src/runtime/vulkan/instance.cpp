#include "runtime/vulkan/instance.h"

#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "runtime/once_table.h"
#include "support/error.h"
#include "support/process.h"
#include "support/shared_library.h"

namespace warpkiln::runtime::vulkan {
namespace {

struct Complaints {
  std::mutex mutex;
  std::string text;
};

/// Never destroyed: the layer may call while the process exits.
Complaints& complaints() {
  static auto* const kept = new Complaints;
  return *kept;
}

Word note_complaint(Word /*severity*/, Word /*kind*/, const MessengerCallbackData* data, void* /*user_data*/) {
  const std::lock_guard lock(complaints().mutex);
  complaints().text += fmt::format("\n{}", data->message);
  return 0;
}

std::string meaning_of(Result result) {
  switch (result) {
    case -1: return "the host is out of memory";
    case -2: return "the device is out of memory";
    case -3: return "the driver could not start";
    case -4: return "the device was lost, and stays so until the process starts again";
    case -6: return "the validation layer, which WARPKILN_VULKAN_VALIDATE asks for, is missing or cannot be loaded";
    case -9: return "there is no driver";
    case -10: return "the device has too many allocations";
    default: return fmt::format("error {}", result);
  }
}

SharedLibrary open_loader() {
  try {
    return SharedLibrary("libvulkan.so.1");
  } catch (const DeviceError& error) {
    fail<DeviceError>("there is no Vulkan loader: {}", error.what());
  }
}

class Binder {
 public:
  Binder() { open_loader().bind(find_, "vkGetInstanceProcAddr"); }

  template <typename Function>
  bool try_bind(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(find_(instance, name));
    return function != nullptr;
  }

  template <typename Function>
  void operator()(Function*& function, const char* name) const {
    if (!try_bind(function, name)) fail<DeviceError>("the Vulkan loader is older than 1.3: it has no {}", name);
  }

  Handle instance = nullptr;

 private:
  void* (*find_)(Handle, const char*) = nullptr;
};

void create_instance(Binder& bind) {
  const bool validates = environment_integer("WARPKILN_VULKAN_VALIDATE", 0, 1) == 1;
  const char* const layer = "VK_LAYER_KHRONOS_validation";
  const char* const extension = "VK_EXT_debug_utils";
  const ApplicationInfo application;
  const InstanceCreateInfo info{.application = &application,
                                .layer_count = validates,
                                .layers = &layer,
                                .extension_count = validates,
                                .extensions = &extension};
  Result (*create)(const InstanceCreateInfo*, const void* allocator, Handle*) = nullptr;
  bind(create, "vkCreateInstance");
  check(create(&info, nullptr, &bind.instance), "start");
  if (!validates) return;

  Create<MessengerCreateInfo> create_messenger = nullptr;
  bind(create_messenger, "vkCreateDebugUtilsMessengerEXT");
  const MessengerCreateInfo listener{.callback = note_complaint};
  Handle messenger = nullptr;
  check(create_messenger(bind.instance, &listener, nullptr, &messenger), "listen to the validation layer");
}

std::unique_ptr<Api> open_api() {
  Binder bind;
  create_instance(bind);
  auto api = std::make_unique<Api>();
  api->instance = bind.instance;
  bind.try_bind(api->matrix_properties, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
  bind(api->physical_devices, "vkEnumeratePhysicalDevices");
  bind(api->properties, "vkGetPhysicalDeviceProperties2");
  bind(api->features, "vkGetPhysicalDeviceFeatures2");
  bind(api->extensions, "vkEnumerateDeviceExtensionProperties");
  bind(api->queue_families, "vkGetPhysicalDeviceQueueFamilyProperties");
  bind(api->memory_properties, "vkGetPhysicalDeviceMemoryProperties");
  bind(api->create_device, "vkCreateDevice");
  bind(api->destroy_device, "vkDestroyDevice");
  bind(api->get_queue, "vkGetDeviceQueue");
  bind(api->create_buffer, "vkCreateBuffer");
  bind(api->buffer_requirements, "vkGetBufferMemoryRequirements");
  bind(api->allocate_memory, "vkAllocateMemory");
  bind(api->bind_memory, "vkBindBufferMemory");
  bind(api->map_memory, "vkMapMemory");
  bind(api->buffer_address, "vkGetBufferDeviceAddress");
  bind(api->destroy_buffer, "vkDestroyBuffer");
  bind(api->free_memory, "vkFreeMemory");
  bind(api->create_set_layout, "vkCreateDescriptorSetLayout");
  bind(api->create_descriptor_pool, "vkCreateDescriptorPool");
  bind(api->allocate_sets, "vkAllocateDescriptorSets");
  bind(api->update_sets, "vkUpdateDescriptorSets");
  bind(api->create_pipeline_layout, "vkCreatePipelineLayout");
  bind(api->create_module, "vkCreateShaderModule");
  bind(api->create_pipeline_cache, "vkCreatePipelineCache");
  bind(api->pipeline_cache_data, "vkGetPipelineCacheData");
  bind(api->create_pipelines, "vkCreateComputePipelines");
  bind(api->destroy_set_layout, "vkDestroyDescriptorSetLayout");
  bind(api->destroy_descriptor_pool, "vkDestroyDescriptorPool");
  bind(api->destroy_pipeline_layout, "vkDestroyPipelineLayout");
  bind(api->destroy_module, "vkDestroyShaderModule");
  bind(api->destroy_pipeline_cache, "vkDestroyPipelineCache");
  bind(api->destroy_pipeline, "vkDestroyPipeline");
  bind(api->create_command_pool, "vkCreateCommandPool");
  bind(api->allocate_commands, "vkAllocateCommandBuffers");
  bind(api->begin_commands, "vkBeginCommandBuffer");
  bind(api->end_commands, "vkEndCommandBuffer");
  bind(api->barrier, "vkCmdPipelineBarrier");
  bind(api->copy_buffer, "vkCmdCopyBuffer");
  bind(api->update_buffer, "vkCmdUpdateBuffer");
  bind(api->bind_pipeline, "vkCmdBindPipeline");
  bind(api->bind_sets, "vkCmdBindDescriptorSets");
  bind(api->dispatch, "vkCmdDispatch");
  bind(api->submit, "vkQueueSubmit");
  bind(api->create_fence, "vkCreateFence");
  bind(api->wait_for_fences, "vkWaitForFences");
  bind(api->reset_fences, "vkResetFences");
  bind(api->destroy_command_pool, "vkDestroyCommandPool");
  bind(api->destroy_fence, "vkDestroyFence");
  return api;
}

}  // namespace

const Api& system_api() {
  static auto* const opened = new OnceTable<Api>;
  return opened->get(Key("vulkan"), open_api);
}

void check(Result result, std::string_view action) {
  const std::lock_guard lock(complaints().mutex);
  const std::string heard = std::exchange(complaints().text, {});
  if (result < 0) fail<DeviceError>("Vulkan could not {}: {}{}", action, meaning_of(result), heard);
  if (!heard.empty()) fail<DeviceError>("Vulkan's validation layer objected, when asked to {}:{}", action, heard);
}

}  // namespace warpkiln::runtime::vulkan
