"""Races warpkiln.attention against PyTorch's kernels, after checking its results.

    python bench/race.py prefill --dtype f16 --peers cudnn --match 'd128-*' -o prefill.csv

The `cpu` suite runs on the CPU and the others on a GPU. A ratio above 1 means that warpkiln is faster. The exit status
is 1 if warpkiln fails a case or gets one wrong.
"""

import argparse
import contextlib
import csv
import dataclasses
import fnmatch
import functools
import math
import os
import statistics
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from cases import Case, read_cases
from checking import WrongResultError, check_agreement, check_sample
from timing import Call, as_graph, race, seconds_each
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import warpkiln

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
GPU_PEERS = {"cudnn": SDPBackend.CUDNN_ATTENTION, "fa2": SDPBackend.FLASH_ATTENTION}
SHORT_CALL_SECONDS = 100e-6

Inputs = tuple[Tensor, Tensor, Tensor]


def on_gpu(case: Case) -> bool:
    return case.suite != "cpu"


def why_skipped(case: Case) -> str | None:
    if case.suite == "backward" or case.options or case.dtype not in DTYPES:
        return "not built yet"
    if case.causal and case.seq_q != case.seq_k:
        return "PyTorch aligns this mask differently"
    return None


def make_inputs(case: Case) -> Inputs:
    def normal(length: int, heads: int, dim: int) -> Tensor:
        device = "cuda" if on_gpu(case) else "cpu"
        return torch.randn(case.batch, length, heads, dim, dtype=DTYPES[case.dtype], device=device)

    return (
        normal(case.seq_q, case.heads, case.dim),
        normal(case.seq_k, case.kv_heads, case.dim),
        normal(case.seq_k, case.kv_heads, case.dim_v),
    )


def attend(candidate: str, case: Case, inputs: Inputs) -> Tensor:
    if candidate == "warpkiln":
        return warpkiln.attention(*inputs, causal=case.causal)
    q, k, v = (tensor.transpose(1, 2) for tensor in inputs)
    with sdpa_kernel(GPU_PEERS[candidate]) if on_gpu(case) else contextlib.nullcontext():
        out = scaled_dot_product_attention(q, k, v, is_causal=case.causal, enable_gqa=case.heads != case.kv_heads)
    return out.transpose(1, 2)


def compile_ahead(cases: list[Case]) -> None:
    """One head of each case needs the same kernel as the whole. A failure is reported when its case is run."""

    def call_once(case: Case) -> None:
        with contextlib.suppress(RuntimeError, TypeError, ValueError):
            attend("warpkiln", case, make_inputs(case))

    began = time.perf_counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(call_once, {dataclasses.replace(case, batch=1, heads=1, kv_heads=1) for case in cases}))
    print(f"compiled {warpkiln.stats()['compiles']} kernels in {time.perf_counter() - began:.1f} s", flush=True)


def checked_candidates(case: Case, inputs: Inputs, peers: list[str]) -> list[str]:
    """warpkiln, and the peers that can run the case."""
    ours = attend("warpkiln", case, inputs)
    check_sample(case, *inputs, ours)
    candidates = ["warpkiln"]
    for peer in peers:
        try:
            theirs = attend(peer, case, inputs)
            check_sample(case, *inputs, theirs)
        except (RuntimeError, WrongResultError) as error:
            print(f"{case.name}: {peer} is left out: {str(error).splitlines()[0]}")
            continue
        check_agreement(ours, theirs)
        candidates.append(peer)
    return candidates


def time_case(case: Case, peers: list[str], rounds: int) -> dict[str, float]:
    copies = [make_inputs(case)]
    candidates = checked_candidates(case, copies[0], peers)
    if on_gpu(case):
        cache_bytes = torch.cuda.get_device_properties("cuda").L2_cache_size
        input_bytes = sum(tensor.nbytes for tensor in copies[0])
        if input_bytes < 2 * cache_bytes:
            copies += [make_inputs(case) for _ in range(min(1000, math.ceil(4 * cache_bytes / input_bytes)) - 1)]
    turns = {name: [functools.partial(attend, name, case, inputs) for inputs in copies] for name in candidates}
    replayed = on_gpu(case) and (len(copies) > 1 or seconds_each(turns["warpkiln"][0], 2, True) < SHORT_CALL_SECONDS)
    calls: dict[str, Call] = {name: as_graph(turn) if replayed else turn[0] for name, turn in turns.items()}
    return {name: seconds / len(copies) for name, seconds in race(calls, rounds, on_gpu(case)).items()}


