#include "cli/bench/matmul_race.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <deque>
#include <functional>
#include <random>

#include "api/matmul/checks.h"
#include "api/matmul/matmul.h"
#include "api/placement.h"
#include "api/strided_copy.h"
#include "cli/bench/timing.h"
#include "cli/files/array.h"
#include "numeric/dtype.h"
#include "numeric/element.h"
#include "reference/matmul.h"
#include "runtime/thread_pool.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::bench {
namespace {

/// Drawing each element afresh would take longer than the benchmarks, so the first of them repeat. Their number is
/// prime, so that no two rows are alike.
template <typename Draw>
files::Array drawn_like(const Tensor& tensor, const Draw& draw) {
  constexpr std::int64_t period = 65521;
  files::Array array = files::Array::zeros_like(tensor);
  const std::int64_t element_bytes = numeric::bytes(tensor.dtype);
  const std::int64_t bytes = std::ssize(array.data);
  for (std::int64_t index = 0; index < std::min(period, bytes / element_bytes); ++index) {
    numeric::store(array.data.data(), index, tensor.dtype, draw());
  }
  for (std::int64_t done = period * element_bytes; done < bytes; done *= 2) {
    std::memcpy(&array.data[done], array.data.data(), std::min(done, bytes - done));
  }
  return array;
}

/// A case's tensors. A GPU gets enough copies of the weights that each has left the L2 cache before its next turn.
class MatmulWorkload {
 public:
  MatmulWorkload(runtime::Device& device, const MatmulCase& shape) : host_(shape.call()), stage_(device, nullptr) {
    std::mt19937 random(1);
    std::normal_distribution<double> normal;
    const auto normals = [&] { return normal(random); };
    const auto keep = [&](Tensor& tensor, files::Array array) {
      tensor = arrays_.emplace_back(std::move(array)).tensor();
    };
    const auto fill = [&](Tensor& tensor, const auto& draw) { keep(tensor, drawn_like(tensor, draw)); };
    fill(host_.x, normals);
    fill(host_.weights, [&] { return random() % 256; });
    fill(host_.scales, [&] { return shape.least_scale + random() % (shape.greatest_scale - shape.least_scale + 1); });
    keep(host_.out, files::Array::zeros(shape.out_dtype, {shape.m, shape.n}));
    api::for_each_matmul_input(host_.options,
                               [&](std::string_view /*name*/, Tensor& tensor) { fill(tensor, normals); });
    for (std::int64_t expert = 0; shape.experts > 0 && expert <= shape.experts; ++expert) {
      numeric::store_integer(host_.options.group_offsets->data, expert, DType::i32, shape.m * expert / shape.experts);
    }

    MatmulCall placed{stage_.input(host_.x), {}, {}, stage_.output(host_.out), host_.options};
    api::for_each_matmul_input(placed.options,
                               [&](std::string_view /*name*/, Tensor& tensor) { tensor = stage_.input(tensor); });
    constexpr std::size_t cold_weight_bytes = 150'000'000;
    const std::size_t copies = std::min<std::size_t>(divide_up(cold_weight_bytes, api::dense_bytes(host_.weights)), 64);
    for (std::size_t copy = 0; copy < (device.uses_host_memory() ? 1 : copies); ++copy) {
      tasks_.push_back(
          api::task_of(placed.x, stage_.input(host_.weights), stage_.input(host_.scales), placed.out, placed.options));
    }
    out_ = placed.out;
    entries_ = reference::sample_entries(host_.out, 512);
    exact_ = reference::scaled_matmul(host_.x, host_.weights, host_.scales, host_.options, entries_);
  }

  const api::MatmulTask& next_task() { return tasks_[turn_++ % tasks_.size()]; }

  /// The output starts as NaN, so that a result from before cannot pass.
  reference::MatmulAccuracy check(runtime::Device& device, const api::MatmulPlan& plan) {
    const std::size_t bytes = api::dense_bytes(out_);
    std::memset(host_.out.data, 0xFF, bytes);
    if (out_.data != host_.out.data) device.copy_to_device(out_.data, host_.out.data, bytes, nullptr);
    plan.launch(nullptr);
    stage_.finish();
    return reference::compare(host_.out, entries_, exact_);
  }

 private:
  std::deque<files::Array> arrays_;
  MatmulCall host_;
  api::Stage stage_;
  Tensor out_;
  std::vector<api::MatmulTask> tasks_;
  std::size_t turn_ = 0;
  std::vector<reference::Entry> entries_;
  std::vector<double> exact_;
};

/// On every core. A failure shows again when its case is run.
void compile_matmuls(runtime::Device& device, const std::vector<MatmulCase>& cases,
                     const std::vector<std::string>& amendments) {
  std::vector<api::MatmulPlan> plans;
  for (const MatmulCase& shape : cases) {
    const auto [x, weights, scales, out, options] = shape.call();
    for (const std::string& amendment : amendments) {
      plans.emplace_back(device, api::task_of(x, weights, scales, out, options), amendment);
    }
  }
  runtime::parallel_for(length(plans), runtime::default_thread_count(), [&](int index) {
    try {
      plans[index].load();
    } catch (const Error&) {
      return;
    }
  });
}

bool report_matmul(runtime::Device& device, const MatmulCase& shape, const std::vector<std::string>& amendments,
                   int rounds) {
  MatmulWorkload workload(device, shape);
  std::vector<std::pair<std::string, double>> labels_and_errors;
  std::vector<std::function<void()>> calls;
  for (int column = 0; column < length(amendments); ++column) {
    const std::string label = fmt::format("{} {} [{}]", shape.name, numeric::name(shape.dtype), column);
    const auto plan = [&, column] { return api::MatmulPlan(device, workload.next_task(), amendments[column]); };
    try {
      const reference::MatmulAccuracy accuracy = workload.check(device, plan());
      if (!accuracy.within_bound()) {
        fail<Error>("the error against fp64 is {:.2e}, past its bound of {:.2e}", accuracy.relative_error,
                    accuracy.bound);
      }
      labels_and_errors.emplace_back(label, accuracy.relative_error);
      calls.emplace_back([plan] { plan().launch(nullptr); });
    } catch (const Error& error) {
      fmt::print("{:<44} failed: {:.300}\n", label, error.what());
    }
  }
  const std::vector<double> seconds = race(device, calls, rounds);
  const double weights = static_cast<double>(shape.n) * static_cast<double>(shape.k);
  const double bytes = weights * 17 / 32 * static_cast<double>(std::clamp<std::int64_t>(shape.experts, 1, shape.m));
  for (int index = 0; index < length(seconds); ++index) {
    fmt::print("{:<44}{:>10}{:>16}{:>9.1f} GB/s of weights   error {:.1e}\n", labels_and_errors[index].first,
               time_text(seconds[index]), rate_text(2 * weights * static_cast<double>(shape.m) / seconds[index]),
               bytes / seconds[index] / 1e9, labels_and_errors[index].second);
  }
  std::fflush(stdout);
  return calls.size() == amendments.size();
}

}  // namespace

bool report_matmuls(runtime::Device& device, const std::vector<MatmulCase>& cases,
                    const std::vector<std::string>& amendments, int rounds) {
  const double seconds = seconds_of([&] { compile_matmuls(device, cases, amendments); });
  fmt::print("{} ({}); kernels ready in {}\n", device.name(), device.description(), time_text(seconds));
  print_legend(amendments);
  bool all_right = true;
  for (const MatmulCase& shape : cases) all_right &= report_matmul(device, shape, amendments, rounds);
  return all_right;
}

}  // namespace warpkiln::bench
