#include "warpkiln/kernel.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <utility>
#include <vector>

#include "api/kernel_checks.h"
#include "api/placement.h"
#include "api/tensor_checks.h"
#include "emit/emit.h"
#include "ir/text.h"
#include "kernels/argument_list.h"
#include "lang/define_integers.h"
#include "lang/kernel.h"
#include "lang/recording.h"
#include "passes/pipeline.h"
#include "runtime/compile.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/integers.h"

namespace warpkiln::lang {
namespace {

using ArgumentSet = std::bitset<api::max_kernel_arguments>;

/// Kernels that are built alike share their executables. The lines count, since a simulated fault names them.
std::array<std::uint64_t, 2> identity_of(const ir::Kernel& kernel) {
  std::string text = ir::print(kernel);
  walk(kernel.body, [&](const ir::Op& op) { text += op.line ? *op.line : ""; });
  const std::string hexadecimal = digest(text);
  constexpr std::size_t half = digest_length / 2;
  return {std::stoull(hexadecimal.substr(0, half), nullptr, 16), std::stoull(hexadecimal.substr(half), nullptr, 16)};
}

ir::Level level_of(Stage stage) {
  if (stage == Stage::tile) return ir::Level::tile;
  return stage == Stage::async ? ir::Level::async : ir::Level::lane;
}

const target::Target& target_or_device(std::string_view name) {
  const std::vector<std::string> chips = target::names();
  if (std::ranges::count(chips, name) > 0) return target::named(name);
  try {
    return runtime::device_named(name).target();
  } catch (const ArgumentError&) {
    fail<ArgumentError>("target must be a device or one of {}, but is \"{}\"", fmt::join(chips, ", "), name);
  }
}

}  // namespace

struct Kernel::Built {
  ir::SourceLine line;
  ir::Kernel kernel;
  std::vector<api::Parameter> parameters;
  std::array<std::uint64_t, 2> identity;

  /// The variant that counts on aligned rows in those of these tensors whose tiles start at aligned columns.
  [[nodiscard]] ir::Kernel variant(ArgumentSet aligned) const {
    ir::Kernel copy = kernel;
    for (int index = 0; index < length(parameters); ++index) {
      if (aligned[index]) copy.type(copy.body.arguments[index]).alignment = parameters[index].alignment;
    }
    return copy;
  }

  void launch(runtime::Device& device, int blocks, std::span<const Argument> given, runtime::Stream stream) const {
    api::Stage stage(device, stream);
    kernels::ArgumentList arguments;
    ArgumentSet aligned;
    for (int index = 0; index < length(given); ++index) {
      const api::Parameter& parameter = parameters[index];
      if (const auto* tensor = std::get_if<Tensor>(&given[index])) {
        const Tensor view = parameter.is_written ? stage.updated(*tensor) : stage.input(*tensor);
        aligned[index] = parameter.alignment > 0 && api::has_aligned_rows(view);
        arguments.add(api::argument_of(view));
      } else if (const auto* integer = std::get_if<std::int64_t>(&given[index])) {
        arguments.add(*integer);
      } else {
        arguments.add(std::get<double>(given[index]));
      }
    }
    const runtime::Key key("user's kernel", identity[0], identity[1], aligned.to_ullong());
    const runtime::Executable* executable =
        ir::at_line(line, [&] { return &device.executable(key, [&] { return variant(aligned); }); });
    executable->launch(blocks, arguments, stream);
    stage.finish();
  }
};

Kernel::Kernel(std::string_view name, const Team& team, const Body& program, Site site) {
  const ir::SourceLine line = line_of(site);
  ir::at_line(line, [&] {
    api::check_name_and_team(name, team);
    require(program != nullptr, "a kernel needs a program, but got an empty function");
    // The name becomes a symbol, and the prefix keeps it from being `main` or `float`.
    ir::Kernel kernel = build_kernel(fmt::format("user_{}", name), team, program, {}, line);
    api::check_portable(kernel);
    define_integers(kernel);
    std::vector<api::Parameter> parameters = api::parameters_of(kernel);
    const auto identity = identity_of(kernel);
    built_ = std::make_shared<const Built>(Built{line, std::move(kernel), std::move(parameters), identity});
  });
}

void Kernel::launch(int blocks, std::span<const Argument> arguments, const LaunchOptions& options, Site site) const {
  try {
    require(blocks >= 0, "blocks must not be negative, but is {}", blocks);
    const Location data = api::check_launch_arguments(built_->parameters, arguments);
    runtime::Device& device = api::device_for(data, options.device);
    if (blocks > 0) built_->launch(device, blocks, arguments, options.stream);
  } catch (const ArgumentError&) {
    ir::rethrow_at(line_of(site));
  }
}

void Kernel::launch(int blocks, std::initializer_list<Argument> arguments, const LaunchOptions& options,
                    Site site) const {
  launch(blocks, std::span(arguments.begin(), arguments.size()), options, site);
}

std::string Kernel::show(Stage stage, std::string_view target) const {
  const target::Target& chip = target_or_device(target);
  return ir::at_line(built_->line, [&] {
    ir::Kernel kernel = built_->variant(ArgumentSet().set());
    if (stage == Stage::report) return runtime::compile(std::move(kernel), chip).log;
    passes::lower(kernel, chip, level_of(stage));
    return stage == Stage::source ? emit::source(kernel, chip) : ir::print(kernel);
  });
}

Chip chip_of(std::string_view device) {
  const runtime::Device& found = runtime::device_named(device);
  return {found.target().name, found.cores(), found.target().shared_bytes};
}

}  // namespace warpkiln::lang
