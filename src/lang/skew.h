#pragma once

#include <utility>

#include "lang/control.h"

namespace warpkiln::lang {

/// Overlaps the steps of a loop. A step has a front, a middle and a back; the front and the back are dots.
///
///   plain    front 0, middle 0, back 0, front 1, middle 1, back 1
///   skewed   front 0, middle 0, front 1, back 0, middle 1, back 1
///
/// So a middle runs while the back before it is in flight. The back reads its inputs from values that the middle
/// assigns.
class Skew {
 public:
  Skew(bool enabled, Body back) : enabled_(enabled), back_(std::move(back)) {}

  /// Call between a front and its middle, unless no step came before.
  void after_front() const {
    if (enabled_) back_();
  }

  void after_middle() const {
    if (!enabled_) back_();
  }

  /// Call after the last step.
  void drain() const { after_front(); }

 private:
  bool enabled_;
  Body back_;
};

}  // namespace warpkiln::lang
