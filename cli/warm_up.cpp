#include "warpkiln/warm_up.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>

#include "api/attention/shapes.h"
#include "api/matmul/checks.h"
#include "api/placement.h"
#include "api/tensor_checks.h"
#include "cli/files/disk.h"
#include "cli/variant_flags.h"
#include "cli/words.h"
#include "runtime/cache.h"
#include "runtime/cache_slot.h"
#include "runtime/compile.h"
#include "support/error.h"
#include "warpkiln/cache.h"

namespace warpkiln::cli {
namespace {

/// Addresses for the tensors of a call that will not run. They read as zeros, which suit any array of offsets or
/// lengths, and take no memory.
class Placeholders {
 public:
  explicit Placeholders(Location location) : location_(location) {}
  Placeholders(const Placeholders&) = delete;
  Placeholders& operator=(const Placeholders&) = delete;
  ~Placeholders() {
    for (const auto& [address, bytes] : mappings_) munmap(address, bytes);
  }

  Tensor operator()(std::string_view name, Tensor tensor) {
    tensor.data = this;  // Any address will do to measure it.
    const auto bytes = static_cast<std::size_t>(std::max<std::int64_t>(api::Operand(name, tensor).extent().end, 1));
    tensor.data = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(tensor.data != MAP_FAILED, "{} must fit in the address space, but takes {} bytes", name, bytes);
    mappings_.emplace_back(tensor.data, bytes);
    tensor.location = location_;
    return tensor;
  }

 private:
  Location location_;
  std::vector<std::pair<void*, std::size_t>> mappings_;
};

/// A line of the list.
class ListedCall {
 public:
  void declare(Flags& flags) {
    variant_.declare(flags);
    flags.add("--append", append_, "Also append_to_cache, of a key and a value for each query");
    flags.add("--rotary", rotary_dtype_, "The type of cos and sin, by which those keys and the queries are rotated");
    flags.add("--interleaved", interleaved_, "Rotary pairs are neighbouring columns");
  }

  void make(Location location) const {
    require(append_ || !rotary_dtype_, "--rotary needs --append");
    require(rotary_dtype_ || !interleaved_, "--interleaved needs --rotary");
    Placeholders place(location);
    if (variant_.is_matmul()) {
      require(!append_, "--append is for attention, not for the matmul");
      auto [x, weights, scales, out, options] = variant_.matmul_call();
      api::for_each_matmul_input(options, [&](std::string_view name, Tensor& input) { input = place(name, input); });
      return scaled_matmul(place("x", x), place("weights", weights), place("scales", scales), place("out", out),
                           options);
    }
    auto [q, k, v, out, options] = variant_.attention_call();
    api::for_each_input(options, [&](std::string_view name, Tensor& input) { input = place(name, input); });
    AttentionCall call{place("q", q), place("k", k), place("v", v), place("out", out), options};
    if (variant_.is_latent()) call.v.data = call.k.data;
    attention(call.q, call.k, call.v, call.out, options);
    if (append_) append_before(call, place);
  }

 private:
  void append_before(const AttentionCall& call, Placeholders& place) const {
    const AttentionOptions& options = call.options;
    require(options.kv_lengths.has_value(), "--append needs --kv-lengths");
    const auto tokens = [&](std::string_view name, const Tensor& like) {
      std::vector shape(call.q.shape.begin(), call.q.shape.begin() + call.q.rank);
      std::copy_n(like.shape.begin() + like.rank - 2, 2, shape.end() - 2);
      return place(name, Tensor::dense(nullptr, call.q.dtype, shape));
    };
    AppendOptions where{.kv_lengths = *options.kv_lengths,
                        .page_table = options.page_table,
                        .cu_seqlens = options.cu_seqlens_q,
                        .k_scale = options.k_scale,
                        .v_scale = options.v_scale};
    if (rotary_dtype_) {
      const std::int64_t positions = call.k.shape[1] * (options.page_table ? options.page_table->shape[1] : 1);
      const Tensor table = place(
          "cos", Tensor::dense(nullptr, dtype_from_flag("--rotary", *rotary_dtype_), {positions, call.k.shape[3] / 2}));
      where.rotary = {table, table, interleaved_};
      rotate(call.q, tokens("q", call.q), *where.rotary,
             {.positions = where.kv_lengths, .cu_seqlens = where.cu_seqlens});
    }
    if (variant_.is_latent()) return append_to_cache(call.k, tokens("k", call.k), where);
    append_to_cache(call.k, call.v, tokens("k", call.k), tokens("v", call.v), where);
  }

