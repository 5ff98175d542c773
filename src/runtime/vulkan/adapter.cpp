#include "runtime/vulkan/adapter.h"

#include <algorithm>
#include <optional>
#include <string_view>

#include "runtime/vulkan/instance.h"
#include "support/error.h"

namespace warpkiln::runtime::vulkan {
namespace {

/// One boolean in one of the structs of features.
struct Feature {
  std::string_view name;
  Word struct_type;
  int position;
  const char* extension = nullptr;
};

constexpr Word core_features = 1000059000;

constexpr std::array needed_features{
    Feature{"shaderInt64", core_features, 40},
    Feature{"shaderInt16", core_features, 41},
    Feature{"shaderInt8", 1000082000, 1},
    Feature{"storageBuffer16BitAccess", 1000083000, 0},
    Feature{"storageBuffer8BitAccess", 1000177000, 0},
    Feature{"bufferDeviceAddress", 1000257000, 0},
    Feature{"vulkanMemoryModel", 1000211000, 0},
    Feature{"subgroupSizeControl", 1000225002, 0},
    Feature{"computeFullSubgroups", 1000225002, 1},
    Feature{"maintenance4", 1000413000, 0},
};

constexpr Feature doubles{"shaderFloat64", core_features, 39};
constexpr Feature halves{"shaderFloat16", 1000082000, 0};
constexpr Feature fused_multiply_add{"shaderFmaFloat32", 1000579000, 1, "VK_KHR_shader_fma"};
constexpr Feature matrices{"cooperativeMatrix", 1000506000, 0, "VK_KHR_cooperative_matrix"};
constexpr Feature bfloats{"shaderBFloat16Type", 1000141000, 0, "VK_KHR_shader_bfloat16"};
constexpr Feature bfloat_matrices{"shaderBFloat16CooperativeMatrix", 1000141000, 2, "VK_KHR_shader_bfloat16"};
constexpr Feature matrix_conversions{"cooperativeMatrixConversions", 1000593000, 3, "VK_NV_cooperative_matrix2"};

template <typename Struct>
Struct query_properties(const Api& api, Handle physical) {
  Struct wanted;
  Properties2 head;
  head.header.next = &wanted;
  api.properties(physical, &head);
  return wanted;
}

std::optional<DType> component_type(Word code) {
  if (code == 0) return DType::f16;
  if (code == 1) return DType::f32;
  return code == 1000141000 ? std::optional(DType::bf16) : std::nullopt;
}

class Inspection {
 public:
  Inspection(const Api& api, Handle physical) : api_(api), adapter_{.physical = physical} {
    api.properties(physical, &adapter_.properties);
    api.memory_properties(physical, &adapter_.memory);
    offered_ = list_of<ExtensionProperties>(
        [&](Word* count, auto* items) { check(api.extensions(physical, nullptr, count, items), "list extensions"); });
  }

  Adapter run(Matrices most) {
    need(adapter_.properties.api_version >= version_1_3, "Vulkan 1.3");
    for (const Feature& feature : needed_features) need(enable(feature), feature.name);
    find_queue();
    read_limits();
    read_arithmetic();
    if (most != Matrices::none) read_matrices(most);
    return adapter_;
  }

 private:
  void need(bool holds, std::string_view what) const {
    if (!holds) fail<DeviceError>("{} lacks {}, which warpkiln needs", adapter_.model(), what);
  }

  [[nodiscard]] bool offers(std::string_view extension) const {
    return std::any_of(offered_.begin(), offered_.end(),
                       [&](const ExtensionProperties& offer) { return offer.name.data() == extension; });
  }

  /// If the device has it.
  bool enable(const Feature& feature) {
    const auto is_its = [&](const char* name) { return std::string_view(name) == feature.extension; };
    if (feature.extension != nullptr && !offers(feature.extension)) return false;
    Features asked{{feature.struct_type}};
    Features head{{core_features, &asked}};
    api_.features(adapter_.physical, feature.struct_type == core_features ? &asked : &head);
    if (asked.has.at(feature.position) == 0) return false;

    std::vector<const char*>& extensions = adapter_.extensions;
    if (feature.extension != nullptr && std::none_of(extensions.begin(), extensions.end(), is_its)) {
      extensions.push_back(feature.extension);
    }
    std::vector<Features>& all = adapter_.features;
    auto own =
        std::find_if(all.begin(), all.end(), [&](const Features& at) { return at.header.type == feature.struct_type; });
    if (own == all.end()) own = all.insert(own, Features{{feature.struct_type}});
    own->has.at(feature.position) = 1;
    return true;
  }

