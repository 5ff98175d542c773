#pragma once

#include <string_view>
#include <vector>

#include "runtime/vulkan/api.h"

namespace warpkiln::runtime::vulkan {

/// Opens the loader and makes the instance, the first time. Throws `DeviceError`, saying why, if that cannot be done.
const Api& system_api();

/// Throws `DeviceError`, as "Vulkan could not ACTION: ...", if the result is a failure. Under
/// WARPKILN_VULKAN_VALIDATE=1 so does any message that the validation layer has given since the last check.
void check(Result result, std::string_view action);

/// Calls `list(&count, items)` for the count, and then for the items.
template <typename Item, typename List>
std::vector<Item> list_of(const List& list) {
  Word count = 0;
  list(&count, static_cast<Item*>(nullptr));
  std::vector<Item> items(count);
  if (count > 0) list(&count, items.data());
  items.resize(count);
  return items;
}

}  // namespace warpkiln::runtime::vulkan
