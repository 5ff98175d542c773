// The rules of a user's kernel and of its launches, beyond the IR's own.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/ir.h"
#include "runtime/signature.h"
#include "warpkiln/kernel.h"

namespace warpkiln::api {

inline constexpr int max_kernel_arguments = runtime::Signature::max_parameters;

/// What a kernel asks of one argument.
struct Parameter {
  std::string name;  ///< For messages.
  ir::Type type;
  bool is_written = false;
  int alignment = 0;  ///< For its type, when a launch brings aligned rows. 0 if its tiles may start between two.
};

void check_name_and_team(std::string_view name, const lang::Team& team);

/// Refuses at once the tiles and types that only some devices have.
void check_portable(const ir::Kernel& kernel);

std::vector<Parameter> parameters_of(const ir::Kernel& kernel);

/// Returns the GPU that any of the tensors is on, or else the host. Allocates nothing unless it throws.
Location check_launch_arguments(std::span<const Parameter> parameters, std::span<const lang::Argument> arguments);

}  // namespace warpkiln::api
