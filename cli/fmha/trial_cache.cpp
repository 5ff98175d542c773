// The part of a trial that pages its keys, appends new ones and rotates.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "api/tensor_checks.h"
#include "cli/fmha/trial.h"
#include "numeric/element.h"
#include "reference/rotary.h"
#include "support/integers.h"

namespace warpkiln::fmha {
namespace {

std::int64_t pages_of_each(const Request& request) { return divide_up(longest(request.keys), request.page_size); }

/// Row `row` of a head, as a tensor of one axis.
Tensor row_of(const Tensor& tensor, std::int64_t batch, std::int64_t head, std::int64_t row) {
  const std::int64_t offset = batch * tensor.strides[0] + head * tensor.strides[1] + row * tensor.strides[2];
  return {static_cast<char*>(tensor.data) + offset * numeric::bytes(tensor.dtype),
          tensor.dtype,
          1,
          {tensor.shape[3]},
          {tensor.strides[3]}};
}

}  // namespace

Tensor Trial::add_cache(std::int64_t dim, Order order, const Filler& filler) {
  const Request& with = request_;
  if (with.page_size == 0) return add_heads(with.dtype, with.keys, with.kv_heads, dim, order, filler);
  return add_ordered(with.dtype, {with.batch * pages_of_each(with), with.kv_heads, with.page_size, dim}, order, false,
                     filler);
}

void Trial::add_page_table() {
  std::vector<double> pages(request_.batch * pages_of_each(request_));
  std::iota(pages.begin(), pages.end(), 0);
  std::shuffle(pages.begin(), pages.end(), random_);
  host_.options.page_table =
      add(DType::i32, {request_.batch, pages_of_each(request_)}, [&](std::int64_t entry) { return pages[entry]; });
  host_.options.kv_lengths = add(DType::i32, {request_.batch}, [&](std::int64_t sequence) {
    return static_cast<double>(request_.keys.real[sequence]);
  });
}

void Trial::add_new_tokens(Order order, const Filler& filler) {
  const Request& with = request_;
  if (with.new_keys > 0) {
    new_k_ = add_ordered(with.dtype, {with.batch, with.kv_heads, with.new_keys, with.dim}, order, false, filler);
    new_v_ = add_ordered(with.dtype, {with.batch, with.kv_heads, with.new_keys, with.dim_v}, order, false, filler);
  }
  if (with.rotated == 0) return;
  unrotated_q_ = add_heads(with.dtype, with.queries, with.heads, with.dim, order, filler);
  const files::Shape shape{longest(with.keys) + longest(with.queries), with.rotated / 2};
  rotary_ = {add(DType::f32, shape, [](std::int64_t at) { return std::cos(at); }),
             add(DType::f32, shape, [](std::int64_t at) { return std::sin(at); }), with.interleaved};
}

// Queries and new keys both count their positions from the end of the old keys.
void Trial::prepare_on_host() {
  const std::int64_t old = longest(request_.keys) - request_.new_keys;
  const auto place = [&](const Tensor& from, const Tensor& to, bool to_cache, const std::optional<Rotary>& rotary) {
    for (std::int64_t index = 0; index < from.shape[0] * from.shape[1] * from.shape[2]; ++index) {
      const std::int64_t batch = index / from.shape[2] / from.shape[1];
      const std::int64_t head = index / from.shape[2] % from.shape[1];
      const std::int64_t token = index % from.shape[2];
      const std::int64_t row = to_cache ? old + token : token;
      const std::optional<Tensor>& table = host_.options.page_table;
      const Tensor destination = to_cache && table
                                     ? row_of(to, api::integer_on_host(*table, batch, row / request_.page_size), head,
                                              row % request_.page_size)
                                     : row_of(to, batch, head, row);
      reference::place_row(row_of(from, batch, head, token), destination, rotary, old + token);
    }
  };
  place(new_k_, host_.k, true, rotary_);
  place(new_v_, host_.v, true, std::nullopt);
  place(unrotated_q_, host_.q, false, rotary_);
}

void Trial::prepare_on_device() const {
  const std::int64_t old = longest(request_.keys) - request_.new_keys;
  std::optional<Rotary> rotary;
  if (rotary_) {
    rotary = {placed(rotary_->cos), placed(rotary_->sin), rotary_->interleaved};
    rotate(placed(unrotated_q_), placed_.q, *rotary,
           {.layout = TensorLayout::bhsd, .positions = old, .device = device_.name()});
  }
  if (request_.new_keys == 0) return;
  append_to_cache(placed_.k, placed_.v, placed(new_k_), placed(new_v_),
                  {.layout = TensorLayout::bhsd,
                   .kv_lengths = old,
                   .page_table = placed_.options.page_table,
                   .rotary = rotary,
                   .device = device_.name()});
}

}  // namespace warpkiln::fmha
