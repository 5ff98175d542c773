"""Every warm call on a GPU comes through here, so each access to a tensor counts."""

from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch.autograd import forward_ad

from . import _core
from ._arrays import FLOATS, FP8_CODES, GradientError, View, dtype_error, type_name, wider_dtype

_CODES = {getattr(torch, name): code for name, code in _core.dtypes.items()}
_FLOAT_CODES = {getattr(torch, name): _core.dtypes[name] for name in FLOATS}


def _current_stream(gpu: int) -> int:
    return int(torch.cuda.current_stream(gpu).cuda_stream)


def gradient_error(name: str) -> GradientError:
    return GradientError(
        f"{name} requires a gradient, which this call cannot give: "
        "call this under torch.no_grad(), or detach the tensor"
    )


def refuse_tangent(name: str, tensor: Tensor) -> None:
    if forward_ad.unpack_dual(tensor).tangent is not None:
        raise ValueError(f"{name} has a tangent, but forward-mode differentiation is not supported")


def _require_cpu(name: str, tensor: Tensor) -> None:
    if not tensor.is_cpu:
        raise ValueError(f"{name} must be on the CPU or an NVIDIA or AMD GPU, but is on {tensor.device}")


class TorchLibrary:
    float32: Any = torch.float32
    uint8: Any = torch.uint8

    def __init__(self) -> None:
        # PyTorch's own compiler uses this one. The public way builds an object, and takes microseconds.
        self.stream = getattr(torch._C, "_cuda_getCurrentRawStream", _current_stream)

    def read(self, name: str, array: Any, codes: dict[Any, int] = _FLOAT_CODES) -> tuple[View, Any]:
        if not isinstance(array, Tensor):
            raise TypeError(f"{name} must be a PyTorch tensor like the first argument, but is a {type_name(array)}")
        if array.requires_grad and is_grad_enabled():
            raise gradient_error(name)
        if forward_ad._current_level >= 0:
            refuse_tangent(name, array)
        code = codes.get(array.dtype)
        if code is None:
            raise dtype_error(name, array.dtype)
        if not array.is_cuda:
            _require_cpu(name, array)
        if array.is_neg():
            array = array.resolve_neg()
        try:
            return (array.data_ptr(), code, array.shape, array.stride(), array.get_device()), array
        except RuntimeError as error:
            raise TypeError(f"{name} must be a plain strided tensor: {error}") from None

    def read_any(self, name: str, array: Any) -> tuple[View, Any]:
        if array.dtype not in _CODES or _CODES[array.dtype] in FP8_CODES:
            array = array.to(getattr(torch, wider_dtype(name, array.dtype)))
        return self.read(name, array, _CODES)

    def converted(self, array: Any, dtype: Any) -> Any:
        return array.to(dtype)

    def dtype(self, name: str, wanted: Any) -> Any:
        dtype = getattr(torch, wanted) if isinstance(wanted, str) and wanted in FLOATS else wanted
        if not isinstance(dtype, torch.dtype) or dtype not in _FLOAT_CODES:
            raise dtype_error(name, repr(wanted))
        return dtype

    def allocate(self, like: Any, shape: tuple[int, ...], dtype: Any) -> tuple[View, Any]:
        array = like.new_empty(*shape) if dtype is None else like.new_empty(*shape, dtype=dtype)
        return (array.data_ptr(), _CODES[array.dtype], shape, array.stride(), array.get_device()), array

    def write(self, name: str, array: Any) -> tuple[View, Any]:
        return self.read(name, array)

    def written(self, array: Any, owner: Any) -> None:
        if owner is not array:
            array.copy_(owner)
        # If autograd saved the old contents, it must notice that they are gone.
        torch.autograd.graph.increment_version(array)

    def finish(self, gpu: int) -> None:
        pass


def _on_amd(view: View, owner: Any) -> tuple[View, Any]:
    address, code, shape, strides, gpu = view
    return (address, code, shape, strides, gpu if gpu < 0 else gpu + _core.first_hip_gpu), owner


class RocmTorchLibrary(TorchLibrary):
    """PyTorch's build for ROCm calls AMD's GPUs "cuda"."""

    def __init__(self) -> None:
        super().__init__()
        stream = self.stream
        self.stream = lambda gpu: stream(gpu - _core.first_hip_gpu)

    def read(self, name: str, array: Any, codes: dict[Any, int] = _FLOAT_CODES) -> tuple[View, Any]:
        return _on_amd(*super().read(name, array, codes))

    def allocate(self, like: Any, shape: tuple[int, ...], dtype: Any) -> tuple[View, Any]:
        return _on_amd(*super().allocate(like, shape, dtype))


def torch_library() -> TorchLibrary:
    return TorchLibrary() if torch.version.hip is None else RocmTorchLibrary()
