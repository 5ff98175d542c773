#include "support/process.h"

#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <system_error>

#include "support/error.h"
#include "support/files.h"
#include "support/parse_number.h"

namespace warpkiln {
namespace {

/// As the loader has it: empty for the main program.
const char* own_module_name() {
  const char* name = "";
  dl_iterate_phdr(
      [](dl_phdr_info* module, std::size_t, void* result) {
        const std::span segments(module->dlpi_phdr, module->dlpi_phnum);
        const auto here = reinterpret_cast<ElfW(Addr)>(&own_module_name) - module->dlpi_addr;
        const bool found = std::any_of(segments.begin(), segments.end(), [&](const ElfW(Phdr) & segment) {
          return segment.p_type == PT_LOAD && here - segment.p_vaddr < segment.p_memsz;
        });
        if (found) *static_cast<const char**>(result) = module->dlpi_name;
        return found ? 1 : 0;
      },
      static_cast<void*>(&name));
  return name;
}

}  // namespace

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<int> environment_integer(const char* name, int least, int most) {
  const std::optional<std::string> text = environment(name);
  if (!text) return std::nullopt;
  const std::optional<int> value = parse_number<int>(*text);
  require(value && least <= *value && *value <= most, "{} must be a whole number from {} to {}, but is \"{}\"", name,
          least, most, *text);
  return value;
}

std::vector<std::string> environment_list(const char* name) {
  const std::string text = environment(name).value_or("");
  std::vector<std::string> items;
  for (std::size_t begin = 0; begin < text.size();) {
    const std::size_t end = std::min(text.find(':', begin), text.size());
    if (end > begin) items.push_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return items;
}

std::optional<std::string> find_program(const std::string& name) {
  const auto runnable = [](const std::string& path) { return file_status(path) && access(path.c_str(), X_OK) == 0; };
  if (name.find('/') != std::string::npos) return runnable(name) ? std::optional(name) : std::nullopt;
  for (const std::string& folder : environment_list("PATH")) {
    if (std::string path = fmt::format("{}/{}", folder, name); runnable(path)) return path;
  }
  return std::nullopt;
}

std::string run_program(std::vector<std::string> command, const std::string& log_path) {
  std::vector<char*> words(command.size() + 1);
  std::transform(command.begin(), command.end(), words.begin(), [](std::string& word) { return word.data(); });

  // A file, not a pipe: a fork by another thread would hold a pipe open.
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log_path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);

  // The program must be able to wait for its own children, even if the host ignores SIGCHLD.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGCHLD);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t child = 0;
  const int error = posix_spawn(&child, words[0], &files, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) return "could not start: " + std::generic_category().message(error);

  // If the host reaps its children itself, the status is lost and stays 0. The caller then judges by the output.
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (WIFSIGNALED(status)) return fmt::format("was killed by signal {}", WTERMSIG(status));
  return WEXITSTATUS(status) == 0 ? "" : fmt::format("exited with status {}", WEXITSTATUS(status));
}

std::string own_module_path() {
  const char* path = own_module_name();
  std::array<char, PATH_MAX> resolved{};
  return realpath(*path == '\0' ? "/proc/self/exe" : path, resolved.data()) != nullptr ? resolved.data() : path;
}

}  // namespace warpkiln
