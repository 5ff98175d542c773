// A schedule as words like "keys=64 skew=1".
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <variant>

#include "support/error.h"
#include "support/parse_number.h"

namespace warpkiln::kernels {

template <typename Schedule>
struct ScheduleField {
  std::string_view name;
  std::variant<int Schedule::*, bool Schedule::*> member;
  int least = 0;
  int most = 1;
};

std::string describe_fields(const auto& fields, const auto& schedule) {
  std::string text;
  for (const auto& field : fields) {
    const int number = std::visit([&](auto member) -> int { return schedule.*member; }, field.member);
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", field.name, number);
  }
  return text;
}

void assign_field(const auto& fields, auto& schedule, std::string_view word) {
  const std::size_t equals = word.find('=');
  const auto* field =
      std::find_if(fields.begin(), fields.end(), [&](const auto& at) { return at.name == word.substr(0, equals); });
  if (equals == std::string_view::npos || field == fields.end()) {
    fail<ArgumentError>("schedule must be words like those of \"{}\", but has \"{}\"",
                        describe_fields(fields, schedule), word);
  }
  const auto number = parse_number<int>(word.substr(equals + 1));
  require(number && *number >= field->least && *number <= field->most,
          "schedule's {} must be a whole number from {} to {}, but is \"{}\"", field->name, field->least, field->most,
          word.substr(equals + 1));
  std::visit([&](auto member) { schedule.*member = *number; }, field->member);
}

template <typename Schedule>
Schedule amend_fields(const auto& fields, Schedule schedule, std::string_view text) {
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find_first_of(" ,"));
    if (!word.empty()) assign_field(fields, schedule, word);
    text.remove_prefix(std::min(word.size() + 1, text.size()));
  }
  return schedule;
}

}  // namespace warpkiln::kernels