  void find_queue() {
    const auto families = list_of<QueueFamilyProperties>(
        [&](Word* count, auto* items) { api_.queue_families(adapter_.physical, count, items); });
    const auto computes = [](const QueueFamilyProperties& family) { return (family.flags & 2U) != 0; };
    adapter_.queue_family = std::find_if(families.begin(), families.end(), computes) - families.begin();
    need(adapter_.queue_family < families.size(), "a queue for compute");
  }

  void read_limits() {
    const auto subgroups = query_properties<SubgroupProperties>(api_, adapter_.physical);
    const auto sizes = query_properties<SubgroupSizeControlProperties>(api_, adapter_.physical);
    constexpr Word basic_vote_and_shuffle = 0x13;
    need((subgroups.operations & basic_vote_and_shuffle) == basic_vote_and_shuffle, "votes and shuffles in subgroups");
    adapter_.pins_subgroup_size = (sizes.stages & compute_stage) != 0;
    need(adapter_.pins_subgroup_size || sizes.least == sizes.most, "a way to fix the size of a subgroup");

    const Properties2& limits = adapter_.properties;
    const Word threads = std::min({limits.most_invocations, limits.largest_group[0], 1024U});
    const Word pinned_warps = adapter_.pins_subgroup_size ? sizes.most_subgroups : threads;
    abilities().lanes = static_cast<int>(subgroups.size);
    abilities().most_warps = static_cast<int>(std::min(threads / subgroups.size, pinned_warps));
    abilities().shared_bytes = static_cast<int>(std::min(limits.most_shared_bytes, 1U << 20U));
    abilities().is_software = limits.kind == 4;
    if (offers("VK_NV_shader_sm_builtins")) {
      adapter_.multiprocessors =
          static_cast<int>(query_properties<ShaderSmBuiltinsProperties>(api_, adapter_.physical).multiprocessors);
    }
    adapter_.largest_buffer =
        std::min(query_properties<Maintenance3Properties>(api_, adapter_.physical).largest_allocation,
                 query_properties<Maintenance4Properties>(api_, adapter_.physical).largest_buffer);
  }

  void read_arithmetic() {
    const auto controls = query_properties<FloatControlsProperties>(api_, adapter_.physical);
    abilities().rounds_halves =
        enable(halves) && controls.rounds_to_even[0] != 0 && controls.rounding_independence == 1;
    abilities().keeps_specials = controls.keeps_specials[1] != 0;
    abilities().fused_multiply_add = enable(fused_multiply_add);
    abilities().doubles = enable(doubles);
  }

  void read_matrices(Matrices most) {
    if (api_.matrix_properties == nullptr || !enable(halves) || !enable(matrices)) return;
    const bool with_bfloats = enable(bfloats) && enable(bfloat_matrices);
    const auto entries = list_of<CooperativeMatrixProperties>([&](Word* count, auto* items) {
      check(api_.matrix_properties(adapter_.physical, count, items), "list the cooperative matrices");
    });
    for (const CooperativeMatrixProperties& entry : entries) {
      const std::optional<DType> input = component_type(entry.a);
      const std::optional<DType> sum = component_type(entry.c);
      if (!input || !sum || entry.b != entry.a || entry.result != entry.c || entry.scope != 3) continue;
      if (input == DType::f32 || (input == DType::bf16 && !with_bfloats)) continue;  // f32 there may mean TF32.
      abilities().matrices.push_back({static_cast<int>(entry.rows), static_cast<int>(entry.columns),
                                      static_cast<int>(entry.contraction), *input, *sum});
    }
    abilities().matrix_conversions = most == Matrices::nv2 && enable(matrix_conversions);
  }

  target::VulkanAbilities& abilities() { return adapter_.abilities; }

  const Api& api_;
  Adapter adapter_;
  std::vector<ExtensionProperties> offered_;
};

}  // namespace

std::string Adapter::driver() const {
  const std::string_view uuid(properties.pipeline_cache_uuid.data(), properties.pipeline_cache_uuid.size());
  return fmt::format("{} {} {} {}", properties.vendor, properties.model, properties.driver_version, uuid);
}

std::vector<Handle> physical_devices(const Api& api) {
  std::vector<Handle> found = list_of<Handle>(
      [&](Word* count, Handle* items) { check(api.physical_devices(api.instance, count, items), "list its devices"); });
  const auto rank = [&](Handle physical) {
    Properties2 properties;
    api.properties(physical, &properties);
    return properties.kind == 2 ? 0 : (properties.kind == 4 ? 2 : 1);
  };
  std::stable_sort(found.begin(), found.end(), [&](Handle first, Handle second) { return rank(first) < rank(second); });
  return found;
}

Adapter inspect(const Api& api, Handle physical, Matrices most) { return Inspection(api, physical).run(most); }

}  // namespace warpkiln::runtime::vulkan
