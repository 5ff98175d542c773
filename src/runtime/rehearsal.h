// Calls that are made only to learn which kernels they need.
#pragma once

#include <functional>

#include "runtime/device.h"

namespace warpkiln::runtime {

/// Runs `calls`, during which `Device::executable` on this thread only notes each kernel, and gives one whose launch
/// does nothing. Then the devices load them all, up to `threads` at a time. Returns how many differ.
int rehearse(const std::function<void()>& calls, Device* understudy, int threads);

/// The device that takes every call of this thread's rehearsal. Null if there is none.
Device* current_understudy();

}  // namespace warpkiln::runtime
