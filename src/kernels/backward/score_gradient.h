// From a block of products to its weights, and from their gradient back to that of the products.
#pragma once

#include <utility>

#include "kernels/attention/scores.h"
#include "kernels/backward/strips.h"

namespace warpkiln::kernels {

/// The rings through which row terms come, where a producer can bring them.
struct TermRings {
  lang::Ring references, deltas;
};

class ScoreGradient {
 public:
  /// What the way back needs of the way there.
  struct Tape {
    lang::Value key;
    lang::Value weights;  ///< Before dropout.
    lang::Value squashed;
    Formula::Slopes slopes;
    bool hides = false;
  };

  /// Each is 0 where a score is hidden.
  struct Gradients {
    lang::Value scores;    ///< Those that the softmax takes.
    lang::Value biased;    ///< Those that `score_mod` takes.
    lang::Value products;  ///< It lacks the factor `scale`, which can wait for the sum.
  };

  /// `queries` is where the frame's first query lies among the row terms.
  ScoreGradient(const SweepArguments& arguments, const ScoreFrame& frame, const RowPlace& queries,
                TermRings rings = {});

  /// `product` is Q K^T. `seen` is undefined if no score is hidden.
  [[nodiscard]] Tape weigh(const lang::Value& product, const lang::Value& key, const lang::Value& seen) const;
  /// The weights that dropout keeps. They lack its gain.
  [[nodiscard]] lang::Value kept(const Tape& tape) const;
  /// `product` is dO V^T.
  [[nodiscard]] Gradients differentiate(const Tape& tape, const lang::Value& product) const;

 private:
  [[nodiscard]] lang::Value load_term(const lang::GlobalTensor& terms, lang::Ring through) const;
  /// A dot's result, and the terms that go with it: those `loaded` earlier, or else the ring's next.
  [[nodiscard]] std::pair<lang::Value, lang::Value> with_term(const lang::Value& product, const lang::Value& loaded,
                                                              const lang::GlobalTensor& terms,
                                                              lang::Ring through) const;

  const SweepArguments& with_;
  ScoreFrame frame_;
  BlockFunction scale_and_bias_, drop_;
  RowPlace queries_;
  TermRings rings_;
  lang::Value references_, deltas_;
};

}  // namespace warpkiln::kernels
