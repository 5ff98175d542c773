#include "support/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <thread>

#include "support/error.h"
#include "support/process.h"

namespace warpkiln {
namespace {

/// Repeats `read` or `write` until all the bytes have moved.
template <typename Transfer, typename Byte>
bool transfer_all(Transfer transfer, int descriptor, Byte* data, std::size_t size) {
  for (std::size_t done = 0; done < size;) {
    const ssize_t moved = transfer(descriptor, data + done, size - done);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    done += static_cast<std::size_t>(moved);
  }
  return true;
}

}  // namespace

std::optional<FileStatus> file_status(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return FileStatus{status.st_size, status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

std::string file_identity(const std::string& path) {
  const FileStatus status = file_status(path).value_or(FileStatus{});
  return fmt::format("{} {} {}", path, status.bytes, status.modified_nanoseconds);
}

std::optional<std::string> read_file(const std::string& path, Owner owner) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return std::nullopt;
  std::optional<std::string> contents;
  struct stat status {};
  if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
      (owner == Owner::any || status.st_uid == geteuid() || status.st_uid == 0)) {
    contents.emplace(static_cast<std::size_t>(status.st_size), '\0');
    if (!transfer_all(read, descriptor, contents->data(), contents->size())) contents.reset();
  }
  close(descriptor);
  return contents;
}

bool publish_file(const std::string& path, std::string_view bytes) {
  std::string draft = path + ".XXXXXX";
  const int descriptor = mkostemp(draft.data(), O_CLOEXEC);
  if (descriptor < 0) return false;
  const bool written = transfer_all(write, descriptor, bytes.data(), bytes.size());
  if (close(descriptor) == 0 && written && std::rename(draft.c_str(), path.c_str()) == 0) return true;
  unlink(draft.c_str());
  return false;
}

std::optional<std::string> file_in_memory(std::string_view bytes) {
  const int descriptor = memfd_create("warpkiln", MFD_CLOEXEC);
  if (descriptor < 0) return std::nullopt;
  if (transfer_all(write, descriptor, bytes.data(), bytes.size())) return fmt::format("/proc/self/fd/{}", descriptor);
  close(descriptor);
  return std::nullopt;
}

bool make_folder(const std::string& path) {
  const auto made = [&] { return mkdir(path.c_str(), S_IRWXU) == 0 || errno == EEXIST; };
  if (made()) return true;
  if (errno != ENOENT) return false;
  const std::string parent = parent_folder(path);
  return parent != path && make_folder(parent) && made();
}

std::vector<std::string> list_folder(const std::string& path) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator at(path, error), end; !error && at != end; at.increment(error)) {
    names.push_back(at->path().filename());
  }
  std::sort(names.begin(), names.end());
  return names;
}

std::string parent_folder(const std::string& path) { return std::filesystem::path(path).parent_path(); }

TemporaryFolder::TemporaryFolder(const std::string& parent) : path_(parent + "/warpkiln-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) {
    fail<DeviceError>("cannot make a folder in {}: {}", parent, std::generic_category().message(errno));
  }
  // An absolute path cannot be taken for a program's option, and survives a change of directory.
  std::error_code error;
  if (std::string whole = std::filesystem::absolute(path_, error); !error) path_ = std::move(whole);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TemporaryFolder::system_folder() { return environment("TMPDIR").value_or("/tmp"); }

FileLock::FileLock(std::string path, int patience_seconds)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR)) {
  if (descriptor_ < 0) return;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(patience_seconds);
  struct flock whole {};
  whole.l_type = F_WRLCK;
  while (fcntl(descriptor_, F_SETLK, &whole) != 0 && (errno == EAGAIN || errno == EACCES) &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

FileLock::~FileLock() {
  if (descriptor_ < 0) return;
  unlink(path_.c_str());
  close(descriptor_);
}

}  // namespace warpkiln
