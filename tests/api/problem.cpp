#include "api/problem.h"

#include <algorithm>
#include <random>
#include <utility>

#include "api/attention/attention.h"
#include "api/host_functions.h"
#include "api/placement.h"
#include "numeric/dtype.h"
#include "numeric/element.h"
#include "reference/accuracy.h"
#include "support/process.h"
#include "support/vulkan.h"

namespace warpkiln::test {
namespace {

constexpr unsigned char poison = 0xFF;
constexpr std::int64_t guard_elements = 256;

std::int64_t or_else(std::int64_t value, std::int64_t otherwise) { return value == 0 ? otherwise : value; }

/// An output's elements must be distinct.
Arrangement for_output(Arrangement arrangement) {
  const bool repeats = arrangement == Arrangement::one_head || arrangement == Arrangement::one_batch;
  return repeats ? Arrangement::dense : arrangement;
}

/// A whole buffer in a device's memory.
class Placed {
 public:
  Placed(runtime::Device& device, const Buffer& buffer, const Tensor& view)
      : whole_(device, Tensor::dense(buffer.bytes.data(), DType::u8, {std::ssize(buffer.bytes)}), nullptr),
        view_(view) {
    whole_.copy_in();
    view_.data =
        static_cast<char*>(whole_.tensor().data) + (static_cast<unsigned char*>(view.data) - buffer.bytes.data());
    view_.location = whole_.tensor().location;
  }

  [[nodiscard]] const Tensor& view() const { return view_; }
  void copy_out() const { whole_.copy_out(); }

 private:
  api::StagedTensor whole_;
  Tensor view_;
};

}  // namespace

Buffer::Buffer(DType dtype, Index shape, TensorLayout layout, Arrangement arrangement)
    : dtype_(dtype), shape_(shape), layout_(layout), origin_(guard_elements) {
  std::array<int, 4> inner_first = layout == TensorLayout::bshd ? std::array{3, 1, 2, 0} : std::array{3, 2, 1, 0};
  if (arrangement == Arrangement::transposed) std::reverse(inner_first.begin(), inner_first.end());
  std::int64_t elements = 1;
  for (const int axis : inner_first) {
    strides_[axis] = elements;
    elements *= std::max<std::int64_t>(shape[axis], 1);
    if (arrangement == Arrangement::padded) elements += 24;
    if (arrangement == Arrangement::shifted && axis == inner_first[1]) elements *= 3;
  }
  if (arrangement == Arrangement::shifted) ++origin_;
  if (arrangement == Arrangement::one_head) strides_[1] = 0;
  if (arrangement == Arrangement::one_batch) strides_[0] = 0;
  if (arrangement == Arrangement::reversed) {
    origin_ += elements - 1;
    for (std::int64_t& stride : strides_) stride = -stride;
  }
  bytes.assign((elements + 2 * guard_elements) * numeric::bytes(dtype), poison);
}

Tensor Buffer::view() const {
  Tensor tensor = Tensor::dense(bytes.data() + origin_ * numeric::bytes(dtype_), dtype_, shape_);
  std::copy(strides_.begin(), strides_.end(), tensor.strides.begin());
  if (layout_ == TensorLayout::bshd) {
    std::swap(tensor.shape[1], tensor.shape[2]);
    std::swap(tensor.strides[1], tensor.strides[2]);
  }
  return tensor;
}

double Buffer::at(Index index) const { return numeric::load(bytes.data(), offset(index), dtype_); }

void Buffer::fill(const std::function<double(Index)>& value) {
  for_each([&](Index index) { numeric::store(bytes.data(), offset(index), dtype_, value(index)); });
}

void Buffer::fill(double value) {
  fill([&](Index) { return value; });
}

void Buffer::fill_normal(int seed, double deviation) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, static_cast<float>(deviation));
  fill([&](Index) { return normal(random); });
}

std::vector<double> Buffer::values() const {
  std::vector<double> all;
  for_each([&](Index index) { all.push_back(at(index)); });
  return all;
}

bool Buffer::poison_is_intact() const {
  std::vector<unsigned char> rest = bytes;
  for_each([&](Index index) { numeric::store_code(rest.data(), offset(index), dtype_, ~std::uint64_t{0}); });
  return std::count(rest.begin(), rest.end(), poison) == std::ssize(rest);
}

void Buffer::for_each(const std::function<void(Index)>& visit) const {
  for (std::int64_t batch = 0; batch < shape_[0]; ++batch) {
    for (std::int64_t head = 0; head < shape_[1]; ++head) {
      for (std::int64_t position = 0; position < shape_[2]; ++position) {
        for (std::int64_t d = 0; d < shape_[3]; ++d) visit({batch, head, position, d});
      }
    }
  }
}

