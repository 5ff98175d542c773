// The numbered programs of examples/, each of which checks its own result.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "runtime/device.h"
#include "support/files.h"
#include "support/launch.h"
#include "support/process.h"
#include "support/suite.h"
#include "support/vulkan.h"

namespace warpkiln::test {
namespace {

void expect_lesson_passes(const std::string& lesson, const std::string& device) {
  const TemporaryFolder folder;
  const std::string log = folder.path() + "/log";
  EXPECT_EQ(run_program({WARPKILN_LESSON_FOLDER "/" + lesson, device}, log), "") << device;
  EXPECT_THAT(read_file(log).value_or(""), testing::HasSubstr(", within ")) << device;
}

class LessonKernels : public testing::TestWithParam<std::string> {};

TEST_P(LessonKernels, PassOnEveryTarget) {
  for (const std::string& device : simulated_devices()) expect_lesson_passes(GetParam(), device);
  expect_lesson_passes(GetParam(), "cpu");
  if (runtime::best_device().target().is_gpu()) expect_lesson_passes(GetParam(), runtime::best_device().name());
}

TEST_P(LessonKernels, PassOnVulkan) {
  if (!is_full_run() && GetParam() != "02_matmul") GTEST_SKIP() << "lavapipe is slow to compile a GPU's tiles";
  need_vulkan_device();
  if (!IsSkipped() && !HasFailure()) expect_lesson_passes(GetParam(), "vulkan");
}

INSTANTIATE_TEST_SUITE_P(, LessonKernels,
                         testing::Values("01_softmax", "02_matmul", "03_half_accumulator", "04_chained_fp8",
                                         "05_scaled_dot", "06_attention"),
                         [](const auto& lesson) { return lesson.param; });

}  // namespace
}  // namespace warpkiln::test
