// Which tests run.
#pragma once

#include <gtest/gtest.h>

#include <string>

#include "support/process.h"

namespace warpkiln::test {

/// Whether the long suites are wanted.
inline bool is_full_run() { return environment("WARPKILN_TEST_FULL") == "1"; }

}  // namespace warpkiln::test

/// Skips the test if there is a reason, which names a missing tool. CI installs every tool, so there it is a failure.
#define SKIP_IF_MISSING(reason)                                 \
  if (const std::string missing = (reason); !missing.empty()) { \
    ASSERT_FALSE(::warpkiln::environment("CI")) << missing;     \
    GTEST_SKIP() << missing;                                    \
  }                                                             \
  static_cast<void>(0)
