#include "cli/bench/backward_race.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <functional>
#include <mutex>

#include "api/attention/backward.h"
#include "api/attention/shapes.h"
#include "api/host_functions.h"
#include "api/strided_copy.h"
#include "cli/bench/timing.h"
#include "cli/bench/workload.h"
#include "numeric/dtype.h"
#include "reference/gradients.h"
#include "runtime/thread_pool.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::bench {
namespace {

/// Five products in place of the forward's two, as everyone counts them. Those that the sweeps repeat earn nothing.
constexpr double backward_operations = 2.5;

/// An amendment, and the sweeps that it is for: "kv: step=32" times dK and dV alone. With none named, a whole call.
struct Entry {
  std::string_view sweeps, amendment;
};

Entry entry_of(std::string_view text) {
  const std::size_t colon = text.find(':');
  if (colon == std::string_view::npos) return {{}, text};
  constexpr std::array<std::string_view, 6> known{"q", "k", "v", "kv", "q+kv", "qkv"};
  const std::string_view sweeps = text.substr(0, colon);
  require(std::ranges::count(known, sweeps) > 0, "a schedule's sweeps must be one of {}, but are \"{}\"",
          fmt::join(known, ", "), sweeps);
  return {sweeps, text.substr(colon + 1)};
}

/// A case whose forward pass has run.
class BackwardWorkload {
 public:
  BackwardWorkload(runtime::Device& device, const Case& shape, TensorLayout layout)
      : device_(device), shape_(shape), inputs_(device, {shape}, layout), d_out_(device, {like_out()}, layout) {
    const auto [q, k, v] = inputs_.inputs(shape).front();
    call_ = {.d_out = d_out_.inputs(like_out()).front().q, .q = q, .k = k, .v = v, .out = inputs_.out(shape)};
    call_.options = inputs_.options(shape);
    call_.options.lse = call_.lse = allocate_like(api::lse_for(q, call_.options));
    call_.gradients = {allocate_like(q), allocate_like(k), allocate_like(v)};
    attention(q, k, v, call_.out, call_.options);
  }

  [[nodiscard]] api::BackwardPlan plan(const Entry& entry) const { return {device_, call_for(entry), entry.amendment}; }
  void run(const Entry& entry) const { api::attention_backward(call_for(entry), entry.amendment); }

  /// Threads may call it at the same time.
  [[nodiscard]] reference::Accuracy check(const Entry& entry) const {
    const AttentionGradients gradients = call_for(entry).gradients;
    std::vector<files::Array> fetched;
    const auto fetch = [&](const std::optional<Tensor>& gradient) -> std::optional<Tensor> {
      if (!gradient) return std::nullopt;
      const Tensor host = fetched.emplace_back(files::Array::zeros_like(*gradient)).tensor();
      api::download(device_, gradient->data, host, nullptr);
      return host;
    };
    std::unique_lock using_gradients(gradients_mutex_);
    // What an earlier schedule wrote must not pass for this one's.
    api::for_each_gradient(gradients, [&](std::string_view /*name*/, const Tensor& gradient) {
      const std::vector<char> nans(api::dense_bytes(gradient), '\xFF');
      device_.copy_to_device(gradient.data, nans.data(), nans.size(), nullptr);
    });
    run(entry);
    const AttentionGradients found{fetch(gradients.q), fetch(gradients.k), fetch(gradients.v)};
    using_gradients.unlock();
    const auto [q, k, v] = inputs_.host_inputs(shape_);
    const AttentionOptions options = inputs_.host_options(shape_);
    return reference::check_gradients(
        {d_out_.host_inputs(like_out()).q, q, k, v, options, {}, api::host_functions(options)}, found);
  }

 private:
  [[nodiscard]] api::BackwardCall call_for(const Entry& entry) const {
    api::BackwardCall call = call_;
    if (entry.sweeps.empty()) return call;
    const auto names = [&](char gradient) { return entry.sweeps.find(gradient) != std::string_view::npos; };
    if (!names('q')) call.gradients.q.reset();
    if (!names('k')) call.gradients.k.reset();
    if (!names('v')) call.gradients.v.reset();
    call.one_sweep = entry.sweeps == "qkv";
    return call;
  }

