#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ir/ir.h"
#include "sim/elementwise.h"
#include "sim/lanes.h"

namespace warpkiln::sim {

/// Where each value lies in a warp's registers. Values that are never live together share a place, which keeps the
/// registers of a long unrolled kernel in the host's cache.
struct RegisterPlan {
  struct Place {
    std::size_t offset = 0;
    std::size_t size = 0;  ///< 0 for what is no scalar or vector.
    DType element{};
  };

  RegisterPlan(const ir::Kernel& kernel, int lanes);

  int lanes;
  std::vector<Place> places;  ///< By value.
  std::size_t size = 0;
};

/// One warp's values. Lanes that are switched off may hold anything.
class Registers {
 public:
  explicit Registers(const RegisterPlan& plan) : plan_(&plan), elements_(plan.size) {}

  /// Element 0 of every lane, then element 1, and so on.
  std::span<Element> all(ir::Value value) {
    const RegisterPlan::Place& place = plan_->places[value.id];
    return {elements_.data() + place.offset, place.size};
  }
  Element& at(ir::Value value, int lane, int element = 0) {
    return elements_[plan_->places[value.id].offset + static_cast<std::size_t>(element * plan_->lanes + lane)];
  }
  std::int64_t integer(ir::Value value, int lane) { return to_integer(at(value, lane), element_type(value)); }

  [[nodiscard]] DType element_type(ir::Value value) const { return plan_->places[value.id].element; }
  /// Elements in each lane.
  [[nodiscard]] int count(ir::Value value) const {
    return static_cast<int>(plan_->places[value.id].size) / plan_->lanes;
  }

  void fill(ir::Value value, Element element);
  void copy(ir::Value from, ir::Value to, Lanes lanes);

 private:
  const RegisterPlan* plan_;
  std::vector<Element> elements_;
};

}  // namespace warpkiln::sim
