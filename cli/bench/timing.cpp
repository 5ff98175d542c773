#include "cli/bench/timing.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <thread>

namespace warpkiln::bench {
namespace {

constexpr double burst_seconds = 10e-3;
constexpr auto rest = std::chrono::milliseconds(30);

double seconds_per_call(runtime::Device& device, const std::function<void()>& call, int times) {
  const auto burst = [&] {
    for (int count = 0; count < times; ++count) call();
  };
  return device.time(burst, nullptr) / times;
}

/// At least three significant digits, with no exponent.
std::string number_text(double value) { return fmt::format("{:.{}f}", value, value < 10 ? 2 : 1); }

}  // namespace

std::vector<double> race(runtime::Device& device, const std::vector<std::function<void()>>& calls, int rounds) {
  std::vector<int> times;
  for (const auto& call : calls) {
    times.push_back(static_cast<int>(std::clamp(burst_seconds / seconds_per_call(device, call, 2), 2.0, 1e4)));
  }
  std::vector<std::vector<double>> seen(calls.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t index = 0; index < calls.size(); ++index) {
      std::this_thread::sleep_for(rest);
      calls[index]();  // Wakes the device, and keeps it busy while the burst is queued.
      seen[index].push_back(seconds_per_call(device, calls[index], times[index]));
    }
  }
  std::vector<double> medians;
  for (const std::vector<double>& seconds : seen) medians.push_back(median(seconds));
  return medians;
}

double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

std::string time_text(double seconds) {
  if (seconds < 1e-3) return number_text(seconds * 1e6) + " us";
  return seconds < 1 ? number_text(seconds * 1e3) + " ms" : number_text(seconds) + " s";
}

std::string rate_text(double operations_per_second) {
  const double giga = operations_per_second / 1e9;
  return giga < 1e4 ? number_text(giga) + " GFLOP/s" : number_text(giga / 1e3) + " TFLOP/s";
}

void print_legend(const std::vector<std::string>& amendments) {
  for (std::size_t number = 0; number < amendments.size(); ++number)
    fmt::print("[{}] {}\n", number, amendments[number].empty() ? "default" : amendments[number]);
}

}  // namespace warpkiln::bench
