"""Arrays that stay on a GPU between calls, for devices that no array library reaches. Their types are NumPy's."""

from typing import Any

from . import _core, _options
from ._arrays import FLOATS, FP8, Library, View, type_name


def _numpy() -> Library:
    from ._numpy_arrays import NumpyLibrary

    return NumpyLibrary()


class DeviceArray:
    """A dense array on a GPU. Calls that are given these copy nothing, and return one too. `to_device` makes them."""

    def __init__(self, shape: tuple[int, ...], dtype: Any, device: str) -> None:
        """The contents are undefined."""
        import numpy as np

        self.dtype: Any = np.dtype(dtype).newbyteorder("=")
        if self.dtype.name not in _core.dtypes:
            raise TypeError(f"dtype must be one of {', '.join(_core.dtypes)}, but is {self.dtype}")
        sizes = [_options.integer("each size of shape", size) for size in shape]
        self._memory = _core.DeviceTensor(_options.device_name(device), _core.dtypes[self.dtype.name], sizes)
        self._view: View = self._memory.view()

    @property
    def shape(self) -> tuple[int, ...]:
        return self._view[2]

    @property
    def device(self) -> str:
        return self._memory.device()

    def numpy(self) -> Any:
        """A copy on the host. It waits for the calls that write the array."""
        view, array = _numpy().allocate(self, self.shape, None)
        self._memory.copy_to(view)
        return array

    def copy_from(self, array: Any) -> None:
        """Takes the contents of a NumPy array of the same shape and type."""
        view, _owner = _read_host(array)
        self._memory.copy_from(view)

    def __repr__(self) -> str:
        return f"DeviceArray({self.shape}, {self.dtype.name}, {self.device!r})"


def to_device(array: Any, device: str) -> DeviceArray:
    """A copy of a NumPy array that stays on `device`, such as "vulkan"."""
    _, readable = _read_host(array)
    copy = DeviceArray(array.shape, array.dtype, device)
    copy.copy_from(readable)
    return copy


def _read_host(array: Any) -> tuple[View, Any]:
    import numpy as np

    if not isinstance(array, np.ndarray):
        raise TypeError(f"array must be a NumPy array, but is a {type_name(array)}")
    return (_numpy().read if array.dtype.name in FLOATS else _numpy().read_any)("array", array)


class DeviceLibrary:
    def __init__(self) -> None:
        self._host = _numpy()
        self.float32 = self._host.float32
        self.uint8 = self._host.uint8

    def read(self, name: str, array: Any) -> tuple[View, Any]:
        if not isinstance(array, DeviceArray):
            raise TypeError(f"{name} must be a DeviceArray like the first argument, but is a {type_name(array)}")
        return array._view, array

    write = read

    def read_any(self, name: str, array: Any) -> tuple[View, Any]:
        return self.read(name, self.converted(array, self.float32) if array.dtype.name in FP8 else array)

    def converted(self, array: Any, dtype: Any) -> Any:
        return to_device(array.numpy().astype(dtype), array.device)

    def dtype(self, name: str, wanted: Any) -> Any:
        return self._host.dtype(name, wanted)

    def allocate(self, like: Any, shape: tuple[int, ...], dtype: Any) -> tuple[View, Any]:
        array = DeviceArray(shape, like.dtype if dtype is None else dtype, like.device)
        return array._view, array

    def written(self, array: Any, owner: Any) -> None:
        pass

    def stream(self, gpu: int) -> int:
        return 0

    def finish(self, gpu: int) -> None:
        pass
