#include "lang/recording.h"

#include <utility>

#include "support/error.h"

namespace warpkiln::lang {
namespace {

Recording*& active() {
  thread_local Recording* recording = nullptr;
  return recording;
}

}  // namespace

Recording::Recording(std::string name, ir::Attributes attributes)
    : kernel_{.name = std::move(name), .attributes = std::move(attributes)},
      builder_(kernel_, kernel_.body),
      outer_(std::exchange(active(), this)) {}

Recording::~Recording() {
  for (const auto& [serial, value] : live_) {
    value->recording_ = nullptr;
    value->value_ = {};
  }
  active() = outer_;
}

Recording& Recording::current() {
  require(active() != nullptr, "the tile language can be used only while `build_kernel` runs");
  return *active();
}

Recording::Bindings Recording::bindings() const {
  Bindings found;
  for (const auto& [serial, value] : live_) found.emplace_hint(found.end(), serial, value->value_);
  return found;
}

ir::Value Recording::bound(int serial) const {
  const auto found = live_.find(serial);
  require(found != live_.end(), "a value from outside a loop or branch must not be destroyed inside it");
  return found->second->value_;
}

void Recording::bind(int serial, ir::Value value) { live_.at(serial)->value_ = value; }

void Recording::enrol(Value& value) {
  Recording* recording = active();
  if (recording == nullptr || value.recording_ != nullptr) return;
  value.recording_ = recording;
  value.serial_ = recording->serials_++;
  recording->live_.emplace(value.serial_, &value);
}

}  // namespace warpkiln::lang
