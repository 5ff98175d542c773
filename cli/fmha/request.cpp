#include "cli/fmha/request.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <random>

#include "api/attention/checks.h"
#include "api/attention/option_checks.h"
#include "cli/files/array.h"
#include "cli/words.h"
#include "support/error.h"
#include "support/parse_number.h"

namespace warpkiln::fmha {
namespace {

struct Flag {
  std::string_view key, fallback, help;
};

constexpr std::array flags{
    Flag{"device", "best", "a name from `warpkiln devices`, or best: the first GPU, else the CPU"},
    Flag{"v", "1", "1 or 2 checks the result against fp64, and 0 does not"},
    Flag{"mode", "0", "0 for a dense batch, 1 for a group of packed sequences"},
    Flag{"b", "2", "sequences"},
    Flag{"h", "8", "heads of q"},
    Flag{"h_k", "-1", "heads of k and v; -1 is h"},
    Flag{"s", "3328", "queries; in a group, a list whose last entry repeats"},
    Flag{"s_k", "-1", "keys, likewise; -1 is s"},
    Flag{"d", "128", "head dim of q and k"},
    Flag{"d_v", "-1", "head dim of v; -1 is d"},
    Flag{"s_qpad", "-1", "in a group, the rows set aside for each sequence's queries"},
    Flag{"s_kpad", "-1", "the same for its keys"},
    Flag{"q_eff_lens", "", "in a dense batch, how many of each sequence's queries are real"},
    Flag{"kv_eff_lens", "", "the same for its keys"},
    Flag{"scale_s", "0", "of the scores; 0 is 1 / sqrt(d)"},
    Flag{"logits_soft_cap", "0", "the soft cap, if above 0"},
    Flag{"prec", "fp16", "fp32, fp16, bf16; or e4m3 inputs with that output: fp8, fp8bf16, fp8fp32"},
    Flag{"qscale", "n", "scales of fp8 inputs: n, pt (one a tensor) or ph (one a head)"},
    Flag{"iperm", "1", "the inputs' layout: 1 is bhsd, 0 is bshd"},
    Flag{"operm", "1", "the output's"},
    Flag{"vlayout", "r", "r, or c for a column-major v"},
    Flag{"mask", "0", "0, t, b, t:LEFT,RIGHT[,SINKS], b:LEFT,RIGHT[,SINKS], xt:WIDTH, xb:WIDTH or g:Y,X"},
    Flag{"bias", "n", "n; e, e:1 (by head) or e:2 (by batch and head); a or a:1 (by batch) for ALiBi"},
    Flag{"lse", "0", "1 also stores the log of each softmax's denominator"},
    Flag{"init_sink", "0", "anything but 0 adds sink logits"},
    Flag{"p_drop", "0", "the chance that a weight is dropped"},
    Flag{"drop_seed", "1", "dropout's seed"},
    Flag{"drop_offset", "0", "mixed into that seed"},
    Flag{"drop_prefs", "0", "1 reads the seed from the device's memory"},
    Flag{"init", "uf",
         "the data: uf in [0, 1], nf normal, ui or ni their integers, tf sines and cosines, 3 all of fp8"},
    Flag{"seed", "11939", "of the data; 0 draws one"},
    Flag{"pack_gqa", "1", "1 lets the query heads of a KV head share a tile, where queries are few"},
    Flag{"num_splits", "1", "the most jobs that share a tile's keys; 0 chooses"},
    Flag{"page_block_size", "0", "above 0, k and v lie in shuffled pages of this many keys"},
    Flag{"cache_batch_idx", "0", "1 shuffles the sequences of k and v; not with pages"},
    Flag{"s_knew", "0", "in a dense batch, how many of the keys each call appends; -1 draws a number up to s"},
    Flag{"rotary_dim", "0", "in a dense batch, the columns of q and of the new keys that each call rotates"},
    Flag{"rotary_interleaved", "1", "1 pairs neighbouring columns, and 0 the two halves"},
    Flag{"warmup", "5", "calls before the timed ones"},
    Flag{"repeat", "20", "timed calls"},
    Flag{"timer", "gpu", "gpu for the device's clock, cpu for the host's"},
    Flag{"kname", "0", "1 prints the kernel's schedule"},
    Flag{"json", "0", "1 also writes the result to jsonfile"},
    Flag{"jsonfile", "fmha_fwd.json", "a path"},
};

class Values {
 public:
  explicit Values(const std::vector<std::string>& words) {
    for (const Flag& flag : flags) values_[flag.key] = flag.fallback;
    for (const std::string_view word : words) {
      const std::size_t equals = word.find('=');
      require(word.starts_with('-') && equals != std::string_view::npos, "a flag must be as -key=value, but is {}",
              files::printable(word));
      const auto known = values_.find(word.substr(1, equals - 1));
      require(known != values_.end(), "there is no flag {}; -? lists them", files::printable(word.substr(0, equals)));
      known->second = word.substr(equals + 1);
    }
  }

