#pragma once

#include <functional>
#include <string>
#include <vector>

#include "runtime/device.h"

namespace warpkiln::bench {

inline constexpr int default_rounds = 7;

/// The seconds that each warm call takes: the median over `rounds` bursts of about 10 ms. The calls' bursts take turns,
/// with a rest before each, so that all meet the same clock speeds.
std::vector<double> race(runtime::Device& device, const std::vector<std::function<void()>>& calls,
                         int rounds = default_rounds);

/// By the host's clock.
double seconds_of(const std::function<void()>& work);
double median(std::vector<double> values);

/// As "386 us" and "712 TFLOP/s".
std::string time_text(double seconds);
std::string rate_text(double operations_per_second);

/// Says which amendment of the schedule each number in a report stands for.
void print_legend(const std::vector<std::string>& amendments);

}  // namespace warpkiln::bench
