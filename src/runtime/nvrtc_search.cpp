#include "runtime/nvrtc_search.h"

#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "support/error.h"
#include "support/files.h"
#include "support/process.h"

namespace warpkiln::runtime {
namespace {

using Folders = std::vector<std::string>;

/// The loader's index holds each library's path as a C string.
std::optional<std::string> indexed_folder(const std::string& file) {
  const std::string index = read_file("/etc/ld.so.cache").value_or("");
  const std::size_t end = index.find("/" + file + '\0');
  if (end == std::string::npos) return std::nullopt;
  const std::size_t begin = index.rfind('\0', end) + 1;
  return index.substr(begin, end - begin);
}

/// Where pip installs packages for the Python whose programs are in `prefix`/bin.
void add_package_folders(Folders& folders, const std::string& prefix) {
  for (const std::string& name : list_folder(prefix + "/lib")) {
    if (!name.starts_with("python3")) continue;
    for (const char* kind : {"site", "dist"})
      folders.push_back(fmt::format("{}/lib/{}/{}-packages", prefix, name, kind));
  }
}

/// The Python extension lies one folder down among the packages, and the command one folder down in the prefix.
Folders own_package_folders() {
  const std::string above = parent_folder(parent_folder(own_module_path()));
  Folders folders{above};
  add_package_folders(folders, above);
  return folders;
}

Folders other_package_folders() {
  Folders folders = environment_list("PYTHONPATH");
  if (const auto python = find_program("python3")) add_package_folders(folders, parent_folder(parent_folder(*python)));
  if (const auto home = environment("HOME")) add_package_folders(folders, *home + "/.local");
  add_package_folders(folders, "/usr/local");
  return folders;
}

Folders usual_folders(const std::string& file, int major) {
  Folders folders = environment_list("LD_LIBRARY_PATH");
  const std::string in_package = major == 12 ? "/nvidia/cuda_nvrtc/lib" : fmt::format("/nvidia/cu{}/lib", major);
  for (const std::string& folder : own_package_folders()) folders.push_back(folder + in_package);
  if (auto folder = indexed_folder(file)) folders.push_back(*std::move(folder));
  for (const auto& root : {environment("CUDA_HOME"), environment("CUDA_PATH"), environment("CONDA_PREFIX"),
                           std::optional<std::string>("/usr/local/cuda")}) {
    if (root) folders.insert(folders.end(), {*root + "/lib64", *root + "/lib"});
  }
  for (const std::string& folder : other_package_folders()) folders.push_back(folder + in_package);
  return folders;
}

std::optional<std::string> first_holding(const Folders& folders, const std::string& file) {
  for (const std::string& folder : folders) {
    if (std::string path = fmt::format("{}/{}", folder, file); file_status(path)) return path;
  }
  return std::nullopt;
}

}  // namespace

std::string nvrtc_path(int driver_major) {
  const std::optional<std::string> chosen = environment("WARPKILN_NVRTC");
  if (chosen && file_status(*chosen)) return chosen->find('/') == std::string::npos ? "./" + *chosen : *chosen;
  for (const int major : driver_major >= 13 ? std::array{13, 12} : std::array{12, 13}) {
    const std::string file = fmt::format("libnvrtc.so.{}", major);
    if (const auto path = first_holding(chosen ? Folders{*chosen} : usual_folders(file, major), file)) return *path;
  }
  if (chosen) fail<DeviceError>("no NVRTC: WARPKILN_NVRTC is \"{}\", which is not the library or its folder", *chosen);
  throw DeviceError(
      "no NVRTC: libnvrtc.so.13 and libnvrtc.so.12 were not found. Install the CUDA toolkit, run `pip install "
      "nvidia-cuda-nvrtc` (for a CUDA 12 driver, nvidia-cuda-nvrtc-cu12), or set WARPKILN_NVRTC to the library");
}

}  // namespace warpkiln::runtime
