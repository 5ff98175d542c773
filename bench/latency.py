"""Measures the host's time in warpkiln.attention: first calls with the disk cache cold and warm, and warm calls.

Each first call is the first in a process of its own, after PyTorch has started the driver.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

BATCHES = 200
CALLS_IN_BATCH = 50  # Few enough that the GPU's queue never fills and makes the host wait.


def measure(device: str, dim: int) -> dict[str, float]:
    import torch

    import warpkiln

    on_gpu = device != "cpu"
    q, k, v = (torch.randn(1, 128 if on_gpu else 1, 1, dim, dtype=torch.bfloat16, device=device) for _ in range(3))
    out = torch.empty_like(q)

    def seconds_each(call: Callable[[], object], times: int) -> float:
        if on_gpu:
            torch.cuda.synchronize()
        began = time.perf_counter()
        for _ in range(times):
            call()
        return (time.perf_counter() - began) / times

    def warm(call: Callable[[], object]) -> float:
        return statistics.median(seconds_each(call, CALLS_IN_BATCH) for _ in range(BATCHES))

    return {
        "first": seconds_each(lambda: warpkiln.attention(q, k, v), 1),
        "compiles": warpkiln.stats()["compiles"],
        "second variant": seconds_each(lambda: warpkiln.attention(q, k, v, causal=True), 1),
        "warm": warm(lambda: warpkiln.attention(q, k, v, causal=True)),
        "warm with out": warm(lambda: warpkiln.attention(q, k, v, causal=True, out=out)),
        "torch.add": warm(lambda: torch.add(q, k)),
    }


def measure_in_new_process(cache: str) -> dict[str, float]:
    environment = os.environ | {"WARPKILN_CACHE_DIR": cache}
    command = [sys.executable, __file__, *sys.argv[1:], "--child"]
    figures: dict[str, float] = json.loads(subprocess.check_output(command, env=environment))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--dim", type=int, default=128)
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        print(json.dumps(measure(arguments.device, arguments.dim)))
        return

    with tempfile.TemporaryDirectory() as cache:
        cold, warm = measure_in_new_process(cache), measure_in_new_process(cache)
    if cold["compiles"] == 0 or warm["compiles"] != 0:
        sys.exit("the disk cache is not in use, so the figures would be mislabelled")
    for title, figures in (("new variant", cold), ("disk cache warm", warm)):
        first, second = figures["first"] * 1e3, figures["second variant"] * 1e3
        print(f"first call, {title:16} {first:8.1f} ms   (the process's next variant: {second:.1f} ms)")
    print(
        f"warm call                    {warm['warm'] * 1e6:8.1f} us   (with out=: {warm['warm with out'] * 1e6:.1f} us)"
    )
    print(f"torch.add, for scale         {warm['torch.add'] * 1e6:8.1f} us")


if __name__ == "__main__":
    main()
