"""Checks of a result that cost far less than computing it in fp64. Tensors are [batch, length, heads, dim]."""

import math

import torch
from cases import Case
from torch import Tensor

SAMPLED_ROWS = 96


class WrongResultError(Exception):
    pass


def _unfused(case: Case, q: Tensor, k: Tensor, v: Tensor, rows: Tensor) -> Tensor:
    scores = (q * case.dim**-0.5) @ k.mT
    if case.causal:
        hidden = torch.arange(case.seq_k, device=q.device) > rows[:, None] + (case.seq_k - case.seq_q)
        scores = scores.masked_fill(hidden, -math.inf)
    return scores.softmax(-1) @ v


def check_sample(case: Case, q: Tensor, k: Tensor, v: Tensor, out: Tensor) -> None:
    """Holds rows of the first and the last head to the documented bound against fp64."""
    rows = torch.linspace(0, case.seq_q - 1, min(case.seq_q, SAMPLED_ROWS)).long().to(q.device)
    for end in (0, -1):
        inputs = q[end, rows, end], k[end, :, end], v[end, :, end]
        exact = _unfused(case, inputs[0].double(), inputs[1].double(), inputs[2].double(), rows)
        difference = out[end, rows, end].double() - exact
        if q.dtype == torch.float32:
            error, bound = float(difference.norm() / exact.norm()), 1e-5
        else:
            last_place = torch.finfo(q.dtype).eps * 2 ** math.floor(math.log2(exact.abs().max()))
            plain_error = float((_unfused(case, *inputs, rows).double() - exact).abs().max())
            error, bound = float(difference.abs().max()), 2 * plain_error + last_place
        if not error <= bound:
            raise WrongResultError(f"an error of {error:.3g} against fp64, over the bound of {bound:.3g}")


def check_agreement(out: Tensor, other: Tensor) -> None:
    """Compares every row with a peer's, loosely: this finds the tile that a sample misses."""
    difference = torch.linalg.vector_norm(out - other, dim=-1, dtype=torch.float32)
    relative = difference / torch.linalg.vector_norm(other, dim=-1, dtype=torch.float32)
    wrong = ~(relative <= max(1e-4, 4 * torch.finfo(out.dtype).eps))
    if wrong.any():
        first = wrong.nonzero()[0].tolist()
        raise WrongResultError(f"{int(wrong.sum())} rows differ from the peer's, first at [batch, query, head] {first}")
