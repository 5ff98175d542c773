// How the tiles of a call's heads are counted, and in which order they are taken.
#pragma once

#include "lang/value.h"

namespace warpkiln::kernels {

/// How many tiles of this extent cover a length. None, if it is negative.
inline lang::Value tiles_over(const lang::Value& length, int extent) {
  return where(length > 0, (length - 1) / extent + 1, 0);
}

struct HeadTurn {
  lang::Value head;  ///< Of the whole batch.
  lang::Value turn;  ///< How many of its tiles came before.
};

/// Heads go one at a time, so that what their tiles share stays in the cache and long and short tiles mix. The
/// `last_heads` go together, so that the call ends on short tiles if each head takes its longest first.
inline HeadTurn head_turn(const lang::Value& number, const lang::Value& heads, const lang::Value& tiles,
                          const lang::Value& last_heads) {
  const lang::Value early_heads = heads - last_heads;
  const lang::Value first = minimum(number / tiles, early_heads);
  const lang::Value width = where(first == early_heads, last_heads, 1);
  const lang::Value rest = number - first * tiles;
  return {first + rest % width, rest / width};
}

}  // namespace warpkiln::kernels
