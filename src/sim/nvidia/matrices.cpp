// Every fragment is made of 8 x 8 matrices, of which lane l holds row l / 4, columns 2 (l % 4) and 2 (l % 4) + 1.
#include "sim/nvidia/matrices.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "numeric/element.h"
#include "numeric/half.h"
#include "sim/memory.h"
#include "sim/nvidia/hardware.h"
#include "support/integers.h"

namespace warpkiln::sim::nvidia {
namespace {

int row_of(int lane) { return lane / 4; }
int column_of(int lane, int element) { return 2 * (lane % 4) + element % 2; }

using Row = std::array<std::uint16_t, 8>;

/// Lane l names row l % 8 of matrix l / 8.
std::array<Address, warp_lanes> locate_rows(Warp& warp, const ir::Op& op, int matrices) {
  const Buffer& buffer = warp.buffer(op.operands[0]);
  const Lanes lanes = Lanes::first(8 * matrices);
  std::array<Address, warp_lanes> addresses{};
  for (const int lane : lanes) {
    addresses[lane] = locate(buffer, lane, warp.registers.integer(op.operands[1], lane),
                             chunk_bytes / buffer.element_bytes, chunk_bytes);
  }
  count_bank_conflicts(warp, lanes, addresses, chunk_bytes);
  return addresses;
}

/// Eight sums of `before` and 32 products.
std::array<float, 8> short_sums(const std::array<float, contraction_bytes>& a, const RightMatrix& b,
                                std::array<float, 8> before) {
  constexpr std::uint32_t exponent_bits = 0x7F800000;
  constexpr std::uint32_t kept_bits = ~0U << 10;
  constexpr float units_in_leading_bit = 0x1p13F;
  for (int column = 0; column < 8; ++column) {
    std::array<float, contraction_bytes + 1> terms{before[column]};
    float plain = before[column];
    std::uint32_t top = std::bit_cast<std::uint32_t>(plain) & exponent_bits;
    for (int k = 0; k < contraction_bytes; ++k) {
      plain += terms[k + 1] = a[k] * b[k][column];
      top = std::max(top, std::bit_cast<std::uint32_t>(terms[k + 1]) & exponent_bits);
    }
    if (top != 0 && std::isfinite(plain)) {
      const double unit = double{std::bit_cast<float>(top)} / units_in_leading_bit;
      int units = 0;
      for (const float term : terms) units += static_cast<int>(term * (1 / unit));
      plain = static_cast<float>(units * unit);
    }
    before[column] = std::bit_cast<float>(std::bit_cast<std::uint32_t>(plain) & kept_bits);
  }
  return before;
}

}  // namespace

float widen(Element element, DType type) {
  if (numeric::bits(type) == 8) {
    static const auto tables = [] {
      std::array<std::array<float, 256>, 2> values{};
      for (int code = 0; code < 256; ++code) {
        values[0][code] = static_cast<float>(numeric::decode(code, DType::e4m3));
        values[1][code] = static_cast<float>(numeric::decode(code, DType::e5m2));
      }
      return values;
    }();
    return tables[type == DType::e5m2 ? 1 : 0][element & 0xFF];
  }
  const auto code = static_cast<std::uint16_t>(element);
  return type == DType::bf16 ? numeric::from_bf16(code) : numeric::from_f16(code);
}

LeftMatrix gather_left(Registers& registers, ir::Value fragment) {
  const DType type = registers.element_type(fragment);
  LeftMatrix a;
  const int in_word = 32 / numeric::bits(type);
  for (int element = 0; element < 4 * in_word; ++element) {
    const Element* lanes = &registers.at(fragment, 0, element);
    const int word = element / in_word;
    for (int lane = 0; lane < warp_lanes; ++lane) {
      const int k = in_word * (4 * (word / 2) + lane % 4) + element % in_word;
      a[row_of(lane) + 8 * (word % 2)][k] = widen(lanes[lane], type);
    }
  }
  return a;
}

void multiply(Registers& registers, const LeftMatrix& a, std::span<const RightMatrix> b, ir::Value accumulator,
              ir::Value result) {
  for (int panel = 0; panel < length(b); ++panel) {
    std::array<std::array<float, 8>, matrix_side> product;
    for (int row = 0; row < matrix_side; ++row) {
      std::array<float, 8> sums{};
      for (int k = 0; k < matrix_side; ++k) {
#pragma GCC unroll 8
        for (int column = 0; column < 8; ++column) sums[column] += a[row][k] * b[panel][k][column];
      }
      product[row] = sums;
    }
    for (int element = 0; element < 4; ++element) {
      const Element* old = accumulator ? &registers.at(accumulator, 0, 4 * panel + element) : nullptr;
      Element* sums = &registers.at(result, 0, 4 * panel + element);
      for (int lane = 0; lane < warp_lanes; ++lane) {
        const float before = old != nullptr ? std::bit_cast<float>(static_cast<std::uint32_t>(old[lane])) : 0;
        const float sum = before + product[row_of(lane) + 8 * (element / 2)][column_of(lane, element)];
        sums[lane] = std::bit_cast<std::uint32_t>(sum);
      }
    }
  }
}

void multiply_with_short_sums(Registers& registers, const LeftMatrix& a, std::span<const RightMatrix> b,
                              ir::Value accumulator, ir::Value result) {
  for (int panel = 0; panel < length(b); ++panel) {
    for (int row = 0; row < matrix_side; ++row) {
      const auto place = [&](ir::Value sums, int column) -> Element& {
        return registers.at(sums, 4 * (row % 8) + column / 2, 4 * panel + 2 * (row / 8) + column % 2);
      };
      std::array<float, 8> sums{};
      for (int column = 0; accumulator && column < 8; ++column) {
        sums[column] = std::bit_cast<float>(static_cast<std::uint32_t>(place(accumulator, column)));
      }
      sums = short_sums(a[row], b[panel], sums);
      for (int column = 0; column < 8; ++column) place(result, column) = std::bit_cast<std::uint32_t>(sums[column]);
    }
  }
}

void run_load_matrix(Warp& warp, const ir::Op& op) {
  warp.converge();
  const int count = warp.registers.count(op.result());
  const bool transposed = op.attributes.count_or("transposed", 0) != 0;
  const auto addresses = locate_rows(warp, op, count / 2);
  const Event& event = warp.event(op);
  std::array<Row, warp_lanes> rows{};
  for (int row = 0; row < 4 * count; ++row) {
    std::memcpy(&rows[row], read_shared(warp, event, warp.all(), addresses[row], chunk_bytes), chunk_bytes);
  }
  for (int element = 0; element < count; ++element) {
    const int first = 8 * (element / 2);
    Element* lanes = &warp.registers.at(op.result(), 0, element);
    for (int lane = 0; lane < warp_lanes; ++lane) {
      lanes[lane] = transposed ? rows[first + column_of(lane, element)][row_of(lane)]
                               : rows[first + row_of(lane)][column_of(lane, element)];
    }
  }
}

void run_store_matrix(Warp& warp, const ir::Op& op) {
  warp.converge();
  const int count = warp.registers.count(op.operands[2]);
  const auto addresses = locate_rows(warp, op, count / 2);
  const bool transposed = op.attributes.count_or("transposed", 0) != 0;
  std::array<Row, warp_lanes> rows{};
  for (int element = 0; element < count; ++element) {
    const int first = 8 * (element / 2);
    for (int lane = 0; lane < warp_lanes; ++lane) {
      (transposed ? rows[first + column_of(lane, element)][row_of(lane)]
                  : rows[first + row_of(lane)][column_of(lane, element)]) =
          static_cast<std::uint16_t>(warp.registers.at(op.operands[2], lane, element));
    }
  }
  const Event& event = warp.event(op);
  for (int row = 0; row < 4 * count; ++row) {
    write_memory(warp, warp.buffer(op.operands[0]), event, warp.all(), addresses[row],
                 std::as_bytes(std::span(rows[row])));
  }
}

void run_mma(Warp& warp, const ir::Op& op) {
  warp.converge();
  Registers& registers = warp.registers;
  const DType type = registers.element_type(op.operands[1]);
  RightMatrix b;
  for (int element = 0; element < 4; ++element) {
    const Element* lanes = &registers.at(op.operands[1], 0, element);
    for (int lane = 0; lane < warp_lanes; ++lane) {
      b[column_of(lane, element) + 8 * (element / 2)][row_of(lane)] = widen(lanes[lane], type);
    }
  }
  multiply(registers, gather_left(registers, op.operands[0]), {&b, 1}, op.operands[2], op.result());
}

}  // namespace warpkiln::sim::nvidia
