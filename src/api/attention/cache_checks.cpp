#include "api/attention/cache_checks.h"

#include <limits>

#include "api/tensor_checks.h"
#include "support/error.h"

namespace warpkiln::api {

CacheChecks::CacheChecks(const Tensor& cache, const std::optional<Tensor>& page_table, std::int64_t batch)
    : table_(page_table), pages_(cache.shape[0]), page_size_(cache.shape[2]), room_(page_size_) {
  if (!page_table) {
    require(pages_ == batch, "a cache with no page_table must have the batch size {}, but has {}", batch, pages_);
    return;
  }
  check_integers("page_table", *page_table);
  if (page_table->rank != 2 || page_table->shape[0] != batch) {
    fail<ArgumentError>("page_table must have the shape [{}, pages], a row for each sequence, but has {}", batch,
                        shape_text(*page_table));
  }
  require(page_size_ >= 1, "a page must have room for at least 1 key, but has 0");
  room_ *= page_table->shape[1];
  require(room_ <= std::numeric_limits<std::int32_t>::max(),
          "a row of page_table may cover 2^31 - 1 keys, but {} pages of {} cover more", page_table->shape[1],
          page_size_);
}

void CacheChecks::check_pages(std::int64_t sequence, std::int64_t begin, std::int64_t end) const {
  if (!table_ || begin >= end) return;
  const IntegerOrTensor table = *table_;
  if (!is_on_host(table)) return;
  for (std::int64_t entry = begin / page_size_; entry <= (end - 1) / page_size_; ++entry) {
    const std::int64_t page = integer_on_host(table, sequence, entry);
    require(page >= 0 && page < pages_, "page_table must name one of the {} pages, but element [{}, {}] is {}", pages_,
            sequence, entry, page);
  }
}

}  // namespace warpkiln::api
