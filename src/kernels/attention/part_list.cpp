#include "kernels/attention/part_list.h"

#include "kernels/attention/runs.h"
#include "kernels/attention/sequences.h"
#include "kernels/tensors.h"
#include "kernels/tiling.h"

namespace warpkiln::kernels {
namespace {

using lang::Value;

/// Their starts and the count make a column of 32. `at` searches those, and then walks through one group.
constexpr int groups = 31;
constexpr int sequences_in_a_step = 64;

}  // namespace

PartList::PartList(const AttentionArguments& arguments)
    : with_(arguments),
      sequences_(with_.kv_lengths.size(0)),
      group_size_(tiles_over(sequences_, groups)),
      starts_(lang::local(groups + 1)) {
  const Value group = lang::row_numbers(groups + 1);
  const Value first_in_group = minimum(group * group_size_, sequences_);
  Value before = lang::full(groups + 1, 1, 0, DType::i32);
  for_range(0, tiles_over(sequences_, sequences_in_a_step), [&](const Value& step) {
    const Value sequence = step * sequences_in_a_step + lang::column_numbers(sequences_in_a_step);
    before += row_sums(where(sequence < first_in_group, entries_for(gather(with_.kv_lengths, {sequence})), 0));
  });
  // The buffer starts as zeros, so this is a store, and one that several lanes holding copies of a row may all make.
  atomic_maximum(starts_, group, before);
  lang::sync();
  count_ = read(starts_, groups);
}

PartList::Entry PartList::at(const Value& number) const {
  const Value group = last_reached(groups - 1, [&](const Value& at) { return read(starts_, at) <= number; });
  Entry entry{group * group_size_, number - read(starts_, group)};
  const auto entries_of = [&](const Value& sequence) { return entries_for(element_of(with_.kv_lengths, {sequence})); };
  Value entries = entries_of(entry.sequence);
  const auto pass_sequence = [&] {
    entry = {entry.sequence + 1, entry.part - entries};
    entries = entries_of(entry.sequence);
  };
  lang::while_loop([&] { return (entry.part >= entries) & (entry.sequence < sequences_ - 1); }, pass_sequence);
  return entry;
}

Value PartList::entries_for(const Value& length) const {
  const Value parts = most_parts_for(with_, length);
  return where(parts > 1, parts, 0);
}

}  // namespace warpkiln::kernels
