#include "runtime/vulkan/context.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace warpkiln::runtime::vulkan {

Context::Context(const Api& api, Adapter adapter) : api(api), adapter(std::move(adapter)) {
  const Adapter& chosen = this->adapter;
  std::vector<Features> features = chosen.features;
  for (std::size_t index = 1; index < features.size(); ++index) features[index - 1].header.next = &features[index];
  const float priority = 1;
  const DeviceQueueCreateInfo queue{.family = chosen.queue_family, .priorities = &priority};
  DeviceCreateInfo info{.queues = &queue,
                        .extension_count = static_cast<Word>(chosen.extensions.size()),
                        .extensions = chosen.extensions.data()};
  info.header.next = features.data();
  Handle opened = nullptr;
  check(api.create_device(chosen.physical, &info, nullptr, &opened), "open " + chosen.model());
  device_ = Owned(opened, [destroy = api.destroy_device](Handle owned) { destroy(owned, nullptr); });
  api.get_queue(device(), chosen.queue_family, 0, &queue_);

  pool_ = make(api.create_command_pool, {.family = chosen.queue_family}, api.destroy_command_pool, "make a queue");
  for (Submission& submission : submissions_) {
    const CommandBufferAllocateInfo one{.pool = pool_.get()};
    check(api.allocate_commands(device(), &one, &submission.commands), "make a queue");
    submission.fence = make(api.create_fence, {}, api.destroy_fence, "make a queue");
  }
}

Owned Context::own(Handle object, Destroy destroy) const {
  return {object, [parent = device(), destroy](Handle owned) { destroy(parent, owned, nullptr); }};
}

void Context::submit(const std::function<void(Handle)>& record) {
  const std::lock_guard lock(mutex_);
  Submission& submission = submissions_.at(next_++ % submissions_.size());
  check(finish(submission), "finish the device's work");
  const CommandBufferBeginInfo begin;
  check(api.begin_commands(submission.commands, &begin), "record commands");
  record(submission.commands);
  order(submission.commands);
  check(api.end_commands(submission.commands), "record commands");
  const SubmitInfo info{.commands = &submission.commands};
  const Result result = api.submit(queue_, 1, &info, submission.fence.get());
  submission.is_queued = result == 0;
  check(result, "queue work");
}

void Context::order(Handle commands) const {
  constexpr Word shaders_and_copies = 0x1800;
  constexpr Word host = 0x4000;
  const MemoryBarrier everything;
  api.barrier(commands, shaders_and_copies, shaders_and_copies | host, 0, 1, &everything, 0, nullptr, 0, nullptr);
}

Result Context::drain() {
  const std::lock_guard lock(mutex_);
  Result worst = 0;
  for (Submission& submission : submissions_) worst = std::min(worst, finish(submission));
  return worst;
}

Result Context::finish(Submission& submission) const {
  if (!submission.is_queued) return 0;
  const Handle fence = submission.fence.get();
  const Result result = api.wait_for_fences(device(), 1, &fence, 1, ~Size{0});
  if (result < 0) return result;
  submission.is_queued = false;
  return api.reset_fences(device(), 1, &fence);
}

}  // namespace warpkiln::runtime::vulkan
