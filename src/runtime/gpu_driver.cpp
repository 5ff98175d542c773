#include "runtime/gpu_driver.h"

#include "support/error.h"

namespace warpkiln::runtime::gpu {

void Driver::report(Result result, std::string_view what) const {
  fail<DeviceError>("could not {}: {}", what, explain(result));
}

bool Driver::is_capturing(Stream stream) const {
  unsigned status = 0;
  check(capture_status(stream, &status), "query the stream");
  return status != 0;
}

Function load_function(const Gpu& gpu, const std::string& binary, const std::string& name) {
  const Driver& driver = *gpu.driver;
  const ContextScope scope(gpu);
  const OutsideCapture outside(driver);
  Module module = nullptr;
  Function function = nullptr;
  driver.check(driver.load_module(&module, binary.data()), "load the kernel " + name);
  driver.check(driver.module_function(&function, module, name.c_str()), "find the kernel " + name);
  return function;
}

}  // namespace warpkiln::runtime::gpu
