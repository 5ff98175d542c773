"""The values that a score_mod or mask_mod computes with. They pass for PyTorch's or NumPy's scalars."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, Protocol

from . import _core
from ._arrays import View, library_of, type_name

_DTYPE_NAMES = {code: name for name, code in _core.dtypes.items()}
_OPERAND_KEYWORDS = "condition", "input", "other", "exponent"  # In the order of PyTorch's signatures.


class NumpyIndexError(TypeError):
    """NumPy has asked for a traced value's contents, as it does of an index."""


class NoSuchMethodError(AttributeError, TypeError):
    pass


class Listener(Protocol):
    """What hears of all that one run of a user's function does. An operand is a value that it has made, or a number."""

    name: str
    q: Any

    def apply(self, name: str, *operands: Any) -> Any: ...
    def cast(self, operand: Any, dtype: int) -> Any: ...
    def lookup(self, array: Any, indices: list[Any]) -> Any: ...
    def dtype(self, value: Any) -> int: ...
    def present(self, value: Any) -> Any:
        """What the user's function is handed for a value."""

    def is_stand_in(self, thing: Any) -> bool:
        """Whether `present` gave it in the place of a `Traced`."""


class Trace:
    """The listener that builds a kernel's function. It keeps the arrays that were looked into alive."""

    def __init__(self, name: str, q: Any) -> None:
        self.name = name
        self.q = q
        self._arrays: dict[int, tuple[View, Any, Any]] = {}

    def apply(self, name: str, *operands: Any) -> _core.Value:
        return _core.operations[name](*operands)

    def cast(self, operand: Any, dtype: int) -> _core.Value:
        return _core.cast(operand, dtype)

    def lookup(self, array: Any, indices: list[Any]) -> _core.Value:
        return _core.lookup(self.view(array), indices)

    def dtype(self, value: _core.Value) -> int:
        return value.dtype

    def present(self, value: _core.Value) -> Any:
        return Traced(value)

    def is_stand_in(self, thing: Any) -> bool:
        return False

    def view(self, array: Any) -> View:
        known = self._arrays.get(id(array))
        if known is None:
            name = f"an array in {self.name}"
            view, owner = library_of(name, array).read_any(name, array)
            if not view[2] and view[4] < 0 and getattr(self.q, "is_cuda", False):
                # A fill waits for nothing, unlike a copy from the host, and a graph can capture it.
                dtype = getattr(sys.modules["torch"], _DTYPE_NAMES[view[1]])
                view, owner = library_of(name, self.q).read_any(name, self.q.new_full((), owner.item(), dtype=dtype))
            known = self._arrays[id(array)] = view, owner, array
        return known[0]


# torch.compile can follow this, unlike a ContextVar.
running = threading.local()


def current() -> Listener:
    listener: Listener | None = getattr(running, "listener", None)
    if listener is None:
        raise ValueError("traced values can be computed with only while a score_mod or mask_mod is running")
    return listener


def operand(value: Any) -> Any:
    """What the compiled half computes with: its own value, or a bool, an int or a float."""
    if type(value) is Traced:
        return value.value
    if isinstance(value, int | float):
        return value
    if "numpy" in sys.modules and isinstance(value, sys.modules["numpy"].generic):
        return operand(value.item())
    if not hasattr(value, "shape"):
        raise TypeError(f"{current().name} computes with numbers and booleans, but got a {type_name(value)}")
    if isinstance(value, Slice) or any(size != 1 for size in value.shape):
        raise TypeError(
            f"{current().name} computes with one number at a time, but got an array of shape {list(value.shape)}; "
            "give it an index for each axis, as in table[head, key]"
        )
    return current().lookup(value, [0] * len(value.shape))


def _operator(name: str, reflected: bool = False) -> Callable[[Traced, Any], Traced]:
    if reflected:
        return lambda self, other: Traced(current().apply(name, operand(other), self.value))
    return lambda self, other: Traced(current().apply(name, self.value, operand(other)))


def _unary_operator(name: str) -> Callable[[Traced], Traced]:
    return lambda self: Traced(current().apply(name, self.value))


def _function_named(name: str) -> Callable[..., Any]:
    from ._methods import function_named  # It is written in terms of this module.

    return function_named(name)


