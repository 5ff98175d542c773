#include "lang/kernel.h"

#include <utility>

#include "ir/verify.h"
#include "lang/recording.h"
#include "support/error.h"

namespace warpkiln::lang {
namespace {

ir::Value add_argument(ir::Type type) {
  ir::Kernel& kernel = Recording::current().kernel();
  return kernel.body.arguments.emplace_back(kernel.make_value(std::move(type)));
}

}  // namespace

ir::Kernel build_kernel(std::string name, const Team& team, const Body& program, const Overlap& overlap) {
  Recording recording(std::move(name), {{"warps", team.warps},
                                        {"producer_warps", team.producer_warps},
                                        {"ping_pong", team.ping_pong ? 1 : 0},
                                        {"resident_blocks", team.resident_blocks}});
  for (const auto& [choice, value] : {std::pair<const char*, int>{"copy_together", overlap.copy_together},
                                      {"share_slots", overlap.share_slots},
                                      {"read_ahead", overlap.read_ahead},
                                      {"read_slices", overlap.read_slices},
                                      {"preread", overlap.preread}}) {
    if (value != 0) recording.kernel().attributes.set(choice, value);
  }
  program();
  if (const auto fault = ir::verify(recording.kernel())) throw ArgumentError(*fault);
  return std::move(recording.kernel());
}

GlobalTensor tensor_argument(DType dtype, ir::Shape shape, int alignment) {
  return {
      {add_argument({.kind = ir::Kind::tensor, .element = dtype, .shape = std::move(shape), .alignment = alignment})}};
}

Value scalar_argument(DType dtype) { return Value(add_argument(ir::scalar_type(dtype))); }

Value block_index() { return Value(builder().value(ir::Opcode::block_index, ir::scalar_type(DType::i32))); }
Value block_count() { return Value(builder().value(ir::Opcode::block_count, ir::scalar_type(DType::i32))); }

}  // namespace warpkiln::lang
