#include "cli/fmha/trial.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "api/attention/attention.h"
#include "api/attention/shapes.h"
#include "api/tensor_checks.h"
#include "numeric/element.h"

namespace warpkiln::fmha {
namespace {

constexpr double largest_e4m3 = 448;

double unwritten(std::int64_t /*index*/) { return std::numeric_limits<double>::quiet_NaN(); }

/// As in the ALiBi paper: a series for the largest power of two of the heads, and then the steps between.
double slope_of(std::int64_t head, std::int64_t heads) {
  const auto power = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(heads)));
  const std::int64_t steps = head < power ? 8 * (head + 1) : 4 * (2 * (head - power) + 1);
  return std::exp2(-static_cast<double>(steps) / static_cast<double>(power));
}

}  // namespace

Trial::Trial(const Request& request, runtime::Device& device)
    : request_(request), device_(device), random_(request.data_seed), host_{.options = request.options} {
  const auto order = [](bool heads_first) { return heads_first ? Order{0, 1, 2, 3} : Order{0, 2, 1, 3}; };
  const Order rows = order(request.input_heads_first);
  const Order columns = request.input_heads_first ? Order{0, 1, 3, 2} : Order{0, 3, 1, 2};
  const Filler data = [&](std::int64_t index) { return draw(index); };
  host_.q = add_heads(request.dtype, request.queries, request.heads, request.dim, rows, data);
  host_.k = add_cache(request.dim, rows, data);
  host_.v = add_cache(request.dim_v, request.v_column_major ? columns : rows, data);
  host_.out = add_heads(request.out_dtype, request.queries, request.heads, request.dim_v,
                        order(request.output_heads_first), unwritten);

  AttentionOptions& options = host_.options;
  options.device = device.name();
  if (request.group) options.cu_seqlens_q = add_starts(request.queries);
  if (request.page_size > 0) {
    add_page_table();
  } else if (request.group) {
    options.cu_seqlens_k = add_starts(request.keys);
  }
  add_new_tokens(rows, data);
  if (request.lse) {
    const Tensor lse = api::lse_for(host_.q, options);
    options.lse = add(DType::f32, {lse.shape.begin(), lse.shape.begin() + lse.rank}, unwritten);
  }
  if (request.seed_on_device) {
    const Tensor seed = add(DType::i64, {1}, unwritten);
    numeric::store_integer(seed.data, 0, seed.dtype, std::get<std::int64_t>(options.seed));
    options.seed = seed;
  }
  add_scales();
  add_scores();
  hide_padding();
  for (const Buffer& buffer : buffers_) buffer.copy.copy_in();
  placed_ = on_device();
  prepare_on_host();
}

void Trial::run() const {
  prepare_on_device();
  api::attention(placed_.q, placed_.k, placed_.v, placed_.out, placed_.options, amendment());
}

std::string Trial::schedule() const {
  return kernels::describe(
      api::AttentionPlan(device_, placed_.q, placed_.k, placed_.v, placed_.out, placed_.options, amendment())
          .schedule());
}

reference::Accuracy Trial::check() const {
  constexpr std::int64_t most_products = std::int64_t{1} << 31;
  constexpr std::int64_t fewest_rows = 64;
  if (api::is_empty(host_.out)) return {};
  buffer_of(host_.out).copy.copy_out();
  if (host_.options.lse) buffer_of(*host_.options.lse).copy.copy_out();
  const std::int64_t rows = most_products / ((longest(request_.keys) + 1) * (request_.dim + request_.dim_v));
  const reference::Expected expected(host_.q, host_.k, host_.v, host_.options,
                                     reference::sample_queries(host_.q, host_.options, std::max(rows, fewest_rows)));
  return expected.compare(host_.out, host_.options);
}

Tensor Trial::add(DType dtype, files::Shape shape, const Filler& filler) {
  files::Array array = files::Array::zeros(dtype, std::move(shape));
  const std::int64_t elements = files::size_in_bytes(array.shape, 8);
  for (std::int64_t index = 0; index < elements; ++index) {
    numeric::store(array.data.data(), index, dtype, filler(index));
  }
  api::StagedTensor copy(device_, array.tensor(), nullptr);
  return buffers_.emplace_back(Buffer{std::move(array), std::move(copy)}).host.tensor();
}

Tensor Trial::add_heads(DType dtype, const Lengths& lengths, std::int64_t heads, std::int64_t dim, Order order,
                        const Filler& filler) {
  const std::int64_t tokens = std::accumulate(lengths.allotted.begin(), lengths.allotted.end(), std::int64_t{0});
  const files::Shape sizes{request_.group ? 1 : request_.batch, heads, request_.group ? tokens : longest(lengths), dim};
  return add_ordered(dtype, sizes, order, request_.group, filler);
}

