"""Attention over a sequence that is spread across the processes of a `torch.distributed` group.

The sequence is cut into twice as many chunks as there are ranks, and each rank holds one from each end:

    chunk  0 1 2 3 4 5 6 7
    rank   0 1 2 3 3 2 1 0

so that under a causal mask all have the same work. Queries stay. Keys and values go round the ring, each hop while the
ones at hand are in use, and in the backward pass their gradients follow one step behind.
"""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import torch
import torch.distributed as dist
from torch import Tensor

from . import _options
from ._arrays import type_name
from ._attention import attention
from ._backward import attention_backward
from ._serving import merge_attention
from ._torch_arrays import gradient_error
from ._torch_operators import autocast
from ._torch_recording import as_tensor
from ._variant import window_bounds

__all__ = ["ring_attention", "zigzag_join", "zigzag_shard"]


def zigzag_shard(whole: Tensor, axis: int = 1, *, group: Any = None) -> Tensor:
    """This rank's two chunks of a whole sequence: of tokens, labels, position ids, or q, k and v."""
    ring = _Ring(group)
    if whole.shape[axis] % (2 * ring.size):
        raise ValueError(
            f"the length of whole must be a multiple of twice the ranks, {2 * ring.size}, but is {whole.shape[axis]}"
        )
    chunks = whole.tensor_split(2 * ring.size, axis)
    return torch.cat([chunks[index] for index in _chunks_of(ring.rank, ring.size)], axis)


def zigzag_join(shards: Sequence[Tensor], axis: int = 1) -> Tensor:
    """The whole sequence, from the shard of each rank in order, as `torch.distributed.all_gather` gives them."""
    halves = [shard.tensor_split(2, axis) for shard in shards]
    return torch.cat([early for early, _ in halves] + [late for _, late in reversed(halves)], axis)


