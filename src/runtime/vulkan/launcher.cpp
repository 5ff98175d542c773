#include "runtime/vulkan/launcher.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "runtime/cache_slot.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::runtime::vulkan {
namespace {

/// The number of blocks, then each argument.
using ArgumentWords = std::array<std::uint64_t, 1 + Signature::max_parameters*(1 + 2 * ir::max_rank)>;

constexpr Word compute_point = 1;

/// Empty if the driver will not say.
std::string contents_of(const Context& context, Handle cache) {
  std::size_t bytes = 0;
  if (context.api.pipeline_cache_data(context.device(), cache, &bytes, nullptr) != 0) return {};
  std::string contents(bytes, '\0');
  if (context.api.pipeline_cache_data(context.device(), cache, &bytes, contents.data()) != 0) return {};
  contents.resize(bytes);
  return contents;
}

}  // namespace

Launcher::Launcher(Context& context)
    : context_(context), arguments_(make_buffer(context, sizeof(ArgumentWords), Side::device)) {
  const Api& api = context.api;
  constexpr std::string_view action = "prepare to launch kernels";
  const DescriptorSetLayoutBinding binding;
  set_layout_ = context.make(api.create_set_layout, {.bindings = &binding}, api.destroy_set_layout, action);
  const Handle set_layout = set_layout_.get();
  layout_ = context.make(api.create_pipeline_layout, {.sets = &set_layout}, api.destroy_pipeline_layout, action);
  const DescriptorPoolSize one;
  pool_ = context.make(api.create_descriptor_pool, {.sizes = &one}, api.destroy_descriptor_pool, action);
  const DescriptorSetAllocateInfo set{.pool = pool_.get(), .layouts = &set_layout};
  check(api.allocate_sets(context.device(), &set, &set_), action);
  const DescriptorBufferInfo whole{.buffer = arguments_.buffer.get(), .bytes = arguments_.bytes};
  const WriteDescriptorSet write{.set = set_, .buffers = &whole};
  api.update_sets(context.device(), 1, &write, 0, nullptr);
}

Owned Launcher::make_pipeline(const std::string& name, const std::string& spirv) const {
  const Api& api = context_.api;
  const std::string action = fmt::format("compile {} for {}", name, context_.adapter.model());
  std::vector<Word> code(spirv.size() / sizeof(Word));  // A string's bytes need not be aligned.
  std::memcpy(code.data(), spirv.data(), code.size() * sizeof(Word));
  const Owned module = context_.make(api.create_module, {.header = {16}, .bytes = spirv.size(), .data = code.data()},
                                     api.destroy_module, action);

  const CacheSlot slot(name + "-pipeline", context_.adapter.driver() + "\n" + spirv);
  const std::string kept = slot.read().value_or("");
  const Owned cache =
      context_.make(api.create_pipeline_cache, {.header = {17}, .bytes = kept.size(), .data = kept.data()},
                    api.destroy_pipeline_cache, action);

  const RequiredSubgroupSizeCreateInfo pinned{.size = static_cast<Word>(context_.adapter.abilities.lanes)};
  ComputePipelineCreateInfo info{.stage = {.module = module.get()}, .layout = layout_.get()};
  if (context_.adapter.pins_subgroup_size) info.stage.header.next = &pinned;
  Handle made = nullptr;
  const Result result = api.create_pipelines(context_.device(), cache.get(), 1, &info, nullptr, &made);
  Owned pipeline = context_.own(made, api.destroy_pipeline);
  check(result, action);
  if (kept.empty()) slot.write(contents_of(context_, cache.get()), context_.adapter.model(), ".txt");
  return pipeline;
}

void Launcher::launch(Handle pipeline, const Signature& signature, int blocks,
                      std::span<const ir::Argument> arguments) const {
  if (blocks <= 0) return;
  PackedArguments packed(signature, arguments);
  ArgumentWords words{static_cast<std::uint64_t>(blocks)};
  std::size_t used = 1;
  for (int index = 0; index < signature.parameter_count; ++index) {
    const Signature::Parameter& parameter = signature.parameters.at(index);
    const std::size_t count = parameter.is_tensor ? 1 + 2 * parameter.rank : 1;
    std::memcpy(&words.at(used), packed.pointers()[index],
                parameter.is_tensor ? count * sizeof(words[0]) : numeric::bytes(parameter.element));
    used += count;
  }

  // An axis of the grid may end at 65535, so the blocks go in rows. Those past the last leave at once.
  const Word across = std::min<Word>(blocks, context_.adapter.properties.most_groups[0]);
  const Word down = divide_up<Word>(blocks, across);
  const Api& api = context_.api;
  const auto record = [&](Handle commands) {
    api.update_buffer(commands, arguments_.buffer.get(), 0, used * sizeof(words[0]), words.data());
    context_.order(commands);
    api.bind_pipeline(commands, compute_point, pipeline);
    api.bind_sets(commands, compute_point, layout_.get(), 0, 1, &set_, 0, nullptr);
    api.dispatch(commands, across, down, 1);
  };
  context_.submit(std::cref(record));
}

}  // namespace warpkiln::runtime::vulkan
