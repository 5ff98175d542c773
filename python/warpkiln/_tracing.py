"""Runs a user's function on traced values. That happens at every call, so whatever it captures is always current."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from . import _core
from ._arrays import type_name
from ._traced import Listener, NumpyIndexError, Trace, Traced, operand, running

Result = TypeVar("Result")
_KINDS: dict[str, tuple[Callable[..., object], tuple[str, ...]]] = {
    "score_mod": (_core.ScoreMod, ("score", "batch", "head", "query", "key")),
    "mask_mod": (_core.MaskMod, ("batch", "head", "query", "key")),
}


def trace(name: str, function: Any, q: Any) -> tuple[object, Trace]:
    """The traced function, and the owner of the arrays that it looks into."""

    def attempt(function: Callable[..., Any]) -> tuple[object, Trace]:
        listener = Trace(name, q)
        return _KINDS[name][0](lambda *inputs: run(function, inputs, listener)), listener

    return attempt_on(name, function, attempt)


def input_count(name: str) -> int:
    return len(_KINDS[name][1])


def run(function: Callable[..., Any], inputs: Iterable[Any], listener: Listener) -> Any:
    """The operand that the function returns."""
    outer = getattr(running, "listener", None)
    running.listener = listener
    try:
        result = function(*map(listener.present, inputs))
        if result is None:
            raise TypeError(f"{listener.name} must return a value, but returns None")
        return operand(result)
    finally:
        running.listener = outer


def attempt_on(name: str, function: Any, attempt: Callable[[Any], Result]) -> Result:
    """`attempt(function)`, again with a copy if the function indexes NumPy arrays, and with errors that advise."""
    if not callable(function):
        advice = "; pass its .mask_mod" if hasattr(function, "mask_mod") else ""
        raise TypeError(f"{_signature_rule(name)}, but is a {type_name(function)}{advice}")
    try:
        return attempt(function)
    except NumpyIndexError:
        from ._numpy_captures import with_traceable_arrays

        function = with_traceable_arrays(function)
    except TypeError:
        _check_signature(name, function)
        raise
    except RuntimeError as error:
        # torch.tensor and torch.as_tensor do not ask their argument what to do.
        if f"dtype of {Traced.__name__}" not in str(error):
            raise
        raise TypeError(
            f"{name} cannot make a tensor of a traced value; use it as it is, or write x.to(dtype)"
        ) from None
    return attempt(function)


def _signature_rule(name: str) -> str:
    return f"{name} must be a function of ({', '.join(_KINDS[name][1])})"


def _check_signature(name: str, function: Callable[..., Any]) -> None:
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return
    try:
        signature.bind(*_KINDS[name][1])
    except TypeError:
        raise TypeError(f"{_signature_rule(name)}, but takes {signature}") from None
