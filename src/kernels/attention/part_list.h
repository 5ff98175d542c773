// Where only the device knows the lengths, one sequence may have 16 parts and 63 others one each. A ticket takes a
// microsecond to draw, so drawing one for every part that there is room for would leave half of the chip waiting.
#pragma once

#include "kernels/attention/arguments.h"

namespace warpkiln::kernels {

/// Numbers the parts of the sequences whose `kv_lengths` may call for more than one. The whole block builds it.
class PartList {
 public:
  struct Entry {
    lang::Value sequence, part;
  };

  explicit PartList(const AttentionArguments& arguments);

  [[nodiscard]] lang::Value count() const { return count_; }
  [[nodiscard]] Entry at(const lang::Value& number) const;

 private:
  [[nodiscard]] lang::Value entries_for(const lang::Value& length) const;

  const AttentionArguments& with_;
  lang::Value sequences_, group_size_;
  lang::Buffer starts_;  ///< The first number of each group of sequences, and last the count.
  lang::Value count_;
};

}  // namespace warpkiln::kernels
