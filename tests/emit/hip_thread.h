// All that passes between the test and a HIP kernel that was compiled for the host.
#pragma once

namespace warpkiln::test {

/// What the lanes of a wave do together.
struct WaveRequest {
  enum Kind { end, barrier, gather, multiply, transpose, tensor_load, tensor_wait };

  Kind kind = end;
  const void* first = nullptr;
  const void* second = nullptr;
  void* result = nullptr;  ///< Of `multiply` and `transpose`, it starts as an operand.
  /// Of `barrier`, whether a fence came first. Of `multiply`, whether in bf16. Of `tensor_wait`, the count.
  int number = 0;
  const char* chip = nullptr;  ///< The only one that has the builtin, if any.
};

/// The thread that is running.
class HipThread {
 public:
  /// Returns when the whole wave has asked, and the work is done.
  virtual void meet(const WaveRequest& request) = 0;

  unsigned index = 0;
  unsigned block = 0;
  unsigned grid_size = 0;  ///< In threads.
  char* lds = nullptr;

 protected:
  ~HipThread() = default;
};

}  // namespace warpkiln::test
