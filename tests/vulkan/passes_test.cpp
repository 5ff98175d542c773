// The passes that follow Vulkan's lowering, and the reading of its probe.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>

#include "ir/text.h"
#include "passes/pipeline.h"
#include "passes/vulkan/probe.h"

namespace warpkiln::test {
namespace {

/// The kernel in short: M is a meeting, F a fetch, W and R a write and a read of buffer 0 or 1, and braces a loop.
std::string outline(const ir::Kernel& kernel, const ir::Block& block) {
  std::string text;
  for (const ir::Op& op : block.ops) {
    if (op.code == ir::Opcode::sync_threads) text += "M ";
    if (op.attributes.has("fetch")) text += "F ";
    if (op.code == ir::Opcode::for_range) text += "{ " + outline(kernel, op.regions[0]) + "} ";
    if (op.code != ir::Opcode::read && op.code != ir::Opcode::write) continue;
    if (const ir::Op* buffer = ir::definitions(kernel)[op.operands[0].id])
      text += fmt::format("{}{} ", op.code == ir::Opcode::read ? 'R' : 'W', buffer->attributes.count("offset") / 4);
  }
  return text;
}

/// As the lowering has it: an operand from `index` passes through a buffer.
std::string staging(std::string_view name, int buffer, std::string_view index) {
  return fmt::format(R"(
    sync_threads %zero threads=32
    %{0}_inside = less {2}, %n : bool
    %{0} = if_else %{0}_inside fetch=1 : i32 {{
      %{0}_read = read %in, {2} : i32
      yield %{0}_read
    }} else {{
      yield %zero
    }}
    write %buffer{1}, %zero, %{0}
    sync_threads %zero threads=32
    %{0}_back = read %buffer{1}, %zero : i32
  )",
                     name, buffer, index);
}

std::string after_passes(std::string_view loop_body, std::initializer_list<std::string_view> names, int preread = 0) {
  ir::Kernel kernel = ir::parse(fmt::format(R"(
    lane kernel test(%in: tensor i32[?], %out: tensor i32[?], %n: i32) shared_bytes=8 threads=32 warps=1 {{
      %buffer0 = allocate offset=0 space="shared" : buffer i32[1]
      %buffer1 = allocate offset=4 space="shared" : buffer i32[1]
      %zero = constant value=0 : i32
      %last = for_range %zero, %n, %zero : i32 (%trip: i32, %carried: i32) {{
        {}
        %both = add %a_back, %b_back : i32
        yield %both
      }}
      write %out, %zero, %last
    }})",
                                            loop_body));
  kernel.attributes.set("preread", preread);
  const target::VulkanAbilities abilities;
  for (const std::string_view name : names) passes::run_pass(name, kernel, target::vulkan_target(abilities));
  return outline(kernel, kernel.body);
}

TEST(DropMeetings, TwoBuffersInTurnNeedOneMeetingEach) {
  EXPECT_EQ(after_passes(staging("a", 0, "%trip") + staging("b", 1, "%trip"), {"drop_meetings"}),
            "{ F W0 M R0 F W1 M R1 } ");
}

TEST(DropMeetings, KeepsThoseThatGuardABufferStillBeingRead) {
  EXPECT_EQ(after_passes(staging("a", 0, "%trip") + staging("b", 0, "%trip"), {"drop_meetings"}),
            "{ M F W0 M R0 M F W0 M R0 } ");
  EXPECT_EQ(
      after_passes(staging("a", 0, "%trip") + staging("b", 1, "%trip") + staging("c", 0, "%trip"), {"drop_meetings"}),
      "{ M F W0 M R0 F W1 M R1 F W0 M R0 } ");
}

TEST(FetchAhead, StartsEachFetchWhenTheLastHasLeftItsRegisters) {
  EXPECT_EQ(after_passes(staging("a", 0, "%trip") + staging("b", 1, "%trip"), {"drop_meetings", "fetch_ahead"}),
            "F { W0 M F R0 W1 M F R1 } ");
}

TEST(FetchAhead, PutsEachFetchBeforeTheMeetingIfAsked) {
  EXPECT_EQ(after_passes(staging("a", 0, "%trip") + staging("b", 1, "%trip"), {"drop_meetings", "fetch_ahead"}, 1),
            "F { W0 F M R0 W1 F M R1 } ");
}

TEST(FetchAhead, LeavesAFetchThatNeedsWhatComesBeforeIt) {
  EXPECT_EQ(after_passes(staging("a", 0, "%carried") + staging("b", 1, "%a_back"), {"drop_meetings", "fetch_ahead"}),
            "{ F W0 M R0 F W1 M R1 } ");
}

TEST(Probe, ReadsAnOrderAndRefusesAnIrregularOne) {
  using passes::subgroups::order_from;
  std::vector<float> results{0, 4, 1, 5, 2, 6, 3, 7, 1, 1, 1, 1, 1, 1, 1, 1};
  const target::MatrixOrder order = order_from(results).value();
  EXPECT_THAT(std::vector(order.steps.begin(), order.steps.begin() + 3), testing::ElementsAre(4, 1, 2));
  EXPECT_TRUE(order.is_that_of_a);
  results.back() = 0;
  EXPECT_FALSE(order_from(results).value().is_that_of_a);
  std::swap(results[6], results[7]);
  EXPECT_EQ(order_from(results), std::nullopt);
  std::fill_n(results.begin(), 8, 0);
  EXPECT_EQ(order_from(results), std::nullopt);
}

}  // namespace
}  // namespace warpkiln::test
