#include "kernels/attention_schedule.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <variant>

#include "kernels/attention_tables.h"
#include "support/error.h"

namespace warpkiln::kernels {
namespace {

struct Field {
  std::string_view name;
  std::variant<int AttentionSchedule::*, bool AttentionSchedule::*> member;
  int least = 0;
  int most = 1;
};

constexpr std::array fields{
    Field{"queries", &AttentionSchedule::queries, 1, 1024},
    Field{"keys", &AttentionSchedule::keys, 1, 1024},
    Field{"warps", &AttentionSchedule::warps, 1, 32},
    Field{"producer_warps", &AttentionSchedule::producer_warps, 0, 4},
    Field{"resident_blocks", &AttentionSchedule::resident_blocks, 1, 16},
    Field{"q_depth", &AttentionSchedule::q_depth, 0, 16},
    Field{"k_depth", &AttentionSchedule::k_depth, 1, 16},
    Field{"v_depth", &AttentionSchedule::v_depth, 1, 16},
    Field{"sum_columns", &AttentionSchedule::sum_columns, 1, 16},
    Field{"q_in_registers", &AttentionSchedule::q_in_registers},
    Field{"skew", &AttentionSchedule::skew},
    Field{"join_tiles", &AttentionSchedule::join_tiles},
    Field{"ping_pong", &AttentionSchedule::ping_pong},
    Field{"staged_output", &AttentionSchedule::staged_output},
    Field{"fast_loop", &AttentionSchedule::fast_loop},
    Field{"value_columns", &AttentionSchedule::value_columns, 0, 512},
    Field{"bias_depth", &AttentionSchedule::bias_depth, 0, 16},
    Field{"copy_together", &AttentionSchedule::copy_together},
    Field{"share_slots", &AttentionSchedule::share_slots},
    Field{"read_ahead", &AttentionSchedule::read_ahead, 0, 8},
    Field{"read_slices", &AttentionSchedule::read_slices},
    Field{"preread", &AttentionSchedule::preread},
    Field{"fp8_dots", &AttentionSchedule::fp8_dots},
    Field{"settle_blocks", &AttentionSchedule::settle_blocks, 0, 1024},
};

void assign(AttentionSchedule& schedule, std::string_view word) {
  const std::size_t equals = word.find('=');
  const auto* field =
      std::find_if(fields.begin(), fields.end(), [&](const Field& at) { return at.name == word.substr(0, equals); });
  if (equals == std::string_view::npos || field == fields.end()) {
    fail<ArgumentError>("schedule must be words like those of \"{}\", but has \"{}\"", describe(schedule), word);
  }
  int number = 0;
  const char* end = word.data() + word.size();
  const auto parsed = std::from_chars(word.data() + equals + 1, end, number);
  require(parsed.ec == std::errc() && parsed.ptr == end && number >= field->least && number <= field->most,
          "schedule's {} must be a whole number from {} to {}, but is \"{}\"", field->name, field->least, field->most,
          word.substr(equals + 1));
  std::visit([&](auto member) { schedule.*member = number; }, field->member);
}

}  // namespace

ScheduleChoice choose_schedule(const AttentionProblem& problem, const target::Target& target, std::int64_t seq_q,
                               std::int64_t seq_k, Grid grid) {
  if (!target.is_gpu()) return cpu_schedule(problem, target, seq_q, seq_k);
  if (target.matrix_unit == target::MatrixUnit::wave) return amd_schedule(problem, target, seq_q, grid);
  return gpu_schedule(problem, target, seq_q, seq_k);
}

std::string describe(const AttentionSchedule& schedule) {
  std::string text;
  for (const Field& field : fields) {
    const int number = std::visit([&](auto member) -> int { return schedule.*member; }, field.member);
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", field.name, number);
  }
  return text;
}

AttentionSchedule amend(AttentionSchedule schedule, std::string_view text) {
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find_first_of(" ,"));
    if (!word.empty()) assign(schedule, word);
    text.remove_prefix(std::min(word.size() + 1, text.size()));
  }
  return schedule;
}

}  // namespace warpkiln::kernels