def ring_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    group: Any = None,
    layout: Literal["bshd", "bhsd"] = "bshd",
    scale: float | None = None,
    causal: bool = False,
    window: tuple[int | None, int | None] = (None, None),
    sink_tokens: int = 0,
    sink_logits: Tensor | None = None,
    softcap: float | None = None,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_lse: bool = False,
) -> Any:
    """This rank's shard of `warpkiln.attention` on the whole sequence, from its shards of q, k and v.

    Every rank of `group`, by default the world, calls it with the same shapes and options, and runs its backward pass.
    Shards are as `zigzag_shard` makes them, and the options count places in the whole sequence. The gradient of
    `sink_logits` is that of this rank's queries, to be summed over the ranks like that of any shared parameter.
    """
    for name, tensor in ("q", q), ("k", k), ("v", v):
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name} must be a PyTorch tensor, but is a {type_name(tensor)}")
        if tensor.ndim != 4:
            raise ValueError(f"{name} must have 4 axes, but has the shape {list(tensor.shape)}")
    if getattr(alibi_slopes, "requires_grad", False) and torch.is_grad_enabled():
        raise gradient_error("alibi_slopes")
    heads_first = _options.is_second("layout", layout, "bshd", "bhsd")
    q, k, v = (autocast(x.transpose(1, 2) if heads_first else x) for x in (q, k, v))
    if q.shape[1] % 2 or not q.shape[1] == k.shape[1] == v.shape[1]:
        raise ValueError(f"q, k and v must have one even length, but have {[x.shape[1] for x in (q, k, v)]}")
    if _options.integer("sink_tokens", sink_tokens) < 0:
        raise ValueError(f"sink_tokens must not be negative, but is {sink_tokens}")

    options = {"scale": scale, "softcap": softcap, "alibi_slopes": alibi_slopes, "deterministic": deterministic}
    plan = _Plan(_Ring(group), q.shape[1] // 2, causal, window_bounds(window), sink_tokens, options)
    sink_logits = None if sink_logits is None else as_tensor("sink_logits", sink_logits)
    out, lse = _RingAttention.apply(q, k, v, sink_logits, plan)
    out = out.transpose(1, 2) if heads_first else out
    return (out, lse) if return_lse else out


def _chunks_of(rank: int, ranks: int) -> tuple[int, int]:
    return rank, 2 * ranks - 1 - rank


class _Ring:
    def __init__(self, group: Any) -> None:
        self._group = dist.group.WORLD if group is None else group
        self.rank: int = dist.get_rank(group)
        self.size: int = dist.get_world_size(group)
        if self.rank < 0:
            raise ValueError("group must include this process, but does not")

    @contextlib.contextmanager
    def passing(self, tensors: Sequence[Tensor]) -> Iterator[list[Tensor]]:
        """While the block runs, sends tensors to the next rank. After it, the list holds those of the one before."""
        if self.size == 1 or not tensors:
            yield list(tensors)
            return
        sent = [tensor.contiguous() for tensor in tensors]
        received = [torch.empty_like(tensor) for tensor in sent]
        transfers = [
            dist.P2POp(move, tensor, dist.get_global_rank(self._group, peer % self.size), self._group, tag)
            for move, peer, buffers in ((dist.isend, self.rank + 1, sent), (dist.irecv, self.rank - 1, received))
            for tag, tensor in enumerate(buffers)
        ]
        requests = dist.batch_isend_irecv(transfers)
        try:
            yield received
        finally:
            for request in requests:
                request.wait()


@dataclasses.dataclass(frozen=True)
class _Plan:
    ring: _Ring
    chunk_length: int
    causal: bool
    window: tuple[int | None, int | None]
    sink_tokens: int
    options: dict[str, Any]

    def blocks(self, step: int, sink_logits: Tensor | None) -> Iterator[tuple[int, int, dict[str, Any]]]:
        """For each half of this rank's queries that sees some of a half of the visiting keys: both, and the options."""
        ring = self.ring
        for query_half, query_chunk in enumerate(_chunks_of(ring.rank, ring.size)):
            for key_half, key_chunk in enumerate(_chunks_of((ring.rank - step) % ring.size, ring.size)):
                offset = (query_chunk - key_chunk) * self.chunk_length
                sink_tokens = max(self.sink_tokens - key_chunk * self.chunk_length, 0)
                if offset == 0 or self._sees_any(offset, sink_tokens):
                    options = {"q_offset": offset, "causal": self.causal, "window": self.window, **self.options}
                    # A query's sink is counted once, along with its own chunk.
                    options |= {"sink_tokens": sink_tokens, "sink_logits": sink_logits if offset == 0 else None}
                    yield query_half, key_half, options

    def _sees_any(self, offset: int, sink_tokens: int) -> bool:
        left, right = self.window[0], 0 if self.causal else self.window[1]
        gap = abs(offset) - self.chunk_length + 1  # From the nearest query to the nearest key.
        if offset < 0:
            return right is None or gap <= right
        return left is None or gap <= left or sink_tokens > 0


def _halves(tensor: Tensor, axis: int = 1) -> Sequence[Tensor]:
    halves: Sequence[Tensor] = tensor.tensor_split(2, axis)
    return halves


def _forward(q: Tensor, k: Tensor, v: Tensor, sink_logits: Tensor | None, plan: _Plan) -> tuple[Tensor, Tensor]:
    merged: dict[int, tuple[Tensor, Tensor]] = {}
    for step in range(plan.ring.size):
        with plan.ring.passing([k, v] if step + 1 < plan.ring.size else []) as arrived:
            for i, j, options in plan.blocks(step, sink_logits):
                inputs = _halves(q)[i], _halves(k)[j], _halves(v)[j]
                part = attention(*inputs, out_dtype=torch.float32, return_lse=True, **options)
                merged[i] = merge_attention(*merged[i], *part) if i in merged else part
        k, v = arrived or (k, v)
    outs, lses = zip(merged[0], merged[1], strict=True)
    return torch.cat(outs, 1).to(q.dtype), torch.cat(lses, 2)


def _backward(d_out: Tensor, d_lse: Tensor, saved: Sequence[Tensor], plan: _Plan) -> tuple[Any, ...]:
    """With the merged `out` and `lse`, each block's weights are those of the whole softmax, so its gradients add."""
    q, k, v, sink_logits, out, lse = saved
    dq = q.new_zeros(q.shape, dtype=torch.float32)
    d_sinks: list[Tensor] = []
    sums: list[Tensor] = []  # The gradients of the keys and values of the step before.
    for step in range(plan.ring.size):
        dk, dv = (x.new_zeros(x.shape, dtype=torch.float32) for x in (k, v))
        leaving = [k, v] if step + 1 < plan.ring.size else []
        with plan.ring.passing([*leaving, *sums]) as arrived:
            for i, j, options in plan.blocks(step, sink_logits):
                inputs = _halves(d_out)[i], _halves(q)[i], _halves(k)[j], _halves(v)[j], _halves(out)[i]
                also = [] if options["sink_logits"] is None else ["sink_logits"]
                options |= {"d_lse": _halves(d_lse, 2)[i], "also": also, "grad_dtype": torch.float32}
                parts = attention_backward(*inputs, _halves(lse, 2)[i], **options)
                for total, part in zip((_halves(dq)[i], _halves(dk)[j], _halves(dv)[j]), parts, strict=False):
                    total.add_(part)
                d_sinks += parts[3:]
        sums = [dk.add_(arrived[-2]), dv.add_(arrived[-1])] if sums else [dk, dv]
        k, v = arrived[:2] if leaving else (k, v)
    with plan.ring.passing(sums) as home:
        dq = dq.to(q.dtype)
    return (
        dq,
        home[0].to(k.dtype),
        home[1].to(v.dtype),
        torch.stack(d_sinks).sum(0).to(sink_logits) if d_sinks else None,
    )


class _RingAttention(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, sink_logits: Tensor | None, plan: _Plan) -> Any:
        out, lse = _forward(q, k, v, sink_logits, plan)
        ctx.save_for_backward(q, k, v, sink_logits, out, lse)
        ctx.plan = plan
        return out, lse

    @staticmethod
    def backward(ctx: Any, d_out: Tensor, d_lse: Tensor) -> Any:
        if torch.is_grad_enabled():
            raise RuntimeError("ring_attention has no second derivative, so create_graph must be False")
        return *_backward(d_out, d_lse, ctx.saved_tensors, ctx.plan), None
