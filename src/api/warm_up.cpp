#include "warpkiln/warm_up.h"

#include "runtime/absent_gpu.h"
#include "runtime/rehearsal.h"
#include "runtime/thread_pool.h"
#include "support/error.h"

namespace warpkiln {

int warm_up(const std::function<void()>& calls, const WarmUpOptions& options) {
  constexpr int most_multiprocessors = 4096;
  require(calls != nullptr, "calls must be a function, but is empty");
  require(options.threads >= 0, "threads must be 1 or more, or 0 for one on each processor, but is {}",
          options.threads);
  runtime::Device* understudy = nullptr;
  if (options.gpu.empty()) {
    require(options.multiprocessors == 0, "multiprocessors describes gpu, which is not given");
  } else {
    require(options.multiprocessors >= 1 && options.multiprocessors <= most_multiprocessors,
            "multiprocessors must be from 1 to {} beside gpu, but is {}; `warpkiln devices` prints a GPU's",
            most_multiprocessors, options.multiprocessors);
    understudy = &runtime::absent_gpu(options.gpu, options.multiprocessors);
  }
  return runtime::rehearse(calls, understudy, options.threads > 0 ? options.threads : runtime::processor_count());
}

}  // namespace warpkiln
