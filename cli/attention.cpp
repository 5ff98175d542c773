#include <fmt/format.h>

#include <optional>

#include "api/attention/checks.h"
#include "api/placement.h"
#include "api/tensor_checks.h"
#include "cli/array_flags.h"
#include "cli/bench/timing.h"
#include "cli/common_flags.h"
#include "cli/files/disk.h"
#include "cli/files/npy.h"
#include "cli/files/safetensors.h"
#include "numeric/dtype.h"
#include "reference/accuracy.h"
#include "support/error.h"

namespace warpkiln::cli {
namespace {

using files::Array;

struct Inputs {
  Array q, k, v;
};

Inputs read_safetensors(std::string_view bytes, std::optional<DType> stated, ArrayFlags& arrays) {
  require(!files::is_npy(bytes), "it is an .npy file, and of those three are needed: q, k and v");
  const files::Safetensors file(bytes);
  Inputs inputs{file.read("q"), file.read("k"), file.read("v")};
  if (stated && stated != inputs.q.dtype) {
    fail<TypeError>("its q is {}, but --dtype says {}", numeric::name(inputs.q.dtype), numeric::name(*stated));
  }
  arrays.read_from(file);
  return inputs;
}

/// The time of one warm call, on tensors that are already on the device.
void report_speed(runtime::Device& device, const Inputs& inputs, const Array& out, AttentionOptions options) {
  const double pairs = reference::visible_pairs(inputs.q.tensor(), inputs.k.tensor(), options);
  const double operations = 2 * pairs * static_cast<double>(inputs.q.shape.back() + inputs.v.shape.back());
  api::Stage stage(device, nullptr);
  const Tensor q = stage.input(inputs.q.tensor());
  const Tensor k = stage.input(inputs.k.tensor());
  const Tensor v = stage.input(inputs.v.tensor());
  const Tensor result = stage.output(out.tensor());
  if (options.lse) options.lse = stage.output(*options.lse);
  api::for_each_input(options, [&](std::string_view /*name*/, Tensor& tensor) { tensor = stage.input(tensor); });

  const double seconds = bench::race(device, {[&] { attention(q, k, v, result, options); }}).front();
  fmt::print("speed   {} a call, {}\n", bench::time_text(seconds), bench::rate_text(operations / seconds));
}

class AttentionCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add("inputs", inputs_, "One .safetensors file that holds q, k and v, or three .npy files",
              {.required = true});
    flags.add("-o,--output,--out", output_, "A .safetensors file, for out and lse, or an .npy file, for out");
    add_layout_flag(flags, layout_);
    option_flags_.declare(flags);
    arrays_.declare(flags);
    flags.add("--return-lse,--lse", return_lse_, "Also write the log of each softmax's denominator");
    flags.add("--deterministic", deterministic_, "Changes nothing: the forward pass always repeats bit for bit");
    flags.add("--dtype", dtype_, "The inputs' type, for .npy files that cannot name it: bf16, e4m3 or e5m2");
    flags.add("--out-dtype", out_dtype_, "By default that of the inputs, or bf16 for fp8");
    add_device_flag(flags, device_);
    flags.add("--check", check_, "Report the error against fp64, and fail if it is out of bounds");
    flags.add("--time", time_, "Report the time of a warm call");
  }

  Status run() override {
    check_paths();
    options_ = option_flags_.options();
    options_.layout = layout_from_flag(layout_);
    const Inputs inputs = read_inputs();
    arrays_.add_to(options_, inputs.q.dtype, output_);
    const Tensor q = inputs.q.tensor();
    const Tensor k = inputs.k.tensor();
    const Tensor v = inputs.v.tensor();
    api::check_attention_inputs(q, k, v, options_);

    const DType out_dtype = out_dtype_ ? dtype_from_flag("--out-dtype", *out_dtype_) : api::usual_out_dtype(q.dtype);
    api::check_attention_variant(q.dtype, out_dtype, inputs.q.shape.back(), inputs.v.shape.back());
    const Array out = Array::zeros_like(api::out_for(q, v, out_dtype));
    Array lse;
    if (return_lse_) {
      lse = Array::zeros_like(api::lse_for(q, options_));
      options_.lse = lse.tensor();
    }

    runtime::Device& device = device_from_flag(device_);
    options_.device = device.name();
    attention(q, k, v, out.tensor(), options_);
    if (!output_.empty()) write_outputs(out, lse);
    return check_ || time_ ? report(device, inputs, out) : Status::done;
  }

