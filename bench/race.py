"""Races warpkiln.attention against PyTorch's kernels, after checking its results.

    python bench/race.py prefill --dtype f16 --peers cudnn --match 'd128-*' -o prefill.csv
    python bench/race.py prefill --dtype f16 --peers fa2 --device vulkan

The `cpu` suite runs on the CPU and the others on a GPU. A ratio above 1 means that warpkiln is faster. A peer or a case
that fails is reported and passed over. The exit status is 1 if warpkiln fails a case or gets one wrong.
"""

import argparse
import contextlib
import csv
import dataclasses
import fnmatch
import functools
import os
import statistics
import sys
import time
import warnings
from pathlib import Path

import torch
from candidates import (
    DTYPES,
    FP8_DTYPES,
    PEERS,
    Candidate,
    Inputs,
    Variant,
    candidate,
    cold_copies,
    dense_twin,
    inputs_for,
    make_inputs,
    split,
    usual_peers,
)
from cases import Case, read_cases
from checking import check_agreement, check_gradients, check_sample, dropout_pattern
from through_vulkan import blank_call, copying_candidate, resident_call
from timing import Call, as_graph, race, seconds_each
from torch import Tensor

import warpkiln

SHORT_CALL_SECONDS = 100e-6
CASE_FILES = [Path(__file__).with_name(name) for name in ("attention.csv", "ragged.csv", "between.csv")]


def why_skipped(case: Case, vulkan: str | None) -> str | None:
    if vulkan and (case.groups or case.suite == "backward" or not case.on_gpu):
        return "only a GPU's dense forward cases are raced through Vulkan"
    if case.dtype not in DTYPES or (case.suite == "backward" and case.dtype in FP8_DTYPES):
        return f"warpkiln does not do this in {case.dtype}"
    if case.suite == "serving":
        return "no peer takes these caches; run `warpkiln bench serving`"
    if case.causal and case.seq_q != case.seq_k:
        return "PyTorch aligns this mask differently"
    return None


