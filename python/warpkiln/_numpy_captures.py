"""NumPy does not let an index say what `array[index]` means. So a function that indexes a NumPy array with a traced
value is copied, and the copy captures views that do. The original and all that it captures are left as they are."""

import contextlib
import enum
import functools
import numbers
import operator
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ._traced import Traced, subscript

# Their globals and objects hold no arrays of the user's.
_LIBRARIES = {"builtins", "math", "ml_dtypes", "numpy", "operator", "torch", "warpkiln"}


class _TraceableArray(np.ndarray[Any, Any]):
    def __getitem__(self, key: Any) -> Any:
        traced = type(key) is Traced or (type(key) is tuple and Traced in map(type, key))
        return subscript(self, key) if traced else super().__getitem__(key)


class _Proxy:
    """Stands for an object of the user's, which may be large, and converts only the parts that are asked for."""

    def __init__(self, target: Any, copier: "_Copier") -> None:
        self._proxy_target = target
        self._proxy_copier = copier

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._proxy_target)

    def __getattr__(self, name: str) -> Any:
        return self._proxy_copier.copy(getattr(self._proxy_target, name))

    def __getitem__(self, key: Any) -> Any:
        return self._proxy_copier.copy(self.__getattr__("__getitem__")(key))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__getattr__("__call__")(*args, **kwargs)

    def __iter__(self) -> Iterator[Any]:
        return map(self._proxy_copier.copy, self._proxy_target)


def _forward(name: str, function: Callable[..., Any]) -> None:
    """Python looks for a special method in the type, so `__getattr__` never hears of it."""

    def method(*operands: Any) -> Any:
        return function(*(each._proxy_target if type(each) is _Proxy else each for each in operands))

    setattr(_Proxy, f"__{name}__", method)


def _forward_special_methods() -> None:
    for function in bool, int, float, str, repr, format, hash, len, abs:
        _forward(function.__name__, function)
    for name in "index", "contains", "neg", "invert", "eq", "ne", "lt", "le", "gt", "ge":
        _forward(name, getattr(operator, name))
    for name in "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor":
        binary = getattr(operator, f"__{name}__")
        _forward(name, binary)
        _forward(f"r{name}", lambda right, left, binary=binary: binary(left, right))


_forward_special_methods()


def _global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _is_users(module: str | None) -> bool:
    return (module or "").partition(".")[0] not in _LIBRARIES


class _Copier:
    def __init__(self) -> None:
        # By id, with the original, which keeps the id from being used again.
        self._copies: dict[int, tuple[Any, Any]] = {}

    def copy(self, value: Any) -> Any:
        if value is None or type(value) in (int, float, str):
            return value
        if id(value) not in self._copies:
            self._copies[id(value)] = value, value  # For a container that holds itself.
            self._copies[id(value)] = self._convert(value), value
        return self._copies[id(value)][0]

    def _convert(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, np.ndarray):
            return value.view(_TraceableArray)
        if kind is FunctionType:
            return self._copy_function(value)
        if kind is MethodType:
            return MethodType(self.copy(value.__func__), self.copy(value.__self__))
        if kind is functools.partial:
            return functools.partial(self.copy(value.func), *self.copy(value.args), **self.copy(value.keywords))
        if kind is dict:
            return {key: self.copy(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return getattr(kind, "_make", list if isinstance(value, list) else tuple)(map(self.copy, value))
        if isinstance(value, type | numbers.Number | enum.Enum):
            return value
        return _Proxy(value, self) if _is_users(value.__name__ if kind is ModuleType else kind.__module__) else value

    def _copy_function(self, function: FunctionType) -> FunctionType:
        cells = function.__closure__ or ()
        new_cells = tuple(CellType() for _ in cells)
        names = function.__globals__.copy()
        copy = FunctionType(function.__code__, names, function.__name__, None, new_cells)
        self._copies[id(function)] = copy, function  # It may call itself.
        for cell, new_cell in zip(cells, new_cells, strict=True):
            with contextlib.suppress(ValueError):  # The cell is empty.
                new_cell.cell_contents = self.copy(cell.cell_contents)
        if _is_users(names.get("__name__")):
            for name in names.keys() & _global_names(function.__code__):
                names[name] = self.copy(names[name])
        copy.__defaults__ = self.copy(function.__defaults__)
        copy.__kwdefaults__ = self.copy(function.__kwdefaults__)
        return copy


def with_traceable_arrays(function: Any) -> Any:
    return _Copier().copy(function)
