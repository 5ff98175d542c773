// Files that may be missing, changing or unwritable, so failure is a result and not an exception. What is made here is
// private to the user.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace warpkiln {

struct FileStatus {
  std::int64_t bytes = 0;
  std::int64_t modified_nanoseconds = 0;  ///< Since 1970.
};

/// Of a regular file, following links.
std::optional<FileStatus> file_status(const std::string& path);

/// The path, size and time: it changes when the file is replaced, and costs no read.
std::string file_identity(const std::string& path);

/// Reads a regular file. With `Owner::trusted`, only one that belongs to this user or to root.
enum class Owner : std::uint8_t { any, trusted };
std::optional<std::string> read_file(const std::string& path, Owner owner = Owner::any);

/// Others see the old file or the whole new one. Meanwhile it is written as PATH.XXXXXX.
bool publish_file(const std::string& path, std::string_view bytes);

/// The path of a new file that lies in no folder and lasts as long as the process.
std::optional<std::string> file_in_memory(std::string_view bytes);

/// With its parents. True if it is there afterwards.
bool make_folder(const std::string& path);

/// The names in a folder, sorted.
std::vector<std::string> list_folder(const std::string& path);

/// "/a/b" for "/a/b/c".
std::string parent_folder(const std::string& path);

/// A new folder that is removed with all that is in it.
class TemporaryFolder {
 public:
  /// Throws `DeviceError` if it cannot be made.
  explicit TemporaryFolder(const std::string& parent = system_folder());
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] const std::string& path() const { return path_; }

  /// TMPDIR, else /tmp.
  static std::string system_folder();

 private:
  std::string path_;
};

/// Excludes other processes, to save them work. It cannot be relied on: it goes ahead unlocked where the file cannot be
/// locked, or when it has waited `patience_seconds`. It ends with its process, and a fork's child does not inherit it.
class FileLock {
 public:
  FileLock(std::string path, int patience_seconds);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  std::string path_;
  int descriptor_;
};

}  // namespace warpkiln
