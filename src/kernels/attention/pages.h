#pragma once

#include "lang/kernel.h"

namespace warpkiln::kernels {

/// From a row's sequence, head and position to its page, head and slot. A row outside the table, or whose entry is no
/// page, ends up outside the cache.
inline lang::Coordinates in_pages(const lang::GlobalTensor& table, const lang::Value& page_size,
                                  const lang::Coordinates& row) {
  const lang::Value entry = row[2] / page_size;
  const lang::Value listed = (row[0] >= 0) & (row[0] < table.size(0)) & (row[2] >= 0) & (entry < table.size(1));
  const lang::Value page = gather(table, {row[0], entry});
  const lang::Value narrow = convert(page, DType::i32);
  return {where(listed & (narrow == page), narrow, -1), row[1], row[2] - entry * page_size};
}

}  // namespace warpkiln::kernels
