// From a block of products to its weights, and from their gradient back to that of the products.
#pragma once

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
    lang::Value capped;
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

  [[nodiscard]] lang::Value first_products() const;
  [[nodiscard]] lang::Value first_d_weights() const;
  /// `seen` is undefined if no score is hidden.
  [[nodiscard]] Tape weigh(const lang::Value& products, const lang::Value& key, const lang::Value& seen) const;
  /// The weights that dropout keeps. They lack its gain.
  [[nodiscard]] lang::Value kept(const Tape& tape) const;
  /// `d_weights` is dO V^T.
  [[nodiscard]] Gradients differentiate(const Tape& tape, const lang::Value& d_weights) const;

 private:
  [[nodiscard]] lang::Value load_term(const lang::GlobalTensor& terms, lang::Ring through) const;

  const SweepArguments& with_;
  ScoreFrame frame_;
  BlockFunction add_biases_, drop_;
  RowPlace queries_;
  TermRings rings_;
  lang::Value references_, deltas_;
};

}  // namespace warpkiln::kernels
