// This process's surroundings, and the programs that it starts.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace warpkiln {

/// An empty variable counts as unset.
std::optional<std::string> environment(const char* name);

/// Throws `ArgumentError` if it is set to anything but a whole number in the range.
std::optional<int> environment_integer(const char* name, int least, int most);

/// The items of a list such as PATH, but for the empty ones.
std::vector<std::string> environment_list(const char* name);

/// The path of an executable file, from PATH unless `name` has a slash.
std::optional<std::string> find_program(const std::string& name);

/// Runs `command`, whose first word is a path, with no shell and no input. Both of its outputs go to `log_path`.
/// Returns how it failed, as "exited with status 1", or an empty string.
std::string run_program(std::vector<std::string> command, const std::string& log_path);

/// The file of the program or shared library that holds this code.
std::string own_module_path();

}  // namespace warpkiln
