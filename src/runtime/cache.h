// The disk cache as its owner sees it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace warpkiln::runtime {

struct CacheEntry {
  std::string name;            ///< The kernel's, its target's and two digests.
  std::string source_path;     ///< Empty if the source is gone.
  std::int64_t bytes = 0;      ///< Of binary and source.
  std::int64_t last_used = 0;  ///< In seconds since 1970.
};

struct CacheContents {
  std::string folder;  ///< Empty if there is none.
  std::int64_t bytes = 0;
  std::int64_t limit_bytes = 0;
  std::vector<CacheEntry> entries;  ///< The last used first.
};

CacheContents inspect_cache();

/// Removes the cache's own files and no others. Returns what was there; throws `DeviceError` if some must stay.
CacheContents clear_cache();

}  // namespace warpkiln::runtime
