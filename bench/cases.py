"""The rows of attention.csv."""

import csv
from dataclasses import dataclass
from pathlib import Path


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

    @property
    def causal(self) -> bool:
        return self.mask == "causal"

    @property
    def flops(self) -> int:
        """Only the pairs that are visible count."""
        pairs = self.seq_q * self.seq_k
        if self.causal:
            pairs = sum(max(0, self.seq_k - later) for later in range(self.seq_q))
        return 2 * self.batch * self.heads * pairs * (self.dim + self.dim_v)


def read_cases(path: Path) -> list[Case]:
    with path.open(newline="") as file:
        rows = list(csv.reader(file))[1:]
    cases = []
    for suite, name, *sizes, dtype, mask, options in rows:
        batch, seq_q, seq_k, heads, kv_heads, dim, dim_v = map(int, sizes)
        cases.append(Case(suite, name, batch, seq_q, seq_k, heads, kv_heads, dim, dim_v, dtype, mask, options))
    return cases
