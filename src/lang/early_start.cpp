#include "lang/early_start.h"

#include <utility>

#include "lang/recording.h"

namespace warpkiln::lang {

void start_early(Next next) {
  ir::Attributes& attributes = Recording::current().kernel().attributes;
  attributes.set("early_start", 1);
  if (next == Next::at_once) attributes.set("next_at_once", 1);
  if (next == Next::at_the_last_once) attributes.set("next_late", 1);
}

void before_the_wait(const Body& body) {
  if (!Recording::current().kernel().attributes.has("early_start")) return body();
  ir::Block recorded = builder().region({}, [&](const ir::Values&) {
    body();
    return ir::Values{};
  });
  recorded.ops.pop_back();  // The yield.
  ir::walk_and_edit(recorded, [](ir::Op& op) {
    if (op.code == ir::Opcode::read) op.attributes.set("early", 1);
  });
  for (ir::Op& op : recorded.ops) builder().block().ops.push_back(std::move(op));
}

}  // namespace warpkiln::lang
