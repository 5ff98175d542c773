// What searches for schedules have found, in one text file beside the cached kernels. Lines that are damaged count as
// absent, as does another user's file.
#pragma once

#include <string>
#include <vector>

namespace warpkiln::runtime {

/// No field holds a tab or a line break.
struct Tuning {
  std::string target;
  std::string device;   ///< Its description, which holds in other processes where its name may not.
  std::string subject;  ///< What was tuned, as a program looks for it.
  std::string label;    ///< The same for people.
  std::string choice;
};

/// Empty if there is no cache.
std::string tuning_path();

std::vector<Tuning> read_tunings();

/// Replaces any for the same device and subject. Throws `DeviceError` if the file cannot be written.
void store_tuning(const Tuning& tuning);

/// Throws `DeviceError` if the file must stay.
void clear_tunings();

}  // namespace warpkiln::runtime
