#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "api/matmul/checks.h"
#include "api/placement.h"
#include "api/tensor_checks.h"
#include "cli/array_flags.h"
#include "cli/bench/timing.h"
#include "cli/common_flags.h"
#include "cli/files/disk.h"
#include "cli/files/npy.h"
#include "cli/files/safetensors.h"
#include "numeric/dtype.h"
#include "reference/matmul.h"
#include "support/error.h"

namespace warpkiln::cli {
namespace {

class MatmulCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add("inputs", inputs_, "One .safetensors file that holds x, weights and scales, or three .npy files",
              {.required = true});
    flags.add("-o,--output,--out", output_, "A .safetensors or .npy file, for out");
    arrays_.add(flags, "x_scale", DType::f32,
                "A number, or an array [M]. An array is an .npy file, a tensor of the input file, or as 1,2,3");
    arrays_.add(flags, "bias", DType::f32, "An array: [N], or with experts also [E, N]");
    arrays_.add(flags, "group_offsets", DType::i64, "An array [E + 1]: where the rows of each expert start");
    flags.add("--dtype", dtype_, "The type of x, for .npy files that cannot name it: e4m3, e5m2 or bf16");
    flags.add("--out-dtype", out_dtype_, "f32, f16 or bf16");
    add_device_flag(flags, device_);
    flags.add("--check", check_, "Report the error against fp64, and fail if it is out of bounds");
    flags.add("--time", time_, "Report the time of a warm call");
  }

  Status run() override {
    require(inputs_.size() == 1 || inputs_.size() == 3,
            "the inputs must be one .safetensors file or three .npy files, but are {} files", inputs_.size());
    require(!output_.empty() || check_ || time_, "--output is needed, unless --check or --time is given");
    for (const std::string& input : inputs_) files::check_not_overwritten(input, output_);
    read_inputs();
    if (const auto x_scale = arrays_.tensor("x_scale", DType::bf16, output_)) options_.x_scale = *x_scale;
    options_.bias = arrays_.tensor("bias", DType::bf16, output_);
    options_.group_offsets = arrays_.tensor("group_offsets", DType::bf16, output_);

    const Tensor wanted = api::matmul_out_for(x_.tensor(), weights_.tensor(), scales_.tensor(),
                                              dtype_from_flag("--out-dtype", out_dtype_), options_);
    out_ = files::Array::zeros(wanted.dtype, {wanted.shape[0], wanted.shape[1]});
    runtime::Device& device = device_from_flag(device_);
    options_.device = device.name();
    scaled_matmul(x_.tensor(), weights_.tensor(), scales_.tensor(), out_.tensor(), options_);

    if (!output_.empty()) {
      const bool npy = output_.ends_with(".npy") || (inputs_.size() == 3 && !output_.ends_with(".safetensors"));
      files::write_whole(output_,
                         {npy ? files::npy_header(out_) : files::safetensors_header({{"out", &out_}}), out_.bytes()});
    }
    return check_ || time_ ? report(device) : Status::done;
  }

 private:
  void read_inputs() {
    const auto stated = dtype_ ? std::optional(dtype_from_flag("--dtype", *dtype_)) : std::nullopt;
    if (inputs_.size() == 1) {
      return files::parse_file(inputs_[0], [&](std::string_view bytes) { read_safetensors(bytes, stated); });
    }
    x_ = files::parse_file(inputs_[0], [&](std::string_view bytes) { return files::read_npy(bytes, stated); });
    weights_ = files::parse_file(inputs_[1], [](std::string_view bytes) { return files::read_npy(bytes); });
    scales_ = files::parse_file(inputs_[2], [](std::string_view bytes) { return read_npy_beside(bytes, DType::e8m0); });
  }

  void read_safetensors(std::string_view bytes, std::optional<DType> stated) {
    require(!files::is_npy(bytes), "it is an .npy file, and of those three are needed: x, weights and scales");
    const files::Safetensors file(bytes);
    x_ = file.read("x");
    weights_ = file.read("weights");
    scales_ = file.read("scales");
    if (stated && stated != x_.dtype) {
      fail<TypeError>("its x is {}, but --dtype says {}", numeric::name(x_.dtype), numeric::name(*stated));
    }
    if (weights_.dtype == DType::e2m1 && !weights_.shape.empty() && weights_.shape.back() % 2 == 0) {
      weights_.dtype = DType::u8;  // The file counts codes, and the call bytes.
      weights_.shape.back() /= 2;
    }
    arrays_.read_from(file);
  }

  Status report(runtime::Device& device) const {
    const Tensor x = x_.tensor();
    const Tensor out = out_.tensor();
    fmt::print("device  {} ({})\n", device.name(), device.description());
    fmt::print("input   {} x {}, weights {}, scales {}\n", numeric::name(x.dtype), api::shape_text(x),
               api::shape_text(weights_.tensor()), api::shape_text(scales_.tensor()));
    bool right = true;
    if (check_) {
      // A few seconds' work.
      const std::int64_t count = std::max<std::int64_t>((1 << 27) / (x.shape[1] + 1), 4);
      const std::vector<reference::Entry> entries = reference::sample_entries(out, count);
      const reference::MatmulAccuracy accuracy = reference::compare(
          out, entries, reference::scaled_matmul(x, weights_.tensor(), scales_.tensor(), options_, entries));
      right = accuracy.within_bound();
      fmt::print("error   against fp64: relative {:.2e} over {} outputs, {} the bound of {:.2e}\n",
                 accuracy.relative_error, entries.size(), right ? "within" : "PAST", accuracy.bound);
    }
    if (time_) report_matmul_speed(device);
    return right ? Status::done : Status::failed;
  }

  /// The time of one warm call, on tensors that are already on the device.
  void report_matmul_speed(runtime::Device& device) const {
    api::Stage stage(device, nullptr);
    const Tensor x = stage.input(x_.tensor());
    const Tensor weights = stage.input(weights_.tensor());
    const Tensor scales = stage.input(scales_.tensor());
    const Tensor out = stage.output(out_.tensor());
    MatmulOptions options = options_;
    api::for_each_matmul_input(options,
                               [&](std::string_view /*name*/, Tensor& tensor) { tensor = stage.input(tensor); });
    const double seconds = bench::race(device, {[&] { scaled_matmul(x, weights, scales, out, options); }}).front();
    const double operations = 2 * static_cast<double>(out.shape[0] * out.shape[1]) * static_cast<double>(x.shape[1]);
    fmt::print("speed   {} a call, {}\n", bench::time_text(seconds), bench::rate_text(operations / seconds));
  }

  std::vector<std::string> inputs_;
  std::string output_;
  std::string device_ = "cpu";
  std::optional<std::string> dtype_;
  std::string out_dtype_ = "bf16";
  ArrayFlags arrays_;
  bool check_ = false;
  bool time_ = false;
  files::Array x_, weights_, scales_, out_;
  MatmulOptions options_;
};

}  // namespace

std::unique_ptr<Command> matmul_command() { return std::make_unique<MatmulCommand>(); }

}  // namespace warpkiln::cli
