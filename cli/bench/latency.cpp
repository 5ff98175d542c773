#include "cli/bench/latency.h"

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "cli/bench/timing.h"
#include "cli/bench/workload.h"
#include "cli/common_flags.h"
#include "numeric/dtype.h"
#include "support/error.h"
#include "support/files.h"

namespace warpkiln::bench {
namespace {

/// Runs `work` in a process of its own that has `cache` as its cache. Returns whether it succeeded.
bool run_afresh(const TemporaryFolder& cache, const std::function<void()>& work) {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child < 0) fail<Error>("cannot start a process");
  if (child == 0) {
    setenv("WARPKILN_CACHE_DIR", cache.path().c_str(), 1);
    int status = 0;
    try {
      work();
    } catch (const std::exception& error) {
      fmt::print(stderr, "warpkiln: {}\n", error.what());
      status = 1;
    }
    std::fflush(stdout);
    std::_Exit(status);
  }
  int status = 0;
  return waitpid(child, &status, 0) == child && status == 0;
}

/// Bursts are short, so that the driver's queue never fills and makes the host wait.
double warm_seconds(runtime::Device& device, const std::function<void()>& call) {
  const int calls = device.uses_host_memory() ? 1 : 50;
  std::vector<double> seen;
  for (int round = 0; round < default_rounds; ++round) {
    const auto burst = [&] {
      for (int count = 0; count < calls; ++count) call();
    };
    seen.push_back(seconds_of(burst) / calls);
    device.synchronize(nullptr);
  }
  return median(seen);
}

}  // namespace

bool report_latency(const std::string& device_name, const Case& shape, TensorLayout layout) {
  const auto measure = [&](bool on_disk) {
    const Workload workload(cli::device_from_flag(device_name), {shape}, layout);
    const Inputs inputs = workload.inputs(shape).front();
    const Tensor out = workload.out(shape);
    const AttentionOptions options = workload.options(shape);
    const auto call = [&] { attention(inputs.q, inputs.k, inputs.v, out, options); };
    const std::string first = time_text(seconds_of(call));
    workload.device().synchronize(nullptr);
    if (on_disk) {
      fmt::print("; from the disk cache {}; warm {}", first, time_text(warm_seconds(workload.device(), call)));
    } else {
      fmt::print("{} {} on {}: first call {}", shape.full_name(), numeric::name(shape.dtype), options.device, first);
    }
  };

  const TemporaryFolder cache;
  const bool succeeded = run_afresh(cache, [&] { measure(false); }) && run_afresh(cache, [&] { measure(true); });
  fmt::print("\n");
  return succeeded;
}

}  // namespace warpkiln::bench
