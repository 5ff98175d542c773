#include "api/attention/tuning.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <optional>
#include <vector>

#include "api/attention/keys.h"
#include "runtime/tuning.h"
#include "support/error.h"

namespace warpkiln::api {
namespace {

struct Tuned {
  runtime::Tuning record;
  kernels::AttentionSchedule schedule;
  std::string reason;
};

/// One that does not name just today's fields is another version's.
std::optional<kernels::AttentionSchedule> parse(const std::string& choice) {
  try {
    const kernels::AttentionSchedule schedule = kernels::amend(kernels::AttentionSchedule{}, choice);
    if (kernels::describe(schedule) == choice) return schedule;
  } catch (const ArgumentError&) {
  }
  return std::nullopt;
}

/// Never destroyed, so that threads may call while the process exits.
struct Remembered {
  runtime::OnceTable<const std::vector<Tuned>> file;
  runtime::OnceTable<const Tuned*> answers;
  std::atomic<bool> is_empty = false;  ///< Spares the usual call a search of `file`.
};

Remembered& memory() {
  static auto* const kept = new Remembered;
  return *kept;
}

const std::vector<Tuned>& all_tuned() {
  return memory().file.get(runtime::Key("tuned"), [] {
    auto all = std::make_unique<std::vector<Tuned>>();
    for (const runtime::Tuning& record : runtime::read_tunings()) {
      const std::optional<kernels::AttentionSchedule> schedule = parse(record.choice);
      if (!schedule) continue;
      all->push_back({record, *schedule,
                      fmt::format("`warpkiln tune` found it fastest for {}, on {}", record.label, record.device)});
    }
    memory().is_empty = all->empty();
    return all;
  });
}

std::uint64_t bucket_of(std::int64_t length) { return std::bit_ceil(static_cast<std::uint64_t>(length)); }

std::string subject_of(const AttentionTask& task) {
  std::string subject = fmt::format("attention {}x{}", bucket_of(task.seq_q), bucket_of(task.seq_k));
  for (const std::uint64_t word : words_of(task.problem)) subject += fmt::format(" {:x}", word);
  return fmt::format("{} {}", subject, static_cast<int>(task.grid.mid_sector));
}

/// An empty `device` matches any.
const Tuned* find(const AttentionTask& task, const target::Target& target, std::string_view device) {
  const std::string subject = subject_of(task);
  for (const Tuned& tuned : all_tuned()) {
    const runtime::Tuning& record = tuned.record;
    if (record.subject == subject && record.target == target.name && (device.empty() || record.device == device)) {
      return &tuned;
    }
  }
  return nullptr;
}

/// The lengths alone name a tuned schedule, so the table says how heads and keys are shared out.
kernels::ScheduleChoice tuned_or(const Tuned* tuned, const kernels::ScheduleChoice& table, const AttentionTask& task) {
  const bool serves = tuned != nullptr && !task.grid.batch_invariant &&
                      tuned->schedule.packed_heads == table.schedule.packed_heads &&
                      tuned->schedule.split_keys == table.schedule.split_keys;
  return serves ? kernels::ScheduleChoice{tuned->schedule, tuned->reason} : table;
}

}  // namespace

kernels::Grid grid_on(const AttentionTask& task, const runtime::Device& device) {
  kernels::Grid grid = task.grid;
  grid.cores = device.cores();
  return grid;
}

kernels::ScheduleChoice schedule_in_table(const AttentionTask& task, const runtime::Device& device) {
  return kernels::choose_schedule(task.problem, device.target(), task.seq_q, task.seq_k, grid_on(task, device));
}

kernels::ScheduleChoice schedule_for(const AttentionTask& task, const runtime::Device& device) {
  const kernels::ScheduleChoice table = schedule_in_table(task, device);
  if (memory().is_empty) return table;
  const auto [shape, features, integers, scores] = words_of(task.problem);
  const runtime::Key key("tuned", reinterpret_cast<std::uintptr_t>(&device), shape, features, integers, scores,
                         bucket_of(task.seq_q), bucket_of(task.seq_k), task.grid.mid_sector);
  const Tuned* tuned = memory().answers.get(
      key, [&] { return std::make_unique<const Tuned*>(find(task, device.target(), device.description())); });
  return tuned_or(tuned, table, task);
}

kernels::ScheduleChoice schedule_for(const AttentionTask& task, const target::Target& target) {
  kernels::Grid plenty = task.grid;
  plenty.heads = kernels::Grid().heads;
  return tuned_or(find(task, target, {}),
                  kernels::choose_schedule(task.problem, target, task.seq_q, task.seq_k, plenty), task);
}

void store_schedule(const AttentionTask& task, const runtime::Device& device,
                    const kernels::AttentionSchedule& schedule, const std::string& label) {
  runtime::store_tuning({.target = device.target().name,
                         .device = device.description(),
                         .subject = subject_of(task),
                         .label = label,
                         .choice = kernels::describe(schedule)});
}

}  // namespace warpkiln::api
