#include "lang/kernel.h"

#include <algorithm>
#include <utility>

#include "ir/argument.h"
#include "ir/verify.h"
#include "lang/recording.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::lang {
namespace {

static_assert(any_size == ir::any_size);

ir::Value add_argument(ir::Type type) {
  ir::Kernel& kernel = Recording::current().kernel();
  return kernel.body.arguments.emplace_back(kernel.make_value(std::move(type)));
}

}  // namespace

ir::Kernel build_kernel(std::string name, const Team& team, const Body& program, const Tactics& tactics,
                        const ir::SourceLine& line) {
  ir::Attributes schedule = attributes_of(tactics);
  schedule.set("warps", team.warps);
  schedule.set("producer_warps", team.producer_warps);
  schedule.set("ping_pong", team.ping_pong ? 1 : 0);
  schedule.set("resident_blocks", team.resident_blocks);
  Recording recording(std::move(name), std::move(schedule), line);
  ir::at_line(recording.builder().line(), program);
  if (const auto flaw = ir::find_flaw(recording.kernel())) {
    if (!line) throw ArgumentError(*ir::verify(recording.kernel()));
    ir::at_line(flaw->op != nullptr ? flaw->op->line : line, [&] { throw ArgumentError(flaw->rule); });
  }
  return std::move(recording.kernel());
}

GlobalTensor tensor_argument(DType dtype, ir::Shape shape, int alignment) {
  return from_ir<GlobalTensor>(
      add_argument({.kind = ir::Kind::tensor, .element = dtype, .shape = std::move(shape), .alignment = alignment}));
}

GlobalTensor tensor_argument(DType dtype, std::vector<int> shape, Site site) {
  const Call call(site);
  if (dtype == DType::e2m1 || dtype == DType::e8m0) {
    fail<TypeError>("a tensor of {} must be declared as its bytes, u8, which `scaled_dot` decodes",
                    numeric::name(dtype));
  }
  require(!shape.empty() && length(shape) <= ir::max_rank, "a tensor must have from 1 to {} axes, but has {}",
          ir::max_rank, shape.size());
  require(std::ranges::min(shape) >= any_size, "a tensor's lengths must be `any_size` or at least 0, but one is {}",
          std::ranges::min(shape));
  return tensor_argument(dtype, std::move(shape), 0);
}

Value scalar_argument(DType dtype, Site site) {
  const Call call(site);
  if (dtype != DType::i32 && dtype != DType::i64 && dtype != DType::f32 && dtype != DType::boolean) {
    fail<TypeError>("a scalar argument must be i32, i64, f32 or bool, but is {}", numeric::name(dtype));
  }
  return from_ir(add_argument(ir::scalar_type(dtype)));
}

Value block_index(Site site) {
  const Call call(site);
  return from_ir(builder().value(ir::Opcode::block_index, ir::scalar_type(DType::i32)));
}

Value block_count(Site site) {
  const Call call(site);
  return from_ir(builder().value(ir::Opcode::block_count, ir::scalar_type(DType::i32)));
}

}  // namespace warpkiln::lang
