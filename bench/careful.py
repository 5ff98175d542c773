"""The cost of the worst inputs, which send every tile to the careful loop, on the cases of the `prefill` suite.

    python bench/careful.py --match 's4k'

The scores climb steadily toward the first key, which is visited last. So the fast loop overflows, and the careful one
rescales in every block. Each result is checked.
"""

import argparse
import statistics

import torch
from candidates import Inputs, Variant, candidate, make_inputs
from cases import Case, parse_for_gpu_suite
from checking import check_sample
from timing import race

CLIMB = 2.0  # Of the scaled scores, from each key to the one before.


def climbing(case: Case, inputs: Inputs) -> Inputs:
    q, k, v = (tensor.clone() for tensor in inputs)
    q[..., 0] = CLIMB * case.dim**0.5
    k[..., 0] = -torch.arange(case.seq_k, device=k.device)[:, None]
    return q, k, v


def cost(case: Case, rounds: int) -> float:
    variant = Variant(case)
    attend, usual = candidate("warpkiln", variant), make_inputs(case)
    worst = climbing(case, usual)
    for inputs in (usual, worst):
        check_sample(variant, inputs, attend(inputs))
    seconds = race({"usual": lambda: attend(usual), "worst": lambda: attend(worst)}, rounds, on_gpu=True)
    return seconds["worst"] / seconds["usual"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=7)
    arguments, cases = parse_for_gpu_suite(parser, "prefill")
    costs = []
    for case in cases:
        costs.append(cost(case, arguments.rounds))
        print(f"{case.name:26} takes {costs[-1]:.2f} times as long", flush=True)
    print(f"geometric mean {statistics.geometric_mean(costs):.2f}, worst {max(costs):.2f}")


if __name__ == "__main__":
    main()
