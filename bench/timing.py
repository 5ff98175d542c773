"""Timing that is fair to every candidate: a GPU's clock falls as it heats, so they take short turns with rests."""

import dataclasses
import statistics
import time
from collections.abc import Callable, Sequence

import torch

Call = Callable[[], object]

BURST_SECONDS = 0.010
REST_SECONDS = 0.030


@dataclasses.dataclass
class Queued:
    """A call whose work CUDA's events cannot see. The host's clock times it, and `wait` returns when it is done."""

    call: Call
    wait: Call

    def __call__(self) -> object:
        return self.call()


def _on_the_hosts_clock(call: Call, times: int, wait: Call) -> float:
    wait()
    began = time.perf_counter()
    for _ in range(times):
        call()
    wait()
    return (time.perf_counter() - began) / times


def seconds_each(call: Call, times: int, on_gpu: bool) -> float:
    if isinstance(call, Queued):
        return _on_the_hosts_clock(call, times, call.wait)
    if not on_gpu:
        return _on_the_hosts_clock(call, times, lambda: None)
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    for _ in range(times):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / times


def as_graph(calls: Sequence[Call]) -> Call:
    """Replays the calls in order, with none of the host's time between them."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        calls[0]()  # A library may set up each new stream, which a capture would forbid.
    with torch.cuda.graph(graph, stream=stream):
        for call in calls:
            call()
    replay: Call = graph.replay
    return replay


def race(calls: dict[str, Call], rounds: int, on_gpu: bool) -> dict[str, float]:
    """The median seconds of each call, over interleaved bursts."""
    times = {name: max(2, int(BURST_SECONDS / seconds_each(call, 2, on_gpu))) for name, call in calls.items()}
    seen: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(REST_SECONDS)
            call()
            seen[name].append(seconds_each(call, times[name], on_gpu))
    return {name: statistics.median(seconds) for name, seconds in seen.items()}
