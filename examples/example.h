// What the numbered examples share: matrices on the host, a check of a result, and a timer.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "warpkiln/device_tensor.h"
#include "warpkiln/kernel.h"

namespace example {

using warpkiln::DType;

struct Format {
  int exponent_bits, mantissa_bits;

  [[nodiscard]] int bits() const { return 1 + exponent_bits + mantissa_bits; }
  [[nodiscard]] int bias() const { return (1 << (exponent_bits - 1)) - 1; }

  /// Of a finite code.
  [[nodiscard]] double decode(std::uint32_t code) const {
    const int exponent = static_cast<int>(code >> mantissa_bits) & ((1 << exponent_bits) - 1);
    const std::uint32_t mantissa = (code & ((1U << mantissa_bits) - 1)) + (exponent > 0 ? 1U << mantissa_bits : 0);
    const double magnitude = std::ldexp(mantissa, std::max(exponent, 1) - bias() - mantissa_bits);
    return (code >> (bits() - 1) & 1) != 0 ? -magnitude : magnitude;
  }
};

inline Format format_of(DType dtype) {
  switch (dtype) {
    case DType::f32: return {8, 23};
    case DType::bf16: return {8, 7};
    case DType::f16: return {5, 10};
    case DType::e2m1: return {2, 1};
    default: return {4, 3};  // e4m3, and the byte of a u8.
  }
}

class Matrix {
 public:
  /// Full of zeros.
  Matrix(DType dtype, int rows, int columns) : dtype_(dtype), rows_(rows), columns_(columns), bytes_(offset(rows, 0)) {}

  /// Codes drawn evenly from `least` to `most`.
  static Matrix random_codes(DType dtype, int rows, int columns, std::uint32_t least, std::uint32_t most) {
    return generate(dtype, rows, columns, [&] { return least + draw() % (most - least + 1); });
  }

  /// Magnitudes from 1/8 to 2, of either sign.
  static Matrix random(DType dtype, int rows, int columns) {
    const Format format = format_of(dtype);
    const std::uint32_t eighth = (format.bias() - 3U) << format.mantissa_bits;
    return generate(dtype, rows, columns, [&] {
      const std::uint32_t sign = draw() % 2 << (format.bits() - 1);
      return sign | (eighth + draw() % (4U << format.mantissa_bits));
    });
  }

  [[nodiscard]] int rows() const { return rows_; }
  [[nodiscard]] int columns() const { return columns_; }
  [[nodiscard]] warpkiln::Tensor view() const {
    return warpkiln::Tensor::dense(bytes_.data(), dtype_, {rows_, columns_});
  }

  [[nodiscard]] std::uint32_t code(int row, int column) const {
    std::uint32_t bits = 0;
    std::memcpy(&bits, &bytes_[offset(row, column)], offset(0, 1));
    return bits;
  }
  double operator()(int row, int column) const { return format_of(dtype_).decode(code(row, column)); }

 private:
  static std::uint32_t draw() {
    static std::mt19937 random(1);
    return random();
  }

  static Matrix generate(DType dtype, int rows, int columns, const std::function<std::uint32_t()>& next) {
    Matrix matrix(dtype, rows, columns);
    for (std::size_t at = 0; at < matrix.bytes_.size(); at += matrix.offset(0, 1)) {
      const std::uint32_t code = next();
      std::memcpy(&matrix.bytes_[at], &code, matrix.offset(0, 1));
    }
    return matrix;
  }

  [[nodiscard]] std::size_t offset(std::size_t row, int column) const {
    return (row * columns_ + column) * format_of(dtype_).bits() / 8;
  }

  DType dtype_;
  int rows_, columns_;
  mutable std::vector<std::uint8_t> bytes_;  // A launch writes through a view.
};

inline std::string device_of(int count, char** words) { return count > 1 ? words[1] : "cpu"; }

inline int tiles_over(int length, int extent) { return (length + extent - 1) / extent; }

inline double sum_over(int count, const std::function<double(int)>& term) {
  double sum = 0;
  for (int index = 0; index < count; ++index) sum += term(index);
  return sum;
}

/// Prints the relative error in the 2-norm, and returns the program's exit status. Of a large result it takes a grid.
inline int check(const Matrix& result, double bound, const std::function<double(int row, int column)>& exact) {
  double errors = 0;
  double squares = 0;
  const auto step = [](int length) { return length > 1024 ? length / 64 + 1 : 1; };
  for (int row = 0; row < result.rows(); row += step(result.rows())) {
    for (int column = 0; column < result.columns(); column += step(result.columns())) {
      const double wanted = exact(row, column);
      errors += std::pow(result(row, column) - wanted, 2);
      squares += wanted * wanted;
    }
  }
  const double error = std::sqrt(errors / squares);
  std::printf("relative error %.1e, %s %.1e\n", error, error <= bound ? "within" : "PAST", bound);
  return error <= bound ? 0 : 1;
}

/// Prints the median speed of a few bursts of launches, with the matrices on the device, which is a GPU.
inline void print_speed(const warpkiln::lang::Kernel& kernel, int blocks, const std::vector<Matrix>& matrices,
                        const std::string& device, double operations) {
  std::vector<warpkiln::DeviceTensor> resident;
  std::vector<warpkiln::lang::Argument> arguments;
  for (const Matrix& matrix : matrices) {
    arguments.emplace_back(resident.emplace_back(warpkiln::DeviceTensor::copy_of(matrix.view(), device)).view());
  }
  const Matrix marker(DType::f32, 1, 1);
  const auto resident_marker = warpkiln::DeviceTensor::copy_of(marker.view(), device);
  constexpr int launches = 8;
  std::vector<double> seconds(7);
  for (double& taken : seconds) {
    const auto start = std::chrono::steady_clock::now();
    for (int launch = 0; launch < launches; ++launch) kernel.launch(blocks, arguments);
    resident_marker.copy_to(marker.view());  // A copy waits for the launches.
    taken = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / launches;
  }
  std::ranges::sort(seconds);
  std::printf("%.4g TFLOP/s\n", operations / seconds[seconds.size() / 2] / 1e12);
}

}  // namespace example
