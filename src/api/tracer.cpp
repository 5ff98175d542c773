#include "api/tracer.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <limits>
#include <utility>

#include "kernels/formula/traced_ranges.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::api {
namespace {

using kernels::Operation;
using kernels::Step;

constexpr int most_operations = 10'000;

thread_local Tracer* innermost = nullptr;
std::atomic<std::uint64_t> traces_begun = 0;

bool same_view(const Tensor& first, const Tensor& second) {
  return first.data == second.data && first.dtype == second.dtype && first.rank == second.rank &&
         first.shape == second.shape && first.strides == second.strides && first.location == second.location;
}

}  // namespace

Tracer::Tracer(const char* option) : option_(option), serial_(++traces_begun), outer_(std::exchange(innermost, this)) {
  steps_.reserve(32);
}

Tracer::~Tracer() { innermost = outer_; }

Tracer& Tracer::current() {
  require(innermost != nullptr, "traced values can be computed with only while a score_mod or mask_mod is running");
  return *innermost;
}

std::optional<double> Tracer::number_in(const Traced& value) {
  if (value.trace_ != 0) return std::nullopt;
  return value.dtype_ == DType::f32 ? value.real_ : static_cast<double>(value.integer_);
}

Traced Tracer::input(kernels::Formula::Input input) {
  return append({.operation = Operation::input,
                 .kind = input == kernels::Formula::Input::score ? DType::f32 : DType::i64,
                 .detail = static_cast<std::int64_t>(input)});
}

Traced Tracer::record(Operation operation, DType kind, std::span<const Traced> operands, std::int64_t detail) {
  require(++operations_ <= most_operations,
          "{} may have 10,000 operations, but has more; work a table out beforehand and look into that", option_);
  Step step{.operation = operation, .kind = kind, .detail = detail};
  for (const Traced& operand : operands) step.operands.at(step.operand_count++) = step_of(operand);
  return append(step);
}

Traced Tracer::convert(const Traced& value, DType kind) {
  if (value.dtype_ == kind) return value;
  if (value.trace_ == 0 && value.dtype_ != DType::f32 && kind != DType::boolean) {
    return kind == DType::f32 ? Traced(static_cast<double>(value.integer_)) : Traced(value.integer_);
  }
  if (kind != DType::boolean)
    return append({Operation::cast, kind, 1, {step_of(value)}, static_cast<std::int64_t>(kind)});
  return append({Operation::not_equal, kind, 2, {step_of(value), step_of(convert(0, value.dtype_))}});
}

bool Tracer::may_be_negative(const Traced& value) {
  const int step = step_of(value);
  kernels::Recipe so_far{.steps = steps_};
  for (const Tensor& array : arrays_) so_far.arrays.push_back({array.dtype, array.rank});
  return kernels::ranges_of(so_far)[step].least < 0;
}

int Tracer::capture(const Tensor& array) {
  const auto known =
      std::find_if(arrays_.begin(), arrays_.end(), [&](const Tensor& at) { return same_view(at, array); });
  if (known != arrays_.end()) return static_cast<int>(known - arrays_.begin());

  if (numeric::is_float(array.dtype) && numeric::bits(array.dtype) < 16) {
    fail<TypeError>("{} cannot look into an array of {}; convert it to f16, bf16 or f32", option_,
                    numeric::name(array.dtype));
  }
  const auto sizes = std::span(array.shape).first(array.rank);
  for (const std::int64_t size : sizes) {
    require(size >= 0 && size <= std::numeric_limits<int>::max(),
            "the sizes of an array in {} must be from 0 to 2^31 - 1, but one is {}", option_, size);
  }
  require(array.data != nullptr || std::count(sizes.begin(), sizes.end(), 0) > 0, "an array in {} has no data",
          option_);
  require(std::bit_cast<std::uintptr_t>(array.data) % numeric::bytes(array.dtype) == 0,
          "an array of {} in {} must lie at a multiple of {} bytes", numeric::name(array.dtype), option_,
          numeric::bytes(array.dtype));
  arrays_.push_back(array);
  return length(arrays_) - 1;
}

std::shared_ptr<const Trace> Tracer::finish(const Traced& result) {
  const int last = step_of(result);
  std::vector<bool> needed(last + 1);
  needed[last] = true;
  for (int at = last; at >= 0; --at) {
    for (int index = 0; needed[at] && index < steps_[at].operand_count; ++index)
      needed[steps_[at].operands[index]] = true;
  }

  auto trace = std::make_shared<Trace>();
  kernels::Recipe& recipe = trace->recipe;
  recipe.steps.reserve(last + 1);
  std::vector<int> new_steps(last + 1);
  std::vector<int> new_arrays(arrays_.size(), -1);
  for (int at = 0; at <= last; ++at) {
    if (!needed[at]) continue;
    new_steps[at] = length(recipe.steps);
    Step& step = recipe.steps.emplace_back(steps_[at]);
    for (int& operand : std::span(step.operands).first(step.operand_count)) operand = new_steps[operand];
    if (step.operation != Operation::lookup) continue;
    if (new_arrays[step.detail] < 0) {
      new_arrays[step.detail] = length(trace->arrays);
      const Tensor& array = trace->arrays.emplace_back(arrays_[step.detail]);
      recipe.arrays.push_back({array.dtype, array.rank});
    }
    step.detail = new_arrays[step.detail];
  }
  require(length(recipe.arrays) <= kernels::most_captured_arrays,
          "{} may look into {} arrays, but looks into {}; stack some of them into one", option_,
          kernels::most_captured_arrays, recipe.arrays.size());
  trace->formula = &kernels::formula_for(recipe);
  return trace;
}

int Tracer::step_of(const Traced& value) {
  if (value.trace_ == 0) {
    const std::int64_t bits = value.dtype_ == DType::f32 ? std::bit_cast<std::int64_t>(value.real_) : value.integer_;
    return append({.operation = Operation::constant, .kind = value.dtype_, .detail = bits}).step_;
  }
  require(value.trace_ == serial_,
          "{} uses a traced value that was kept from another function or call; work it out anew", option_);
  return value.step_;
}

Traced Tracer::append(const Step& step) {
  Traced made;
  made.dtype_ = step.kind;
  made.step_ = length(steps_);
  made.trace_ = serial_;
  steps_.push_back(step);
  return made;
}

}  // namespace warpkiln::api
