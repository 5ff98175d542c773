"""Checks of a result that cost far less than computing it in fp64. Tensors are [batch, length, heads, dim]."""

import math

import torch
from candidates import FP8_DTYPES, Candidate, Inputs, Variant
from cases import Case
from torch import Tensor

SAMPLED_ROWS = 96


class WrongResultError(Exception):
    pass


def _sampled_rows(case: Case, q: Tensor) -> Tensor:
    return torch.linspace(0, case.seq_q - 1, min(case.seq_q, SAMPLED_ROWS)).long().to(q.device)


def _unfused(variant: Variant, head: int, inputs: Inputs, rows: Tensor, kept: Tensor | None) -> Tensor:
    case, (q, k, v) = variant.case, inputs
    scores = (q * case.dim**-0.5) @ k.mT
    position = 0, head, rows[:, None], torch.arange(case.seq_k, device=q.device)
    if variant.score_mod:
        scores = variant.score_mod(scores, *position).to(q.dtype)
    if variant.visible:
        scores = scores.masked_fill(~variant.visible(*position), -math.inf)
    weights = scores.softmax(-1)
    return (weights if kept is None else weights * kept / (1 - case.number("dropout"))) @ v


def dropout_pattern(variant: Variant, attend: Candidate, inputs: Inputs) -> Tensor:
    """Which weights are kept, as [first or last head, sampled row, key]. Equal scores and one-hot values show them."""
    case, (q, k, v) = variant.case, inputs
    rows, keys = _sampled_rows(case, q), torch.arange(case.seq_k, device=q.device)
    zeros, parts = torch.zeros_like(q), []
    for start in range(0, case.seq_k, case.dim_v):
        one_hot = keys[:, None] == start + torch.arange(case.dim_v, device=q.device)
        out = attend((zeros, k, one_hot[:, None].to(v.dtype).expand_as(v).contiguous()))
        parts.append(torch.stack([out[end, rows, end] != 0 for end in (0, -1)]))
    kept = torch.cat(parts, -1)[..., : case.seq_k]
    seen = 2 * (int(variant.visible(0, 0, rows[:, None], keys).sum()) if variant.visible else len(rows) * len(keys))
    share, wanted = int(kept.sum()) / seen, 1 - case.number("dropout")
    if abs(share - wanted) > 3 / math.sqrt(seen):
        raise WrongResultError(f"dropout keeps {share:.4f} of the weights, not {wanted:.4f}")
    return kept


def check_sample(variant: Variant, whole: Inputs, out: Tensor, pattern: Tensor | None = None) -> None:
    """Holds rows of the first and the last head to the documented bound against fp64."""
    case, (q, k, v) = variant.case, whole
    rows = _sampled_rows(case, q)
    for end in (0, -1):
        head, kept = end % case.heads, None if pattern is None else pattern[end]
        inputs = q[end, :, end].to(q.dtype if q.itemsize > 1 else torch.bfloat16)[rows], k[end, :, end], v[end, :, end]
        exact = _unfused(variant, head, (inputs[0].double(), inputs[1].double(), inputs[2].double()), rows, kept)
        difference = out[end, rows, end].double() - exact
        if q.dtype == torch.float32 or case.dtype in FP8_DTYPES:
            error, bound = float(difference.norm() / exact.norm()), 1e-5 if q.dtype == torch.float32 else 0.03
        else:
            last_place = torch.finfo(q.dtype).eps * 2 ** math.floor(math.log2(exact.abs().max()))
            plain_error = float((_unfused(variant, head, inputs, rows, kept).double() - exact).abs().max())
            error, bound = float(difference.abs().max()), 2 * plain_error + last_place
        if not error <= bound:
            raise WrongResultError(f"an error of {error:.3g} against fp64, over the bound of {bound:.3g}")


def check_agreement(case: Case, out: Tensor, other: Tensor) -> None:
    """Compares every row with a peer's, loosely: this finds the tile that a sample misses."""
    difference = torch.linalg.vector_norm(out - other, dim=-1, dtype=torch.float32)
    relative = difference / torch.linalg.vector_norm(other, dim=-1, dtype=torch.float32)
    wrong = ~(relative <= (0.1 if case.dtype in FP8_DTYPES else max(1e-4, 4 * torch.finfo(out.dtype).eps)))
    if wrong.any():
        first = wrong.nonzero()[0].tolist()
        raise WrongResultError(f"{int(wrong.sum())} rows differ from the peer's, first at [batch, query, head] {first}")


def check_gradients(ours: tuple[Tensor, ...], theirs: tuple[Tensor, ...]) -> None:
    """Compares each head with a peer's, loosely. Single rows may be nearly 0, and so have no relative error."""
    for name, own, other in zip("qkv", ours, theirs, strict=True):
        difference = torch.linalg.vector_norm(own - other, dim=(1, 3), dtype=torch.float32)
        relative = (difference / torch.linalg.vector_norm(other, dim=(1, 3), dtype=torch.float32)).max()
        if not relative <= max(1e-4, 4 * torch.finfo(own.dtype).eps):
            raise WrongResultError(f"a head of d{name} differs from the peer's by {relative:.3g} of its size")
