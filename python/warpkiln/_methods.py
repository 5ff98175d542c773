"""What PyTorch's and NumPy's functions and methods do to traced values, by their names."""

import functools
import math
from collections.abc import Callable
from typing import Any

from . import _core
from ._functions import apply, clamp, where
from ._traced import NoSuchMethodError, Traced, current, operand, subscript

Function = Callable[..., Any]


def _traced(value: Any) -> Traced:
    return value if type(value) is Traced else apply("where", True, value, value)


def _cast(x: Any, *targets: Any, dtype: Any = None, **placement: Any) -> Traced:
    """A device among the targets means nothing here."""
    for target in (*targets, dtype):
        kind = target.dtype if hasattr(target, "shape") and not isinstance(target, type) else target
        name = getattr(kind, "__name__", str(kind)).removeprefix("torch.")
        name = {"float": "float32", "int": "int64", "bool_": "bool"}.get(name, name)
        if name in _core.dtypes:
            return Traced(current().cast(operand(x), _core.dtypes[name]))
        if name in ("int8", "int16"):
            half = 2 ** (int(name[3:]) - 1)
            return _traced((_cast(x, "int64") + half) % (2 * half) - half)
        if target is not None and not name.startswith(("cpu", "cuda")):
            raise TypeError(f"a traced value can be cast to {', '.join(_core.dtypes)}, but not to {name}")
    return _traced(x)


def _filled(like: Traced, fill_value: Any, dtype: Any = None, **placement: Any) -> Traced:
    return _cast(fill_value, like if dtype is None else dtype)


def _truncate(x: Traced) -> Any:
    return where(x < 0, apply("ceil", x), apply("floor", x))


def _divide(a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode == "trunc":
        return (a - _fmod(a, b)) // b
    return apply({None: "divide", "floor": "floor_divide"}[rounding_mode], a, b)


def _fmod(a: Any, b: Any) -> Any:
    rest = apply("abs", a) % apply("abs", b)
    return where(apply("less", a, 0), -rest, rest)


def _log1p(x: Traced) -> Any:
    return where(abs(x) < 0.03, x * (1 - x * (1 / 2 - x * (1 / 3 - x / 4))), apply("log", 1 + x))


def _expm1(x: Traced) -> Any:
    return where(abs(x) < 0.03, x * (1 + x * (1 / 2 + x * (1 / 6 + x / 24))), apply("exp", x) - 1)


def _erf(x: Traced) -> Any:
    """Formula 7.1.26 of Abramowitz and Stegun, which is within 1.5e-7."""
    t = 1 / (1 + 0.3275911 * abs(x))
    tail = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    return _sign(x) * (1 - tail * apply("exp", -x * x))


def _sign(x: Traced) -> Any:
    return _cast((x > 0) - (x < 0), x)


def _gelu(x: Traced, approximate: str = "none") -> Any:
    if approximate == "tanh":
        return x * apply("sigmoid", math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))
    return x * (1 + _erf(x / math.sqrt(2))) / 2


def _same(x: Traced, *args: Any, **kwargs: Any) -> Traced:
    return x


def _refuse_detach(x: Traced) -> None:
    raise TypeError("a score_mod cannot stop a traced value's gradient; detach an array before it is indexed")


def _round(x: Traced, decimals: int | None = None) -> Any:
    if not decimals:
        return apply("round", x)
    return _cast(apply("round", x * 10.0**decimals) / 10.0**decimals, x)


def _primitive(name: str, *values: Any, **options: Any) -> Traced:
    count = _core.operand_counts[name]
    if len(values) != count or options:
        given = ", ".join([str(len(values)), *(f"{option}=" for option in options)])
        raise TypeError(
            f"in a score_mod or mask_mod, {name} takes {count} operand(s) and no options, but got {given}; "
            'use the value that it returns, and for another type write x.to("float32")'
        )
    return apply(name, *values)


def _in_place(function: Function, target: Any, *args: Any, **kwargs: Any) -> Any:
    """A real tensor cannot hold a traced value, so there only the result shows the change, which serves for `+=`."""
    result = function(target, *args, **kwargs)
    if type(target) is not Traced:
        return result
    target.value = result.value
    return target


