#include "lang/accumulate.h"

#include "lang/recording.h"

namespace warpkiln::lang {

void accumulate(const GlobalTensor& tensor, const Coordinates& at, const Value& tile) {
  store(tensor, at, tile, Route::staged);
  builder().block().ops.back().attributes.set("adds", 1);
}

}  // namespace warpkiln::lang
