#include "cli/layout/panels.h"

#include <fmt/core.h>

#include "ir/text.h"
#include "layout/conversion.h"
#include "layout/cost.h"
#include "layout/staging.h"
#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::cli {
namespace {

using layout::Layout;

bool is_shared(const Layout& layout) { return layout.offsets.size() > 1; }

void fill_offsets(Panel& panel, const Layout& shared, int element_bits) {
  panel.notes.emplace_back("each cell is an offset, in elements");
  for (int row = 0; row < length(panel.rows); ++row) {
    for (int column = 0; column < length(panel.rows[row]); ++column) {
      const int offset = offset_of(shared, {row, column});
      panel.rows[row][column] = {std::to_string(offset), offset * element_bits / layout::bank_bits % colour_count};
    }
  }
}

void fill_registers(Panel& panel, const Layout& held) {
  const bool one_warp = held.warps.size() == 1;
  for (int warp = 0; warp < held.warps.size(); ++warp) {
    for (int lane = 0; lane < held.lanes.size(); ++lane) {
      for (int index = 0; index < held.registers.size(); ++index) {
        const auto [row, column] = element_at(held, index, lane, warp);
        Cell& cell = panel.rows[row][column];
        if (!cell.label.empty()) continue;
        cell = {fmt::format("{}{}:{}", one_warp ? "" : fmt::format("{}.", warp), lane, index), lane % colour_count};
      }
    }
  }
  const int places = held.warps.size() * held.lanes.size() * held.registers.size();
  const int copies = places / (length(panel.rows) * length(panel.rows[0]));
  panel.notes.push_back(fmt::format("each cell is {}lane:register{}", one_warp ? "" : "warp.",
                                    copies > 1 ? fmt::format(", the first of {} copies", copies) : ""));
}

/// Long lists repeat their pattern, so their start will do.
std::string list_of(const std::vector<int>& numbers) {
  constexpr int shown = 16;
  std::string text;
  for (int index = 0; index < std::min(length(numbers), shown); ++index) text += fmt::format(" {}", numbers[index]);
  return length(numbers) > shown ? text + " ..." : text;
}

std::string describe(const layout::Rename& step) { return "take registers" + list_of(step.from); }

std::string describe(const layout::RenameInSomeLanes& step) {
  return fmt::format("where lane & {} has odd parity, take registers{}", step.lane_mask, list_of(step.from));
}

std::string describe(const layout::Shuffle& step) {
  return fmt::format("shuffle: lane bits map to{}; by word, that lane is xored with{}", list_of(step.lane_bases),
                     list_of(step.lane_xor));
}

std::string describe(std::string_view what, const layout::AccessCost& cost, int element_bits) {
  return fmt::format("{} {} of {} bits a lane, bank conflicts {}", what, cost.instructions,
                     cost.elements * element_bits, cost.bank_conflicts);
}

Picture draw_plan(const Layout& from, const Layout& to, int element_bits) {
  require(from.lanes.size() == to.lanes.size() && from.warps.size() == to.warps.size(),
          "the layouts must have the same lanes and warps, but have {} and {} lanes, and {} and {} warps",
          from.lanes.size(), to.lanes.size(), from.warps.size(), to.warps.size());
  const layout::Plan plan = plan_conversion(from, to, element_bits);
  const layout::Cost cost = cost_of(plan, from, to, element_bits);
  if (plan.staging) {
    return {{"plan", {"store to shared memory, wait at a barrier, load"}},
            {"cost for each warp",
             {describe("stores", cost.stores, element_bits), describe("loads", cost.loads, element_bits)}},
            draw_layout("staging", *plan.staging, element_bits)};
  }
  Panel steps{"plan"};
  for (const layout::Step& step : plan.steps) {
    const std::string words = std::visit([](const auto& held) { return describe(held); }, step);
    steps.notes.push_back(fmt::format("{}. {}", steps.notes.size() + 1, words));
  }
  if (plan.steps.empty()) steps.notes.emplace_back("nothing to do");
  const std::string counts = fmt::format("shuffles {}, selects {}, byte permutes {}, bank conflicts 0", cost.shuffles,
                                         cost.selects, cost.permutes);
  return {steps, {"cost for each warp", {counts}}};
}

}  // namespace

Panel draw_layout(const std::string& title, const Layout& layout, int element_bits) {
  const auto [rows, columns] = shape(layout);
  Panel panel{fmt::format("{}: {} x {}", title, rows, columns), {ir::print(layout)}};
  panel.rows.assign(rows, std::vector<Cell>(columns));
  if (is_shared(layout)) {
    fill_offsets(panel, layout, element_bits);
  } else {
    fill_registers(panel, layout);
  }
  return panel;
}

Picture draw_conversion(const Layout& from, const Layout& to, int element_bits) {
  require(!is_shared(from) || !is_shared(to), "one of the two layouts must be of registers");
  if (is_shared(to))
    return {{"cost for each warp", {describe("stores", access_cost(from, to, element_bits), element_bits)}}};
  if (is_shared(from))
    return {{"cost for each warp", {describe("loads", access_cost(to, from, element_bits), element_bits)}}};
  return draw_plan(from, to, element_bits);
}

}  // namespace warpkiln::cli