Tensor Trial::add_ordered(DType dtype, const files::Shape& sizes, Order order, bool ragged, const Filler& filler) {
  const Tensor stored = add(dtype, {sizes[order[0]], sizes[order[1]], sizes[order[2]], sizes[order[3]]}, filler);

  const std::vector<int> wanted = ragged ? std::vector{2, 1, 3} : std::vector{0, 1, 2, 3};
  Tensor view{.data = stored.data, .dtype = stored.dtype};
  for (const int axis : wanted) {
    view.shape[view.rank] = sizes[axis];
    view.strides[view.rank++] = stored.strides[std::find(order.begin(), order.end(), axis) - order.begin()];
  }
  return view;
}

Tensor Trial::add_starts(const Lengths& lengths) {
  std::int64_t start = 0;
  return add(DType::i32, {request_.batch + 1}, [&](std::int64_t sequence) {
    if (sequence > 0) start += lengths.allotted[sequence - 1];
    return static_cast<double>(start);
  });
}

double Trial::draw(std::int64_t index) {
  switch (request_.init) {
    case Init::uniform: return std::uniform_real_distribution<double>()(random_);
    case Init::normal: return normal_(random_);
    case Init::uniform_integers: return std::uniform_int_distribution(-3, 3)(random_);
    case Init::normal_integers: return std::round(normal_(random_));
    case Init::whole_range: return std::uniform_real_distribution<double>(-largest_e4m3, largest_e4m3)(random_);
    case Init::trigonometric: break;
  }
  return index % 2 == 0 ? std::cos(index) : std::sin(index);
}

/// They differ from each other, and bring the true values to within about 2 of 0.
void Trial::add_scales() {
  if (request_.scales == Scales::none) return;
  const double middle = request_.init == Init::whole_range ? 2 / largest_e4m3 : 1;
  const auto scales = [&](std::int64_t heads) {
    return add(
        DType::f32, request_.scales == Scales::per_head ? files::Shape{request_.batch, heads} : files::Shape{1},
        [&](std::int64_t /*index*/) { return middle * std::uniform_real_distribution<double>(0.75, 1.25)(random_); });
  };
  host_.options.q_scale = scales(request_.heads);
  host_.options.k_scale = scales(request_.kv_heads);
  host_.options.v_scale = scales(request_.kv_heads);
}

void Trial::add_scores() {
  const Request& with = request_;
  if (with.sink_logits) {
    host_.options.sink_logits = add(DType::f32, {with.heads}, [&](std::int64_t /*head*/) {
      return std::uniform_real_distribution<double>(-1, 1)(random_);
    });
  }
  if (with.bias == Bias::alibi) {
    host_.options.alibi_slopes = add(DType::f32, {with.bias_rank == 1 ? with.batch : 1, with.heads},
                                     [&](std::int64_t index) { return slope_of(index % with.heads, with.heads); });
  }
  if (with.bias != Bias::elementwise) return;
  const files::Shape shape{with.group || with.bias_rank == 2 ? with.batch : 1, with.bias_rank > 0 ? with.heads : 1,
                           longest(with.queries), longest(with.keys)};
  host_.options.bias = add(api::usual_out_dtype(with.dtype), shape, [&](std::int64_t index) {
    return with.init == Init::whole_range ? draw(index) / largest_e4m3 : draw(index);
  });
}

/// Padded keys are masked, and the diagonal is that of the real lengths. Padded queries are computed like any other.
void Trial::hide_padding() {
  const Lengths& queries = request_.queries;
  const Lengths& keys = request_.keys;
  if (keys.real != keys.allotted) {
    const std::int64_t width = longest(keys);
    host_.options.mask = add(DType::boolean, {request_.batch, 1, 1, width},
                             [&](std::int64_t index) { return index % width < keys.real[index / width] ? 1.0 : 0.0; });
  }
  if (host_.options.align == Align::top_left || (keys.real == keys.allotted && queries.real == queries.allotted))
    return;
  host_.options.q_offset = add(DType::i32, {request_.batch}, [&](std::int64_t sequence) {
    return static_cast<double>(keys.real[sequence] - queries.real[sequence]);
  });
}

const Trial::Buffer& Trial::buffer_of(const Tensor& host) const {
  return *std::find_if(buffers_.begin(), buffers_.end(),
                       [&](const Buffer& buffer) { return buffer.host.data.data() == host.data; });
}

Tensor Trial::placed(Tensor host) const {
  const Tensor& copy = buffer_of(host).copy.tensor();
  host.data = copy.data;
  host.location = copy.location;
  return host;
}

Trial::Call Trial::on_device() const {
  const auto place = [&](Tensor& tensor) { tensor = placed(tensor); };
  Call call = host_;
  for (Tensor* tensor : {&call.q, &call.k, &call.v, &call.out}) place(*tensor);
  if (call.options.lse) place(*call.options.lse);
  api::for_each_input(call.options, [&](std::string_view /*name*/, Tensor& tensor) { place(tensor); });
  return call;
}

}  // namespace warpkiln::fmha