_FUNCTIONS: dict[str, Function] = {
    **{name: functools.partial(_primitive, name) for name in _core.operations},
    "getitem": subscript,
    "round": _round,
    "add": lambda a, b, alpha=1: apply("add", a, b if alpha == 1 else alpha * b),
    "subtract": lambda a, b, alpha=1: apply("subtract", a, b if alpha == 1 else alpha * b),
    "divide": _divide,
    "fmod": _fmod,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / apply("sqrt", x),
    "log10": lambda x: apply("log", x) / math.log(10),
    "log1p": _log1p,
    "expm1": _expm1,
    "erf": _erf,
    "sign": _sign,
    "trunc": _truncate,
    "clamp": clamp,
    "clip": lambda x, a_min=None, a_max=None, **bounds: clamp(clamp(x, a_min, a_max), **bounds),
    "clamp_min": lambda x, min: clamp(x, min),
    "clamp_max": lambda x, max: clamp(x, None, max),
    "masked_fill": lambda x, mask, value: where(mask, value, x),
    "logical_xor": lambda a, b: _cast(a, "bool") ^ _cast(b, "bool"),
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == math.inf,
    "isfinite": lambda x: abs(x) < math.inf,
    "relu": lambda x, inplace=False: clamp(x, 0),
    "leaky_relu": lambda x, negative_slope=0.01, inplace=False: where(x < 0, x * negative_slope, x),
    "silu": lambda x, inplace=False: x * apply("sigmoid", x),
    "softplus": lambda x, beta=1, threshold=20: clamp(x, 0) + _log1p(apply("exp", -abs(x * beta))) / beta,
    "log_sigmoid": lambda x: clamp(x, None, 0) - _log1p(apply("exp", -abs(x))),
    "gelu": _gelu,
    "to": _cast,
    "full_like": _filled,
    "zeros_like": lambda like, **options: _filled(like, 0, **options),
    "ones_like": lambda like, **options: _filled(like, 1, **options),
    "new_tensor": _filled,
    "new_full": lambda like, size, fill_value, **options: _filled(like, fill_value, **options),
    "new_zeros": lambda like, size=(), **options: _filled(like, 0, **options),
    "new_ones": lambda like, size=(), **options: _filled(like, 1, **options),
    "detach": _refuse_detach,
    "clone": lambda x, **placement: Traced(x.value),
    **dict.fromkeys(("contiguous", "positive", "squeeze"), _same),
}

_CASTS = {
    "float": "float32",
    "double": "float64",
    "half": "float16",
    "bfloat16": "bfloat16",
    "int": "int32",
    "long": "int64",
    "bool": "bool",
}
_FUNCTIONS |= {name: functools.partial(_cast, dtype=dtype) for name, dtype in _CASTS.items()}

_SYNONYMS = {
    "abs": "absolute fabs",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "clone": "copy",
    "divide": "div true_divide truediv",
    "equal": "eq",
    "floor_divide": "floordiv",
    "greater": "gt",
    "greater_equal": "ge",
    "invert": "bitwise_not",
    "left_shift": "lshift bitwise_left_shift",
    "less": "lt",
    "less_equal": "le",
    "maximum": "max",
    "minimum": "min",
    "multiply": "mul",
    "negative": "neg",
    "not_equal": "ne",
    "power": "pow",
    "remainder": "mod",
    "right_shift": "rshift bitwise_right_shift",
    "round": "rint around",
    "sigmoid": "expit",
    "subtract": "sub",
    "to": "astype type type_as",
}
_FUNCTIONS |= {synonym: _FUNCTIONS[name] for name, synonyms in _SYNONYMS.items() for synonym in synonyms.split()}


def function_named(name: str) -> Function:
    """Also by the names of a tensor's operators, and of its methods that work in place."""
    bare = name.strip("_").removeprefix("special_")
    if bare in _FUNCTIONS:
        return functools.partial(_in_place, _FUNCTIONS[bare]) if name == f"{bare}_" else _FUNCTIONS[bare]
    if name.startswith("__i") and bare[1:] in _FUNCTIONS:
        return _FUNCTIONS[bare[1:]]
    if name.startswith("__r") and bare[1:] in _FUNCTIONS:
        return lambda a, b: _FUNCTIONS[bare[1:]](b, a)
    raise NoSuchMethodError(
        f"a score_mod or mask_mod cannot trace {name}; write it with operators and warpkiln.where, exp, log and the "
        "like, or work a table out beforehand and index that"
    )