def describe(case: Case, seconds: dict[str, float]) -> str:
    unit, flops = ("TFLOP/s", case.flops / 1e12) if on_gpu(case) else ("GFLOP/s", case.flops / 1e9)
    ours = seconds["warpkiln"]
    line = f"{case.name:26} {case.dtype:4} {ours * 1e6:9.1f} us {flops / ours:6.1f} {unit}"
    for peer, theirs in seconds.items():
        if peer != "warpkiln":
            line += f" | {peer} {flops / theirs:6.1f} x{theirs / ours:.3f}"
    return line


def summarize(results: dict[Case, dict[str, float]]) -> None:
    ratios: dict[tuple[str, str], dict[str, float]] = {}
    for case, seconds in results.items():
        for peer in seconds.keys() - {"warpkiln"}:
            ratios.setdefault((case.suite, peer), {})[case.name] = seconds[peer] / seconds["warpkiln"]
    for (suite, peer), by_name in sorted(ratios.items()):
        worst = min(by_name, key=by_name.__getitem__)
        print(
            f"{suite} against {peer}: geometric mean {statistics.geometric_mean(by_name.values()):.3f} "
            f"over {len(by_name)} cases, worst {by_name[worst]:.3f} ({worst})"
        )


def write_csv(path: Path, results: dict[Case, dict[str, float]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["suite", "name", "dtype", "candidate", "microseconds", "tflops", "ratio"])
        for case, seconds in results.items():
            for name, time_taken in seconds.items():
                figures = time_taken * 1e6, case.flops / time_taken / 1e12, time_taken / seconds["warpkiln"]
                writer.writerow([case.suite, case.name, case.dtype, name, *(f"{figure:.5g}" for figure in figures)])


def parse_arguments() -> tuple[argparse.Namespace, list[Case]]:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="+")
    parser.add_argument("--match", nargs="+", default=[""], help="only names that contain one of these glob patterns")
    parser.add_argument("--peers", nargs="*", default=list(GPU_PEERS), choices=list(GPU_PEERS), help="on a GPU")
    parser.add_argument("--dtype", choices=list(DTYPES), help="in place of each case's own")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for both, on the CPU")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--cases", type=Path, default=Path(__file__).with_name("attention.csv"))
    parser.add_argument("-o", "--output", type=Path, help="a CSV file")
    arguments = parser.parse_args()

    known = read_cases(arguments.cases)
    if unknown := set(arguments.suites) - {case.suite for case in known}:
        parser.error(f"{arguments.cases} has no suite {', '.join(sorted(unknown))}")
    cases = [
        dataclasses.replace(case, dtype=arguments.dtype or case.dtype)
        for case in known
        if case.suite in arguments.suites and any(fnmatch.fnmatch(case.name, f"*{part}*") for part in arguments.match)
    ]
    if not cases:
        parser.error("no case matches")
    if any(map(on_gpu, cases)) and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; only the cpu suite can run")
    return arguments, cases


def main() -> int:
    arguments, cases = parse_arguments()
    warnings.simplefilter("ignore", UserWarning)  # A backend that declines a case lists every other one's reasons.
    os.environ["WARPKILN_THREADS"] = str(arguments.threads)
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)
    if any(map(on_gpu, cases)):
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}")
    else:
        print(f"{arguments.threads} threads, {torch.backends.cpu.get_cpu_capability()}, PyTorch {torch.__version__}")
    compile_ahead([case for case in cases if not why_skipped(case)])

    results: dict[Case, dict[str, float]] = {}
    failures = 0
    for case in cases:
        if reason := why_skipped(case):
            print(f"{case.name:26} skipped: {reason}")
            continue
        try:
            results[case] = time_case(case, arguments.peers if on_gpu(case) else ["torch"], arguments.rounds)
        except (RuntimeError, TypeError, ValueError, WrongResultError) as error:
            print(f"{case.name:26} FAILED: {error}", flush=True)
            failures += 1
            continue
        print(describe(case, results[case]), flush=True)
        if arguments.output:
            write_csv(arguments.output, results)
    summarize(results)
    if failures:
        print(f"{failures} cases FAILED, and are in no mean")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