  [[nodiscard]] std::string_view text(std::string_view key) const { return values_.at(key); }
  [[nodiscard]] std::int64_t integer(std::string_view key) const { return cli::integer_from(name(key), text(key)); }
  [[nodiscard]] double real(std::string_view key) const { return cli::real_from(name(key), text(key)); }
  [[nodiscard]] bool is_on(std::string_view key) const { return choice(key, {"0", "1"}) == 1; }

  /// Any 64 bits, with or without a sign.
  [[nodiscard]] std::uint64_t bits(std::string_view key) const {
    const auto value = parse_number<std::uint64_t>(text(key));
    return value ? *value : integer(key);
  }

  [[nodiscard]] std::int64_t length(std::string_view key, std::int64_t if_minus_one = -1) const {
    const std::int64_t value = integer(key) == -1 ? if_minus_one : integer(key);
    api::check_length(name(key), value);
    return value;
  }

  [[nodiscard]] std::size_t choice(std::string_view key, const std::vector<std::string_view>& choices) const {
    const auto found = std::find(choices.begin(), choices.end(), text(key));
    require(found != choices.end(), "-{} must be one of {}, but is {}", key, fmt::join(choices, ", "),
            files::printable(text(key)));
    return found - choices.begin();
  }

  /// One for each of `fallback`, which stands in for a flag that is empty and for entries of -1.
  [[nodiscard]] std::vector<std::int64_t> lengths(std::string_view key, std::vector<std::int64_t> fallback) const {
    if (text(key).empty()) return fallback;
    const std::vector<std::int64_t> given = cli::integers_from(name(key), text(key));
    for (std::size_t index = 0; index < fallback.size(); ++index) {
      const std::int64_t value = given[std::min(index, given.size() - 1)];
      if (value != -1) fallback[index] = value;
      if (fallback[index] != 0) api::check_length(name(key), fallback[index]);
    }
    return fallback;
  }

 private:
  static std::string name(std::string_view key) { return fmt::format("-{}", key); }

