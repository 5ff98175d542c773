#include "cli/array_flags.h"

#include <algorithm>

#include "cli/files/disk.h"
#include "cli/files/npy.h"
#include "cli/words.h"
#include "numeric/element.h"
#include "support/error.h"

namespace warpkiln::cli {
namespace {

using files::Array;

Array array_of_numbers(std::string_view flag, std::string_view text, DType dtype) {
  require(text.find_first_of("+-.0123456789") == 0,
          "{} must be an .npy file, a tensor of the input file or a list of numbers, but is {}", flag,
          files::printable(text));
  const std::vector<std::string_view> words = split(text, ',');
  Array array = Array::zeros(dtype, {std::ssize(words)});
  for (std::int64_t index = 0; index < std::ssize(words); ++index) {
    if (dtype == DType::i64) {
      numeric::store_integer(array.data.data(), index, dtype, integer_from(flag, words[index]));
    } else {
      numeric::store(array.data.data(), index, dtype, real_from(flag, words[index]));
    }
  }
  return array;
}

IntegerOrTensor number_if_single(const Tensor& tensor) {
  const bool single = tensor.dtype == DType::i64 && tensor.rank == 1 && tensor.shape[0] == 1;
  return single ? IntegerOrTensor(numeric::load_integer(tensor.data, 0, tensor.dtype)) : tensor;
}

}  // namespace

Array read_npy_beside(std::string_view bytes, DType unnamed) {
  try {
    return files::read_npy(bytes, std::nullopt);
  } catch (const TypeError&) {
    if (unnamed != DType::bf16 && unnamed != DType::e8m0) throw;
    return files::read_npy(bytes, unnamed);
  }
}

void ArrayFlags::add(Flags& flags, const std::string& name, DType numbers, const std::string& help) {
  Source& source = sources_[name] = {.flag = "--" + name, .numbers = numbers};
  std::replace(source.flag.begin(), source.flag.end(), '_', '-');
  flags.add(source.flag, source.text, help);
}

void ArrayFlags::declare(Flags& flags) {
  add(flags, "bias", DType::f32,
      "Added to the scores. An array is an .npy file, a tensor of the input file, or as 1,2,3");
  add(flags, "mask", DType::boolean, "A boolean array, true where a query sees a key");
  add(flags, "alibi_slopes", DType::f32, "An array: [heads] or [batch, heads]");
  add(flags, "sink_logits", DType::f32, "An array: [heads]");
  add(flags, "q_scale", DType::f32,
      "What the codes of an fp8 q are multiplied by: a number, [heads] or [batch, heads]");
  add(flags, "k_scale", DType::f32, "The same for k");
  add(flags, "v_scale", DType::f32, "The same for v");
  add(flags, "q_offset", DType::i64, "The first query's position, in place of --align: a number, or an array [batch]");
  add(flags, "seed", DType::i64, "Of the dropout");
  add(flags, "cu_seqlens_q", DType::i64, "An array [batch + 1]: where the queries of each packed sequence start");
  add(flags, "cu_seqlens_k", DType::i64, "The same for its keys");
  add(flags, "kv_lengths", DType::i64, "An array [batch]: how many of its keys each sequence has");
  add(flags, "page_table", DType::i64, "An array [batch, pages]; the first axis of k and v then counts pages");
}

void ArrayFlags::read_from(const files::Safetensors& input) {
  const std::vector<std::string> names = input.names();
  for (auto& [option, source] : sources_) {
    if (source.text && std::find(names.begin(), names.end(), *source.text) != names.end())
      source.array = input.read(*source.text);
  }
}

std::optional<Tensor> ArrayFlags::tensor(const std::string& name, DType dtype, const std::string& output) {
  Source& source = sources_.at(name);
  if (!source.array && source.text && source.text->ends_with(".npy")) {
    files::check_not_overwritten(*source.text, output);
    source.array =
        files::parse_file(*source.text, [&](std::string_view bytes) { return read_npy_beside(bytes, dtype); });
  } else if (!source.array && source.text) {
    source.array = array_of_numbers(source.flag, *source.text, source.numbers);
  }
  return source.array ? std::optional(source.array->tensor()) : std::nullopt;
}

void ArrayFlags::add_to(AttentionOptions& options, DType dtype, const std::string& output) {
  const auto tensor = [&](const std::string& name) { return this->tensor(name, dtype, output); };
  options.bias = tensor("bias");
  options.mask = tensor("mask");
  options.alibi_slopes = tensor("alibi_slopes");
  options.sink_logits = tensor("sink_logits");
  options.cu_seqlens_q = tensor("cu_seqlens_q");
  options.cu_seqlens_k = tensor("cu_seqlens_k");
  options.kv_lengths = tensor("kv_lengths");
  options.page_table = tensor("page_table");
  options.q_scale = tensor("q_scale");
  options.k_scale = tensor("k_scale");
  options.v_scale = tensor("v_scale");
  if (const auto offsets = tensor("q_offset")) options.q_offset = number_if_single(*offsets);
  if (const auto seed = tensor("seed")) options.seed = number_if_single(*seed);
}

}  // namespace warpkiln::cli
