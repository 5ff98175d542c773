// The variants that Composable Kernel's attention is tested on.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace warpkiln::fmha {

/// The flags of each case, with spaces between, in an order that `seed` decides. A sample has only enough of them to
/// hold every pair of features that the whole matrix holds.
std::vector<std::string> matrix_cases(bool sample, std::uint64_t seed);

}  // namespace warpkiln::fmha
