#pragma once

#include <functional>

namespace warpkiln::runtime {

/// Those that this process may run on.
int processor_count();

/// WARPKILN_THREADS, else that.
int default_thread_count();

/// Calls `task(0)` to `task(count - 1)` on up to `threads` threads, the caller's among them, and waits for them all.
/// Callers may overlap, and the child of a fork starts threads of its own. The first exception is passed on.
void parallel_for(int count, int threads, const std::function<void(int)>& task);

}  // namespace warpkiln::runtime
