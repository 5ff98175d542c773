// A logical device and its one queue. Everything that is queued runs in order, each thing after the last has finished.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <mutex>
#include <string_view>

#include "runtime/vulkan/adapter.h"
#include "runtime/vulkan/instance.h"

namespace warpkiln::runtime::vulkan {

using Owned = std::unique_ptr<OpaqueObject, std::function<void(Handle)>>;

class Context {
 public:
  Context(const Api& api, Adapter adapter);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() { drain(); }

  const Api api;
  const Adapter adapter;

  [[nodiscard]] Handle device() const { return device_.get(); }

  /// The object must not outlive the context.
  [[nodiscard]] Owned own(Handle object, Destroy destroy) const;

  template <typename Info>
  [[nodiscard]] Owned make(Create<Info> create, const Info& info, Destroy destroy, std::string_view action) const {
    Handle made = nullptr;
    const Result result = create(device(), &info, nullptr, &made);
    Owned owned = own(result < 0 ? nullptr : made, destroy);
    check(result, action);
    return owned;
  }

  /// Queues the commands that `record` writes.
  void submit(const std::function<void(Handle commands)>& record);
  /// Among commands: those after this see what those before it did.
  void order(Handle commands) const;
  /// Waits for all that is queued, after which the host sees what it did.
  void wait() { check(drain(), "finish the device's work"); }
  /// The same, for those who cannot throw.
  Result drain();

 private:
  struct Submission {
    Handle commands{};
    Owned fence;
    bool is_queued = false;
  };

  Result finish(Submission& submission) const;

  Owned device_;
  Handle queue_{};
  Owned pool_;
  std::mutex mutex_;
  std::array<Submission, 16> submissions_;
  std::size_t next_ = 0;
};

}  // namespace warpkiln::runtime::vulkan
