#include "api/matmul/checks.h"

#include <cmath>
#include <limits>

#include "api/tensor_checks.h"
#include "ir/opcode.h"
#include "numeric/dtype.h"
#include "support/error.h"

namespace warpkiln::api {
namespace {

constexpr int block_bytes = ir::scale_block / 2;

void check_x_scale(const RealOrTensor& x_scale, std::int64_t m) {
  if (const double* number = std::get_if<double>(&x_scale)) {
    return require(std::abs(*number) <= std::numeric_limits<float>::max(), "x_scale must be finite in f32, but is {}",
                   *number);
  }
  const Tensor& scales = std::get<Tensor>(x_scale);
  check_float("x_scale", scales.dtype);
  if (scales.rank == 0 || (scales.rank == 1 && (scales.shape[0] == 1 || scales.shape[0] == m))) return;
  fail<ArgumentError>("x_scale must be a scalar or have the shape [{}], one for each row of x, but has {}", m,
                      shape_text(scales));
}

void check_matmul_bias(const Tensor& bias, const Tensor& scales) {
  check_float("bias", bias.dtype);
  const std::int64_t n = scales.shape[scales.rank - 2];
  const bool by_expert = scales.rank == 3 && bias.rank == 2 && bias.shape[0] == scales.shape[0];
  if ((bias.rank == 1 || by_expert) && bias.shape[bias.rank - 1] == n) return;
  fail<ArgumentError>("bias must have the shape [{}]{}, one for each row of weights, but has {}", n,
                      scales.rank == 3 ? fmt::format(" or [{}, {}]", scales.shape[0], n) : "", shape_text(bias));
}

}  // namespace

void check_matmul_variant(DType x_dtype, DType out_dtype, std::int64_t k) {
  if (x_dtype != DType::e4m3 && x_dtype != DType::e5m2 && x_dtype != DType::bf16 && x_dtype != DType::f16) {
    fail<TypeError>("x must be e4m3, e5m2, bf16 or f16, but is {}; convert it first", numeric::name(x_dtype));
  }
  check_float("out", out_dtype);
  require(k % ir::scale_block == 0,
          "x must have a K that is a multiple of 32, the size of a block of weights, but K is {}; pad it with zeros",
          k);
}

std::int64_t check_mxfp4(const Tensor& weights, const Tensor& scales, int axes, std::string_view names) {
  static_cast<void>(Operand("weights", weights));
  static_cast<void>(Operand("scales", scales));
  if (weights.dtype != DType::u8) {
    fail<TypeError>("weights must be u8, with two e2m1 codes in each byte, but is {}; see quantize_mxfp4",
                    numeric::name(weights.dtype));
  }
  if (scales.dtype != DType::u8 && scales.dtype != DType::e8m0) {
    fail<TypeError>("scales must be e8m0 or u8, but is {}; see quantize_mxfp4", numeric::name(scales.dtype));
  }
  const bool in_blocks = weights.rank == axes + 2 && weights.shape[axes + 1] == block_bytes;
  if (axes < 0 || (!in_blocks && weights.rank != axes + 1)) {
    fail<ArgumentError>("weights must have the shape [{0}, K/2] or [{0}, K/32, 16], but has {1}", names,
                        shape_text(weights));
  }
  const std::int64_t k = 2 * weights.shape[axes] * (in_blocks ? block_bytes : 1);
  if (k % ir::scale_block != 0) {
    fail<ArgumentError>("weights must have a K that is a multiple of 32, but its shape {} makes K {}",
                        shape_text(weights), k);
  }
  Tensor wanted = weights;
  wanted.rank = axes + 1;
  wanted.shape[axes] = k / ir::scale_block;
  if (same_shape(scales, wanted)) return k;
  fail<ArgumentError>("scales must have the shape [{}, K/32], which is {}, but has {}", names, shape_text(wanted),
                      shape_text(scales));
}

Tensor matmul_out_for(const Tensor& x, const Tensor& weights, const Tensor& scales, DType dtype,
                      const MatmulOptions& options) {
  const Operand first("x", x, 2, "[M, K]");
  check_matmul_variant(x.dtype, dtype, x.shape[1]);
  const bool experts = options.group_offsets.has_value();
  if (!experts && scales.rank == 3) {
    fail<ArgumentError>("scales must have the shape [N, K/32], but has {}; for experts, give group_offsets",
                        shape_text(scales));
  }
  const std::int64_t k = check_mxfp4(weights, scales, experts ? 2 : 1, experts ? "E, N" : "N");
  if (k != x.shape[1]) {
    fail<ArgumentError>("weights must have the K of x, {}, in half as many bytes, but its shape {} makes K {}",
                        x.shape[1], shape_text(weights), k);
  }
  check_same_location({"weights", weights}, first);
  check_same_location({"scales", scales}, first);
  for_each_matmul_input(options, [&](std::string_view name, const Tensor& tensor) {
    const Operand operand(name, tensor);
    if (tensor.location.memory != Memory::host) check_same_location(operand, first);
  });

  check_x_scale(options.x_scale, x.shape[0]);
  if (options.bias) check_matmul_bias(*options.bias, scales);
  if (experts) {
    if (options.group_offsets->rank != 1 || options.group_offsets->shape[0] != scales.shape[0] + 1) {
      fail<ArgumentError>("group_offsets must have the shape [{}], one more than the experts, but has {}",
                          scales.shape[0] + 1, shape_text(*options.group_offsets));
    }
    check_offsets("group_offsets", *options.group_offsets, x.shape[0]);
  }
  return Tensor::dense(nullptr, dtype, {x.shape[0], scales.shape[scales.rank - 2]}, x.location);
}

void check_matmul_arguments(const Tensor& x, const Tensor& weights, const Tensor& scales, const Tensor& out,
                            const MatmulOptions& options) {
  const Tensor wanted = matmul_out_for(x, weights, scales, out.dtype, options);
  const Operand output("out", out, 2, "[M, N]");
  if (!same_shape(out, wanted)) {
    fail<ArgumentError>("out must have the shape [M, N], which is {}, but has {}", shape_text(wanted), shape_text(out));
  }
  const auto check_written = [&](const Operand& written) {
    check_same_location(written, {"x", x});
    check_writable(written);
    const auto keep_apart = [&](std::string_view name, const Tensor& tensor) { check_apart(written, {name, tensor}); };
    keep_apart("x", x);
    keep_apart("weights", weights);
    keep_apart("scales", scales);
    for_each_matmul_input(options, keep_apart);
  };
  check_written(output);
  if (!options.workspace) return;
  const Operand workspace = checked_workspace(*options.workspace);
  check_written(workspace);
  check_apart(workspace, output);
}

}  // namespace warpkiln::api
