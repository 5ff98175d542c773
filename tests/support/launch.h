// Runs a kernel of Tile IR on arrays that the test owns, in the interpreter or on any device.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ir/argument.h"
#include "ir/ir.h"
#include "numeric/dtype.h"
#include "numeric/element.h"
#include "runtime/device.h"
#include "runtime/device_kinds.h"
#include "sim/interpreter.h"
#include "support/integers.h"
#include "target/target.h"

namespace warpkiln::test {

struct Array {
  DType dtype = DType::f32;
  std::vector<std::byte> memory;
  ir::TensorArgument view;  ///< Without its address.
  int origin = 0;           ///< The element of `memory` at which the view starts.

  [[nodiscard]] int count() const { return length(memory) / numeric::bytes(dtype); }
  [[nodiscard]] double at(int index) const { return numeric::load(memory.data(), index, dtype); }
  void set(int index, double value) { numeric::store(memory.data(), index, dtype, value); }

  [[nodiscard]] std::vector<double> values() const {
    std::vector<double> all(count());
    for (int index = 0; index < count(); ++index) all[index] = at(index);
    return all;
  }
};

/// Full of zeros.
inline Array dense_array(DType dtype, const std::vector<int>& sizes) {
  Array array{dtype};
  std::int64_t count = 1;
  for (int axis = length(sizes) - 1; axis >= 0; --axis) {
    array.view.sizes.at(axis) = sizes[axis];
    array.view.strides.at(axis) = count;
    count *= sizes[axis];
  }
  array.memory.resize(count * numeric::bytes(dtype));
  return array;
}

inline Array dense_matrix(DType dtype, int rows, int columns) { return dense_array(dtype, {rows, columns}); }

/// The kernel takes its scalars first.
struct Launch {
  std::vector<Array> arrays;
  std::vector<std::int64_t> scalars;
  int blocks = 1;
};

/// Copies the arrays to the device, calls `start(blocks, arguments)`, and returns them as it left them.
template <typename Start>
std::vector<Array> run_with(runtime::Device& device, Launch launch, const Start& start) {
  std::vector<ir::Argument> arguments(launch.scalars.begin(), launch.scalars.end());
  std::vector<runtime::Memory> copies;
  for (Array& array : launch.arrays) {
    void* copy = copies.emplace_back(device.allocate(array.memory.size())).get();
    device.copy_to_device(copy, array.memory.data(), array.memory.size(), nullptr);
    array.view.data = static_cast<std::byte*>(copy) + std::ptrdiff_t{array.origin} * numeric::bytes(array.dtype);
    arguments.emplace_back(array.view);
  }
  start(launch.blocks, arguments);
  device.synchronize(nullptr);
  for (int index = 0; index < length(copies); ++index) {
    std::vector<std::byte>& memory = launch.arrays[index].memory;
    device.copy_to_host(memory.data(), copies[index].get(), memory.size(), nullptr);
  }
  return std::move(launch.arrays);
}

inline std::vector<Array> run_on(const std::string& device_name, const ir::Kernel& kernel, const Launch& launch) {
  static std::atomic<int> kernels = 0;
  runtime::Device& named = runtime::device_named(device_name);
  // A device keeps its executables, and thousands of simulated ones would fill the memory.
  const auto own = device_name.starts_with("sim:") ? runtime::make_simulated_device(named.target()) : nullptr;
  runtime::Device& device = own ? *own : named;
  return run_with(device, launch, [&](int blocks, const auto& arguments) {
    device.executable(runtime::Key("test", kernels++), [&] { return kernel; }).launch(blocks, arguments, nullptr);
  });
}

inline std::vector<Array> interpret(const ir::Kernel& kernel, const Launch& launch) {
  return run_with(runtime::device_named("cpu"), launch,
                  [&](int blocks, const auto& arguments) { sim::interpret(kernel, blocks, arguments); });
}

inline std::vector<std::string> simulated_devices() {
  std::vector<std::string> names;
  for (const std::string& name : target::names()) {
    if (target::named(name).is_gpu()) names.push_back("sim:" + name);
  }
  return names;
}

}  // namespace warpkiln::test
