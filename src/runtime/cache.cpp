// An entry is the files LABEL-KEY-MAKER.* in one folder, where the key and the maker are digests:
//
//   .bin         a checksum, then the contents; its time is that of the last use
//   .cu, .hip, .comp or .cpp  the source
//   .lock        while a process makes the entry
//   .bin.XXXXXX  a draft. A killed process leaves it, and it goes when the entry does.
#include "runtime/cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "runtime/cache_slot.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/process.h"

namespace warpkiln::runtime {
namespace {

constexpr std::string_view versioned_folder = "kernels-v1";
constexpr int default_megabytes = 512;
/// A lock's owner that takes longer has probably been stopped.
constexpr int patience_seconds = 30;

std::int64_t limit_bytes() {
  const std::int64_t megabytes =
      environment_integer("WARPKILN_CACHE_MEGABYTES", 0, INT_MAX).value_or(default_megabytes);
  return megabytes * 1'000'000;
}

std::string configured_folder() {
  if (const auto root = environment("WARPKILN_CACHE_DIR")) return fmt::format("{}/{}", *root, versioned_folder);
  if (const auto root = environment("XDG_CACHE_HOME"); root && root->starts_with('/')) {
    return fmt::format("{}/warpkiln/{}", *root, versioned_folder);
  }
  if (const auto home = environment("HOME")) return fmt::format("{}/.cache/warpkiln/{}", *home, versioned_folder);
  return "";
}

bool is_entry_name(std::string_view name) {
  const std::size_t dash = name.find_last_not_of("0123456789abcdef");
  return dash != std::string_view::npos && name[dash] == '-' && name.size() - dash - 1 == digest_length;
}

struct StoredEntry {
  CacheEntry entry;
  std::int64_t used_nanoseconds = 0;
  std::vector<std::string> paths;

  [[nodiscard]] bool remove() const {
    const auto stays = [](const std::string& path) { return unlink(path.c_str()) != 0 && errno != ENOENT; };
    return std::count_if(paths.begin(), paths.end(), stays) == 0;
  }
};

/// Those whose names begin with `start`, the last used first.
std::vector<StoredEntry> scan(const std::string& folder, std::string_view start = {}) {
  std::vector<StoredEntry> found;
  // The listing is sorted, so an entry's files are neighbours.
  for (const std::string& file : list_folder(folder)) {
    if (!file.starts_with(start)) continue;
    const std::string name = file.substr(0, file.find('.'));
    const std::string path = fmt::format("{}/{}", folder, file);
    const std::optional<FileStatus> status = file_status(path);
    if (!status || !is_entry_name(name)) continue;
    if (found.empty() || found.back().entry.name != name) found.push_back({.entry = {.name = name}});
    StoredEntry& stored = found.back();
    stored.paths.push_back(path);
    stored.used_nanoseconds = std::max(stored.used_nanoseconds, status->modified_nanoseconds);
    stored.entry.last_used = stored.used_nanoseconds / 1'000'000'000;
    stored.entry.bytes += status->bytes;
    for (const char* ending : {".cu", ".hip", ".comp", ".cpp"}) {
      if (file.ends_with(ending)) stored.entry.source_path = path;
    }
  }
  std::sort(found.begin(), found.end(),
            [](const StoredEntry& a, const StoredEntry& b) { return a.used_nanoseconds > b.used_nanoseconds; });
  return found;
}

CacheContents summarize(const std::string& folder, const std::vector<StoredEntry>& all) {
  CacheContents contents{.folder = folder, .limit_bytes = limit_bytes()};
  for (const StoredEntry& stored : all) {
    contents.bytes += stored.entry.bytes;
    contents.entries.push_back(stored.entry);
  }
  return contents;
}

void trim(const std::string& folder) {
  std::int64_t room = limit_bytes();
  for (const StoredEntry& stored : scan(folder)) {
    room -= stored.entry.bytes;
    if (room < 0) static_cast<void>(stored.remove());
  }
}

}  // namespace

std::string cache_folder() { return limit_bytes() == 0 ? "" : configured_folder(); }

bool has_cached_label(std::string_view part) {
  const std::vector<std::string> files = list_folder(cache_folder());
  return std::any_of(files.begin(), files.end(),
                     [&](const std::string& file) { return file.ends_with(".bin") && file.find(part) != file.npos; });
}

std::string why_unwritten() {
  const std::string folder = cache_folder();
  if (folder.empty()) return "it is off; see WARPKILN_CACHE_DIR and WARPKILN_CACHE_MEGABYTES";
  return fmt::format("{} is full or cannot be written", folder);
}

CacheSlot::CacheSlot(std::string_view label, std::string_view key, std::string_view maker)
    : folder_(cache_folder()),
      name_(fmt::format("{:.100}-{}-{}", label, digest(fmt::format("{}\n{}", label, key)), digest(maker))) {
  const auto is_special = [](char letter) { return letter == '/' || letter == '.' || letter <= ' '; };
  std::replace_if(name_.begin(), name_.end(), is_special, '_');
}

std::string_view CacheSlot::stem() const { return std::string_view(name_).substr(0, name_.size() - digest_length); }

std::string CacheSlot::path(std::string_view extension) const {
  return folder_.empty() ? "" : fmt::format("{}/{}{}", folder_, name_, extension);
}

// It covers the name, so a whole file in the wrong place fails too.
std::string CacheSlot::checksum(std::string_view contents) const { return digest(name_ + digest(contents)); }

std::optional<std::string> CacheSlot::read() const {
  const std::string file = path(".bin");
  if (file_status(file).value_or(FileStatus{}).bytes > limit_bytes()) return std::nullopt;
  // An entry is code that will run, so another user's is of no use.
  const std::optional<std::string> bytes = read_file(file, Owner::trusted);
  if (!bytes || bytes->size() < digest_length) return std::nullopt;
  std::string contents = bytes->substr(digest_length);
  if (!bytes->starts_with(checksum(contents))) return std::nullopt;
  utimensat(AT_FDCWD, file.c_str(), nullptr, 0);
  return contents;
}

std::optional<std::string> CacheSlot::read_from_any_maker() const {
  CacheSlot other = *this;
  for (const StoredEntry& stored : scan(folder_, stem())) {
    other.name_ = stored.entry.name;
    if (std::optional<std::string> contents = other.read()) return contents;
  }
  return std::nullopt;
}

FileLock CacheSlot::lock() const {
  make_folder(folder_);
  return {path(".lock"), patience_seconds};
}

bool CacheSlot::write(std::string_view contents, std::string_view source, std::string_view source_extension) const {
  if (!make_folder(folder_)) return false;
  const bool written = publish_file(path(".bin"), checksum(contents).append(contents));
  if (written) publish_file(path(source_extension), source);
  trim(folder_);
  return written;
}

CacheContents inspect_cache() {
  const std::string folder = configured_folder();
  return summarize(folder, scan(folder));
}

CacheContents clear_cache() {
  const std::string folder = configured_folder();
  const std::vector<StoredEntry> all = scan(folder);
  CacheContents contents = summarize(folder, all);
  const auto left = std::count_if(all.begin(), all.end(), [](const StoredEntry& stored) { return !stored.remove(); });
  if (left > 0) fail<DeviceError>("{} of the {} entries in {} cannot be removed", left, all.size(), folder);
  return contents;
}

}  // namespace warpkiln::runtime
