// The part of vulkan_core.h that is used, so that building needs no Vulkan headers. Each struct has the layout of the
// one of that name there, and starts with the values that every use here shares.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace warpkiln::runtime::vulkan {

using Result = std::int32_t;
using Word = std::uint32_t;  ///< Also an enumerator, flags or a boolean.
using Size = std::uint64_t;
using Handle = struct OpaqueObject*;
using Names = const char* const*;

inline constexpr Word version_1_3 = 1U << 22U | 3U << 12U;
inline constexpr Word compute_stage = 0x20;
inline constexpr Word uniform_buffer = 6;

/// How every struct with an `sType` begins.
struct Header {
  Word type;
  const void* next = nullptr;
};

// The instance.

struct ApplicationInfo {
  Header header{0};
  const char* application = nullptr;
  Word application_version = 0;
  const char* engine = "warpkiln";
  Word engine_version = 0;
  Word api_version = version_1_3;
};

struct InstanceCreateInfo {
  Header header{1};
  Word flags = 0;
  const ApplicationInfo* application = nullptr;
  Word layer_count = 0;
  Names layers = nullptr;
  Word extension_count = 0;
  Names extensions = nullptr;
};

struct MessengerCallbackData {
  Header header;
  Word flags;
  const char* id_name;
  std::int32_t id_number;
  const char* message;
};

struct MessengerCreateInfo {
  Header header{1000128004};
  Word flags = 0;
  Word severities = 0x1100;  ///< Warnings and errors.
  Word kinds = 0x6;          ///< Of validation and performance.
  Word (*callback)(Word severity, Word kind, const MessengerCallbackData*, void*) = nullptr;
  void* user_data = nullptr;
};

// What a physical device advertises.

struct Properties2 {
  Header header{1000059001};
  Word api_version{}, driver_version{}, vendor{}, model{};
  Word kind{};  ///< 1 is integrated, 2 discrete, 3 virtual and 4 a CPU.
  std::array<char, 256> name{};
  std::array<char, 16> pipeline_cache_uuid{};
  std::array<Word, 55> earlier_limits{};
  Word most_shared_bytes{};
  std::array<Word, 3> most_groups{};
  Word most_invocations{};
  std::array<Word, 3> largest_group{};
  std::array<Word, 70> later_limits{};
};
static_assert(sizeof(Properties2) == sizeof(Header) + 824);

struct SubgroupProperties {
  Header header{1000094000};
  Word size{}, stages{}, operations{}, quads_everywhere{};
};

struct SubgroupSizeControlProperties {
  Header header{1000225000};
  Word least{}, most{}, most_subgroups{}, stages{};
};

struct FloatControlsProperties {
  Header header{1000197000};
  Word subnormal_independence{}, rounding_independence{};  ///< 1 if each width has its own mode.
  /// Each for 16, 32 and 64 bits.
  std::array<Word, 3> keeps_specials{}, keeps_subnormals{}, flushes_subnormals{}, rounds_to_even{}, rounds_to_zero{};
};

struct ShaderSmBuiltinsProperties {
  Header header{1000154001};
  Word multiprocessors{}, warps_in_each{};
};

struct Maintenance3Properties {
  Header header{1000168000};
  Word most_descriptors{};
  Size largest_allocation{};
};

struct Maintenance4Properties {
  Header header{1000413001};
  Size largest_buffer{};
};

/// Any of the structs of features: each is a list of booleans, and none is longer.
struct Features {
  Header header;
  std::array<Word, 55> has{};
};

struct ExtensionProperties {
  std::array<char, 256> name{};
  Word version{};
};

struct CooperativeMatrixProperties {
  Header header{1000506001};
  Word rows{}, columns{}, contraction{};
  Word a{}, b{}, c{}, result{};
  Word saturates{};
  Word scope{};  ///< 3 is a subgroup.
};

struct QueueFamilyProperties {
  Word flags{};  ///< 2 is compute.
  std::array<Word, 5> rest{};
};

struct MemoryProperties {
  struct Type {
    Word flags, heap;
  };
  struct Heap {
    Size bytes;
    Word flags;
  };
  Word type_count{};
  std::array<Type, 32> types{};
  Word heap_count{};
  std::array<Heap, 16> heaps{};
};

// The logical device and its memory.

struct DeviceQueueCreateInfo {
  Header header{2};
  Word flags = 0;
  Word family = 0;
  Word count = 1;
  const float* priorities = nullptr;
};

