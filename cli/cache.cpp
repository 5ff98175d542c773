#include "runtime/cache.h"

#include <fmt/core.h>

#include <array>
#include <ctime>

#include "cli/command.h"
#include "runtime/tuning.h"

namespace warpkiln::cli {
namespace {

std::string size_text(std::int64_t bytes) {
  const auto kilobytes = static_cast<double>(bytes) / 1e3;
  return kilobytes < 1e3 ? fmt::format("{:.0f} kB", kilobytes) : fmt::format("{:.1f} MB", kilobytes / 1e3);
}

std::string date_text(std::time_t seconds) {
  std::tm local{};
  localtime_r(&seconds, &local);
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M", &local);
  return text.data();
}

class CacheCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add("action", action_, "Sum up the cache, list its kernels and tuned schedules, or remove them",
              {.choices = {"info", "list", "clear"}});
  }

  Status run() override {
    const runtime::CacheContents cache = action_ == "clear" ? runtime::clear_cache() : runtime::inspect_cache();
    const std::vector<runtime::Tuning> tunings = runtime::read_tunings();
    if (action_ == "clear") runtime::clear_tunings();
    if (cache.folder.empty()) {
      fmt::print("There is no cache folder. Set WARPKILN_CACHE_DIR to have one.\n");
    } else if (action_ == "clear") {
      fmt::print("Removed {} kernels, {}, from {}\n", cache.entries.size(), size_text(cache.bytes), cache.folder);
      if (!tunings.empty()) fmt::print("Removed {} tuned schedules\n", tunings.size());
    } else if (action_ == "info") {
      fmt::print("folder   {}\nkernels  {}\nsize     {} of at most {}\n", cache.folder, cache.entries.size(),
                 size_text(cache.bytes), size_text(cache.limit_bytes));
      fmt::print("tuned    {}\n", tunings.size());
    } else {
      for (const runtime::CacheEntry& entry : cache.entries) {
        fmt::print("{}  {:>8}  {}\n", date_text(entry.last_used), size_text(entry.bytes),
                   entry.source_path.empty() ? entry.name : entry.source_path);
      }
      for (const runtime::Tuning& tuning : tunings) {
        fmt::print("tuned for {}, on {}: {}\n", tuning.label, tuning.device, tuning.choice);
      }
    }
    return Status::done;
  }

 private:
  std::string action_ = "info";
};

}  // namespace

std::unique_ptr<Command> cache_command() { return std::make_unique<CacheCommand>(); }

}  // namespace warpkiln::cli
