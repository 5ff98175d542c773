from collections.abc import Callable

from . import _core, _options
from ._arrays import type_name


def warm_up(
    calls: Callable[[], object],
    *,
    gpu: str | None = None,
    multiprocessors: int | None = None,
    threads: int | None = None,
) -> int:
    """Compiles, in parallel, the kernels that `calls()` needs, and returns how many that is.

    `calls` runs once. The calls that it makes to warpkiln on this thread check their arguments but launch nothing, and
    their results are undefined. Their kernels are then loaded, and kept in the disk cache.

    Args:
        calls: A function of no arguments.
        gpu: The architecture of a GPU that this machine need not have, as "sm_90a", "sm_89" or "gfx942". Every call is
            then taken to be on that GPU, wherever its arrays are, and its kernels go only to the disk cache.
        multiprocessors: That GPU's, as `warpkiln devices` prints them there.
        threads: The most kernels to compile at once. By default, one for each processor.
    """
    if not callable(calls):
        raise TypeError(f"calls must be a function of no arguments, but is a {type_name(calls)}")
    if gpu is not None and not isinstance(gpu, str):
        raise TypeError(f'gpu must be an architecture such as "sm_90a", but is a {type_name(gpu)}')
    return _core.warm_up(calls, gpu or "", _count("multiprocessors", multiprocessors), _count("threads", threads))


def _count(name: str, value: int | None) -> int:
    if value is None:
        return 0
    if not 1 <= _options.integer(name, value) < 2**31:
        raise ValueError(f"{name} must be from 1 to 2^31 - 1, but is {value}")
    return int(value)
