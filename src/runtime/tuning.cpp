// A line is the fields of a `Tuning` and then their digest, with tabs between.
#include "runtime/tuning.h"

#include <unistd.h>

#include <cerrno>
#include <sstream>

#include "runtime/cache_slot.h"
#include "support/error.h"
#include "support/hash.h"

namespace warpkiln::runtime {
namespace {

constexpr std::size_t most_tunings = 4096;
constexpr std::int64_t most_bytes = 16 << 20;

std::string line_of(const Tuning& tuning) {
  const std::string fields =
      fmt::format("{}\t{}\t{}\t{}\t{}", tuning.target, tuning.device, tuning.subject, tuning.label, tuning.choice);
  return fmt::format("{}\t{}", fields, digest(fields));
}

}  // namespace

std::string tuning_path() {
  const std::string kernels = cache_folder();
  return kernels.empty() ? "" : parent_folder(kernels) + "/tuning-v1.txt";
}

std::vector<Tuning> read_tunings() {
  const std::string path = tuning_path();
  std::vector<Tuning> tunings;
  if (const auto status = file_status(path); !status || status->bytes > most_bytes) return tunings;
  std::istringstream lines(read_file(path, Owner::trusted).value_or(""));
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    Tuning tuning;
    for (std::string* field : {&tuning.target, &tuning.device, &tuning.subject, &tuning.label, &tuning.choice}) {
      std::getline(fields, *field, '\t');
    }
    if (line_of(tuning) == line) tunings.push_back(std::move(tuning));
  }
  return tunings;
}

void store_tuning(const Tuning& tuning) {
  const std::string path = tuning_path();
  if (path.empty()) fail<DeviceError>("there is no cache to keep the schedule in; set WARPKILN_CACHE_DIR");
  make_folder(parent_folder(path));
  const FileLock lock(path + ".lock", /*patience_seconds=*/10);
  std::vector<Tuning> others = read_tunings();
  std::erase_if(others,
                [&](const Tuning& old) { return old.device == tuning.device && old.subject == tuning.subject; });
  // The newest come first, and the oldest make room.
  if (others.size() >= most_tunings) others.resize(most_tunings - 1);
  std::string text = line_of(tuning) + "\n";
  for (const Tuning& other : others) text += line_of(other) + "\n";
  if (!publish_file(path, text)) fail<DeviceError>("cannot write {}", path);
}

void clear_tunings() {
  const std::string path = tuning_path();
  if (!path.empty() && unlink(path.c_str()) != 0 && errno != ENOENT && errno != ENOTDIR) {
    fail<DeviceError>("{} cannot be removed", path);
  }
}

}  // namespace warpkiln::runtime