  VariantFlags variant_;
  bool append_ = false;
  std::optional<std::string> rotary_dtype_;
  bool interleaved_ = false;
};

/// Returns how many calls the list stands for.
std::int64_t make_calls(std::string_view list, Location location) {
  std::int64_t calls = 0;
  int number = 0;
  for (const std::string_view line : split(list, '\n')) {
    ++number;
    try {
      for (const std::string& expanded : expand_braces(line.substr(0, line.find('#')))) {
        const std::vector<std::string> words = words_in(expanded);
        if (words.empty()) continue;
        ListedCall call;
        parse_words(words, [&](Flags& flags) { call.declare(flags); });
        call.make(location);
        ++calls;
      }
    } catch (const ArgumentError& error) {
      fail<ArgumentError>("line {}: {}", number, error.what());
    }
  }
  require(calls > 0, "it lists no call; write one on each line, as \"attention --dim 128 --causal\"");
  return calls;
}

int count_from_flag(std::string_view flag, std::optional<std::int64_t> count) {
  if (count) api::check_length(flag, *count);
  return static_cast<int>(count.value_or(0));
}

class WarmUpCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add("list", list_, "A file with a call on each line, in the words of `warpkiln compile`; - is the input",
              {.required = true});
    flags.add("--device", device_, "A name from `warpkiln devices`; by default the first GPU, else the CPU");
    flags.add("--gpu", gpu_, "In place of --device: an architecture that this machine need not have, as sm_90a");
    flags.add("--multiprocessors", multiprocessors_, "That GPU's, as `warpkiln devices` prints them there");
    flags.add("--threads", threads_, "The most kernels to compile at once; by default one for each processor");
  }

  Status run() override {
    require(!device_ || gpu_.empty(), "--gpu takes the place of --device, but both are given");
    const WarmUpOptions options{gpu_, count_from_flag("--multiprocessors", multiprocessors_),
                                count_from_flag("--threads", threads_)};
    const runtime::Device* device = gpu_.empty() ? &device_from_flag(device_.value_or("best")) : nullptr;
    const std::string name = device != nullptr ? device->name() : gpu_;
    require(!name.starts_with("sim:"), "--device must be one whose kernels are kept on disk, but is {}", name);

    const Location location = device != nullptr ? api::location_of(*device) : Location{};
    std::int64_t calls = 0;
    const auto make_all = [&] {
      calls = files::parse_file(list_, [&](std::string_view list) { return make_calls(list, location); });
    };
    const int kernels = warm_up(make_all, options);

    const runtime::Statistics done = runtime::statistics();
    const runtime::CacheContents cache = runtime::inspect_cache();
    if (device != nullptr && !device->caveat().empty() && done.compiles > 0) {
      fail<DeviceError>("{} of the {} kernels are not cached, and on {} {}", done.compiles, kernels, name,
                        device->caveat());
    }
    if (done.failed_writes > 0) fail<DeviceError>("the kernels are not in the cache: {}", runtime::why_unwritten());
    if (std::ssize(cache.entries) < kernels) {
      fail<DeviceError>("the cache has room for {} of the {} kernels; raise WARPKILN_CACHE_MEGABYTES",
                        cache.entries.size(), kernels);
    }
    fmt::print("calls     {}\nkernels   {} for {}\ncompiled  {}\nfolder    {}\n", calls, kernels, name, done.compiles,
               cache.folder);
    return Status::done;
  }

 private:
  std::string list_;
  std::optional<std::string> device_;
  std::string gpu_;
  std::optional<std::int64_t> multiprocessors_, threads_;
};

}  // namespace

std::unique_ptr<Command> warm_up_command() { return std::make_unique<WarmUpCommand>(); }

}  // namespace warpkiln::cli
