#include "sim/amd/chips.h"

#include <array>

#include "support/error.h"

namespace warpkiln::sim::amd {
namespace {

constexpr std::array chips{
    // v_wmma_f32_16x16x16_f16
    Chip{.name = "gfx1100",
         .lanes = 32,
         .shared_bytes = 64 * 1024,
         .banks = 32,
         .depth = 16,
         .operand_elements = 16,
         .k_of = [](int /*group*/, int element) { return element; },
         .row_of = [](int group, int element) { return 2 * element + group; }},
    // v_wmma_f32_16x16x16_f16
    Chip{.name = "gfx1201",
         .lanes = 32,
         .shared_bytes = 64 * 1024,
         .banks = 32,
         .depth = 16,
         .operand_elements = 8,
         .k_of = [](int group, int element) { return 8 * (element / 4) + 4 * group + element % 4; },
         .row_of = [](int group, int element) { return 8 * group + element; }},
    // v_mfma_f32_16x16x16_f16
    Chip{.name = "gfx942",
         .lanes = 64,
         .shared_bytes = 64 * 1024,
         .banks = 32,
         .depth = 16,
         .operand_elements = 4,
         .k_of = [](int group, int element) { return 4 * group + element; },
         .row_of = [](int group, int element) { return 4 * group + element; }},
    // v_wmma_f32_16x16x32_f16
    Chip{.name = "gfx1250",
         .lanes = 32,
         .shared_bytes = 320 * 1024,
         .banks = 64,
         .depth = 32,
         .operand_elements = 16,
         .k_of = [](int group, int element) { return 16 * (element / 8) + 8 * group + element % 8; },
         .row_of = [](int group, int element) { return 8 * group + element; },
         .has_mover = true},
};

}  // namespace

const Chip& chip_named(std::string_view name) {
  for (const Chip& chip : chips) {
    if (chip.name == name) return chip;
  }
  fail<ArgumentError>("the simulator knows no AMD chip \"{}\"", name);
}

}  // namespace warpkiln::sim::amd
