#include "runtime/vulkan/matrix_orders.h"

#include <bit>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "passes/vulkan/probe.h"
#include "runtime/vulkan/launcher.h"
#include "runtime/vulkan/shaderc.h"
#include "support/error.h"
#include "support/version.h"

namespace warpkiln::runtime::vulkan {
namespace {

using passes::subgroups::probe_results;
using Shapes = std::vector<target::CooperativeShape>;

/// The bytes of all their results, one after another.
std::string run_probes(const Api& api, const Adapter& adapter, const Shapes& shapes) {
  const target::Target target = target::vulkan_target(adapter.abilities);
  const ProgramSource programs(target, target::describe(adapter.abilities), find_shaderc);
  if (programs.is_barren()) throw DeviceError(programs.missing_compiler());
  Context context(api, adapter);
  const Launcher launcher(context);
  std::string results;
  for (const target::CooperativeShape& shape : shapes) {
    const Program program = programs.obtain(passes::subgroups::probe_kernel(target, shape));
    const Owned pipeline = launcher.make_pipeline("probe", program.binary);
    const Buffer out = make_buffer(context, probe_results(shape) * sizeof(float), Side::host);
    const std::array<ir::Argument, 1> arguments{
        ir::TensorArgument{std::bit_cast<void*>(out.address), {probe_results(shape)}, {1}}};
    launcher.launch(pipeline.get(), program.signature, 1, arguments);
    context.wait();
    results.append(static_cast<const char*>(out.mapped), out.bytes);
  }
  return results;
}

}  // namespace

void measure_orders(const Api& api, Adapter& adapter) {
  target::VulkanAbilities& abilities = adapter.abilities;
  Shapes shapes = target::usable_matrices(abilities, DType::f16);
  for (const target::CooperativeShape& shape : target::usable_matrices(abilities, DType::bf16)) shapes.push_back(shape);

  const CacheSlot slot("matrix-orders",
                       fmt::format("{}\n{}\n{}", source_digest, adapter.driver(), target::describe(abilities)));
  std::optional<std::string> bytes = shapes.empty() ? "" : slot.read();
  if (!bytes) {
    bytes = run_probes(api, adapter, shapes);
    slot.write(*bytes, adapter.model(), ".txt");
  }

  abilities.matrices.clear();
  const char* next = bytes->data();
  for (target::CooperativeShape& shape : shapes) {
    std::vector<float> results(probe_results(shape));
    std::memcpy(results.data(), next, results.size() * sizeof(float));
    next += results.size() * sizeof(float);
    const std::optional<target::MatrixOrder> order = passes::subgroups::order_from(results);
    if (!order) continue;
    shape.order = *order;
    abilities.matrices.push_back(shape);
  }
}

}  // namespace warpkiln::runtime::vulkan
