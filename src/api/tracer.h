#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernels/formula/traced_formula.h"
#include "warpkiln/formula.h"

namespace warpkiln::api {

/// A function that has been traced.
struct Trace {
  kernels::Recipe recipe;
  std::vector<Tensor> arrays;
  const kernels::Formula* formula = nullptr;
};

/// While it lives, it lists what this thread does to `Traced` values.
class Tracer {
 public:
  /// `option` names the function in errors.
  explicit Tracer(const char* option);
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  ~Tracer();

  static Tracer& current();
  static const Trace* trace_of(const TracedFunction& function) { return function.trace_.get(); }
  /// Nothing, unless the value was written as a number.
  static std::optional<double> number_in(const Traced& value);

  Traced input(kernels::Formula::Input input);
  /// The operands must be of the kinds that the operation takes.
  Traced record(kernels::Operation operation, DType kind, std::span<const Traced> operands, std::int64_t detail = 0);
  /// To boolean, i64 or f32. It does not count as one of the user's operations.
  Traced convert(const Traced& value, DType kind);
  /// Of an integer or a boolean.
  bool may_be_negative(const Traced& value);
  /// The array's number.
  int capture(const Tensor& array);

  /// Keeps only what `result` needs.
  std::shared_ptr<const Trace> finish(const Traced& result);

 private:
  int step_of(const Traced& value);
  Traced append(const kernels::Step& step);

  const char* option_;
  std::uint64_t serial_;
  Tracer* outer_;
  std::vector<kernels::Step> steps_;
  std::vector<Tensor> arrays_;
  int operations_ = 0;
};

}  // namespace warpkiln::api