def brief(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def compile_ahead(cases: list[Case], vulkan: str | None) -> None:
    """In parallel. A failure is reported when its case is run."""
    cases = cases + [dense for case in cases if case.groups for dense in (dense_twin(case), *case.groups)]

    def call_each() -> None:
        for case in cases:
            with contextlib.suppress(Exception):
                if vulkan:
                    blank_call(Variant(case), vulkan)
                else:
                    candidate("warpkiln", Variant(case))(make_inputs(case))

    began = time.perf_counter()
    with contextlib.suppress(Exception):
        warpkiln.warm_up(call_each)
    print(f"compiled {warpkiln.stats()['compiles']} kernels in {time.perf_counter() - began:.1f} s", flush=True)


def checked_candidates(
    variant: Variant, inputs: Inputs, peers: list[str], vulkan: str | None = None
) -> dict[str, Candidate]:
    """warpkiln, and the peers that can run the case. A peer's dropout has a pattern of its own, and goes unchecked."""
    candidates = {"warpkiln": copying_candidate(variant, vulkan) if vulkan else candidate("warpkiln", variant)}
    ours = candidates["warpkiln"](inputs)
    pattern = dropout_pattern(variant, candidates["warpkiln"], inputs) if variant.case.number("dropout") else None
    check_sample(variant, inputs, ours, pattern)
    for peer in peers:
        try:
            attend = candidate(peer, variant)
            theirs = attend(inputs_for(peer, variant.case, inputs))
            if pattern is None:
                check_sample(variant, inputs, theirs)
        except Exception as error:
            print(f"{variant.case.name}: {peer} is left out: {brief(error)}", flush=True)
            continue
        if pattern is None:
            check_agreement(variant.case, ours, theirs)
        candidates[peer] = attend
    return candidates


def time_dense(case: Case, peers: list[str], rounds: int, vulkan: str | None) -> dict[str, float]:
    variant, copies = Variant(case), cold_copies(case)
    candidates = checked_candidates(variant, copies[0], peers, vulkan)
    calls: dict[str, Call] = {}
    if vulkan:
        del candidates["warpkiln"]
        calls["warpkiln"] = resident_call(variant, copies, vulkan)
    turns = {
        name: [functools.partial(attend, inputs_for(name, case, inputs)) for inputs in copies]
        for name, attend in candidates.items()
    }
    ours = calls["warpkiln"] if vulkan else turns["warpkiln"][0]
    replayed = case.on_gpu and (len(copies) > 1 or seconds_each(ours, 2, True) < SHORT_CALL_SECONDS)
    calls |= {name: as_graph(turn) if replayed else turn[0] for name, turn in turns.items()}
    return {name: seconds / len(copies) for name, seconds in race(calls, rounds, case.on_gpu).items()}


def time_ragged(case: Case, rounds: int) -> dict[str, float]:
    """Against warpkiln itself: "grouped" is a dense batch for each length, and "dense" one batch of equal sequences."""
    inputs, twin = make_inputs(case), dense_twin(case)
    parts = list(zip(*(split(case, tensor) for tensor in inputs), strict=True))
    twin_inputs = make_inputs(twin)
    ours, dense = candidate("warpkiln", Variant(case)), candidate("warpkiln", Variant(twin))

    def grouped() -> list[Tensor]:
        return [dense(part) for part in parts]

    for group, part, out, other in zip(case.groups, parts, split(case, ours(inputs)), grouped(), strict=True):
        check_sample(Variant(group), part, out)
        check_agreement(case, out, other)
    check_sample(Variant(twin), twin_inputs, dense(twin_inputs))
    calls: dict[str, Call] = {"warpkiln": lambda: ours(inputs), "dense": lambda: dense(twin_inputs), "grouped": grouped}
    seconds = race(calls, rounds, case.on_gpu)
    seconds["dense"] *= case.flops / twin.flops
    return seconds


def time_backward(case: Case, peers: list[str], rounds: int) -> dict[str, float]:
    """The gradients of q, k and v through autograd, from a forward pass that is not timed."""
    inputs, variant = make_inputs(case), Variant(case)
    candidates = checked_candidates(variant, inputs, peers)
    d_out = torch.randn_like(candidates["warpkiln"](inputs))
    for tensor in inputs:
        tensor.requires_grad_()
    calls = {
        name: functools.partial(torch.autograd.grad, attend(inputs), inputs, d_out, retain_graph=True)
        for name, attend in candidates.items()
    }
    if not case.number("dropout"):
        for peer in calls.keys() - {"warpkiln"}:
            check_gradients(calls["warpkiln"](), calls[peer]())
    return race({**calls}, rounds, case.on_gpu)


def time_case(case: Case, peers: list[str] | None, rounds: int, vulkan: str | None) -> dict[str, float]:
    if case.groups:
        return time_ragged(case, rounds)
    peers = usual_peers(case) if peers is None or not case.on_gpu else peers
    return time_backward(case, peers, rounds) if case.suite == "backward" else time_dense(case, peers, rounds, vulkan)


def describe(case: Case, seconds: dict[str, float]) -> str:
    unit, work = ("TFLOP/s", case.flops / 1e12) if case.on_gpu else ("GFLOP/s", case.flops / 1e9)
    if case.suite == "decode":
        unit, work = "GB/s", case.cache_bytes / 1e9
    ours = seconds["warpkiln"]
    line = f"{case.name:26} {case.dtype:4} {ours * 1e6:9.1f} us {work / ours:6.1f} {unit}"
    for peer, theirs in seconds.items():
        if peer != "warpkiln":
            line += f" | {peer} {work / theirs:6.1f} x{theirs / ours:.3f}"
    return line


def summarize(results: dict[Case, dict[str, float]]) -> None:
    ratios: dict[tuple[str, str], dict[str, float]] = {}
    for case, seconds in results.items():
        theirs = {peer: taken for peer, taken in seconds.items() if peer != "warpkiln"}
        if theirs and case.suite in ("variants", "ragged"):
            theirs["the best"] = min(theirs.values())
        for peer, taken in theirs.items():
            ratios.setdefault((case.suite, peer), {})[case.name] = taken / seconds["warpkiln"]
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
    parser.add_argument("--peers", nargs="*", choices=PEERS, help="on a GPU, in place of each suite's own")
    parser.add_argument("--dtype", choices=list(DTYPES), help="in place of each case's own")
    parser.add_argument("--deterministic", action="store_true", help="for warpkiln's gradients, and not the peers'")
    parser.add_argument("--device", default="cuda", help="warpkiln's GPU: cuda, or the same one as vulkan or vulkan:N")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for both, on the CPU")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--cases", type=Path, nargs="+", default=CASE_FILES)
    parser.add_argument("-o", "--output", type=Path, help="a CSV file")
    arguments = parser.parse_args()

    if arguments.device.partition(":")[0] != "vulkan" and arguments.device != "cuda":
        parser.error(f"--device must be cuda, vulkan or vulkan:N, but is {arguments.device}")
    known = [case for path in arguments.cases for case in read_cases(path)]
    if unknown := set(arguments.suites) - {case.suite for case in known}:
        parser.error(f"there is no suite {', '.join(sorted(unknown))}")
    cases = [
        dataclasses.replace(case, dtype=arguments.dtype or case.dtype, deterministic=arguments.deterministic)
        for suite in dict.fromkeys(arguments.suites)
        for case in known
        if case.suite == suite and any(fnmatch.fnmatch(case.name, f"*{part}*") for part in arguments.match)
    ]
    if not cases:
        parser.error("no case matches")
    if any(case.on_gpu for case in cases) and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; only the cpu suite can run")
    return arguments, cases


def main() -> int:
    arguments, cases = parse_arguments()
    warnings.simplefilter("ignore", UserWarning)  # A backend that declines a case lists every other one's reasons.
    os.environ["WARPKILN_THREADS"] = str(arguments.threads)
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)
    if any(case.on_gpu for case in cases):
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}")
    else:
        print(f"{arguments.threads} threads, {torch.backends.cpu.get_cpu_capability()}, PyTorch {torch.__version__}")
    vulkan = None if arguments.device == "cuda" else arguments.device
    if vulkan:
        print(f"warpkiln through {vulkan}, with matrices up to {os.environ.get('WARPKILN_VULKAN_MATRICES', 'nv2')}")
    compile_ahead([case for case in cases if not why_skipped(case, vulkan)], vulkan)

    results: dict[Case, dict[str, float]] = {}
    failures = 0
    for case in cases:
        if reason := why_skipped(case, vulkan):
            print(f"{case.name:26} skipped: {reason}")
            continue
        try:
            results[case] = time_case(case, arguments.peers, arguments.rounds, vulkan)
        except Exception as error:
            print(f"{case.name:26} FAILED: {brief(error)}", flush=True)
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
