"""Fused attention for NumPy and PyTorch arrays, compiled for the device at the first call."""

from . import _core
from ._attention import attention

__all__ = ["attention", "devices", "stats"]
__version__: str = _core.version


def devices() -> list[str]:
    """The names that `device` takes on this machine."""
    return _core.devices()


def stats() -> dict[str, int]:
    """Counts for this process. "compiles" is the kernels compiled, without those read from the disk cache."""
    return {"compiles": _core.compiles()}