std::int64_t Buffer::offset(Index index) const {
  return origin_ + index[0] * strides_[0] + index[1] * strides_[1] + index[2] * strides_[2] + index[3] * strides_[3];
}

Array::Array(DType dtype, std::vector<std::int64_t> shape, const std::function<double(std::int64_t)>& value)
    : dtype_(dtype), shape_(std::move(shape)) {
  std::int64_t elements = 1;
  for (const std::int64_t size : shape_) elements *= size;
  bytes_.resize(elements * numeric::bytes(dtype));
  for (std::int64_t index = 0; index < elements; ++index) numeric::store(bytes_.data(), index, dtype, value(index));
}

Array::Array(DType dtype, const std::vector<double>& values)
    : Array(dtype, {std::ssize(values)}, [&](std::int64_t index) { return values[index]; }) {}

Problem::Problem(const Shape& shape, AttentionOptions chosen)
    : options(std::move(chosen)),
      q(shape.dtype, {shape.batch, shape.heads, shape.seq_q, shape.dim}, options.layout, for_output(shape.arrangement)),
      k(shape.dtype, {shape.batch, or_else(shape.kv_heads, shape.heads), shape.seq_k, shape.dim}, options.layout,
        shape.arrangement),
      v(shape.dtype, {shape.batch, or_else(shape.kv_heads, shape.heads), shape.seq_k, or_else(shape.dim_v, shape.dim)},
        options.layout, shape.arrangement),
      out(shape.out_dtype.value_or(shape.dtype),
          {shape.batch, shape.heads, shape.seq_q, or_else(shape.dim_v, shape.dim)}, options.layout,
          for_output(shape.arrangement)),
      lse(DType::f32, {shape.batch, shape.heads, shape.seq_q, 1}, TensorLayout::bhsd, for_output(shape.arrangement)) {
  q.fill_normal(1);
  k.fill_normal(2);
  v.fill_normal(3);
}

Tensor Problem::view_of(const Buffer& buffer) const {
  Tensor view = buffer.view();
  if (!(&buffer == &k || &buffer == &v ? options.cu_seqlens_k : options.cu_seqlens_q)) return view;
  std::shift_left(view.shape.begin(), view.shape.end(), 1);
  std::shift_left(view.strides.begin(), view.strides.end(), 1);
  --view.rank;
  return view;
}

Tensor Problem::lse_view() const {
  Tensor view = view_of(lse);
  --view.rank;
  return view;
}

void Problem::run(const std::string& device, bool with_lse, std::string_view amendment) {
  runtime::Device& place = runtime::device_named(device);
  const Placed queries(place, q, view_of(q));
  const Placed keys(place, k, view_of(k));
  const Placed values(place, v, view_of(v));
  const Placed output(place, out, view_of(out));
  const Placed logs(place, lse, lse_view());
  AttentionOptions placed = options;
  placed.device = device;
  if (with_lse) placed.lse = logs.view();
  if (amendment.empty()) {
    attention(queries.view(), keys.view(), values.view(), output.view(), placed);
  } else {
    api::attention(queries.view(), keys.view(), values.view(), output.view(), placed, amendment);
  }
  output.copy_out();
  logs.copy_out();
  EXPECT_TRUE(out.poison_is_intact());
  EXPECT_TRUE(lse.poison_is_intact());
}

testing::AssertionResult Problem::is_right() const {
  AttentionOptions with_lse = options;
  with_lse.lse = lse_view();
  const reference::Accuracy accuracy = reference::check_attention(view_of(q), view_of(k), view_of(v), view_of(out),
                                                                  with_lse, api::host_functions(options));
  return testing::AssertionResult(accuracy.within_bounds) << reference::describe(accuracy);
}

std::vector<std::string> OnEveryDevice::names() {
  std::vector<std::string> all{"cpu", "sim:sm_90a", "sim:sm_80", "cuda"};
  if (is_full_run()) all.insert(all.end(), {"sim:gfx1100", "sim:gfx1201", "sim:gfx942", "sim:gfx1250", "vulkan"});
  return all;
}

std::string OnEveryDevice::label(const testing::TestParamInfo<std::string>& info) {
  std::string name = info.param;
  std::replace(name.begin(), name.end(), ':', '_');
  return name;
}

void OnEveryDevice::SetUp() {
  if (device() == "vulkan") return need_vulkan_device();
  if (device() != "cuda") return;
  try {
    runtime::device_named(device());
  } catch (const DeviceError& error) {
    GTEST_SKIP() << error.what();
  }
}

}  // namespace warpkiln::test