class Traced:
    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", True)
    __or__, __ror__ = _operator("bitwise_or"), _operator("bitwise_or", True)
    __xor__, __rxor__ = _operator("bitwise_xor"), _operator("bitwise_xor", True)
    __lshift__, __rlshift__ = _operator("left_shift"), _operator("left_shift", True)
    __rshift__, __rrshift__ = _operator("right_shift"), _operator("right_shift", True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __neg__, __invert__, __abs__ = _unary_operator("negative"), _unary_operator("invert"), _unary_operator("abs")
    __floor__, __ceil__ = _unary_operator("floor"), _unary_operator("ceil")

    def __round__(self, decimals: int | None = None) -> Any:
        return _function_named("round")(self, decimals)

    def __trunc__(self) -> Any:
        return _function_named("trunc")(self)

    def __pos__(self) -> Traced:
        return self

    def __divmod__(self, other: Any) -> tuple[Traced, Traced]:
        return self // other, self % other

    @property
    def is_float(self) -> bool:
        return current().dtype(self.value) == _core.dtypes["float32"]

    @property
    def dtype(self) -> Any:
        name = _DTYPE_NAMES[current().dtype(self.value)]
        return (
            getattr(sys.modules["torch"], name) if hasattr(current().q, "is_cuda") else sys.modules["numpy"].dtype(name)
        )

    @property
    def device(self) -> Any:
        """What a function makes for itself is best made on the host."""
        return sys.modules["torch"].device("cpu") if hasattr(current().q, "is_cuda") else "cpu"

    shape: tuple[int, ...] = ()
    ndim = 0

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "where":  # The method has its condition second.
            return lambda condition, other: _function_named(name)(condition, self, other)
        return functools.partial(_function_named(name), self)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if kwargs:
            args = (*args, *(kwargs.pop(name) for name in _OPERAND_KEYWORDS if name in kwargs))
        if function is sys.modules["torch"].Tensor.where:
            args = (args[1], args[0], *args[2:])
        return _function_named(str(function.__name__))(*args, **kwargs)  # torch.compile 2.13 needs the `str`.

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _function_named(function.__name__)(*args, **kwargs)

    def __array_ufunc__(self, function: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        return _function_named(function.__name__ if method == "__call__" else method)(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<traced {_DTYPE_NAMES[self.value.dtype]}>" if type(self.value) is _core.Value else "<traced>"

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"{current().name} cannot branch on a traced value, which stands for all scores at once. "
            "For `if`, write warpkiln.where(condition, a, b). "
            "For `and`, `or`, `not` and a < b < c, write &, | and ~ with brackets, as in (a < b) & (b < c). "
            "For `min` and `max`, write warpkiln.minimum and warpkiln.maximum"
        )

    def __float__(self) -> NoReturn:
        raise TypeError(
            f"{current().name} cannot turn a traced value into a Python number. For math.exp(x) and the like, write "
            'warpkiln.exp(x). For float(x) and int(x), write x.to("float32") and x.to("int64"). '
            "To look a value up, index a NumPy array or a tensor, not a list or a dict"
        )

    __int__ = __index__ = __hash__ = item = __float__

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NumpyIndexError(
            f"{current().name} gives NumPy a traced value where it needs a real one. "
            "To index an array, make it outside the function, or write warpkiln.lookup(array, index). "
            'For np.float32(x) and the like, write x.astype("float32")'
        )


class Slice:
    """An array that has indices for only some axes, such as table[head] on the way to table[head][key]."""

    def __init__(self, array: Any, indices: list[Any]) -> None:
        self._array = array
        self._indices = indices
        self.shape = tuple(size for size, index in zip(array.shape, indices, strict=True) if index is None)

    def __len__(self) -> int:
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        given = list(key) if isinstance(key, tuple) else [key]
        for place, index in enumerate(given):
            if index is Ellipsis:
                given[place : place + 1] = [slice(None)] * (len(self.shape) - len(given) + 1)
                break
        if len(given) > len(self.shape):
            raise ValueError(f"{current().name} gives {len(given)} indices to an array of shape {list(self.shape)}")
        indices = self._indices.copy()
        free = [axis for axis, index in enumerate(indices) if index is None]
        for axis, size, index in zip(free, self.shape, given, strict=False):
            if isinstance(index, slice) and index == slice(None):
                continue
            if index is None or isinstance(index, slice):
                raise TypeError(
                    f"{current().name} mixes the index {index} with traced ones; "
                    "reshape or slice the array first, as in table[:, 1:][head, key]"
                )
            indices[axis] = operand(index)
            if isinstance(indices[axis], int) and not -size <= indices[axis] < size:
                raise ValueError(f"{current().name} gives the index {index} to an axis of size {size}")
        return (
            Slice(self._array, indices)
            if None in indices
            else current().present(current().lookup(self._array, indices))
        )


def lookup(array: Any, *indices: Any) -> Any:
    """`array[indices]` in a score_mod or mask_mod, for a NumPy array that plain indexing cannot reach."""
    return subscript(array, indices)


def subscript(array: Any, key: Any) -> Any:
    """`key` is a traced value or a tuple."""
    listener: Listener | None = getattr(running, "listener", None)
    if listener is None:
        return array[key]
    if not hasattr(array, "shape"):
        raise TypeError(f"{listener.name} can look into an array, but not into a {type_name(array)}")
    rank = len(array.shape)
    if type(key) is Traced:
        if rank == 1:
            return Traced(listener.lookup(array, [key.value]))
    elif len(key) == rank == len(values := [index.value for index in key if type(index) is Traced]):
        return Traced(listener.lookup(array, values))
    return Slice(array, [None] * rank)[key]
