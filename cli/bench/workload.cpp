#include "cli/bench/workload.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <random>
#include <utility>

#include "api/attention/shapes.h"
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
  if (numeric::bytes(dtype) == 1) fill_with_normals<std::uint8_t>(array);
  if (numeric::bytes(dtype) == 2) fill_with_normals<std::uint16_t>(array);
  if (numeric::bytes(dtype) == 4) fill_with_normals<std::uint32_t>(array);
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

Tensor bias_view(const Case& shape) {
  return Tensor::dense(nullptr, api::usual_out_dtype(shape.dtype), {shape.heads, shape.seq_q, shape.seq_k});
}

std::string slopes_name(const Case& shape) { return fmt::format("slopes {}", shape.heads); }
std::string starts_name(const Case& shape, std::int64_t length) { return fmt::format("{} of {}", shape.batch, length); }

std::string lengths_name(const Case& shape) { return "lengths of " + describe(shape); }
std::string table_name(const Case& shape) { return "pages of " + describe(shape); }

bool has_lengths(const Features& with) { return with.lengths || with.page; }

std::int64_t pages_of(const Case& shape) {
  const std::int64_t page = shape.features().page.value_or(1);
  std::int64_t pages = 0;
  for (std::int64_t sequence = 0; sequence < shape.batch; ++sequence) pages += divide_up(shape.keys_of(sequence), page);
  return pages;
}

MaskMod mask_of(const Case& shape, const Features& with) {
  if (!with.prefix && !with.document) return {};
  return [&](Traced /*batch*/, Traced /*head*/, Traced query, Traced key) {
    const auto same_document = [&] { return floor_divide(query, *with.document) == floor_divide(key, *with.document); };
    if (!with.prefix) return same_document();
    const Traced seen = shape.causal ? key <= query + (shape.seq_k - shape.seq_q) || key < *with.prefix : key >= 0;
    return with.document ? seen && same_document() : seen;
  };
}

}  // namespace

Workload::Workload(runtime::Device& device, const std::vector<Case>& cases, TensorLayout layout)
    : device_(&device), layout_(layout) {
  std::map<DType, std::int64_t> pool_bytes;
  std::int64_t out_bytes = 0;
  for (const Case& shape : cases) {
    for (const DType dtype : {shape.dtype, shape.features().cache.value_or(shape.dtype)})
      pool_bytes[dtype] = std::max(pool_bytes[dtype], set_bytes(shape) * sets(shape));
    if (shape.features().bias) {
      const Tensor bias = bias_view(shape);
      pool_bytes[bias.dtype] = std::max(pool_bytes[bias.dtype], padded_bytes(bias));
    }
    add_small_arrays(shape);
    if (has_lengths(shape.features())) add_cache_arrays(shape);
    out_bytes = std::max(out_bytes, padded_bytes(out(shape)));
  }
  for (const auto& [dtype, bytes] : pool_bytes) pools_.push_back(placed(normals(dtype, bytes)));
  host_out_.resize(out_bytes);
  out_ = device.allocate(out_bytes);
}

Workload::Pool Workload::placed(files::Array host) const {
  api::StagedTensor copy(*device_, host.tensor(), nullptr);
  copy.copy_in();
  return {std::move(host), std::move(copy)};
}

void Workload::add_small_arrays(const Case& shape) {
  const auto add = [&](const std::string& name, DType dtype, std::int64_t size, const auto& value) {
    files::Array array = files::Array::zeros(dtype, {size});
    for (std::int64_t index = 0; index < size; ++index) {
      numeric::store(array.data.data(), index, dtype, value(static_cast<double>(index)));
    }
    small_arrays_.emplace(name, placed(std::move(array)));
  };
  if (shape.features().alibi) {
    add(slopes_name(shape), DType::f32, shape.heads,
        [&](double head) { return std::exp2(-8 * (head + 1) / static_cast<double>(shape.heads)); });
  }
  if (!shape.features().ragged) return;
  for (const std::int64_t length : {shape.seq_q, shape.seq_k}) {
    add(starts_name(shape, length), DType::i32, shape.batch + 1,
        [&](double sequence) { return sequence * static_cast<double>(length); });
  }
}

void Workload::add_cache_arrays(const Case& shape) {
  files::Array lengths = files::Array::zeros(DType::i32, {shape.batch});
  for (std::int64_t sequence = 0; sequence < shape.batch; ++sequence)
    numeric::store_integer(lengths.data.data(), sequence, DType::i32, shape.keys_of(sequence));
  small_arrays_.emplace(lengths_name(shape), placed(std::move(lengths)));

  const std::optional<std::int64_t> page = shape.features().page;
  if (!page) return;
  std::vector<std::int64_t> pages(pages_of(shape));
  std::iota(pages.begin(), pages.end(), 0);
  std::shuffle(pages.begin(), pages.end(), std::mt19937_64(1));
  const std::int64_t width = divide_up(std::max(shape.keys_of(0), shape.keys_of(shape.batch - 1)), *page);
  files::Array table = files::Array::zeros(DType::i32, {shape.batch, width});
  auto next = pages.begin();
  for (std::int64_t sequence = 0; sequence < shape.batch; ++sequence) {
    const std::int64_t used = divide_up(shape.keys_of(sequence), *page);
    for (std::int64_t entry = 0; entry < used; ++entry)
      numeric::store_integer(table.data.data(), sequence * width + entry, DType::i32, *next++);
  }
  small_arrays_.emplace(table_name(shape), placed(std::move(table)));
}

