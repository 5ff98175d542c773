import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import FLOATS, FP8, FP8_CODES, View, dtype_error, type_name, wider_dtype


@functools.cache  # A dtype takes microseconds to give its name.
def _code(dtype: np.dtype[Any]) -> int:
    """-1 for a type that kernels do not read."""
    return _core.dtypes.get(dtype.name, -1)


_FLOAT_CODES = {_core.dtypes[name] for name in FLOATS}


def _view(array: NDArray[Any]) -> View:
    strides = tuple(stride // array.itemsize for stride in array.strides)
    return array.ctypes.data, _code(array.dtype), array.shape, strides, -1


def _readable(array: NDArray[Any]) -> tuple[View, Any]:
    if not array.dtype.isnative:
        array = array.byteswap().view(array.dtype.newbyteorder("="))
    if any(stride % array.itemsize for stride in array.strides):
        array = array.copy()
    return _view(array), array


class NumpyLibrary:
    float32: Any = np.dtype(np.float32)
    uint8: Any = np.dtype(np.uint8)

    def read(self, name: str, array: Any) -> tuple[View, Any]:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"{name} must be a NumPy array like the first argument, but is a {type_name(array)}")
        if _code(array.dtype) not in _FLOAT_CODES:
            raise dtype_error(name, array.dtype)
        return _readable(array)

    def read_any(self, name: str, array: Any) -> tuple[View, Any]:
        if _code(array.dtype) < 0 or _code(array.dtype) in FP8_CODES:
            array = array.astype(wider_dtype(name, array.dtype.name))
        return _readable(array if array.flags.aligned else array.copy())

    def converted(self, array: Any, dtype: Any) -> Any:
        return array.astype(dtype)

    def dtype(self, name: str, wanted: Any) -> Any:
        if isinstance(wanted, str) and wanted in ("bfloat16", *FP8):
            try:
                import ml_dtypes
            except ImportError:
                raise TypeError(f"{name} is {wanted}, which NumPy has only with the ml_dtypes package") from None
            wanted = getattr(ml_dtypes, wanted)
        try:
            dtype = np.dtype(wanted)
        except (TypeError, ValueError):
            raise dtype_error(name, repr(wanted)) from None
        if dtype.name not in FLOATS:
            raise dtype_error(name, dtype)
        return dtype if dtype.isnative else dtype.newbyteorder("=")

    def allocate(self, like: Any, shape: tuple[int, ...], dtype: Any) -> tuple[View, Any]:
        array = np.empty(shape, like.dtype if dtype is None else dtype)
        return _view(array), array

    def write(self, name: str, array: Any) -> tuple[View, Any]:
        found = self.read(name, array)
        if not array.flags.writeable:
            raise ValueError(f"{name} must be writable, but is read-only")
        return found

    def written(self, array: Any, owner: Any) -> None:
        if owner is not array:
            array[...] = owner if array.dtype.isnative else owner.byteswap().view(array.dtype)

    def stream(self, gpu: int) -> int:
        return 0

    def finish(self, gpu: int) -> None:
        pass
