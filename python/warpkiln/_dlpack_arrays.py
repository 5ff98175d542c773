"""JAX's and CuPy's arrays, whose memory is reached through DLPack. Their types are NumPy's."""

import abc
import sys
from typing import Any

from . import _core
from ._arrays import FLOATS, FP8, View, dtype_error, type_name, wider_dtype
from ._numpy_arrays import NumpyLibrary


class _DlpackLibrary(NumpyLibrary, abc.ABC):
    _name: str
    _array_type: Any

    @abc.abstractmethod
    def _capsule(self, name: str, array: Any) -> object: ...

    @abc.abstractmethod
    def _empty(self, like: Any, shape: tuple[int, ...], dtype: Any) -> Any: ...

    def _viewed(self, name: str, array: Any) -> tuple[View, Any]:
        return _core.dlpack_view(name, self._capsule(name, array), _core.dtypes[array.dtype.name]), array

    def read(self, name: str, array: Any) -> tuple[View, Any]:
        if not isinstance(array, self._array_type):
            raise TypeError(f"{name} must be a {self._name} array like the first argument, but is a {type_name(array)}")
        if array.dtype.name not in FLOATS:
            raise dtype_error(name, array.dtype)
        return self._viewed(name, array)

    def read_any(self, name: str, array: Any) -> tuple[View, Any]:
        if array.dtype.name not in _core.dtypes or array.dtype.name in FP8:
            array = array.astype(wider_dtype(name, array.dtype.name))
        return self._viewed(name, array)

    def allocate(self, like: Any, shape: tuple[int, ...], dtype: Any) -> tuple[View, Any]:
        return self._viewed("the result", self._empty(like, shape, like.dtype if dtype is None else dtype))


class JaxLibrary(_DlpackLibrary):
    """JAX does not say which stream it computes on. So a call waits for its inputs, and then for its own work."""

    _name = "JAX"

    def __init__(self) -> None:
        self._jax = sys.modules["jax"]
        self._array_type = self._jax.Array

    def _capsule(self, name: str, array: Any) -> object:
        if isinstance(array, self._jax.core.Tracer):
            raise TypeError(
                f"{name} must be a concrete array, but jit, grad or vmap is tracing it; "
                "call warpkiln outside them, and take gradients with warpkiln.attention_backward"
            )
        if len(array.devices()) != 1:
            raise ValueError(f"{name} must be on one device, but is spread over {len(array.devices())}")
        return array.block_until_ready().__dlpack__()

    def _empty(self, like: Any, shape: tuple[int, ...], dtype: Any) -> Any:
        # Nothing else has seen this array yet, so filling it in breaks no promise that it is immutable.
        (device,) = like.devices()
        return self._jax.numpy.empty(shape, dtype, device=device)

    def write(self, name: str, array: Any) -> tuple[View, Any]:
        raise TypeError(f"{name} must be writable, but JAX's arrays are immutable")

    def finish(self, gpu: int) -> None:
        if gpu >= 0:
            _core.wait_for_default_stream(gpu)


class CupyLibrary(_DlpackLibrary):
    _name = "CuPy"

    def __init__(self) -> None:
        self._cupy = sys.modules["cupy"]
        self._array_type = self._cupy.ndarray

    def _capsule(self, name: str, array: Any) -> object:
        return array.__dlpack__(stream=-1)  # The work goes on CuPy's own stream, so nothing need wait.

    def _empty(self, like: Any, shape: tuple[int, ...], dtype: Any) -> Any:
        with like.device:
            return self._cupy.empty(shape, dtype)

    def write(self, name: str, array: Any) -> tuple[View, Any]:
        return self.read(name, array)

    def stream(self, gpu: int) -> int:
        return int(self._cupy.cuda.get_current_stream(gpu % _core.first_hip_gpu).ptr)
