#include "runtime/once_table.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>
#include <vector>

#include "runtime/per_process.h"

namespace warpkiln::runtime {
namespace {

struct Claims {
  std::mutex mutex;
  std::condition_variable released;
  std::vector<std::pair<const void*, Key>> held;
};

Claims& claims() {
  static PerProcess<Claims> state;
  return state.get();
}

}  // namespace

Claim::Claim(const void* table, const Key& key) : table_(table), key_(&key) {
  Claims& all = claims();
  const std::pair wanted(table, key);
  std::unique_lock lock(all.mutex);
  all.released.wait(lock, [&] { return std::find(all.held.begin(), all.held.end(), wanted) == all.held.end(); });
  all.held.push_back(wanted);
}

Claim::~Claim() {
  Claims& all = claims();
  const std::lock_guard lock(all.mutex);
  std::erase(all.held, std::pair(table_, *key_));
  all.released.notify_all();
}

}  // namespace warpkiln::runtime
