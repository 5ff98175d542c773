#include "lang/tactics.h"

namespace warpkiln::lang {

ir::Attributes attributes_of(const Tactics& tactics) {
  ir::Attributes attributes;
  const auto state = [&](std::string_view name, int choice) {
    if (choice != 0) attributes.set(name, choice);
  };
  state("copy_together", tactics.overlap.copy_together);
  state("share_slots", tactics.overlap.share_slots);
  state("read_ahead", tactics.overlap.read_ahead);
  state("read_slices", tactics.overlap.read_slices);
  state("preread", tactics.overlap.preread);
  state("spread_rows", tactics.spread_rows);
  state("describe_anew", tactics.describe_anew);
  state("release_in_pauses", tactics.release_in_pauses);
  state("staged_columns", tactics.staged_columns);
  state("post_ahead", tactics.post_ahead);
  state("producer_registers", tactics.producer_registers);
  return attributes;
}

}  // namespace warpkiln::lang
