#include "cli/bench/workload.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <random>
#include <utility>

#include "api/strided_copy.h"
#include "numeric/dtype.h"
#include "numeric/element.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::bench {
namespace {

constexpr std::int64_t cache_bytes = 50'000'000;  // An H100's L2.
constexpr std::int64_t cold_bytes = 4 * cache_bytes;
constexpr std::int64_t most_sets = 1024;
constexpr char poison = '\xFF';

/// Each tensor starts where an allocation of its own could.
std::int64_t padded_bytes(const Tensor& tensor) {
  constexpr std::size_t limit_bytes = std::size_t{1} << 50;
  const std::size_t bytes = api::dense_bytes(tensor);
  require(bytes < limit_bytes, "a tensor of {} bytes is too large for any device", bytes);
  return round_up(static_cast<std::int64_t>(bytes), 256);
}

/// Drawing each number afresh would take longer than the benchmarks, so they are picked from a table at random.
template <typename Word>
void fill_with_normals(files::Array& array) {
  std::mt19937_64 random(1);
  std::normal_distribution<double> normal;
  std::vector<Word> table(1 << 16);
  for (Word& word : table) word = static_cast<Word>(numeric::encode(normal(random), array.dtype));

  char* const end = array.data.data() + array.data.size();
  for (char* next = array.data.data(); next != end;) {
    std::uint64_t picks = random();
    for (int count = 0; count < 4; ++count, picks >>= 16, next += sizeof(Word)) {
      std::memcpy(next, &table[picks & 0xFFFF], sizeof(Word));
    }
  }
}

/// `bytes` is a multiple of 16.
files::Array normals(DType dtype, std::int64_t bytes) {
  files::Array array = files::Array::zeros(dtype, {bytes / numeric::bytes(dtype)});
  (numeric::bytes(dtype) == 2 ? fill_with_normals<std::uint16_t> : fill_with_normals<std::uint32_t>)(array);
  return array;
}

template <typename Word>
std::int64_t count_poisoned(const char* data, std::size_t bytes) {
  std::int64_t count = 0;
  for (std::size_t offset = 0; offset < bytes; offset += sizeof(Word)) {
    Word word = 0;
    std::memcpy(&word, data + offset, sizeof word);
    count += word == static_cast<Word>(-1) ? 1 : 0;
  }
  return count;
}

}  // namespace

Workload::Workload(runtime::Device& device, const std::vector<Case>& cases, TensorLayout layout)
    : device_(&device), layout_(layout) {
  std::map<DType, std::int64_t> pool_bytes;
  std::int64_t out_bytes = 0;
  for (const Case& shape : cases) {
    pool_bytes[shape.dtype] = std::max(pool_bytes[shape.dtype], set_bytes(shape) * sets(shape));
    out_bytes = std::max(out_bytes, padded_bytes(out(shape)));
  }
  for (const auto& [dtype, bytes] : pool_bytes) {
    files::Array host = normals(dtype, bytes);
    api::StagedTensor copy(device, host.tensor(), nullptr);
    copy.copy_in();
    pools_.push_back({std::move(host), std::move(copy)});
  }
  host_out_.resize(out_bytes);
  out_ = device.allocate(out_bytes);
}

AttentionOptions Workload::options(const Case& shape) const {
  return {.layout = layout_, .causal = shape.causal, .device = device_->name()};
}

std::vector<Inputs> Workload::inputs(const Case& shape) const {
  std::vector<Inputs> all;
  for (std::int64_t set = 0; set < sets(shape); ++set) {
    all.push_back(inputs_at(shape, pool(shape.dtype).copy.tensor(), set));
  }
  return all;
}

Inputs Workload::host_inputs(const Case& shape) const { return inputs_at(shape, pool(shape.dtype).host.tensor(), 0); }

Tensor Workload::out(const Case& shape) const {
  Tensor tensor = view(shape, shape.seq_q, shape.heads, shape.dim_v);
  tensor.data = out_.get();
  tensor.location = api::location_of(*device_);
  return tensor;
}

void Workload::poison_out(const Case& shape) {
  const std::size_t bytes = api::dense_bytes(out(shape));
  std::fill_n(host_out_.begin(), bytes, poison);
  device_->copy_to_device(out_.get(), host_out_.data(), bytes, nullptr);
}

Tensor Workload::fetch_out(const Case& shape) {
  Tensor host = view(shape, shape.seq_q, shape.heads, shape.dim_v);
  host.data = host_out_.data();
  const std::size_t bytes = api::dense_bytes(host);
  device_->copy_to_host(host.data, out_.get(), bytes, nullptr);
  const auto count = numeric::bytes(shape.dtype) == 2 ? count_poisoned<std::uint16_t> : count_poisoned<std::uint32_t>;
  const std::int64_t unwritten = count(host_out_.data(), bytes);
  if (unwritten > 0) fail<Error>("{} elements of the output were not written", unwritten);
  return host;
}

const Workload::Pool& Workload::pool(DType dtype) const {
  return *std::find_if(pools_.begin(), pools_.end(), [&](const Pool& each) { return each.host.dtype == dtype; });
}

Tensor Workload::view(const Case& shape, std::int64_t length, std::int64_t heads, std::int64_t dim) const {
  return layout_ == TensorLayout::bshd ? Tensor::dense(nullptr, shape.dtype, {shape.batch, length, heads, dim})
                                       : Tensor::dense(nullptr, shape.dtype, {shape.batch, heads, length, dim});
}

Inputs Workload::inputs_at(const Case& shape, const Tensor& pool, std::int64_t set) const {
  char* next = static_cast<char*>(pool.data) + set * set_bytes(shape);
  const auto take = [&](std::int64_t length, std::int64_t heads, std::int64_t dim) {
    Tensor tensor = view(shape, length, heads, dim);
    tensor.data = std::exchange(next, next + padded_bytes(tensor));
    tensor.location = pool.location;
    return tensor;
  };
  return {.q = take(shape.seq_q, shape.heads, shape.dim),
          .k = take(shape.seq_k, shape.kv_heads, shape.dim),
          .v = take(shape.seq_k, shape.kv_heads, shape.dim_v)};
}

std::int64_t Workload::set_bytes(const Case& shape) const {
  return padded_bytes(view(shape, shape.seq_q, shape.heads, shape.dim)) +
         padded_bytes(view(shape, shape.seq_k, shape.kv_heads, shape.dim)) +
         padded_bytes(view(shape, shape.seq_k, shape.kv_heads, shape.dim_v));
}

std::int64_t Workload::sets(const Case& shape) const {
  const std::int64_t bytes = set_bytes(shape);
  return device_->uses_host_memory() || bytes > cache_bytes ? 1 : std::min(divide_up(cold_bytes, bytes), most_sets);
}

}  // namespace warpkiln::bench
