#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "api/c/boundary.h"
#include "support/version.h"

namespace warpkiln::api::c {
namespace {

/// Ends a warm-up whose calls have failed, and have left their own message.
struct FailedCalls : std::exception {};

}  // namespace

extern "C" const char* wk_version() { return version; }

extern "C" wk_status wk_devices(const char* const** names) {
  thread_local std::vector<std::string> found;
  thread_local std::vector<const char*> pointers;
  return guarded([&] {
    present("names", names);
    found = devices();
    pointers.assign(found.size() + 1, nullptr);
    std::transform(found.begin(), found.end(), pointers.begin(), [](const std::string& name) { return name.c_str(); });
    *names = pointers.data();
  });
}

extern "C" wk_status wk_stats(wk_statistics* statistics) {
  return guarded([&] {
    const wk_statistics own{.size = checked_size("statistics", statistics, sizeof own.size),
                            .compiles = stats().compiles};
    std::memset(statistics, 0, own.size);
    std::memcpy(statistics, &own, std::min(own.size, sizeof own));
  });
}

extern "C" wk_status wk_warm_up(wk_status (*calls)(void* context), void* context, const wk_warm_up_options* options,
                                int32_t* kernels) {
  wk_status of_calls = WK_OK;
  const auto make_calls = [&] {
    of_calls = calls(context);
    if (of_calls != WK_OK) throw FailedCalls();
  };
  const wk_status status = guarded([&] {
    present("calls", calls);
    const wk_warm_up_options given = fields_of("options", options);
    try {
      const int count = warm_up(make_calls, {text_from(given.gpu), given.multiprocessors, given.threads});
      if (kernels != nullptr) *kernels = count;
    } catch (const FailedCalls&) {
    }
  });
  return status != WK_OK ? status : of_calls;
}

}  // namespace warpkiln::api::c
