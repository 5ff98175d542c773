#include "runtime/signature.h"

#include <algorithm>
#include <cstring>

#include "support/error.h"
#include "support/integers.h"

namespace warpkiln::runtime {
namespace {

template <typename Wanted>
void pack_as(const ir::Argument& number, void* place) {
  const auto* integer = std::get_if<std::int64_t>(&number);
  const auto value = integer != nullptr ? static_cast<Wanted>(*integer) : static_cast<Wanted>(std::get<double>(number));
  std::memcpy(place, &value, sizeof value);
}

void pack_number(const ir::Argument& number, DType type, void* place) {
  switch (type) {
    case DType::boolean: return pack_as<bool>(number, place);
    case DType::u8: return pack_as<std::uint8_t>(number, place);
    case DType::i32: return pack_as<std::int32_t>(number, place);
    case DType::i64: return pack_as<std::int64_t>(number, place);
    case DType::f32: return pack_as<float>(number, place);
    case DType::f64: return pack_as<double>(number, place);
    default: fail<InternalError>("a kernel cannot take a scalar of type {}", numeric::name(type));
  }
}

void pack_tensor(const ir::TensorArgument& tensor, int rank, std::int64_t* words) {
  std::memcpy(words, &tensor.data, sizeof tensor.data);
  for (int axis = 0; axis < rank; ++axis) {
    words[1 + axis] = tensor.sizes[axis];
    words[1 + rank + axis] = tensor.strides[axis];
  }
}

}  // namespace

Signature signature_of(const ir::Kernel& kernel) {
  Signature signature{.threads = kernel.attributes.count_or("threads", 1),
                      .shared_bytes = kernel.attributes.count_or("shared_bytes", 0),
                      .private_bytes = kernel.attributes.count_or("private_bytes", 0)};
  const ir::Values& arguments = kernel.body.arguments;
  ensure(length(arguments) <= Signature::max_parameters, "{} has too many arguments", kernel.name);
  for (const ir::Value argument : arguments) {
    const ir::Type& type = kernel.type(argument);
    ensure(length(type.shape) <= ir::max_rank, "an argument of {} has too many axes", kernel.name);
    signature.parameters[signature.parameter_count++] = {type.element, type.kind == ir::Kind::tensor,
                                                         static_cast<std::int16_t>(type.shape.size())};
  }
  ir::walk(kernel.body, [&](const ir::Op& op) {
    if (op.code == ir::Opcode::await_launches) signature.starts_early = 1;
  });
  for (const ir::Op& op : kernel.body.ops) {
    if (op.code != ir::Opcode::tensor_map) continue;
    const auto tensor = std::find(arguments.begin(), arguments.end(), op.operands.at(0));
    ensure(tensor != arguments.end(), "a tensor map of {} is not of an argument", kernel.name);
    require(signature.tensor_map_count < Signature::max_tensor_maps,
            "a kernel may move {} kinds of tile by TMA, each of one tensor and shape, but this one has more; load some "
            "without a ring",
            Signature::max_tensor_maps);
    const ir::Integers& box = op.attributes.integers("box");
    signature.tensor_maps[signature.tensor_map_count++] = {static_cast<int>(tensor - arguments.begin()),
                                                           static_cast<int>(box.at(0)), static_cast<int>(box.at(1)),
                                                           op.attributes.count_or("swizzle_bytes", 0)};
  }
  return signature;
}

PackedArguments::PackedArguments(const Signature& signature, std::span<const ir::Argument> arguments) {
  const int count = signature.parameter_count;
  ensure(length(arguments) == count, "the kernel takes {} arguments, but got {}", count, arguments.size());
  for (int i = 0; i < count; ++i) {
    const Signature::Parameter& parameter = signature.parameters[i];
    const auto* tensor = std::get_if<ir::TensorArgument>(&arguments[i]);
    ensure(parameter.is_tensor == (tensor != nullptr), "the kernel's argument {} must be a {}", i,
           parameter.is_tensor ? "tensor" : "number");
    if (tensor != nullptr) {
      pack_tensor(*tensor, parameter.rank, values_[i].data());
    } else {
      pack_number(arguments[i], parameter.element, values_[i].data());
    }
    pointers_[i] = values_[i].data();
  }
  for (int i = 0; i < signature.tensor_map_count; ++i) pointers_[count + i] = tensor_map(i);
}

}  // namespace warpkiln::runtime