  std::map<std::string_view, std::string_view> values_;
};

Lengths padded(const Values& values, bool group, std::vector<std::int64_t> given, std::string_view pad_key,
               std::string_view real_key) {
  const std::string_view other_key = group ? real_key : pad_key;
  const auto is_given = [&](std::string_view key) { return !values.text(key).empty() && values.text(key) != "-1"; };
  require(!is_given(other_key), "-{} needs -mode={}", other_key, group ? 0 : 1);
  if (!group) std::fill(given.begin(), given.end(), given.front());
  Lengths lengths{values.lengths(real_key, given), values.lengths(pad_key, given), is_given(pad_key)};
  for (std::size_t index = 0; index < given.size(); ++index) {
    require(lengths.real[index] <= lengths.allotted[index], "-{} leaves sequence {} only {} rows for its {} tokens",
            group ? pad_key : real_key, index, lengths.allotted[index], lengths.real[index]);
  }
  const std::int64_t tokens = std::accumulate(lengths.allotted.begin(), lengths.allotted.end(), std::int64_t{0});
  if (group && tokens > 0) api::check_length("the tokens of a group", tokens);
  return lengths;
}

void read_shape(const Values& values, Request& request) {
  request.precision = values.text("prec");
  require(!request.precision.starts_with("mx"), "-prec={} is not supported in this version",
          files::printable(request.precision));
  constexpr std::array outputs{DType::f32, DType::f16, DType::bf16, DType::e4m3, DType::bf16, DType::f32};
  request.out_dtype = outputs[values.choice("prec", {"fp32", "fp16", "bf16", "fp8", "fp8bf16", "fp8fp32"})];
  request.dtype = request.precision.starts_with("fp8") ? DType::e4m3 : request.out_dtype;
  request.scales = static_cast<Scales>(values.choice("qscale", {"n", "pt", "ph", "0", "1", "5"}) % 3);
  require(request.scales == Scales::none || request.dtype == DType::e4m3,
          "-qscale={} needs fp8 inputs, but -prec is {}", values.text("qscale"), request.precision);
  request.group = values.is_on("mode");
  request.batch = values.length("b");
  request.heads = values.length("h");
  request.kv_heads = values.length("h_k", request.heads);
  require(request.heads % request.kv_heads == 0, "-h must be a multiple of -h_k, but they are {} and {}", request.heads,
          request.kv_heads);
  request.dim = values.length("d");
  request.dim_v = values.length("d_v", request.dim);
  api::check_attention_variant(request.dtype, request.dtype, request.dim, request.dim_v);
  require(!values.text("s").empty(), "-s must be a length, but is empty");
  const std::vector<std::int64_t> queries = values.lengths("s", std::vector<std::int64_t>(request.batch, -1));
  request.queries = padded(values, request.group, queries, "s_qpad", "q_eff_lens");
  request.keys = padded(values, request.group, values.lengths("s_k", queries), "s_kpad", "kv_eff_lens");
  request.input_heads_first = values.is_on("iperm");
  request.output_heads_first = values.is_on("operm");
  request.v_column_major = values.choice("vlayout", {"r", "c"}) == 1;
}

void read_mask(std::string_view text, Request& request) {
  request.mask_name = "n";
  if (text == "0") return;
  if (text == "1" || text == "t") text = "t:-1,0";
  if (text == "2" || text == "b") text = "b:-1,0";
  const std::string_view form = text.substr(0, text.find(':'));
  std::vector<std::int64_t> numbers;
  if (form != text) numbers = cli::integers_from("each bound of -mask", text.substr(form.size() + 1));

  if ((form == "xt" || form == "xb") && numbers.size() == 1) {
    const std::int64_t width = numbers[0];
    numbers = {width > 0 ? width / 2 : -1, width > 0 ? width - 1 - width / 2 : 0};
  } else {
    const bool is_window = (form == "t" || form == "b") && (numbers.size() == 2 || numbers.size() == 3);
    require(is_window || (form == "g" && numbers.size() == 2 && numbers[0] > 0 && numbers[1] > 0),
            "-mask must be as 0, t, b, t:8,0, b:8,0,4, xt:8, xb:8 or g:9,1, but is {}", files::printable(text));
  }
  request.mask_name = fmt::format("{}({}:{})", form.back(), numbers[0], numbers[1]);
  AttentionOptions& options = request.options;
  options.align = form.back() == 'b' ? Align::bottom_right : Align::top_left;
  const int exclusive = form == "g" ? 1 : 0;
  if (numbers[0] >= 0) options.window.left = numbers[0] - exclusive;
  if (numbers[1] >= 0) options.window.right = numbers[1] - exclusive;
  if (numbers.size() == 3) options.sink_tokens = numbers[2];
}

void read_bias(std::string_view text, Request& request) {
  const std::string_view form = text.substr(0, text.find(':'));
  if (form != text) request.bias_rank = cli::integer_from("the suffix of -bias", text.substr(form.size() + 1));
  if (form == "e" || form == "1") request.bias = Bias::elementwise;
  if (form == "a" || form == "2") request.bias = Bias::alibi;
  const bool suffix_fits = request.bias_rank >= 0 && request.bias_rank <= (request.bias == Bias::alibi ? 1 : 2);
  require(request.bias == Bias::none ? text == "n" || text == "0" : suffix_fits,
          "-bias must be n, e, e:1, e:2, a or a:1, but is {}", files::printable(text));
}

void read_options(const Values& values, Request& request) {
  AttentionOptions& options = request.options;
  options.layout = TensorLayout::bhsd;
  const double scale = values.real("scale_s");
  options.scale = scale == 0 ? 1 / std::sqrt(static_cast<double>(request.dim)) : scale;
  if (const double cap = values.real("logits_soft_cap"); cap > 0 || std::isnan(cap)) options.softcap = cap;
  options.dropout = values.real("p_drop");
  options.seed =
      std::bit_cast<std::int64_t>(values.bits("drop_seed") + values.bits("drop_offset") * 0x9e3779b97f4a7c15U);
  if (values.integer("num_splits") != 0) options.splits = values.integer("num_splits");
  request.pack_heads = values.is_on("pack_gqa");
  read_mask(values.text("mask"), request);
  read_bias(values.text("bias"), request);
  api::check_attention_numbers(options);
  request.lse = values.is_on("lse");
  request.sink_logits = values.real("init_sink") != 0;
  request.seed_on_device = values.is_on("drop_prefs");
}

void read_procedure(const Values& values, Request& request) {
  constexpr std::array inits{Init::uniform,          Init::uniform,          Init::normal,
                             Init::uniform_integers, Init::uniform_integers, Init::normal_integers,
                             Init::trigonometric,    Init::trigonometric,    Init::whole_range};
  require(values.text("init") != "3" || request.dtype == DType::e4m3, "-init=3 needs fp8 inputs, but -prec is {}",
          request.precision);
  request.init = inits[values.choice("init", {"uf", "1", "nf", "ui", "0", "ni", "tf", "2", "3"})];
  request.data_seed = values.bits("seed") != 0 ? values.bits("seed") : std::random_device()();
  request.device = values.text("device");
  request.validate = values.choice("v", {"0", "1", "2"}) != 0;
  request.host_timer = values.choice("timer", {"gpu", "cpu"}) == 1;
  request.name_kernel = values.integer("kname") != 0;
  request.warmup = values.integer("warmup");
  require(request.warmup >= 0, "-warmup must be 0 or more, but is {}", request.warmup);
  request.repeat = values.length("repeat");
  if (values.is_on("json")) request.json_path = values.text("jsonfile");
}

void read_cache(const Values& values, Request& request) {
  const std::int64_t keys = longest(request.keys);
  if (values.integer("page_block_size") != 0) request.page_size = values.length("page_block_size");
  if (values.is_on("cache_batch_idx")) {
    require(request.page_size == 0 && !request.group, "-cache_batch_idx needs -mode=0 and no -page_block_size");
    request.page_size = std::max<std::int64_t>(keys, 1);
  }
  request.new_keys = values.integer("s_knew");
  if (request.new_keys == -1) {
    const std::int64_t most = std::max<std::int64_t>(std::min(request.queries.allotted[0], keys), 1);
    request.new_keys = 1 + static_cast<std::int64_t>(request.data_seed % most);
  }
  require(request.new_keys >= 0 && request.new_keys <= keys, "-s_knew must be from -1 to the {} keys, but is {}", keys,
          request.new_keys);
  request.rotated = values.integer("rotary_dim");
  require(request.rotated >= 0 && request.rotated <= request.dim && request.rotated % 2 == 0,
          "-rotary_dim must be even and from 0 to -d, {}, but is {}", request.dim, request.rotated);
  request.interleaved = values.is_on("rotary_interleaved");

  const bool writes = request.new_keys > 0 || request.rotated > 0;
  require(!writes || !request.group, "-s_knew and -rotary_dim need -mode=0");
  const bool padded = request.keys.real != request.keys.allotted || request.queries.real != request.queries.allotted;
  require(!padded || !(writes || request.page_size > 0), "padding cannot go with pages, new keys or rotation");
}

}  // namespace

Request parse(const std::vector<std::string>& words) {
  const Values values(words);
  Request request;
  read_shape(values, request);
  read_options(values, request);
  read_procedure(values, request);
  read_cache(values, request);
  return request;
}

std::string help() {
  std::string text = "Usage: warpkiln fmha-fwd [-key=value]...\n\n";
  for (const Flag& flag : flags)
    text += fmt::format("  {:<26}{}\n", fmt::format("-{}={}", flag.key, flag.fallback), flag.help);
  return text;
}

}  // namespace warpkiln::fmha
