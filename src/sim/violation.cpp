#include "sim/violation.h"

#include <algorithm>
#include <cstddef>

#include "ir/text.h"

namespace warpkiln::sim {

std::string printed_line(const ir::Kernel& kernel, const ir::Op& op) {
  const std::string plain = ir::print(kernel);
  const std::string marked = ir::print(kernel, &op);
  const auto mark = std::mismatch(plain.begin(), plain.end(), marked.begin(), marked.end()).first;
  const std::size_t line = plain.rfind('\n', mark - plain.begin() - 1) + 1;
  const std::size_t text = plain.find_first_not_of(' ', line);
  return fmt::format("line {}: {}{}", std::count(plain.begin(), mark, '\n') + 1,
                     plain.substr(text, plain.find('\n', text) - text), op.line ? ", from " + *op.line : "");
}

}  // namespace warpkiln::sim
