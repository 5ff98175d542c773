// The disk cache as the compiler sees it. It only saves time: whatever goes wrong with it is a miss.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "support/files.h"

namespace warpkiln::runtime {

/// Empty if there is no cache. It may not exist yet.
std::string cache_folder();

/// Whether the label of any entry, with a dash after it, holds this text.
bool has_cached_label(std::string_view part);

/// To end a complaint about a failed `CacheSlot::write`.
std::string why_unwritten();

/// The place of one entry, whether or not it is there.
class CacheSlot {
 public:
  /// `key` covers all that the entry must suit, and `maker` tells apart entries that suit it equally. `label` begins
  /// the names of its files.
  CacheSlot(std::string_view label, std::string_view key, std::string_view maker = {});

  [[nodiscard]] std::optional<std::string> read() const;
  /// Of the entries with this label and key, the one that was used last.
  [[nodiscard]] std::optional<std::string> read_from_any_maker() const;
  /// Waits for another process that is making this entry.
  [[nodiscard]] FileLock lock() const;
  /// Then drops the entries unused for longest, until the cache fits its limit. The source is only for people.
  /// Returns whether the entry was written.
  bool write(std::string_view contents, std::string_view source, std::string_view source_extension) const;

 private:
  /// What all makers' names for the entry begin with.
  [[nodiscard]] std::string_view stem() const;
  [[nodiscard]] std::string path(std::string_view extension) const;
  [[nodiscard]] std::string checksum(std::string_view contents) const;

  std::string folder_;
  std::string name_;
};

}  // namespace warpkiln::runtime
