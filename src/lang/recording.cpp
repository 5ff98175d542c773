#include "lang/recording.h"

#include <atomic>
#include <utility>

#include "support/error.h"

namespace warpkiln::lang {
namespace {

std::atomic<std::uint32_t> kernels_begun{0};

Recording*& active() {
  thread_local Recording* recording = nullptr;
  return recording;
}

}  // namespace

Recording::Recording(std::string name, ir::Attributes attributes, ir::SourceLine line)
    : kernel_{.name = std::move(name), .attributes = std::move(attributes)},
      builder_(kernel_, kernel_.body),
      number_(++kernels_begun),
      outer_(std::exchange(active(), this)) {
  builder_.set_line(std::move(line));
}

Recording::~Recording() {
  for (const auto& [serial, value] : live_) value->recording_ = nullptr;
  active() = outer_;
}

Recording& Recording::current() {
  require(active() != nullptr, "the tile language can be used only in a kernel's program, while that runs");
  return *active();
}

bool Recording::is_in_a_users_body() {
  const Recording* recording = active();
  return recording != nullptr && recording->builder_.line() && &recording->builder_.block() != &recording->kernel_.body;
}

ir::Value Recording::named_by(const Handle& handle) const { return {handle.kernel_ == number_ ? handle.id_ : -1}; }

ir::Value Recording::resolve(const Handle& handle) const {
  require(handle.defined(), "a value was used before it was set, or outside the loop or branch that first set it");
  require(handle.kernel_ == number_, "a value, tensor or ring of another kernel was used in this one");
  return {handle.id_};
}

void Recording::point(Handle& handle, ir::Value value) const {
  handle.id_ = value.id;
  handle.kernel_ = number_;
}

Recording::Bindings Recording::bindings() const {
  Bindings found;
  for (const auto& [serial, value] : live_) found.emplace_hint(found.end(), serial, named_by(*value));
  return found;
}

ir::Value Recording::bound(int serial) const {
  const auto found = live_.find(serial);
  require(found != live_.end(),
          "a value from outside a loop or branch must not be destroyed inside it, as a vector's are when it grows");
  return named_by(*found->second);
}

void Recording::bind(int serial, ir::Value value) { point(*live_.at(serial), value); }

void Recording::enrol(Value& value) {
  Recording* recording = active();
  if (recording == nullptr || value.recording_ != nullptr) return;
  value.recording_ = recording;
  value.serial_ = recording->serials_++;
  recording->live_.emplace(value.serial_, &value);
}

Call::Call(const Site& site) : recording_(active()) {
  if (recording_ == nullptr) ir::at_line(line_of(site), Recording::current);
  ir::Builder& builder = recording_->builder_;
  if (recording_->calls_ == 0 && builder.line()) builder.set_line(line_of(site));
  ++recording_->calls_;
}

void Call::call_back(const Body& body) const {
  const ir::SourceLine line = recording_->builder_.line();
  const int calls = std::exchange(recording_->calls_, 0);
  try {
    if (body) body();
  } catch (...) {
    recording_->calls_ = calls;
    throw;
  }
  recording_->calls_ = calls;
  recording_->builder_.set_line(line);
}

ir::SourceLine line_of(const Site& site) {
  return std::make_shared<const std::string>(fmt::format("{}:{}", site.file, site.line));
}

}  // namespace warpkiln::lang