struct DeviceCreateInfo {
  Header header{3};
  Word flags = 0;
  Word queue_count = 1;
  const DeviceQueueCreateInfo* queues = nullptr;
  Word layer_count = 0;
  Names layers = nullptr;
  Word extension_count = 0;
  Names extensions = nullptr;
  const void* features = nullptr;
};

struct BufferCreateInfo {
  Header header{12};
  Word flags = 0;
  Size bytes = 0;
  Word usage = 0x20033;  ///< Copied from and to, uniform, storage, and addressed by shaders.
  Word sharing = 0;
  Word family_count = 0;
  const Word* families = nullptr;
};

struct MemoryRequirements {
  Size bytes{}, alignment{};
  Word types{};
};

struct MemoryAllocateFlagsInfo {
  Header header{1000060000};
  Word flags = 2;  ///< It has an address on the device.
  Word devices = 0;
};

struct MemoryAllocateInfo {
  Header header{5};
  Size bytes = 0;
  Word type = 0;
};

struct BufferDeviceAddressInfo {
  Header header{1000244001};
  Handle buffer = nullptr;
};

// Pipelines. Each has one descriptor: the uniform buffer that holds its arguments.

struct DescriptorSetLayoutBinding {
  Word binding = 0;
  Word type = uniform_buffer;
  Word count = 1;
  Word stages = compute_stage;
  const Handle* samplers = nullptr;
};

struct DescriptorSetLayoutCreateInfo {
  Header header{32};
  Word flags = 0;
  Word count = 1;
  const DescriptorSetLayoutBinding* bindings = nullptr;
};

struct DescriptorPoolSize {
  Word type = uniform_buffer;
  Word count = 1;
};

struct DescriptorPoolCreateInfo {
  Header header{33};
  Word flags = 0;
  Word most_sets = 1;
  Word count = 1;
  const DescriptorPoolSize* sizes = nullptr;
};

struct DescriptorSetAllocateInfo {
  Header header{34};
  Handle pool = nullptr;
  Word count = 1;
  const Handle* layouts = nullptr;
};

struct DescriptorBufferInfo {
  Handle buffer = nullptr;
  Size offset = 0;
  Size bytes = 0;
};

struct WriteDescriptorSet {
  Header header{35};
  Handle set = nullptr;
  Word binding = 0;
  Word first = 0;
  Word count = 1;
  Word type = uniform_buffer;
  const void* images = nullptr;
  const DescriptorBufferInfo* buffers = nullptr;
  const void* views = nullptr;
};

struct PipelineLayoutCreateInfo {
  Header header{30};
  Word flags = 0;
  Word set_count = 1;
  const Handle* sets = nullptr;
  Word range_count = 0;
  const void* ranges = nullptr;
};

/// The layout of both VkShaderModuleCreateInfo (16) and VkPipelineCacheCreateInfo (17).
struct BytesCreateInfo {
  Header header;
  Word flags = 0;
  std::size_t bytes = 0;
  const void* data = nullptr;
};

struct RequiredSubgroupSizeCreateInfo {
  Header header{1000225001};
  Word size = 0;
};

struct PipelineShaderStageCreateInfo {
  Header header{18};
  Word flags = 2;  ///< Every subgroup is full.
  Word stage = compute_stage;
  Handle module = nullptr;
  const char* entry_point = "main";
  const void* specialization = nullptr;
};

struct ComputePipelineCreateInfo {
  Header header{29};
  Word flags = 0;
  PipelineShaderStageCreateInfo stage;
  Handle layout = nullptr;
  Handle base = nullptr;
  std::int32_t base_index = -1;
};

// Commands.

struct CommandPoolCreateInfo {
  Header header{39};
  Word flags = 2;  ///< Its buffers are reset one by one.
  Word family = 0;
};

struct CommandBufferAllocateInfo {
  Header header{40};
  Handle pool = nullptr;
  Word level = 0;
  Word count = 1;
};

struct CommandBufferBeginInfo {
  Header header{42};
  Word flags = 1;  ///< It is submitted once.
  const void* inheritance = nullptr;
};

struct MemoryBarrier {
  Header header{46};
  Word earlier = 0x10000;  ///< All writes.
  Word later = 0x18000;    ///< All reads and writes.
};

struct BufferCopy {
  Size from, to, bytes;
};

