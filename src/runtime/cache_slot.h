// The disk cache as the compiler sees it. It only saves time: whatever goes wrong with it is a miss.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "support/files.h"

namespace warpkiln::runtime {

/// Empty if there is no cache. It may not exist yet.
std::string cache_folder();

/// The place of one entry, whether or not it is there.
class CacheSlot {
 public:
  /// `key` covers all that decides the entry. `label` begins the names of its files.
  CacheSlot(std::string_view label, std::string_view key);

  [[nodiscard]] std::optional<std::string> read() const;
  /// Waits for another process that is making this entry.
  [[nodiscard]] FileLock lock() const;
  /// Then drops the entries unused for longest, until the cache fits its limit. The source is only for people.
  void write(std::string_view contents, std::string_view source, std::string_view source_extension) const;

 private:
  [[nodiscard]] std::string path(std::string_view extension) const;
  [[nodiscard]] std::string checksum(std::string_view contents) const;

  std::string folder_;
  std::string name_;
};

}  // namespace warpkiln::runtime
