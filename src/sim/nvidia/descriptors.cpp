#include "sim/nvidia/descriptors.h"

#include <cstring>

#include "numeric/dtype.h"
#include "sim/nvidia/hardware.h"
#include "sim/violation.h"

namespace warpkiln::sim::nvidia {
namespace {

/// Addresses and strides are 14 bits each, in units of 16 bytes.
Address field_bytes(std::uint32_t word) { return Address{word & 0x3FFF} * chunk_bytes; }

constexpr std::array<int, 4> swizzle_of_mode{0, 128, 64, 32};

}  // namespace

SharedOperand::SharedOperand(const Launch& launch, std::uint32_t low, std::uint32_t high, bool transposed, DType type)
    : start_(field_bytes(low)),
      leading_bytes_(field_bytes(low >> 16)),
      stride_bytes_(field_bytes(high)),
      swizzle_bytes_(swizzle_of_mode.at(high >> 30)),
      transposed_(transposed),
      type_(type) {
  if ((low & 0xC000C000) != 0 || (high & 0x3FFFC000) != 0) {
    violate(0, "bad descriptor: {:#010x}{:08x} has a base offset, or bits outside its fields", high, low);
  }
  if (transposed && numeric::bits(type) != 16) violate(0, "bad operand: only 16-bit operands can be transposed");
  // Without a base offset, the start must lie in the first 128 bytes of the swizzle's pattern.
  if (swizzled(start_, swizzle_bytes_) != start_) {
    violate(0, "bad descriptor: address {} is not at the start of a {}-byte swizzle's pattern", start_, swizzle_bytes_);
  }
  for (const auto& [name, buffer] : launch.buffers) {
    if (buffer.space != Space::shared) continue;
    const Address begin = shared_base + buffer.offset;
    const Address end = shared_base + buffer.end_offset();
    if (begin <= start_ && start_ < end && end > buffer_end_) {
      buffer_begin_ = begin;
      buffer_end_ = end;
    }
  }
  if (buffer_end_ == 0) violate(0, "out of bounds: a descriptor starts at address {}, in no shared buffer", start_);
}

/// Where the first or second 16 bytes of one row or column lie, before the swizzle.
Address SharedOperand::along_k(int index, int half) const {
  const Address group = start_ + index / 8 * stride_bytes_;
  if (swizzle_bytes_ == 0) return group + (index % 8) * chunk_bytes + half * leading_bytes_;
  return group + (index % 8) * swizzle_bytes_ + half * chunk_bytes;
}

/// Where one k of eight rows or columns lies, before the swizzle.
Address SharedOperand::across_k(int first, int k) const {
  if (swizzle_bytes_ == 0) {
    return start_ + first / 8 * stride_bytes_ + k / 8 * leading_bytes_ + (k % 8) * chunk_bytes;
  }
  const int byte = 2 * first;
  return start_ + byte / swizzle_bytes_ * leading_bytes_ + byte % swizzle_bytes_ + k / 8 * stride_bytes_ +
         (k % 8) * swizzle_bytes_;
}

RightMatrix SharedOperand::read(const Warp& warp, const Event& event, int first) const {
  RightMatrix values;
  for (int chunk = 0; chunk < 16; ++chunk) {
    const Address address =
        swizzled(transposed_ ? across_k(first, chunk) : along_k(first + chunk / 2, chunk % 2), swizzle_bytes_);
    if (address < buffer_begin_ || address + chunk_bytes > buffer_end_) {
      violate(0, "out of bounds: a descriptor reaches address {}, and starts in a buffer that spans [{}, {})", address,
              buffer_begin_, buffer_end_);
    }
    std::array<std::uint16_t, 8> codes{};
    std::memcpy(&codes, read_shared(warp, event, warp.all(), address - shared_base, chunk_bytes), chunk_bytes);
    if (numeric::bits(type_) == 8) {
      for (int at = 0; at < 16; ++at)
        values[16 * (chunk % 2) + at][chunk / 2] = widen(codes[at / 2] >> at % 2 * 8, type_);
      continue;
    }
    for (int at = 0; at < 8; ++at) {
      (transposed_ ? values[chunk][at] : values[8 * (chunk % 2) + at][chunk / 2]) = widen(codes[at], type_);
    }
  }
  return values;
}

}  // namespace warpkiln::sim::nvidia
