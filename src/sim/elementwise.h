// What constants and elementwise ops mean, for the interpreter and the simulator alike.
#pragma once

#include <cstdint>
#include <span>

#include "ir/ir.h"

namespace warpkiln::sim {

/// One element's bits as they lie in memory, with zeros above them. A boolean is 0 or 1.
using Element = std::uint64_t;

/// These convert as the op `convert` does.
Element from_real(double number, DType type);
Element from_integer(std::int64_t number, DType type);
double to_real(Element element, DType type);
std::int64_t to_integer(Element element, DType type);

/// Element `index` of an array of `type`, which need not be aligned.
Element read_element(const void* data, std::int64_t index, DType type);
void write_element(void* data, std::int64_t index, DType type, Element element);

/// The elements of a `constant` op's result. With {values}, there must be as many as `result` has room for.
void evaluate_constant(const ir::Op& op, DType type, std::span<Element> result);

/// Applies an elementwise op. Each operand points to as many elements as `result` has, and may be `result` itself.
/// `operand_type` is the element type of the last operand.
///
/// Nothing traps, so lanes that are switched off may hold anything: an integer divided by 0 gives 0, a shift by the
/// width or more shifts every bit out, and a float that an integer cannot hold gives the nearest one, or 0 for a NaN.
void evaluate_elementwise(ir::Opcode code, DType operand_type, DType result_type,
                          std::span<const Element* const> operands, std::span<Element> result);

}  // namespace warpkiln::sim
