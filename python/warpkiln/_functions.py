"""Functions for a score_mod or mask_mod. Given no traced value they are PyTorch's or NumPy's, so that one definition
also runs on whole arrays."""

import importlib
import sys
from typing import Any

from ._traced import Traced, current, operand, running


def apply(name: str, *values: Any) -> Traced:
    return Traced(current().apply(name, *map(operand, values)))


def _anywhere(name: str, *values: Any) -> Any:
    if Traced in map(type, values):
        return apply(name, *values)
    listener = getattr(running, "listener", None)
    if listener is not None and any(map(listener.is_stand_in, values)):
        return listener.present(listener.apply(name, *map(operand, values)))
    torch = sys.modules.get("torch")
    if torch is not None and (tensors := [value for value in values if isinstance(value, torch.Tensor)]):
        return getattr(torch, name)(*(torch.as_tensor(value, device=tensors[0].device) for value in values))
    return getattr(importlib.import_module("numpy"), name)(*values)[()]


def where(condition: Any, if_true: Any, if_false: Any, /) -> Any:
    """What `if_true if condition else if_false` would be. Both sides are worked out, and neither can fault."""
    return _anywhere("where", condition, if_true, if_false)


def minimum(a: Any, b: Any, /) -> Any:
    return _anywhere("minimum", a, b)


def maximum(a: Any, b: Any, /) -> Any:
    return _anywhere("maximum", a, b)


def clamp(x: Any, /, min: Any = None, max: Any = None) -> Any:
    x = x if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


def abs(x: Any, /) -> Any:
    return _anywhere("abs", x)


def floor(x: Any, /) -> Any:
    return _anywhere("floor", x)


def ceil(x: Any, /) -> Any:
    return _anywhere("ceil", x)


def exp(x: Any, /) -> Any:
    return _anywhere("exp", x)


def exp2(x: Any, /) -> Any:
    return _anywhere("exp2", x)


def log(x: Any, /) -> Any:
    return _anywhere("log", x)


def log2(x: Any, /) -> Any:
    return _anywhere("log2", x)


def sqrt(x: Any, /) -> Any:
    return _anywhere("sqrt", x)


def tanh(x: Any, /) -> Any:
    return _anywhere("tanh", x)


def sin(x: Any, /) -> Any:
    return _anywhere("sin", x)


def cos(x: Any, /) -> Any:
    return _anywhere("cos", x)


def sigmoid(x: Any, /) -> Any:
    return 1 / (1 + exp(-x))