 private:
  [[nodiscard]] bool writes_npy() const {
    return output_.ends_with(".npy") || (inputs_.size() == 3 && !return_lse_ && !output_.ends_with(".safetensors"));
  }

  void check_paths() const {
    require(inputs_.size() == 1 || inputs_.size() == 3,
            "the inputs must be one .safetensors file or three .npy files, but are {} files", inputs_.size());
    require(!output_.empty() || check_ || time_, "--output is needed, unless --check or --time is given");
    require(!(return_lse_ && writes_npy()),
            "--return-lse needs a .safetensors output, which can hold two tensors, but the output is {}", output_);
    for (const std::string& input : inputs_) files::check_not_overwritten(input, output_);
  }

  Inputs read_inputs() {
    const auto stated = dtype_ ? std::optional(dtype_from_flag("--dtype", *dtype_)) : std::nullopt;
    if (inputs_.size() == 1) {
      return files::parse_file(inputs_[0],
                               [&](std::string_view bytes) { return read_safetensors(bytes, stated, arrays_); });
    }
    const auto read = [&](std::string_view bytes) { return files::read_npy(bytes, stated); };
    return {files::parse_file(inputs_[0], read), files::parse_file(inputs_[1], read),
            files::parse_file(inputs_[2], read)};
  }

  void write_outputs(const Array& out, const Array& lse) const {
    if (writes_npy()) {
      files::write_whole(output_, {files::npy_header(out), out.bytes()});
      return;
    }
    files::NamedArrays arrays;
    if (return_lse_) arrays.emplace_back("lse", &lse);
    arrays.emplace_back("out", &out);
    files::write_whole(output_, {files::safetensors_header(arrays), lse.bytes(), out.bytes()});
  }

  Status report(runtime::Device& device, const Inputs& inputs, const Array& out) const {
    const Tensor q = inputs.q.tensor();
    const Tensor k = inputs.k.tensor();
    const Tensor v = inputs.v.tensor();
    fmt::print("device  {} ({})\n", device.name(), device.description());
    fmt::print("input   {} q {}, k {}, v {}{}\n", numeric::name(q.dtype), api::shape_text(q), api::shape_text(k),
               api::shape_text(v), options_.causal ? ", causal" : "");
    api::for_each_input(options_, [](std::string_view name, const Tensor& array) {
      fmt::print("        {} {} {}\n", numeric::name(array.dtype), name, api::shape_text(array));
    });
    Status status = Status::done;
    if (check_) {
      const reference::Accuracy accuracy = reference::check_attention(q, k, v, out.tensor(), options_);
      fmt::print("error   against fp64: {}\n", reference::describe(accuracy));
      if (!accuracy.within_bounds) status = Status::failed;
    }
    if (time_) report_speed(device, inputs, out, options_);
    return status;
  }

  std::vector<std::string> inputs_;
  std::string output_;
  std::string layout_ = "bshd";
  std::string device_ = "cpu";
  std::optional<std::string> dtype_;
  std::optional<std::string> out_dtype_;
  AttentionFlags option_flags_;
  ArrayFlags arrays_;
  AttentionOptions options_;
  bool return_lse_ = false;
  bool deterministic_ = false;
  bool check_ = false;
  bool time_ = false;
};

}  // namespace

std::unique_ptr<Command> attention_command() { return std::make_unique<AttentionCommand>(); }

}  // namespace warpkiln::cli
