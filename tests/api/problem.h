// An attention call whose tensors the test owns. Every byte around and between their elements is poison: NaN to a
// kernel that reads it, and a witness against one that writes it.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "support/suite.h"
#include "warpkiln/warpkiln.h"

namespace warpkiln::test {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// Batch, head, position and dim, whatever the layout.
using Index = std::array<std::int64_t, 4>;

enum class Arrangement : std::uint8_t {
  dense,
  padded,      ///< With gaps that keep rows aligned.
  shifted,     ///< One of three in a packed buffer that starts one element past an aligned address.
  transposed,  ///< Column-major.
  reversed,    ///< Every stride negative.
  one_head,    ///< The heads have stride 0.
  one_batch,   ///< The batch has stride 0.
};

class Buffer {
 public:
  Buffer(DType dtype, Index shape, TensorLayout layout, Arrangement arrangement = Arrangement::dense);

  [[nodiscard]] Tensor view() const;
  [[nodiscard]] double at(Index index) const;
  void fill(const std::function<double(Index)>& value);
  void fill(double value);
  void fill_normal(int seed, double deviation = 1);
  /// In the order of `Index`.
  [[nodiscard]] std::vector<double> values() const;
  [[nodiscard]] bool poison_is_intact() const;

  std::vector<unsigned char> bytes;

 private:
  void for_each(const std::function<void(Index)>& visit) const;
  [[nodiscard]] std::int64_t offset(Index index) const;

  DType dtype_;
  Index shape_;
  TensorLayout layout_;
  Index strides_{};
  std::int64_t origin_ = 0;
};

/// The dense host array of an option.
class Array {
 public:
  /// `value` takes an index into memory.
  Array(DType dtype, std::vector<std::int64_t> shape, const std::function<double(std::int64_t)>& value);
  Array(DType dtype, const std::vector<double>& values);

  [[nodiscard]] Tensor view() const { return Tensor::dense(bytes_.data(), dtype_, shape_); }

 private:
  DType dtype_;
  std::vector<std::int64_t> shape_;
  std::vector<unsigned char> bytes_;
};

struct Shape {
  DType dtype = DType::bf16;
  std::int64_t batch = 1;
  std::int64_t heads = 1;
  std::int64_t kv_heads = 0;  ///< 0 is as many as `heads`.
  std::int64_t seq_q = 1;
  std::int64_t seq_k = 1;
  std::int64_t dim = 64;
  std::int64_t dim_v = 0;  ///< 0 is `dim`.
  std::optional<DType> out_dtype{};
  Arrangement arrangement = Arrangement::dense;
};

/// The inputs start unit normal, and the outputs as poison.
struct Problem {
  explicit Problem(const Shape& shape, AttentionOptions chosen = {});

  /// Puts whole buffers on the device, so that it meets their strides and their poison, and checks that poison.
  void run(const std::string& device, bool with_lse = true, std::string_view amendment = {});
  /// A ragged problem has a batch of 1, which these leave out.
  [[nodiscard]] Tensor view_of(const Buffer& buffer) const;
  [[nodiscard]] Tensor lse_view() const;
  /// Whether `out` and `lse` are within the bounds of accuracy.
  [[nodiscard]] testing::AssertionResult is_right() const;

  AttentionOptions options;
  Buffer q, k, v, out, lse;
};

/// A test that is run on the CPU, on the simulator for each family of GPU, and on a GPU if there is one.
class OnEveryDevice : public testing::TestWithParam<std::string> {
 public:
  static std::vector<std::string> names();
  static std::string label(const testing::TestParamInfo<std::string>& info);

 protected:
  void SetUp() override;
  static const std::string& device() { return GetParam(); }
  static bool is_cpu() { return device() == "cpu"; }
  static bool is_simulated() { return device().starts_with("sim:"); }
  /// The simulator takes long over large shapes, and so gets them only in a full run.
  static bool has_time() { return !is_simulated() || is_full_run(); }
  /// For tests that any type would serve. They share it, and so their kernels.
  static DType usual_type() { return is_cpu() ? DType::f32 : DType::bf16; }
};

}  // namespace warpkiln::test
