"""Fused attention and an mxfp4 matmul for NumPy, PyTorch, JAX and CuPy, compiled for the device at the first call."""

import importlib
from typing import TYPE_CHECKING

from . import _core
from ._attention import attention, workspace_bytes
from ._backward import attention_backward, backward_workspace_bytes
from ._device_arrays import DeviceArray, to_device
from ._functions import (
    abs,
    ceil,
    clamp,
    cos,
    exp,
    exp2,
    floor,
    log,
    log2,
    maximum,
    minimum,
    sigmoid,
    sin,
    sqrt,
    tanh,
    where,
)
from ._matmul import dequantize_mxfp4, quantize_mxfp4, scaled_matmul
from ._serving import append_to_cache, merge_attention, rotate
from ._traced import lookup
from ._warm_up import warm_up

__all__ = [
    "DeviceArray",
    "abs",
    "append_to_cache",
    "attention",
    "attention_backward",
    "backward_workspace_bytes",
    "ceil",
    "clamp",
    "cos",
    "dequantize_mxfp4",
    "devices",
    "exp",
    "exp2",
    "floor",
    "log",
    "log2",
    "lookup",
    "maximum",
    "merge_attention",
    "minimum",
    "quantize_mxfp4",
    "rotate",
    "scaled_matmul",
    "sigmoid",
    "sin",
    "sqrt",
    "stats",
    "tanh",
    "to_device",
    "warm_up",
    "where",
    "workspace_bytes",
]
__version__: str = _core.version


def devices() -> list[str]:
    """The names that `device` takes on this machine."""
    return _core.devices()


def stats() -> dict[str, int]:
    """Counts for this process. "compiles" is the kernels compiled, without those read from the disk cache."""
    return {"compiles": _core.compiles()}


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """The modules that need PyTorch are imported when they are first named."""
        if name in ("distributed", "flash_attn", "torch"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
