#include "cli/bench/matmul_cases.h"

#include <fnmatch.h>

#include "api/matmul/checks.h"
#include "api/tensor_checks.h"
#include "cli/common_flags.h"
#include "cli/files/array.h"
#include "cli/words.h"
#include "numeric/dtype.h"
#include "support/error.h"

namespace warpkiln::bench {
namespace {

/// bench/matmul.csv, as it was when the program was built.
std::vector<MatmulCase> built_in_matmul_cases() {
  const std::vector<std::string_view> lines = cli::split(
#include "matmul_cases.inc"
      , '\n');
  std::vector<MatmulCase> cases;
  for (std::size_t index = 1; index < lines.size() && !lines[index].empty(); ++index) {
    const std::vector<std::string_view> fields = cli::split(lines[index], ',');
    const auto number = [&](int field) { return cli::integer_from("a length", fields.at(field)); };
    cases.push_back({"matmul/" + std::string(fields[0]), number(1), number(2), number(3)});
    cases.back().add_options(fields.at(4));
  }
  return cases;
}

}  // namespace

void MatmulCase::add_options(std::string_view words) {
  for (const std::string_view word : cli::split(words, ' ')) {
    const std::string_view option = word.substr(0, word.find('='));
    const std::string_view value = option == word ? "1" : word.substr(option.size() + 1);
    if (option == "experts") {
      experts = cli::integer_from(option, value);
    } else if (option == "least_scale" || option == "greatest_scale") {
      (option == "least_scale" ? least_scale : greatest_scale) = cli::integer_from(option, value);
    } else if (option == "bias" || option == "x_scale") {
      (option == "bias" ? bias : x_scale) = cli::integer_from(option, value) != 0;
    } else if (option == "out") {
      out_dtype = cli::dtype_from_flag(option, value);
    } else {
      require(word.empty(), "an option must be experts, least_scale, greatest_scale, out, bias or x_scale, but is {}",
              files::printable(word));
    }
  }
}

MatmulCall MatmulCase::call() const {
  api::check_length("m", m);
  api::check_length("n", n);
  api::check_length("k", k);
  if (experts != 0) api::check_length("experts", experts + 1);
  require(0 <= least_scale && least_scale <= greatest_scale && greatest_scale <= 255,
          "least_scale and greatest_scale must rise within 0 to 255, but are {} and {}", least_scale, greatest_scale);
  api::check_matmul_variant(dtype, out_dtype, k);
  const auto by_output = [&](DType type, std::int64_t columns) {
    return experts > 0 ? Tensor::dense(nullptr, type, {experts, n, columns})
                       : Tensor::dense(nullptr, type, {n, columns});
  };
  MatmulCall call{Tensor::dense(nullptr, dtype, {m, k}), by_output(DType::u8, k / 2), by_output(DType::u8, k / 32),
                  Tensor::dense(nullptr, out_dtype, {m, n})};
  if (x_scale) call.options.x_scale = Tensor::dense(nullptr, DType::f32, {m});
  if (bias) call.options.bias = Tensor::dense(nullptr, DType::bf16, {n});
  if (experts > 0) call.options.group_offsets = Tensor::dense(nullptr, DType::i32, {experts + 1});
  return call;
}

std::string describe(const MatmulCase& shape) {
  return fmt::format("{} M {}, N {}, K {}{}, scales {} to {}", numeric::name(shape.dtype), shape.m, shape.n, shape.k,
                     shape.experts > 0 ? fmt::format(", {} experts", shape.experts) : "", shape.least_scale,
                     shape.greatest_scale);
}

std::vector<MatmulCase> select_matmul_cases(const std::vector<std::string>& patterns) {
  std::vector<MatmulCase> chosen;
  for (const std::string& pattern : patterns) {
    const std::size_t before = chosen.size();
    for (const MatmulCase& each : built_in_matmul_cases()) {
      if (pattern == "matmul" || fnmatch(pattern.c_str(), each.name.c_str(), 0) == 0) chosen.push_back(each);
    }
    require(chosen.size() > before, "no case of the matmul matches {}; bench matmul --list shows them",
            files::printable(pattern));
  }
  return chosen;
}

void MatmulShapeFlags::declare(cli::Flags& flags) {
  flags.add("--m", m_, "Of a matmul: the rows of x, 16 by default");
  flags.add("--n", n_, "Of a matmul: the rows of the weights, 8192 by default");
  flags.add("--k", k_, "Of a matmul: the length of a row, 8192 by default");
  flags.add("--experts", experts_, "Of a matmul: with group_offsets for this many");
}

MatmulCase MatmulShapeFlags::shape() const {
  MatmulCase shape{
      .m = m_.value_or(16), .n = n_.value_or(8192), .k = k_.value_or(8192), .experts = experts_.value_or(0)};
  shape.name = fmt::format("matmul/{}x{}x{}", shape.m, shape.n, shape.k);
  return shape;
}

}  // namespace warpkiln::bench
