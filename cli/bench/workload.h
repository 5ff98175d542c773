#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "api/placement.h"
#include "cli/bench/cases.h"
#include "cli/files/array.h"
#include "warpkiln/attention.h"

namespace warpkiln::bench {

struct Inputs {
  Tensor q, k, v;
};

/// The tensors of some cases. All their inputs are views of one pool of unit normal numbers for each type, and all
/// their outputs of one buffer, so that each is made and copied to the device only once.
class Workload {
 public:
  Workload(runtime::Device& device, const std::vector<Case>& cases, TensorLayout layout);

  [[nodiscard]] runtime::Device& device() const { return *device_; }
  /// With their arrays on the device, or on the host.
  [[nodiscard]] AttentionOptions options(const Case& shape) const;
  [[nodiscard]] AttentionOptions host_options(const Case& shape) const;

  /// On the device. A GPU gets several sets of inputs that would fit in its L2 cache, to be taken in turn.
  [[nodiscard]] std::vector<Inputs> inputs(const Case& shape) const;
  /// The first of those, on the host.
  [[nodiscard]] Inputs host_inputs(const Case& shape) const;

  [[nodiscard]] Tensor out(const Case& shape) const;
  /// Fills the output with a NaN that no kernel writes.
  void poison_out(const Case& shape);
  /// The output on the host, until the next call. Throws `Error` if any poison is left.
  Tensor fetch_out(const Case& shape);

 private:
  struct Pool {
    files::Array host;
    api::StagedTensor copy;

    [[nodiscard]] Tensor tensor(bool on_host) const { return on_host ? host.tensor() : copy.tensor(); }
  };

  [[nodiscard]] Pool placed(files::Array host) const;
  void add_small_arrays(const Case& shape);
  void add_cache_arrays(const Case& shape);
  [[nodiscard]] AttentionOptions options_in(const Case& shape, bool on_host) const;
  [[nodiscard]] const Pool& pool(DType dtype) const;
  [[nodiscard]] Tensor view(const Case& shape, std::int64_t length, std::int64_t heads, std::int64_t dim) const;
  [[nodiscard]] Tensor cache_view(const Case& shape, std::int64_t dim) const;
  [[nodiscard]] Inputs inputs_at(const Case& shape, bool on_host, std::int64_t set) const;
  [[nodiscard]] std::int64_t set_bytes(const Case& shape) const;
  [[nodiscard]] std::int64_t sets(const Case& shape) const;

  runtime::Device* device_;
  TensorLayout layout_;
  std::vector<Pool> pools_;
  std::map<std::string, Pool> small_arrays_;  ///< By what they hold.
  std::vector<char> host_out_;
  runtime::Memory out_;
};

}  // namespace warpkiln::bench
