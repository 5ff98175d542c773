// A user's program, which knows only the installed headers.
#include <array>
#include <cmath>
#include <cstdio>

#include "warpkiln/cpp.h"

int main() {
  // The first query sees one key. The second sees both, and weighs them 1 to 3.
  const std::array<float, 2> q{1, 1};
  const std::array<float, 2> k{0, std::log(3.0F)};
  const std::array<float, 2> v{4, 8};
  std::array<float, 2> out{};
  const auto view = [](const float* data) { return warpkiln::Tensor::dense(data, warpkiln::DType::f32, {1, 2, 1, 1}); };
  warpkiln::attention(view(q.data()), view(k.data()), view(v.data()), view(out.data()), {.causal = true});

  std::printf("attention gave %g and %g, for 4 and 7\n", out[0], out[1]);
  return std::abs(out[0] - 4) < 1e-5F && std::abs(out[1] - 7) < 1e-5F ? 0 : 1;
}
