"""What a call needs from an array library. A library is imported only once one of its arrays has been seen."""

import sys
from typing import Any, Protocol

from . import _core

# The address, the code of the dtype, the shape, the strides in elements, and the GPU or -1.
View = tuple[int, int, tuple[int, ...], tuple[int, ...], int]

FP8 = ("float8_e4m3fn", "float8_e5m2")
FLOATS = ("float32", "float16", "bfloat16", *FP8)
FP8_CODES = frozenset(_core.dtypes[name] for name in FP8)


class GradientError(ValueError):
    """A tensor wants a gradient, which a kernel that is handed its memory would lose."""


class Library(Protocol):
    float32: Any
    uint8: Any

    def read(self, name: str, array: Any) -> tuple[View, Any]:
        """A view of an input, and the array that owns its memory: a copy, if a kernel could not read the original."""

    def read_any(self, name: str, array: Any) -> tuple[View, Any]:
        """As `read`, for any real or boolean type. fp8, or one that kernels lack, is copied into a wider."""

    def converted(self, array: Any, dtype: Any) -> Any: ...

    def dtype(self, name: str, wanted: Any) -> Any:
        """The library's dtype for a dtype or its name."""

    def allocate(self, like: Any, shape: tuple[int, ...], dtype: Any) -> tuple[View, Any]:
        """A new array on the device of `like`. A dtype of None is that of `like`."""

    def write(self, name: str, array: Any) -> tuple[View, Any]:
        """As `read`, for the caller's output."""

    def written(self, array: Any, owner: Any) -> None:
        """Follows a call that wrote to the view that `write` gave."""

    def stream(self, gpu: int) -> int:
        """The handle of the stream that the library's own operations would use."""

    def finish(self, gpu: int) -> None:
        """Follows each call's work on that stream, and waits for it if the library's own operations would not."""


_by_type: dict[type, Library] = {}


def library_of(name: str, array: object) -> Library:
    library = _by_type.get(type(array))
    if library is None:
        library = _by_type[type(array)] = _find_library(name, array)
    return library


def _find_library(name: str, array: object) -> Library:
    if "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor):
        from ._torch_arrays import torch_library

        return torch_library()
    if "numpy" in sys.modules and isinstance(array, sys.modules["numpy"].ndarray):
        from ._numpy_arrays import NumpyLibrary

        return NumpyLibrary()
    if "jax" in sys.modules and isinstance(array, sys.modules["jax"].Array):
        from ._dlpack_arrays import JaxLibrary

        return JaxLibrary()
    if "cupy" in sys.modules and isinstance(array, sys.modules["cupy"].ndarray):
        from ._dlpack_arrays import CupyLibrary

        return CupyLibrary()
    from ._device_arrays import DeviceArray, DeviceLibrary

    if isinstance(array, DeviceArray):
        return DeviceLibrary()
    raise TypeError(f"{name} must be an array of NumPy, PyTorch, JAX or CuPy, but is a {type_name(array)}")


def type_name(value: object) -> str:
    kind = type(value)
    return kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"


def wider_dtype(name: str, dtype: object) -> str:
    """The name of a type that kernels read, for one that they do not."""
    kind = str(dtype).removeprefix("torch.")
    if kind.startswith("float"):
        return "float32"
    if kind.startswith(("int", "uint")):
        return "int64" if kind.endswith(("32", "64")) else "int32"
    raise TypeError(f"{name} must hold real numbers or booleans, but is {dtype}")


def dtype_error(name: str, dtype: object) -> TypeError:
    return TypeError(f"{name} must be {', '.join(FLOATS[:-1])} or {FLOATS[-1]}, but is {dtype}")
