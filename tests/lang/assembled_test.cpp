// What only the vendors' compilers show of a user's kernel.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "runtime/compile.h"
#include "support/suite.h"
#include "warpkiln/kernel.h"

namespace warpkiln::lang {
namespace {

TEST(AssembledUsersKernels, KeepATestForADivisorOfZero) {
  const target::Target& target = target::named("gfx942");
  SKIP_IF_MISSING(runtime::missing_compiler(target));
  const Kernel kernel("mean", {.warps = 1}, [] {
    const GlobalTensor out = tensor_argument(DType::i32, {1, 1});
    const Value total = scalar_argument(DType::i32);
    const Value count = scalar_argument(DType::i32);
    store(out, {0, 0}, broadcast(where(count == 0, 0x777, total / count), 1, 1));
  });
  EXPECT_THAT(runtime::amd_assembly(kernel.show(Stage::source, target.name), target), testing::HasSubstr("0x777"));
}

TEST(AssembledUsersKernels, TakeBytesThroughARing) {
  const Kernel kernel("bytes", {}, [] {
    for (const DType dtype : {DType::u8, DType::boolean}) {
      const GlobalTensor in = tensor_argument(dtype, {any_size, any_size});
      store(tensor_argument(dtype, {any_size, any_size}), {0, 0}, load(in, {0, 0}, 8, 16, ring(2)));
    }
  });
  for (const char* name : {"gfx942", "gfx1250", "sm_90a"}) {
    SKIP_IF_MISSING(runtime::missing_compiler(target::named(name)));
    EXPECT_THAT(kernel.show(Stage::report, name), testing::HasSubstr("user_bytes"));
  }
}

}  // namespace
}  // namespace warpkiln::lang