struct SubmitInfo {
  Header header{4};
  Word wait_count = 0;
  const Handle* waits = nullptr;
  const Word* wait_stages = nullptr;
  Word count = 1;
  const Handle* commands = nullptr;
  Word signal_count = 0;
  const Handle* signals = nullptr;
};

struct FenceCreateInfo {
  Header header{8};
  Word flags = 0;
};

template <typename Info>
using Create = Result (*)(Handle parent, const Info*, const void* allocator, Handle* made);
using Destroy = void (*)(Handle device, Handle object, const void* allocator);

/// The process's instance, and its functions.
struct Api {
  Handle instance{};

  Result (*physical_devices)(Handle instance, Word* count, Handle*){};
  void (*properties)(Handle physical, Properties2*){};
  void (*features)(Handle physical, Features*){};
  Result (*extensions)(Handle physical, const char* layer, Word* count, ExtensionProperties*){};
  Result (*matrix_properties)(Handle physical, Word* count, CooperativeMatrixProperties*){};  ///< May be null.
  void (*queue_families)(Handle physical, Word* count, QueueFamilyProperties*){};
  void (*memory_properties)(Handle physical, MemoryProperties*){};

  Create<DeviceCreateInfo> create_device{};
  void (*destroy_device)(Handle device, const void* allocator){};
  void (*get_queue)(Handle device, Word family, Word index, Handle*){};

  Create<BufferCreateInfo> create_buffer{};
  void (*buffer_requirements)(Handle device, Handle buffer, MemoryRequirements*){};
  Create<MemoryAllocateInfo> allocate_memory{};
  Result (*bind_memory)(Handle device, Handle buffer, Handle memory, Size offset){};
  Result (*map_memory)(Handle device, Handle memory, Size offset, Size bytes, Word flags, void**){};
  Size (*buffer_address)(Handle device, const BufferDeviceAddressInfo*){};
  Destroy destroy_buffer{}, free_memory{};

  Create<DescriptorSetLayoutCreateInfo> create_set_layout{};
  Create<DescriptorPoolCreateInfo> create_descriptor_pool{};
  Result (*allocate_sets)(Handle device, const DescriptorSetAllocateInfo*, Handle*){};
  void (*update_sets)(Handle device, Word writes, const WriteDescriptorSet*, Word copies, const void*){};
  Create<PipelineLayoutCreateInfo> create_pipeline_layout{};
  Create<BytesCreateInfo> create_module{}, create_pipeline_cache{};
  Result (*pipeline_cache_data)(Handle device, Handle cache, std::size_t* bytes, void*){};
  Result (*create_pipelines)(Handle device, Handle cache, Word count, const ComputePipelineCreateInfo*,
                             const void* allocator, Handle*){};
  Destroy destroy_set_layout{}, destroy_descriptor_pool{}, destroy_pipeline_layout{}, destroy_module{},
      destroy_pipeline_cache{}, destroy_pipeline{};

  Create<CommandPoolCreateInfo> create_command_pool{};
  Result (*allocate_commands)(Handle device, const CommandBufferAllocateInfo*, Handle*){};
  Result (*begin_commands)(Handle commands, const CommandBufferBeginInfo*){};
  Result (*end_commands)(Handle commands){};
  void (*barrier)(Handle commands, Word earlier_stages, Word later_stages, Word flags, Word count, const MemoryBarrier*,
                  Word buffers, const void*, Word images, const void*){};
  void (*copy_buffer)(Handle commands, Handle from, Handle to, Word count, const BufferCopy*){};
  void (*update_buffer)(Handle commands, Handle buffer, Size offset, Size bytes, const void*){};
  void (*bind_pipeline)(Handle commands, Word point, Handle pipeline){};
  void (*bind_sets)(Handle commands, Word point, Handle layout, Word first, Word count, const Handle*, Word offsets,
                    const Word*){};
  void (*dispatch)(Handle commands, Word x, Word y, Word z){};
  Result (*submit)(Handle queue, Word count, const SubmitInfo*, Handle fence){};
  Create<FenceCreateInfo> create_fence{};
  Result (*wait_for_fences)(Handle device, Word count, const Handle*, Word all, Size nanoseconds){};
  Result (*reset_fences)(Handle device, Word count, const Handle*){};
  Destroy destroy_command_pool{}, destroy_fence{};
};

}  // namespace warpkiln::runtime::vulkan
