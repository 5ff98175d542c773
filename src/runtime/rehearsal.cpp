#include "runtime/rehearsal.h"

#include <algorithm>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ir/text.h"
#include "runtime/thread_pool.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/integers.h"

namespace warpkiln::runtime {
namespace {

class IdleExecutable final : public Executable {
 public:
  void launch(int /*blocks*/, std::span<const ir::Argument> /*arguments*/, Stream /*stream*/) const override {}
};

struct WantedKernel {
  Device* device;
  Key key;
  ir::Kernel kernel;
};

/// It is its thread's for as long as it lives.
struct Rehearsal {
  explicit Rehearsal(Device* device) : understudy(device) { current = this; }
  Rehearsal(const Rehearsal&) = delete;
  Rehearsal& operator=(const Rehearsal&) = delete;
  ~Rehearsal() { current = nullptr; }

  static inline thread_local Rehearsal* current = nullptr;

  Device* understudy;
  std::vector<WantedKernel> wanted;
};

std::vector<WantedKernel> kernels_of(const std::function<void()>& calls, Device* understudy) {
  require(Rehearsal::current == nullptr, "a warm-up's calls must not start another warm-up");
  Rehearsal rehearsal(understudy);
  calls();
  return std::move(rehearsal.wanted);
}

}  // namespace

const Executable* Device::rehearsed(const Key& key, const std::function<ir::Kernel()>& build) {
  if (Rehearsal::current == nullptr) return nullptr;
  std::vector<WantedKernel>& wanted = Rehearsal::current->wanted;
  const auto is_this = [&](const WantedKernel& other) { return other.device == this && other.key == key; };
  if (std::none_of(wanted.begin(), wanted.end(), is_this)) wanted.push_back({this, key, build()});
  static const IdleExecutable idle;
  return &idle;
}

int rehearse(const std::function<void()>& calls, Device* understudy, int threads) {
  std::vector<WantedKernel> wanted = kernels_of(calls, understudy);
  // Variants that differ only in what a kernel ignores share its entry on the disk.
  std::set<std::pair<const Device*, std::string>> distinct;
  for (const WantedKernel& each : wanted) distinct.emplace(each.device, digest(ir::print(each.kernel)));
  parallel_for(length(wanted), threads, [&](int index) {
    WantedKernel& each = wanted[index];
    each.device->executable(each.key, [&] { return std::move(each.kernel); });
  });
  return static_cast<int>(distinct.size());
}

Device* current_understudy() { return Rehearsal::current == nullptr ? nullptr : Rehearsal::current->understudy; }

}  // namespace warpkiln::runtime
