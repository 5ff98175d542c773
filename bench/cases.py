"""The rows of attention.csv, ragged.csv and between.csv.

In `options`, window=W is W keys with the query's own, prefix=P shows the first P keys to all, document=L cuts the
sequence into documents of L tokens, and lengths=900x2+50x3 makes a ragged batch of five sequences.
"""

import argparse
import csv
from dataclasses import dataclass, replace
from pathlib import Path

import torch


@dataclass(frozen=True)
class Case:
    suite: str
    name: str
    batch: int
    seq_q: int
    seq_k: int
    heads: int
    kv_heads: int
    dim: int
    dim_v: int
    dtype: str
    mask: str
    options: str
    deterministic: bool = False

    @property
    def causal(self) -> bool:
        return self.mask == "causal"

    @property
    def on_gpu(self) -> bool:
        return self.suite != "cpu"

    @property
    def settings(self) -> dict[str, str]:
        return dict(word.split("=") for word in self.options.split())

    def count(self, option: str) -> int:
        return int(self.settings.get(option, 0))

    def number(self, option: str) -> float:
        return float(self.settings.get(option, 0))

    @property
    def groups(self) -> list["Case"]:
        """Of a ragged batch: its runs of sequences of one length, each as a dense batch."""
        runs = [run.split("x") for run in self.settings.get("lengths", "").split("+") if run]
        return [
            replace(self, batch=int(count), seq_q=int(length), seq_k=int(length), options="") for length, count in runs
        ]

    @property
    def flops(self) -> int:
        """Only the pairs that are visible count. The backward pass counts 2.5 times the forward."""
        if groups := self.groups:
            return sum(group.flops for group in groups)
        return (
            (5 if self.suite == "backward" else 2) * self.batch * self.heads * self._pairs() * (self.dim + self.dim_v)
        )

    @property
    def cache_bytes(self) -> int:
        """Of all the keys and values, which set the speed where queries are few."""
        element_bytes = {"f32": 4, "f16": 2, "bf16": 2}.get(self.dtype, 1)
        return self.batch * self.seq_k * self.kv_heads * (self.dim + self.dim_v) * element_bytes

    def _pairs(self) -> int:
        if not self.causal:
            return self.seq_q * self.seq_k
        window, sinks, prefix, document = map(self.count, ("window", "sink_tokens", "prefix", "document"))
        pairs = 0
        for end in range(max(self.seq_k - self.seq_q, 0) + 1, self.seq_k + 1):
            if document:
                pairs += (end - 1) % document + 1
            else:
                pairs += min(end, window + sinks) if window else max(end, min(prefix, self.seq_k))
        return pairs


def read_cases(path: Path) -> list[Case]:
    with path.open(newline="") as file:
        rows = list(csv.reader(file))[1:]
    cases = []
    for suite, name, *sizes, dtype, mask, options in rows:
        batch, seq_q, seq_k, heads, kv_heads, dim, dim_v = map(int, sizes)
        cases.append(Case(suite, name, batch, seq_q, seq_k, heads, kv_heads, dim, dim_v, dtype, mask, options))
    return cases


def parse_for_gpu_suite(parser: argparse.ArgumentParser, suite: str) -> tuple[argparse.Namespace, list[Case]]:
    """Adds --match, and gives the arguments with the cases that it picks. Exits unless there are some, and a GPU."""
    parser.add_argument("--match", default="", help="only names that contain this")
    arguments = parser.parse_args()
    known = read_cases(Path(__file__).with_name("attention.csv"))
    cases = [case for case in known if case.suite == suite and arguments.match in case.name]
    if not cases:
        parser.error("no case matches")
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    return arguments, cases
