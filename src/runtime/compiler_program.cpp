#include "runtime/compiler_program.h"

#include <cerrno>
#include <system_error>
#include <utility>
#include <vector>

#include "runtime/cache_slot.h"
#include "support/error.h"
#include "support/files.h"
#include "support/process.h"

namespace warpkiln::runtime {

void in_scratch_folder(const std::function<void(const std::string& folder)>& work) {
  try {
    work(TemporaryFolder().path());
  } catch (const DeviceError& first) {
    const std::string fallback = cache_folder();
    if (!make_folder(fallback)) throw;
    try {
      work(TemporaryFolder(fallback).path());
    } catch (const DeviceError&) {
      throw DeviceError(first.what());
    }
  }
}

std::string put_file(std::string path, std::string_view bytes) {
  if (!publish_file(path, bytes))
    fail<DeviceError>("cannot write {}: {}", path, std::generic_category().message(errno));
  return path;
}

Binary CompilerProgram::run(const std::string& source, std::span<const char* const> flags) const {
  Binary binary;
  in_scratch_folder([&](const std::string& folder) {
    const std::string output = folder + "/kernel.bin";
    std::vector<std::string> command{path, put_file(fmt::format("{}/{}", folder, source_name), source), "-o", output};
    command.insert(command.end(), flags.begin(), flags.end());
    std::string failure = run_program(std::move(command), folder + "/log");
    binary = {read_file(output).value_or(""), read_file(folder + "/log").value_or("")};
    if (failure.empty() && binary.bytes.empty()) failure = "wrote nothing";
    if (!failure.empty()) fail<DeviceError>("the {} compiler {} {}\n{}", kind, path, failure, binary.log);
  });
  return binary;
}

}  // namespace warpkiln::runtime
