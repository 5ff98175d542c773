"""The checks of Python's own types. The rules on values are the C++ library's."""

import numbers
import sys
from typing import Any

from ._arrays import type_name


def is_second(name: str, value: object, first: str, second: str) -> bool:
    if not isinstance(value, str):
        raise TypeError(f'{name} must be "{first}" or "{second}", but is a {type_name(value)}')
    if value not in (first, second):
        raise ValueError(f'{name} must be "{first}" or "{second}", but is {value!r}')
    return value == second


def flag(name: str, value: Any) -> bool:
    if type_name(value) in ("numpy.bool", "numpy.bool_") or (isinstance(value, numbers.Integral) and value in (0, 1)):
        return bool(value)
    raise TypeError(f"{name} must be True or False, but is {value!r}")


def real(name: str, value: Any) -> float:
    if type(value) is not float and not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, but is a {type_name(value)}")
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{name} must be finite, but is too large for a float") from None


def integer(name: str, value: Any) -> int:
    """Positions too large for 64 bits mean the same as the largest that fit."""
    if type(value) is not int and not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, but is a {type_name(value)}")
    return max(-(2**62), min(int(value), 2**62))


def device_name(value: object) -> str:
    if isinstance(value, str):
        return value
    if type_name(value) == "torch.device":
        # PyTorch's build for ROCm calls AMD's GPUs "cuda".
        return str(value) if sys.modules["torch"].version.hip is None else str(value).replace("cuda", "hip")
    raise TypeError(f'device must be a name such as "cpu" or "cuda:0", but is a {type_name(value)}')
