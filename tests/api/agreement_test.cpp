// Whether the simulator is true: it and a real GPU run the same kernel on the same inputs.
#include <cmath>
#include <iostream>

#include "api/problem.h"
#include "runtime/device.h"

namespace warpkiln::test {
namespace {

TEST(Simulator, AgreesWithTheGpuToWithinRounding) {
  const runtime::Device& gpu = runtime::best_device();
  if (!gpu.target().is_gpu() || gpu.target().vulkan != nullptr) GTEST_SKIP() << "there is no GPU that is simulated";
  for (const std::int64_t dim : {64, 128, 256}) {
    const DType dtype = dim == 128 ? DType::f16 : DType::bf16;
    Problem problem({.dtype = dtype, .heads = 2, .seq_q = 300, .seq_k = 330, .dim = dim, .out_dtype = DType::f32},
                    {.causal = true});
    problem.run(gpu.name());
    const std::vector<double> real = problem.out.values();
    problem.run("sim:" + gpu.target().name);
    const std::vector<double> simulated = problem.out.values();
    double difference = 0;
    double size = 0;
    for (std::size_t index = 0; index < real.size(); ++index) {
      difference += std::pow(real[index] - simulated[index], 2);
      size += std::pow(real[index], 2);
    }
    // The two sum in different orders, so now and then a weight rounds the other way. Rounding all weights costs 2e-4
    // in f16 and 2e-3 in bf16.
    std::cout << "dim " << dim << ": relative difference " << std::sqrt(difference / size) << "\n";
    EXPECT_LT(std::sqrt(difference / size), dtype == DType::f16 ? 4e-5 : 2e-4) << dim;
  }
}

}  // namespace
}  // namespace warpkiln::test
