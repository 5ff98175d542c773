#include "api/kernel_checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "api/tensor_checks.h"
#include "ir/words.h"
#include "lang/tensor_uses.h"
#include "support/error.h"
#include "support/integers.h"
#include "target/fragments.h"

namespace warpkiln::api {
namespace {

void check_number(const Parameter& parameter, const lang::Argument& argument) {
  const DType dtype = parameter.type.element;
  const auto* integer = std::get_if<std::int64_t>(&argument);
  if (std::holds_alternative<Tensor>(argument) || (integer == nullptr && dtype != DType::f32)) {
    fail<TypeError>("{} must be a scalar {}, but is {}", parameter.name, numeric::name(dtype),
                    std::holds_alternative<Tensor>(argument) ? "a tensor" : "a real number");
  }
  if (dtype != DType::i32 && dtype != DType::boolean) return;
  require(dtype == DType::i32 ? std::in_range<std::int32_t>(*integer) : *integer == 0 || *integer == 1,
          "{} must fit its type, {}, but is {}", parameter.name, numeric::name(dtype), *integer);
}

Operand checked_tensor(const Parameter& parameter, const lang::Argument& argument) {
  const auto* tensor = std::get_if<Tensor>(&argument);
  if (tensor == nullptr) fail<TypeError>("{} must be a tensor, but is a number", parameter.name);
  const ir::Type& type = parameter.type;
  if (tensor->dtype != type.element && (tensor->dtype != DType::e8m0 || type.element != DType::u8)) {
    fail<TypeError>("{} must be {}, but is {}", parameter.name, numeric::name(type.element),
                    numeric::name(tensor->dtype));
  }
  const Operand operand(parameter.name, *tensor);
  const auto fits = [](int wanted, std::int64_t size) { return wanted == lang::any_size || wanted == size; };
  if (!std::ranges::equal(type.shape, std::span(tensor->shape).first(tensor->rank), fits)) {
    std::vector<std::string> sizes;
    for (const int size : type.shape) sizes.push_back(size == lang::any_size ? "any" : std::to_string(size));
    fail<ArgumentError>("{} must have the shape [{}], but has {}", parameter.name, fmt::join(sizes, ", "),
                        shape_text(*tensor));
  }
  if (parameter.is_written) check_writable(operand);
  return operand;
}

}  // namespace

void check_name_and_team(std::string_view name, const lang::Team& team) {
  constexpr int longest_name = 100;
  require(ir::is_identifier(name) && length(name) <= longest_name,
          "a kernel's name must be an identifier of at most {} characters, but is \"{}\"", longest_name, name);
  require(team.producer_warps == 0 || team.producer_warps == target::warps_in_group,
          "producer_warps must be 0 or {}, but is {}", target::warps_in_group, team.producer_warps);
  const int most_warps = 32 - team.producer_warps;
  require(team.warps >= 1 && team.warps <= most_warps, "warps must be from 1 to {}, but is {}", most_warps, team.warps);
  require(team.resident_blocks >= 1 && team.resident_blocks <= 32, "resident_blocks must be from 1 to 32, but is {}",
          team.resident_blocks);
}

void check_portable(const ir::Kernel& kernel) {
  walk(kernel.body, [&](const ir::Op& op) {
    for (const ir::Value result : op.results) {
      const ir::Type& type = kernel.type(result);
      if (type.is_tile()) target::require_gpu_extents(type.extents());
      if (type.element == DType::f64 || type.element == DType::e2m1 || type.element == DType::e8m0)
        fail<TypeError>("the tile language has no values of {}", numeric::name(type.element));
    }
  });
}

std::vector<Parameter> parameters_of(const ir::Kernel& kernel) {
  const ir::Values& arguments = kernel.body.arguments;
  require(length(arguments) <= max_kernel_arguments, "a kernel may have {} arguments, but this one has {}",
          max_kernel_arguments, arguments.size());
  std::vector<Parameter> parameters;
  for (const lang::TensorUse& use : lang::tensor_uses(kernel)) {
    const ir::Type& type = kernel.type(arguments[parameters.size()]);
    const int alignment = alignment_bytes / numeric::bytes(type.element);
    parameters.push_back({fmt::format("argument {}", parameters.size()), type, use.is_written,
                          use.column_multiple >= alignment ? alignment : 0});
  }
  return parameters;
}

Location check_launch_arguments(std::span<const Parameter> parameters, std::span<const lang::Argument> arguments) {
  require(arguments.size() == parameters.size(), "the kernel takes {} arguments, but got {}", parameters.size(),
          arguments.size());
  std::array<std::optional<Operand>, max_kernel_arguments> tensors;
  const Operand* on_gpu = nullptr;
  for (int index = 0; index < length(arguments); ++index) {
    const Parameter& parameter = parameters[index];
    if (parameter.type.is_scalar()) {
      check_number(parameter, arguments[index]);
      continue;
    }
    const Operand& tensor = tensors.at(index).emplace(checked_tensor(parameter, arguments[index]));
    if (on_gpu == nullptr && tensor.tensor().location.memory != Memory::host) on_gpu = &tensor;
    if (on_gpu != nullptr) check_on_host_or_with(tensor, *on_gpu);
    for (int earlier = 0; earlier < index; ++earlier) {
      const std::optional<Operand>& other = tensors.at(earlier);
      if (!other) continue;
      if (parameter.is_written) {
        check_apart(tensor, *other);
      } else if (parameters[earlier].is_written) {
        check_apart(*other, tensor);
      }
    }
  }
  return on_gpu != nullptr ? on_gpu->tensor().location : Location{};
}

}  // namespace warpkiln::api
