// The rules of a KV cache, for the calls that read one and those that write one.
#pragma once

#include <cstdint>
#include <optional>

#include "warpkiln/tensor.h"

namespace warpkiln::api {

class CacheChecks {
 public:
  /// Checks the shapes. `cache` is [batch or pages, heads, length, dim].
  CacheChecks(const Tensor& cache, const std::optional<Tensor>& page_table, std::int64_t batch);

  /// How many keys a sequence may have.
  [[nodiscard]] std::int64_t room() const { return room_; }
  /// That the keys of a sequence from `begin` to `end` lie in pages of the cache, if the host can read the table.
  void check_pages(std::int64_t sequence, std::int64_t begin, std::int64_t end) const;

 private:
  std::optional<Tensor> table_;
  std::int64_t pages_, page_size_, room_;
};

}  // namespace warpkiln::api
