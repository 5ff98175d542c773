#include "ir/type.h"

#include <functional>
#include <numeric>
#include <utility>

namespace warpkiln::ir {

int Type::count() const { return std::accumulate(shape.begin(), shape.end(), 1, std::multiplies<>()); }

Type Type::with(Kind other) const { return {other, element, shape, layout, alignment}; }

Type Type::with(DType other) const { return {kind, other, shape, layout, alignment}; }

Type Type::with(layout::Layout other) const {
  return {kind, element, shape, std::make_shared<const layout::Layout>(std::move(other)), alignment};
}

bool Type::operator==(const Type& other) const {
  if (kind != other.kind || element != other.element || shape != other.shape || alignment != other.alignment) {
    return false;
  }
  return layout == other.layout || (layout && other.layout && layout::equivalent(*layout, *other.layout));
}

}  // namespace warpkiln::ir
