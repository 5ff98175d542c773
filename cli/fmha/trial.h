#pragma once

#include <deque>
#include <functional>
#include <random>

#include "api/placement.h"
#include "cli/files/array.h"
#include "cli/fmha/request.h"
#include "reference/accuracy.h"
#include "warpkiln/cache.h"

namespace warpkiln::fmha {

/// A request's tensors, laid out as it asks, on the host and on a device.
class Trial {
 public:
  Trial(const Request& request, runtime::Device& device);

  /// Queues one call.
  void run() const;
  [[nodiscard]] std::string schedule() const;
  /// Fetches the outputs and holds them against fp64: every row, or of a large problem a sample.
  [[nodiscard]] reference::Accuracy check() const;

 private:
  struct Call {
    Tensor q, k, v, out;
    AttentionOptions options;
  };
  struct Buffer {
    files::Array host;
    api::StagedTensor copy;
  };
  /// Gives the element at an index into memory.
  using Filler = std::function<double(std::int64_t)>;
  /// Batch, head, row and dim are 0 to 3. The outermost in memory comes first.
  using Order = std::array<int, 4>;

  Tensor add(DType dtype, files::Shape shape, const Filler& filler);
  /// `sizes` are in the order of the axes' numbers.
  Tensor add_ordered(DType dtype, const files::Shape& sizes, Order order, bool ragged, const Filler& filler);
  Tensor add_heads(DType dtype, const Lengths& lengths, std::int64_t heads, std::int64_t dim, Order order,
                   const Filler& filler);
  Tensor add_cache(std::int64_t dim, Order order, const Filler& filler);
  void add_page_table();
  void add_new_tokens(Order order, const Filler& filler);
  /// Does to the host's tensors what each call will do to the device's before it attends.
  void prepare_on_host();
  void prepare_on_device() const;
  Tensor add_starts(const Lengths& lengths);
  double draw(std::int64_t index);
  void add_scales();
  void add_scores();
  void hide_padding();
  [[nodiscard]] const Buffer& buffer_of(const Tensor& host) const;
  [[nodiscard]] Tensor placed(Tensor host) const;
  [[nodiscard]] Call on_device() const;
  [[nodiscard]] std::string_view amendment() const { return request_.pack_heads ? "" : "packed_heads=1"; }

  const Request& request_;
  runtime::Device& device_;
  std::mt19937_64 random_;
  std::normal_distribution<double> normal_;
  std::deque<Buffer> buffers_;
  Call host_, placed_;
  Tensor new_k_, new_v_, unrotated_q_;  ///< On the host, like the next.
  std::optional<Rotary> rotary_;
};

}  // namespace warpkiln::fmha
