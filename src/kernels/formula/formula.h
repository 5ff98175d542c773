#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "lang/kernel.h"

namespace warpkiln::kernels {

/// A user's function of (score, batch, head, query, key), traced. Equal formulas are one object, which lasts as long as
/// the process, so its address can stand for it in a key.
class Formula {
 public:
  enum class Input : std::uint8_t { score, batch, head, query, key };

  /// The derivatives of the result, each of which broadcasts to [M,N].
  struct Slopes {
    struct Lookup {
      int array;  ///< Its number among those captured.
      lang::GlobalTensor tensor;
      std::vector<lang::Value> indices;  ///< As `gather` took them.
      lang::Value slope;
    };

    lang::Value of_score;
    std::vector<Lookup> of_lookups;
  };

  /// The score is an f32 [M,N], undefined for a mask. The batch is an i32 scalar, and the head that or [M,1]. Of the
  /// query and the key one is [M,1] and the other [1,N]. Both may lie past the sequence's end or below 0, which must do
  /// no harm.
  struct Inputs {
    lang::Value score, batch, head, query, key;
    Slopes* slopes = nullptr;  ///< Receives them, if they are wanted.
  };
  /// Gives an f32, or for a mask a boolean, that broadcasts to [M,N].
  using Function = std::function<lang::Value(const Inputs&)>;

  virtual ~Formula() = default;
  [[nodiscard]] virtual bool reads(Input input) const = 0;
  /// Adds an argument to the kernel that is being built for each array that the formula captured.
  [[nodiscard]] virtual Function declare() const = 0;
};

/// The most arrays that one formula may capture.
inline constexpr int most_captured_arrays = 12;

}  // namespace warpkiln::kernels
