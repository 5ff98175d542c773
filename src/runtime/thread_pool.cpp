#include "runtime/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdint>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "runtime/per_process.h"
#include "support/process.h"

namespace warpkiln::runtime {
namespace {

/// Waking a sleeper takes tens of microseconds, so a thread watches for about that long first. It yields meanwhile, as
/// the thread that it waits for may need its core.
template <typename Condition>
bool comes_soon(const Condition& holds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

/// Lives on its caller's stack.
struct Job {
  const std::function<void(int)>* task;
  int count;
  int seats;  ///< Workers that may still join.
  std::fenv_t rounding{};
  std::atomic<std::int64_t> next{0};
  std::atomic<int> workers{0};
  std::atomic_flag failed{};
  std::exception_ptr failure{};

  void drain() {
    try {
      for (std::int64_t index = next++; index < count; index = next++) (*task)(static_cast<int>(index));
    } catch (...) {
      next = count;
      if (!failed.test_and_set()) failure = std::current_exception();
    }
  }
};

class Pool {
 public:
  void run(Job& job) {
    {
      const std::lock_guard lock(mutex_);
      hire(job.seats);
      jobs_.push_back(&job);
      ++posts_;
    }
    posted_.notify_all();
    job.drain();
    std::unique_lock lock(mutex_);
    std::erase(jobs_, &job);
    lock.unlock();
    const auto finished = [&] { return job.workers == 0; };
    if (comes_soon(finished)) return;
    lock.lock();
    left_.wait(lock, finished);
  }

 private:
  void hire(int wanted) {
    if (workers_ >= wanted) return;
    // Workers inherit this mask, so the host's signals go to the host's threads. A fault must still be reported.
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    try {
      for (; workers_ < wanted; ++workers_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      workers_ = wanted;  // The system allows no more, and those that exist get the work done.
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  Job* join_a_job() {
    const auto open =
        std::find_if(jobs_.begin(), jobs_.end(), [](Job* job) { return job->seats > 0 && job->next < job->count; });
    if (open == jobs_.end()) return nullptr;
    --(*open)->seats;
    ++(*open)->workers;
    return *open;
  }

  [[noreturn]] void serve() {
    pthread_setname_np(pthread_self(), "warpkiln");
    std::unique_lock lock(mutex_);
    for (;;) {
      if (Job* job = join_a_job()) {
        lock.unlock();
        // A result must not depend on which thread computed it.
        std::fesetenv(&job->rounding);
        job->drain();
        lock.lock();
        if (--job->workers == 0) left_.notify_all();
      } else {
        const auto posted = [this, seen = posts_.load()] { return posts_ != seen; };
        lock.unlock();
        comes_soon(posted);
        lock.lock();
        posted_.wait(lock, posted);
      }
    }
  }

  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable left_;
  std::vector<Job*> jobs_;
  std::atomic<std::uint64_t> posts_{0};
  int workers_ = 0;
};

}  // namespace

int processor_count() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

int default_thread_count() { return environment_integer("WARPKILN_THREADS", 1, 4096).value_or(processor_count()); }

void parallel_for(int count, int threads, const std::function<void(int)>& task) {
  Job job{.task = &task, .count = count, .seats = std::min(count, threads) - 1};
  if (job.seats > 0) {
    static PerProcess<Pool> pool;
    std::fegetenv(&job.rounding);
    pool.get().run(job);
  } else {
    job.drain();
  }
  if (job.failure) std::rethrow_exception(job.failure);
}

}  // namespace warpkiln::runtime