  /// A case whose q has the shape of this one's output.
  [[nodiscard]] Case like_out() const {
    Case like = shape_;
    like.dim = like.dim_v;
    like.seq_k = 1;
    return like;
  }

  Tensor allocate_like(Tensor tensor) {
    tensor.data = memory_.emplace_back(device_.allocate(api::dense_bytes(tensor))).get();
    return tensor;
  }

  runtime::Device& device_;
  Case shape_;
  Workload inputs_, d_out_;
  std::vector<runtime::Memory> memory_;
  api::BackwardCall call_;
  mutable std::mutex gradients_mutex_;
};

/// Each gradient of a key needs every query, so the reference cannot sample. A sweep is the same at any length.
Case shortened(Case shape) {
  constexpr std::int64_t longest = 400;
  shape.batch = 1;
  shape.heads /= shape.kv_heads;
  shape.kv_heads = 1;
  shape.seq_q = std::min(shape.seq_q, longest);
  shape.seq_k = std::min(shape.seq_k, longest);
  return shape;
}

/// Compiles the entry's sweeps and checks them on the sample. Returns why they failed, or nothing.
std::string failure_of(Entry entry, const BackwardWorkload& sample, const BackwardWorkload& whole) {
  try {
    const api::BackwardPlan plan = whole.plan(entry);
    require(plan.sweeps_once() || entry.sweeps != "qkv", "one sweep cannot give all three gradients of this case");
    plan.load();
    if (entry.sweeps.empty()) entry.sweeps = plan.sweeps_once() ? "qkv" : "q+kv";
    const reference::Accuracy accuracy = sample.check(entry);
    return accuracy.within_bounds ? "" : "error against fp64: " + reference::describe(accuracy);
  } catch (const Error& error) {
    return error.what();
  }
}

bool report_backward_case(runtime::Device& device, const Case& shape, TensorLayout layout,
                          const std::vector<std::string>& amendments, int rounds) {
  const BackwardWorkload whole(device, shape, layout);
  const BackwardWorkload sample(device, shortened(shape), layout);
  std::vector<std::string> failures(amendments.size());
  runtime::parallel_for(length(amendments), runtime::default_thread_count(), [&](int column) {
    failures[column] = failure_of(entry_of(amendments[column]), sample, whole);
  });
  std::vector<std::string> labels;
  std::vector<std::function<void()>> calls;
  for (int column = 0; column < length(amendments); ++column) {
    const std::string label = fmt::format("{} {} [{}]", shape.full_name(), numeric::name(shape.dtype), column);
    if (!failures[column].empty()) {
      fmt::print("{:<44} failed: {:.300}\n", label, failures[column]);
      continue;
    }
    labels.push_back(label);
    calls.emplace_back([&whole, entry = entry_of(amendments[column])] { whole.run(entry); });
  }
  const std::vector<double> seconds = race(device, calls, rounds);
  for (int index = 0; index < length(seconds); ++index) {
    fmt::print("{:<44}{:>10}{:>16}\n", labels[index], time_text(seconds[index]),
               rate_text(backward_operations * shape.operations() / seconds[index]));
  }
  std::fflush(stdout);
  return calls.size() == amendments.size();
}

}  // namespace

bool report_backward(runtime::Device& device, const std::vector<Case>& cases, TensorLayout layout,
                     const std::vector<std::string>& amendments, int rounds) {
  for (const std::string& amendment : amendments)
    kernels::amend(kernels::SweepSchedule{}, entry_of(amendment).amendment);
  fmt::print("{} ({}); the backward pass\n", device.name(), device.description());
  print_legend(amendments);
  bool all_right = true;
  for (const Case& shape : cases) all_right &= report_backward_case(device, shape, layout, amendments, rounds);
  return all_right;
}

}  // namespace warpkiln::bench
