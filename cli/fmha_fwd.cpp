#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "cli/bench/timing.h"
#include "cli/common_flags.h"
#include "cli/fmha/trial.h"
#include "numeric/dtype.h"

namespace warpkiln::cli {
namespace {

using fmha::Request;

std::string layout_name(const Request& request) {
  const auto name = [](bool heads_first) -> std::string { return heads_first ? "bhsd" : "bshd"; };
  if (request.input_heads_first == request.output_heads_first) return name(request.input_heads_first);
  return name(request.input_heads_first) + "-" + name(request.output_heads_first);
}

std::string bias_name(const Request& request) {
  if (request.bias == fmha::Bias::none) return "n";
  const std::string name = request.bias == fmha::Bias::alibi ? "alibi" : "e";
  return request.bias_rank == 0 ? name : fmt::format("{}[{}]", name, request.bias_rank);
}

std::string heading(const Request& request) {
  const auto first = [&](const fmha::Lengths& lengths) { return (request.group ? lengths.real : lengths.allotted)[0]; };
  return fmt::format(
      "[{}|{}|{}] b:{}, h:{}/{}, s:{}/{}{}, d:{}/{}, scale_s:{:g}, bias:{}, p_drop:{:g}, lse:{:d}, qscale:{}, mask:{}, "
      "v:{}",
      request.precision, request.group ? "group" : "batch", layout_name(request), request.batch, request.heads,
      request.kv_heads, first(request.queries), first(request.keys),
      request.keys.padding_given ? fmt::format("({})", request.keys.allotted[0]) : "", request.dim, request.dim_v,
      *request.options.scale, bias_name(request), request.options.dropout, request.lse,
      std::array{"n", "pt", "ph"}[static_cast<int>(request.scales)], request.mask_name,
      request.v_column_major ? 'c' : 'r');
}

/// As Composable Kernel counts them: each sequence has the visible pairs of the first, without its sink tokens.
double operations_of(const Request& request) {
  AttentionOptions options = request.options;
  options.sink_tokens = 0;
  const auto first = [&](const fmha::Lengths& lengths) {
    return Tensor::dense(nullptr, request.dtype, {1, request.heads, lengths.real[0], 1});
  };
  const double pairs = reference::visible_pairs(first(request.queries), first(request.keys), options);
  return 2 * pairs * static_cast<double>(request.batch * (request.dim + request.dim_v));
}

double bytes_of(const Request& request) {
  const std::int64_t for_key = (request.dim + request.dim_v) * numeric::bytes(request.dtype);
  const std::int64_t for_query =
      request.dim * numeric::bytes(request.dtype) + request.dim_v * numeric::bytes(request.out_dtype);
  double bytes = 0;
  for (std::int64_t sequence = 0; sequence < request.batch; ++sequence) {
    bytes += static_cast<double>(request.heads * request.queries.real[sequence] * for_query +
                                 request.kv_heads * request.keys.real[sequence] * for_key);
  }
  return bytes;
}

double milliseconds_of(const Request& request, runtime::Device& device, const fmha::Trial& trial) {
  // The first call compiles, so there is always one before the clock starts.
  for (std::int64_t call = 0; call < std::max<std::int64_t>(request.warmup, 1); ++call) trial.run();
  device.synchronize(nullptr);
  const auto calls = [&] {
    for (std::int64_t call = 0; call < request.repeat; ++call) trial.run();
    if (request.host_timer) device.synchronize(nullptr);
  };
  const double seconds = request.host_timer ? bench::seconds_of(calls) : device.time(calls, nullptr);
  return std::max(seconds, 1e-9) * 1e3 / static_cast<double>(request.repeat);
}

class FmhaFwdCommand final : public Command {
 public:
  void declare(Flags& /*flags*/) override {}

  bool take_words(const std::vector<std::string>& words) override {
    words_ = words;
    return true;
  }

  Status run() override {
    const auto asks_for_help = [](const std::string& word) { return word == "-?" || word == "-h" || word == "--help"; };
    if (std::any_of(words_.begin(), words_.end(), asks_for_help)) {
      fmt::print("{}", fmha::help());
      return Status::done;
    }
    const Request request = fmha::parse(words_);
    runtime::Device& device = device_from_flag(request.device);
    const fmha::Trial trial(request, device);
    const double milliseconds = milliseconds_of(request, device, trial);
    const double teraflops = operations_of(request) / 1e9 / milliseconds;
    const double gigabytes = bytes_of(request) / 1e6 / milliseconds;
    const reference::Accuracy accuracy = request.validate ? trial.check() : reference::Accuracy{};

    std::string line = heading(request);
    if (request.name_kernel) line += ", attention " + trial.schedule();
    line += fmt::format(", {:.3f} ms, {:.2f} TFlops, {:.2f} GB/s", milliseconds, teraflops, gigabytes);
    if (request.validate) line += accuracy.within_bounds ? ", valid:y" : ", valid:n";
    fmt::print("{}\n", line);
    if (!accuracy.within_bounds)
      fmt::print(stderr, "warpkiln: error against fp64: {}\n", reference::describe(accuracy));
    if (!request.json_path.empty()) {
      write_text(
          request.json_path,
          fmt::format(R"({{"problem": "{}", "device": "{}", "ms": {}, "tflops": {}, "gb_per_s": {}, "valid": {}}})"
                      "\n",
                      heading(request), device.name(), milliseconds, teraflops, gigabytes,
                      request.validate ? fmt::format("{}", accuracy.within_bounds) : "null"));
    }
    return accuracy.within_bounds ? Status::done : Status::failed;
  }

 private:
  std::vector<std::string> words_;
};

}  // namespace

std::unique_ptr<Command> fmha_fwd_command() { return std::make_unique<FmhaFwdCommand>(); }

}  // namespace warpkiln::cli
