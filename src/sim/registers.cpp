#include "sim/registers.h"

#include <algorithm>
#include <map>

#include "support/integers.h"

namespace warpkiln::sim {
namespace {

class Planner {
 public:
  Planner(const ir::Kernel& kernel, RegisterPlan& plan) : kernel_(&kernel), plan_(&plan) {}

  /// A value lives until the end of the last op of its own block that uses it, regions included.
  void place(const ir::Block& block) {
    std::map<ir::Value, int> last_use;
    for (const ir::Value argument : block.arguments) take(argument);
    for (int at = 0; at < length(block.ops); ++at) {
      ir::any_within(block.ops[at], [&](const ir::Op& user) {
        for (const ir::Value operand : user.operands) {
          if (const auto found = last_use.find(operand); found != last_use.end()) found->second = at;
        }
        return false;
      });
      for (const ir::Value result : block.ops[at].results) last_use[result] = at;
    }
    std::vector<ir::Values> dying(block.ops.size());
    for (const auto& [value, at] : last_use) dying[at].push_back(value);

    for (int at = 0; at < length(block.ops); ++at) {
      for (const ir::Value result : block.ops[at].results) take(result);
      for (const ir::Block& region : block.ops[at].regions) place(region);
      for (const ir::Value value : dying[at]) give_back(value);
    }
    for (const ir::Value argument : block.arguments) give_back(argument);
  }

 private:
  void take(ir::Value value) {
    const ir::Type& type = kernel_->type(value);
    if (type.kind != ir::Kind::value) return;
    const std::size_t size = static_cast<std::size_t>(type.count()) * plan_->lanes;
    std::vector<std::size_t>& offsets = free_[size];
    if (offsets.empty()) {
      offsets.push_back(plan_->size);
      plan_->size += size;
    }
    plan_->places[value.id] = {offsets.back(), size, type.element};
    offsets.pop_back();
  }

  void give_back(ir::Value value) { free_[plan_->places[value.id].size].push_back(plan_->places[value.id].offset); }

  const ir::Kernel* kernel_;
  RegisterPlan* plan_;
  std::map<std::size_t, std::vector<std::size_t>> free_;  ///< Offsets, by size.
};

}  // namespace

RegisterPlan::RegisterPlan(const ir::Kernel& kernel, int lanes) : lanes(lanes), places(kernel.types.size()) {
  Planner(kernel, *this).place(kernel.body);
}

void Registers::fill(ir::Value value, Element element) {
  const std::span<Element> elements = all(value);
  std::fill(elements.begin(), elements.end(), element);
}

void Registers::copy(ir::Value from, ir::Value to, Lanes lanes) {
  if (lanes == Lanes::first(plan_->lanes)) {
    std::copy_n(all(from).begin(), all(from).size(), all(to).begin());
    return;
  }
  for (int element = 0; element < count(from); ++element) {
    for (const int lane : lanes) at(to, lane, element) = at(from, lane, element);
  }
}

}  // namespace warpkiln::sim
