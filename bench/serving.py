"""Races other ways to decode against warpkiln's own dense cache, on the keys of each case of the `decode` suite.

    python bench/serving.py
    python bench/serving.py --match b64 --forms pages-of-16 one-long

Each figure is a speed, as a multiple of the dense cache's. `one-long` has pages of 16, and its last sequence takes half
of the keys of each other one. The exit status is 1 if a result is wrong.
"""

import argparse
import functools
import sys
from collections.abc import Callable

import torch
from candidates import Inputs, Variant, cold_copies
from cases import Case, parse_for_gpu_suite
from checking import WrongResultError, check_agreement, check_sample
from timing import as_graph, race
from torch import Tensor

import warpkiln

Step = Callable[[], Tensor]


def dense(inputs: Inputs, batch_invariant: bool = False) -> Step:
    return functools.partial(warpkiln.attention, *inputs, batch_invariant=batch_invariant)


def with_lengths(inputs: Inputs) -> Step:
    batch, length = inputs[1].shape[:2]
    lengths = torch.full((batch,), length, dtype=torch.int32, device=inputs[1].device)
    return functools.partial(warpkiln.attention, *inputs, kv_lengths=lengths)


def in_fp8(inputs: Inputs) -> Step:
    q, k, v = inputs
    return dense((q, k.to(torch.float8_e4m3fn), v.to(torch.float8_e4m3fn)))


def in_pages(inputs: Inputs, page_size: int, lengths: list[int] | None = None) -> Step:
    """The batch's keys, one after another, go to sequences of these lengths, in shuffled pages."""
    q, k, v = inputs
    lengths = lengths or [k.shape[1]] * len(k)
    pages = torch.randperm(sum(lengths) // page_size, device=k.device)
    rows = pages.int().split([length // page_size for length in lengths])
    return functools.partial(
        warpkiln.attention,
        q,
        *(cache.view(-1, page_size, *cache.shape[2:])[pages.argsort()] for cache in (k, v)),
        kv_lengths=torch.tensor(lengths, dtype=torch.int32, device=k.device),
        page_table=torch.nn.utils.rnn.pad_sequence(list(rows), batch_first=True),
    )


def uneven_lengths(inputs: Inputs) -> list[int]:
    batch, length = inputs[1].shape[:2]
    return [length // 2] * (batch - 1) + [length // 2 * (batch + 1)]


def uneven_result(inputs: Inputs) -> Tensor:
    (q, k, v), lengths = inputs, uneven_lengths(inputs)
    sequences = zip(q, k.flatten(0, 1).split(lengths), v.flatten(0, 1).split(lengths), strict=True)
    return torch.cat([warpkiln.attention(*(tensor[None] for tensor in own), splits=1) for own in sequences])


FORMS: dict[str, Callable[[Inputs], Step]] = {
    "dense": dense,
    "lengths": with_lengths,
    "pages-of-16": lambda inputs: in_pages(inputs, 16),
    "pages-of-1": lambda inputs: in_pages(inputs, 1),
    "one-long": lambda inputs: in_pages(inputs, 16, uneven_lengths(inputs)),
    "fp8": in_fp8,
    "invariant": lambda inputs: dense(inputs, batch_invariant=True),
}


def exact_in_fp8(inputs: Inputs) -> Inputs:
    """Every form then has the same keys, and so the same result."""
    for cache in inputs[1:]:
        cache.copy_(cache.to(torch.float8_e4m3fn))
    return inputs


def time_forms(case: Case, forms: list[str], rounds: int) -> dict[str, float]:
    copies = [exact_in_fp8(inputs) for inputs in cold_copies(case)]
    steps = {form: [FORMS[form](inputs) for inputs in copies] for form in ("dense", *forms)}
    warpkiln.warm_up(lambda: [turn[0]() for turn in steps.values()])
    expected = steps["dense"][0]()
    check_sample(Variant(case), copies[0], expected)
    for form in forms:
        check_agreement(case, steps[form][0](), uneven_result(copies[0]) if form == "one-long" else expected)
    seconds = race({form: as_graph(turn) for form, turn in steps.items()}, rounds, on_gpu=True)
    return {form: taken / len(copies) for form, taken in seconds.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    others = list(FORMS)[1:]
    parser.add_argument("--forms", nargs="+", choices=others, default=others)
    parser.add_argument("--rounds", type=int, default=5)
    arguments, cases = parse_for_gpu_suite(parser, "decode")

    torch.manual_seed(0)
    print(f"{torch.cuda.get_device_name():26} {'us':>7} {'TB/s':>5}", *(f"{form:>11}" for form in arguments.forms))
    for case in cases:
        try:
            seconds = time_forms(case, arguments.forms, arguments.rounds)
        except WrongResultError as error:
            print(f"{case.name:26} FAILED: {error}")
            return 1
        line = f"{case.name:26} {seconds['dense'] * 1e6:7.1f} {case.cache_bytes / seconds['dense'] / 1e12:5.2f}"
        print(line, *(f"{seconds['dense'] / seconds[form]:11.3f}" for form in arguments.forms), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
