#include "target/fp8_operands.h"

#include <algorithm>
#include <vector>

#include "numeric/fp8.h"
#include "target/fragments.h"

namespace warpkiln::target {

bool multiplies_fp8(const Target& target, const ir::Type& a, const ir::Type& b, int warps) {
  return target.matrix_unit == MatrixUnit::warpgroup && numeric::is_fp8(a.element) && numeric::is_fp8(b.element) &&
         a.shape[1] % fp8_contraction == 0 && fits_matrix_unit(target, a.with(DType::f16), b.with(DType::f16), warps);
}

ContractionOrder order_held(const layout::Layout& held) {
  std::vector<int> columns;
  const auto note = [&](layout::Point step) {
    if (step[0] == 0 && step[1] < 16) columns.push_back(step[1]);
  };
  for (int index = 1; index < held.registers.size(); index *= 2) note(held.registers.at(index));
  for (const int lane : {1, 2}) note(held.lanes.at(lane));
  if (!std::is_permutation(columns.begin(), columns.end(), natural_order.begin(), natural_order.end())) {
    return natural_order;
  }
  return {columns[0], columns[1], columns[2], columns[3]};
}

layout::Layout fp8_operand_layout(layout::Point extents, int warps, const ContractionOrder& order) {
  layout::Layout operand = register_layout(extents, warps);
  operand.registers.bases = {{0, order[0]}, {0, order[1]}, {8, 0}};
  operand.registers.repeats.front() = {extents[1] / 16, {0, 16}};
  operand.lanes.bases[0] = {0, order[2]};
  operand.lanes.bases[1] = {0, order[3]};
  return operand;
}

layout::Layout fp8_shared_layout(const ir::Type& b, const ContractionOrder& order) {
  layout::Layout panels = shared_layout(ir::tile_type(b.element, b.shape[1], b.shape[0]));
  for (std::size_t bit = 0; bit < order.size(); ++bit) panels.offsets.bases[bit] = {0, order[bit]};
  return layout::transpose(panels);
}

}  // namespace warpkiln::target
