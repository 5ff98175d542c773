#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

#include "passes/passes.h"
#include "support/integers.h"

namespace warpkiln::passes {
namespace {

constexpr std::int64_t cache_line_bytes = 64;

struct Placed {
  ir::Value buffer;
  std::int64_t bytes;
};

/// The buffers that are alive, by offset.
using Memory = std::map<std::int64_t, Placed>;

std::int64_t first_gap(const Memory& memory, std::int64_t bytes) {
  std::int64_t start = 0;
  for (const auto& [offset, placed] : memory) {
    if (offset - start >= bytes) break;
    start = offset + placed.bytes;
  }
  return start;
}

/// For each buffer that the block allocates, the block's last op that touches it.
std::map<ir::Value, const ir::Op*> last_uses(const ir::Block& block) {
  std::map<ir::Value, const ir::Op*> last;
  for (const ir::Op& op : block.ops) {
    if (op.code == ir::Opcode::allocate) last[op.result()] = &op;
    const auto note = [&](const ir::Op& user) {
      const auto found = user.operands.empty() ? last.end() : last.find(user.operands[0]);
      if (found != last.end()) found->second = &op;
    };
    note(op);
    for (const ir::Block& region : op.regions) ir::walk(region, note);
  }
  return last;
}

/// Returns the highest end of any buffer in the block.
std::int64_t place(const ir::Kernel& kernel, ir::Block& block, Memory memory, bool& changed) {
  const std::map<ir::Value, const ir::Op*> last = last_uses(block);
  std::int64_t end = 0;
  for (ir::Op& op : block.ops) {
    if (op.code == ir::Opcode::allocate) {
      const ir::Type& type = kernel.type(op.result());
      const std::int64_t bytes = round_up(std::int64_t{type.count()} * numeric::bytes(type.element), cache_line_bytes);
      const std::int64_t offset = first_gap(memory, bytes);
      changed = changed || !op.attributes.has("offset") || op.attributes.integer("offset") != offset;
      op.attributes.set("offset", offset);
      memory[offset] = {op.result(), bytes};
      end = std::max(end, offset + bytes);
    }
    for (ir::Block& region : op.regions) end = std::max(end, place(kernel, region, memory, changed));
    std::erase_if(memory, [&](const auto& entry) {
      const auto found = last.find(entry.second.buffer);
      return found != last.end() && found->second == &op;
    });
  }
  return end;
}

}  // namespace

bool place_buffers(ir::Kernel& kernel, const target::Target& /*target*/) {
  bool changed = !kernel.attributes.has("private_bytes");
  kernel.attributes.set("private_bytes", place(kernel, kernel.body, {}, changed));
  return changed;
}

}  // namespace warpkiln::passes