AttentionOptions Workload::options(const Case& shape) const { return options_in(shape, false); }
AttentionOptions Workload::host_options(const Case& shape) const { return options_in(shape, true); }

AttentionOptions Workload::options_in(const Case& shape, bool on_host) const {
  const auto tensor_of = [&](const Pool& array) { return array.tensor(on_host); };
  const Features with = shape.features();
  AttentionOptions options{.layout = layout_,
                           .causal = shape.causal && !with.prefix,
                           .sink_tokens = with.sink_tokens.value_or(0),
                           .softcap = with.softcap,
                           .dropout = with.dropout.value_or(0),
                           .mask_mod = mask_of(shape, with),
                           .splits = with.splits,
                           .batch_invariant = with.invariant,
                           .device = device_->name()};
  if (with.window) options.window.left = *with.window - 1;
  if (with.alibi) options.alibi_slopes = tensor_of(small_arrays_.at(slopes_name(shape)));
  if (with.bias) {
    options.bias = bias_view(shape);
    const Tensor normals = tensor_of(pool(options.bias->dtype));
    options.bias->data = normals.data;
    options.bias->location = normals.location;
  }
  if (with.ragged) options.cu_seqlens_q = tensor_of(small_arrays_.at(starts_name(shape, shape.seq_q)));
  if (with.page) options.page_table = tensor_of(small_arrays_.at(table_name(shape)));
  if (has_lengths(with)) {
    options.kv_lengths = tensor_of(small_arrays_.at(lengths_name(shape)));
  } else if (with.ragged) {
    options.cu_seqlens_k = tensor_of(small_arrays_.at(starts_name(shape, shape.seq_k)));
  }
  return options;
}

std::vector<Inputs> Workload::inputs(const Case& shape) const {
  std::vector<Inputs> all;
  for (std::int64_t set = 0; set < sets(shape); ++set) {
    all.push_back(inputs_at(shape, false, set));
  }
  return all;
}

Inputs Workload::host_inputs(const Case& shape) const { return inputs_at(shape, true, 0); }

Tensor Workload::out(const Case& shape) const {
  Tensor tensor = view(shape, shape.seq_q, shape.heads, shape.dim_v);
  tensor.dtype = api::usual_out_dtype(shape.dtype);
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
  Tensor host = out(shape);
  host.location = {};
  host.data = host_out_.data();
  const std::size_t bytes = api::dense_bytes(host);
  device_->copy_to_host(host.data, out_.get(), bytes, nullptr);
  const auto count = numeric::bytes(host.dtype) == 2 ? count_poisoned<std::uint16_t> : count_poisoned<std::uint32_t>;
  const std::int64_t unwritten = count(host_out_.data(), bytes);
  if (unwritten > 0) fail<Error>("{} elements of the output were not written", unwritten);
  return host;
}

const Workload::Pool& Workload::pool(DType dtype) const {
  return *std::find_if(pools_.begin(), pools_.end(), [&](const Pool& each) { return each.host.dtype == dtype; });
}

Tensor Workload::view(const Case& shape, std::int64_t length, std::int64_t heads, std::int64_t dim) const {
  if (shape.features().ragged) return Tensor::dense(nullptr, shape.dtype, {shape.batch * length, heads, dim});
  return layout_ == TensorLayout::bshd ? Tensor::dense(nullptr, shape.dtype, {shape.batch, length, heads, dim})
                                       : Tensor::dense(nullptr, shape.dtype, {shape.batch, heads, length, dim});
}

Tensor Workload::cache_view(const Case& shape, std::int64_t dim) const {
  const Features with = shape.features();
  Case cache = shape;
  cache.dtype = with.cache.value_or(shape.dtype);
  if (has_lengths(with)) cache.options.clear();
  if (with.page) cache.batch = pages_of(shape);
  return view(cache, with.page.value_or(shape.seq_k), shape.kv_heads, dim);
}

Inputs Workload::inputs_at(const Case& shape, bool on_host, std::int64_t set) const {
  std::int64_t offset = set * set_bytes(shape);
  const auto take = [&](Tensor tensor) {
    const Tensor normals = pool(tensor.dtype).tensor(on_host);
    tensor.data = static_cast<char*>(normals.data) + std::exchange(offset, offset + padded_bytes(tensor));
    tensor.location = normals.location;
    return tensor;
  };
  Inputs inputs{take(view(shape, shape.seq_q, shape.heads, shape.dim)), take(cache_view(shape, shape.dim))};
  inputs.v = shape.features().latent ? inputs.k : take(cache_view(shape, shape.dim_v));
  inputs.v.shape[inputs.v.rank - 1] = shape.dim_v;
  return inputs;
}

std::int64_t Workload::set_bytes(const Case& shape) const {
  return padded_bytes(view(shape, shape.seq_q, shape.heads, shape.dim)) + padded_bytes(cache_view(shape, shape.dim)) +
         (shape.features().latent ? 0 : padded_bytes(cache_view(shape, shape.dim_v)));
}

std::int64_t Workload::sets(const Case& shape) const {
  const std::int64_t bytes = set_bytes(shape);
  return device_->uses_host_memory() || bytes > cache_bytes ? 1 : std::min(divide_up(cold_bytes, bytes), most_sets);
}

}  // namespace warpkiln::bench
