#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <mutex>

#include "cli/bench/timing.h"
#include "cli/common_flags.h"
#include "cli/fmha/matrix.h"
#include "cli/fmha/trial.h"
#include "cli/words.h"
#include "runtime/compile.h"
#include "runtime/thread_pool.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::cli {
namespace {

/// On the standard error. A terminal's bar is redrawn, and a log gets a line for each tenth.
class Progress {
 public:
  explicit Progress(int total) : total_(total) {}

  /// `complaint` is empty for a case that passed.
  void add(const std::string& complaint) {
    constexpr int width = 40;
    const std::lock_guard lock(mutex_);
    ++done_;
    if (!complaint.empty()) {
      ++failures_;
      if (is_terminal_) fmt::print(stderr, "\r\033[K");
      fmt::print("{}\n", complaint);
      std::fflush(stdout);
    }
    if (!is_terminal_ && done_ * 10 / total_ == (done_ - 1) * 10 / total_) return;
    fmt::print(stderr, "[{:<{}}] {}/{}, {} failed{}", std::string(done_ * width / total_, '#'), width, done_, total_,
               failures_, is_terminal_ && done_ < total_ ? '\r' : '\n');
  }

  [[nodiscard]] int failures() const { return failures_; }

 private:
  std::mutex mutex_;
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  int total_;
  int done_ = 0;
  int failures_ = 0;
};

/// Empty if the case passes.
std::string complaint_about(const std::string& flags, runtime::Device& device) {
  std::string fault;
  try {
    const std::vector<std::string_view> words = split(flags, ' ');
    const fmha::Request request = fmha::parse({words.begin(), words.end()});
    const fmha::Trial trial(request, device);
    trial.run();
    const reference::Accuracy accuracy = trial.check();
    if (accuracy.within_bounds) return {};
    fault = "error against fp64: " + reference::describe(accuracy);
  } catch (const Error& error) {
    fault = error.what();
  }
  return fmt::format("failed: warpkiln fmha-fwd -device={} {}\n  {:.300}", device.name(), flags,
                     fault.substr(0, fault.find('\n')));
}

class FmhaMatrixCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add("--device", device_names_, "By default the first GPU, else the CPU. Several take the cases in turn");
    flags.add("--sample", sample_, "Run only enough cases to cover every pair of features");
    flags.add("--seed", seed_, "Of the sample, and of the cases' order");
    flags.add("--only", only_, "Run only the cases whose flags hold this text, as --only=-d=128");
    flags.add("--with", overrides_, "Flags that replace each case's own, as --with=\"-s=33 -s_k=140\"");
    flags.add("--list", list_, "Print each case's flags for fmha-fwd, and run none");
  }

  Status run() override {
    std::vector<std::string> cases = fmha::matrix_cases(sample_, seed_);
    std::erase_if(cases, [&](const std::string& flags) { return flags.find(only_) == std::string::npos; });
    require(!cases.empty(), "no case's flags hold \"{}\"; --list shows them", only_);
    if (!overrides_.empty()) {
      for (std::string& flags : cases) flags += " " + overrides_;
    }
    if (list_) {
      for (const std::string& flags : cases) fmt::print("{}\n", flags);
      return Status::done;
    }
    if (device_names_.empty()) device_names_.emplace_back("best");
    std::vector<runtime::Device*> devices;
    std::string names;
    for (const std::string& name : device_names_) {
      names += (names.empty() ? "" : ", ") + devices.emplace_back(&device_from_flag(name))->name();
    }

    Progress progress(length(cases));
    const double seconds = bench::seconds_of([&] {
      runtime::parallel_for(length(cases), runtime::default_thread_count(), [&](int index) {
        progress.add(complaint_about(cases[index], *devices[index % devices.size()]));
      });
    });
    const runtime::Statistics kernels = runtime::statistics();
    fmt::print("{} of {} cases passed on {} in {}, with {} kernels ({} from the cache)\n",
               length(cases) - progress.failures(), cases.size(), names, bench::time_text(seconds),
               kernels.compiles + kernels.disk_hits, kernels.disk_hits);
    return progress.failures() == 0 ? Status::done : Status::failed;
  }

 private:
  std::vector<std::string> device_names_;
  std::string only_;
  std::string overrides_;
  std::int64_t seed_ = 1;
  bool sample_ = false;
  bool list_ = false;
};

}  // namespace

std::unique_ptr<Command> fmha_matrix_command() { return std::make_unique<FmhaMatrixCommand>(); }

}  // namespace warpkiln::cli
