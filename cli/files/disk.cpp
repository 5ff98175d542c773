#include "cli/files/disk.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>

#include "support/error.h"

namespace warpkiln::files {
namespace {

struct Close {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Close>;

template <typename Exception>
[[noreturn]] void fail_to(std::string_view verb, const std::string& path) {
  fail<Exception>("cannot {} {}: {}", verb, path, std::strerror(errno));
}

void write_pieces(std::FILE* file, const std::string& path, const std::vector<std::string_view>& pieces) {
  for (const std::string_view piece : pieces) {
    if (!piece.empty() && std::fwrite(piece.data(), piece.size(), 1, file) != 1) fail_to<Error>("write", path);
  }
  if (std::fflush(file) != 0) fail_to<Error>("write", path);
}

mode_t mode_of_new_files() {
  const mode_t mask = umask(0);
  umask(mask);
  return 0666 & ~mask;
}

/// While it lives, signals that would end the process wait, so that no temporary file outlasts it.
class DeferredSignals {
 public:
  DeferredSignals() {
    sigset_t deferred;
    sigemptyset(&deferred);
    for (const int signal : {SIGHUP, SIGINT, SIGTERM, SIGXFSZ}) sigaddset(&deferred, signal);
    pthread_sigmask(SIG_BLOCK, &deferred, &before_);
  }
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

InputFile::InputFile(const std::string& path) {
  const File file(std::fopen(path == "-" ? "/dev/stdin" : path.c_str(), "rb"));
  struct stat status {};
  if (!file || fstat(fileno(file.get()), &status) != 0) fail_to<ArgumentError>("read", path);
  if (S_ISFIFO(status.st_mode)) {
    std::array<char, 1 << 16> chunk{};
    while (const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get())) {
      piped_.append(chunk.data(), count);
    }
    if (std::ferror(file.get()) != 0) fail_to<ArgumentError>("read", path);
    return;
  }
  require(S_ISREG(status.st_mode), "cannot read {}: it is neither a file nor a pipe", path);
  if (status.st_size == 0) return;
  mapped_bytes_ = status.st_size;
  mapping_ = mmap(nullptr, mapped_bytes_, PROT_READ, MAP_PRIVATE, fileno(file.get()), 0);
  // NOLINTNEXTLINE(google-readability-casting): the cast is inside the macro.
  if (mapping_ == MAP_FAILED) fail_to<ArgumentError>("read", path);
}

InputFile::~InputFile() {
  if (mapping_ != nullptr) munmap(mapping_, mapped_bytes_);
}

std::string_view InputFile::bytes() const {
  if (mapping_ == nullptr) return piped_;
  return {static_cast<char*>(mapping_), mapped_bytes_};
}

void write_whole(const std::string& path, const std::vector<std::string_view>& pieces) {
  struct stat status {};
  const bool exists = stat(path.c_str(), &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    // A rename would replace the pipe or the device itself.
    const File file(std::fopen(path.c_str(), "wb"));
    if (!file) fail_to<ArgumentError>("write", path);
    write_pieces(file.get(), path, pieces);
    return;
  }
  if (exists && access(path.c_str(), W_OK) != 0) fail_to<ArgumentError>("write", path);

  // A link stays a link: the file that it leads to is the one replaced.
  const std::filesystem::path destination = exists ? std::filesystem::canonical(path) : std::filesystem::path(path);
  std::string temporary = destination.parent_path() / ".warpkiln-XXXXXX";
  const DeferredSignals deferred;
  const int descriptor = mkstemp(temporary.data());
  if (descriptor < 0) fail_to<ArgumentError>("write", path);
  try {
    const File file(fdopen(descriptor, "wb"));
    if (!file) fail_to<Error>("write", path);
    fchmod(descriptor, exists ? status.st_mode & 0777 : mode_of_new_files());
    write_pieces(file.get(), path, pieces);
    if (fsync(descriptor) != 0) fail_to<Error>("write", path);
    if (std::rename(temporary.c_str(), destination.c_str()) != 0) fail_to<ArgumentError>("write", path);
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
}

void check_not_overwritten(const std::string& input, const std::string& output) {
  std::error_code missing;
  require(!std::filesystem::equivalent(input, output, missing), "the output must not be the input, but both are {}",
          input);
}

}  // namespace warpkiln::files
