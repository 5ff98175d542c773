#include "kernels/attention_tables.h"

namespace warpkiln::kernels {

ScheduleChoice cpu_schedule(const AttentionProblem& /*problem*/, const target::Target& /*target*/,
                            std::int64_t /*seq_q*/, std::int64_t /*seq_k*/) {
  return {{.queries = 64, .keys = 64, .warps = 1, .sum_columns = 1}, "tiles that stay in the first-level cache"};
}

}  // namespace warpkiln::kernels
