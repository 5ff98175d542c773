"""Races warpkiln.scaled_matmul against PyTorch's matmuls in bf16 and fp8, which on a GPU are cuBLAS.

    python bench/matmul.py --match 'square-*'
    python bench/matmul.py --device cpu --match '*-m1'

A ratio above 1 means that warpkiln is faster. The peers get the same weights, dequantized beforehand. With experts the
peer is the time to read the weights at --bandwidth. The exit status is 1 if a result is wrong.
"""

import argparse
import csv
import fnmatch
import functools
import itertools
import math
import os
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

import torch
from timing import Call, as_graph, race
from torch import Tensor

import warpkiln

COLD_BYTES = 200e6  # Four times an H100's L2 cache.


@dataclass(frozen=True)
class Case:
    name: str
    m: int
    n: int
    k: int
    experts: int = 0
    least_scale: int = 120
    greatest_scale: int = 125

    @property
    def group(self) -> str:
        if self.experts:
            return "experts"
        rows = "M <= 16" if self.m <= 16 else "M = 64, 128" if self.m <= 128 else "M >= 1024"
        return rows + (", wide scales" if self.greatest_scale - self.least_scale > 26 else "")


def read_cases() -> list[Case]:
    with Path(__file__).with_suffix(".csv").open(newline="") as file:
        rows = list(csv.reader(file))[1:]
    cases = []
    for name, m, n, k, options in rows:
        settings = {key: int(value) for key, value in (word.split("=") for word in options.split())}
        cases.append(Case(name, int(m), int(n), int(k), **settings))
    return cases


def dequantized(weights: Tensor, scales: Tensor) -> Tensor:
    """In bf16, where it is exact, and without warpkiln."""
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], dtype=torch.bfloat16, device=weights.device)
    codes = torch.stack([weights & 15, weights >> 4], -1).reshape(*scales.shape, 32)
    return (torch.cat([sizes, -sizes])[codes.int()] * torch.exp2(scales - 127.0).bfloat16()[..., None]).flatten(-2)


def check(x: Tensor, weights: Tensor, scales: Tensor, offsets: Tensor | None) -> None:
    """Every row, on some of the columns, against fp64."""
    y = warpkiln.scaled_matmul(x, weights, scales, group_offsets=offsets, out_dtype=torch.float32)
    columns = torch.linspace(0, y.shape[1] - 1, 256, device=x.device).long()
    w = dequantized(weights[..., columns, :], scales[..., columns, :]).double()
    if offsets is None:
        exact = x.double() @ w.T
    else:
        groups = itertools.pairwise(offsets.tolist())
        exact = torch.cat([x[begin:end].double() @ own.T for own, (begin, end) in zip(w, groups, strict=True)])
    error = float(torch.dist(y[:, columns].double(), exact) / exact.norm())
    if not error <= 1e-3:
        raise ArithmeticError(f"the relative error against fp64 is {error:.2e}")


def time_case(case: Case, device: str, rounds: int, bandwidth: float) -> dict[str, float]:
    on_gpu = device != "cpu"
    rows = (case.experts, case.n) if case.experts else (case.n,)
    x = torch.randn(case.m, case.k, device=device).to(torch.float8_e4m3fn)
    weights = torch.randint(256, (*rows, case.k // 2), dtype=torch.uint8, device=device)
    scales = torch.randint(case.least_scale, case.greatest_scale + 1, (*rows, case.k // 32), device=device).byte()
    offsets = torch.arange(case.experts + 1, device=device) * case.m // case.experts if case.experts else None
    check(x, weights, scales, offsets)

    def copies(*tensors: Tensor) -> list[list[Tensor]]:
        count = math.ceil(COLD_BYTES / sum(tensor.nbytes for tensor in tensors))
        return [[tensor.clone() for tensor in tensors] for _ in range(count)]

    ours = functools.partial(warpkiln.scaled_matmul, group_offsets=offsets)
    turns: dict[str, list[Call]] = {"warpkiln": [functools.partial(ours, x, *own) for own in copies(weights, scales)]}
    if not case.experts:
        w, wide_x, one = dequantized(weights, scales), x.bfloat16(), torch.ones((), device=device)
        turns["bf16"] = [functools.partial(torch.nn.functional.linear, wide_x, *own) for own in copies(w)]
        if on_gpu:
            in_fp8 = functools.partial(torch._scaled_mm, scale_a=one, scale_b=one, out_dtype=torch.bfloat16)
            narrow = w.clamp(-448, 448).to(torch.float8_e4m3fn)
            turns["fp8"] = [functools.partial(in_fp8, x, own.T) for (own,) in copies(narrow)]

    def in_order(calls: list[Call]) -> Call:
        return as_graph(calls) if on_gpu else lambda: [call() for call in calls]

    raced = race({name: in_order(calls) for name, calls in turns.items()}, rounds, on_gpu)
    seconds = {name: taken / len(turns[name]) for name, taken in raced.items()}
    if case.experts:
        seconds["reading"] = (weights.nbytes + scales.nbytes) / bandwidth
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--match", nargs="+", default=["*"], help="only names that match one of these glob patterns")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for both, on the CPU")
    parser.add_argument("--bandwidth", type=float, default=3.07e12, help="bytes a second; by default an H100's")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    cases = [case for case in read_cases() if any(fnmatch.fnmatch(case.name, part) for part in arguments.match)]
    if not cases:
        parser.error("no case matches")
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; try --device cpu")
    os.environ["WARPKILN_THREADS"] = str(arguments.threads)
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)

    ratios: dict[tuple[str, str], list[float]] = {}
    status = 0
    for case in cases:
        try:
            seconds = time_case(case, arguments.device, arguments.rounds, arguments.bandwidth)
        except ArithmeticError as error:
            print(f"{case.name:26} FAILED: {error}", flush=True)
            status = 1
            continue
        ours = seconds.pop("warpkiln")
        peers = "".join(f" | {peer} {taken * 1e6:9.1f} us x{taken / ours:.3f}" for peer, taken in seconds.items())
        print(f"{case.name:26} {ours * 1e6:9.1f} us{peers}", flush=True)
        for peer, taken in seconds.items():
            ratios.setdefault((case.group, peer), []).append(taken / ours)
    for (group, peer), each in ratios.items():
        print(f"{group} against {peer}: geometric mean {statistics.geometric_mean(each):.3f} over {len(each)} cases")
    return status


if __name__ == "__main__":
    sys.exit(main())
