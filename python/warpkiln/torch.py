"""PyTorch's `scaled_dot_product_attention`, with its conventions, and a way to send a whole model's calls to it."""

import contextlib
import math
import sys
import threading
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ._arrays import type_name
from ._attention import attention
from ._torch_dropout import dropout_options
from ._torch_operators import autocast

__all__ = ["route_sdpa", "scaled_dot_product_attention"]


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Takes the place of `torch.nn.functional.scaled_dot_product_attention`.

    Args:
        query: [..., queries, dim]. The leading axes of the three inputs broadcast.
        key: [..., keys, dim].
        value: [..., keys, dim_v].
        attn_mask: Broadcasts to [..., queries, keys]. Boolean and true where a query sees a key, or else added to the
            scores. It may also be a `causal_lower_right` or a `causal_upper_left`.
        dropout_p: The chance that a weight is dropped, in training or not.
        is_causal: Query i sees the keys up to i, whatever the lengths.
        scale: By default 1 / sqrt(dim).
        enable_gqa: Axis -3 is the heads, and those of `key` and `value` may be divisors of those of `query`.
    """
    _check_matrices(query, key, value)
    options: dict[str, Any] = {"causal": is_causal, "align": "top_left"}
    biases = sys.modules.get("torch.nn.attention.bias")
    if biases is not None and isinstance(attn_mask, biases.CausalBias):
        if is_causal:
            raise ValueError("is_causal must be False when attn_mask is itself causal, but is True")
        lower_right = attn_mask.variant == biases.CausalVariant.LOWER_RIGHT
        options, attn_mask = {"causal": True, "align": "bottom_right" if lower_right else "top_left"}, None

    result_rank = max(query.ndim, key.ndim, value.ndim)
    q, k, v = (_with_rank(x, max(result_rank, 4)) for x in (query, key, value))
    q, k, v = _with_shared_heads(q, k, v, enable_gqa)
    batch = _batch_shape(q, k, v)
    rows = (*batch, *q.shape[-3:-1])[1 - result_rank :]
    if attn_mask is not None:
        _check_mask(attn_mask, (*rows, k.shape[-2]))
    if q.numel() == 0 or k.numel() == 0 or v.numel() == 0:
        # The sum of nothing is a zero that passes a gradient of zeros to its tensor.
        zero = sum(x[..., :0].sum() for x in (q, k, v))
        if attn_mask is not None and attn_mask.requires_grad:
            zero = zero + attn_mask[None][:0].sum()
        return autocast(q.new_zeros((*rows, v.shape[-1])) + zero)

    if attn_mask is not None:
        mask = _with_rank(attn_mask, q.ndim)
        shared = all(size == 1 for size in mask.shape[:-3])
        options["mask" if mask.dtype == torch.bool else "bias"] = _as_batch(mask, mask.shape[:-3] if shared else batch)
    options.update(dropout_options(dropout_p, q), scale=scale)
    q, k, v = (_as_batch(x, batch) for x in (q, k, v))
    if q.stride(1) < q.stride(2):
        # A model that has transposed its projections will transpose the result back, and that should copy nothing.
        out = attention(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), **options).transpose(1, 2)
    else:
        out = attention(q, k, v, layout="bhsd", **options)
    return out.reshape(*rows, v.shape[-1])


def _check_matrices(query: Tensor, key: Tensor, value: Tensor) -> None:
    for name, tensor in ("query", query), ("key", key), ("value", value):
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name} must be a PyTorch tensor, but is a {type_name(tensor)}")
        if tensor.is_nested:
            raise TypeError(f"{name} must not be a nested tensor; give its offsets to warpkiln.attention as cu_seqlens")
        if tensor.ndim < 2:
            raise ValueError(f"{name} must have at least 2 axes, but has the shape {list(tensor.shape)}")


def _check_mask(mask: Tensor, scores: tuple[int, ...]) -> None:
    if not isinstance(mask, Tensor):
        raise TypeError(f"attn_mask must be a PyTorch tensor, but is a {type_name(mask)}")
    if mask.dtype != torch.bool and not mask.is_floating_point():
        raise TypeError(f"attn_mask must hold booleans or floats, but is {mask.dtype}")
    pairs = zip(mask.shape[::-1], scores[::-1], strict=False)
    if mask.ndim > len(scores) or any(size != 1 and size != whole for size, whole in pairs):
        raise ValueError(f"attn_mask must broadcast to {list(scores)}, but has the shape {list(mask.shape)}")


def _with_rank(tensor: Tensor, rank: int) -> Tensor:
    return tensor if tensor.ndim == rank else tensor[(None,) * (rank - tensor.ndim)]


def _batch_shape(q: Tensor, k: Tensor, v: Tensor) -> tuple[int, ...]:
    shapes = q.shape[:-3], k.shape[:-3], v.shape[:-3]
    if shapes[0] == shapes[1] == shapes[2]:
        return tuple(shapes[0])
    try:
        return tuple(torch.broadcast_shapes(*shapes))
    except RuntimeError:
        given = [list(shape) for shape in shapes]
        raise ValueError(f"the batch axes of query, key and value must broadcast, but are {given}") from None


def _as_batch(tensor: Tensor, batch: tuple[int, ...]) -> Tensor:
    """With one axis for all those of the batch. Only a tensor of more than 4 axes may need a copy for that."""
    return (tensor if tensor.shape[:-3] == batch else tensor.expand(*batch, -1, -1, -1)).flatten(0, -4)


def _with_shared_heads(q: Tensor, k: Tensor, v: Tensor, enable_gqa: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Gives k and v one count of heads, which divides that of q."""
    counts = [q.shape[-3], k.shape[-3], v.shape[-3]]
    kv_heads = counts[1] if counts[1] == counts[2] else math.lcm(counts[1], counts[2])
    heads = kv_heads if counts[0] == 1 and not enable_gqa else counts[0]
    if not all(count == 1 or count == heads or (enable_gqa and count and heads % count == 0) for count in counts):
        rule = "divide those of query" if enable_gqa else "broadcast with those of query, unless enable_gqa is set"
        raise ValueError(f"the heads (axis -3) of key and value must {rule}, but the three have {counts}")
    return _with_heads(q, heads), _with_heads(k, kv_heads), _with_heads(v, kv_heads)


def _with_heads(tensor: Tensor, heads: int) -> Tensor:
    if tensor.shape[-3] == heads:
        return tensor
    if tensor.shape[-3] == 1:
        return tensor.expand(*tensor.shape[:-3], heads, -1, -1)
    return tensor.repeat_interleave(heads // tensor.shape[-3], -3)


class _Routing:
    """It lasts from the first block that any thread enters until the last is left."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._blocks = 0
        self._undo = contextlib.ExitStack()

    def enter(self) -> None:
        with self._lock:
            if self._blocks == 0:
                self._install()
            self._blocks += 1

    def leave(self) -> None:
        with self._lock:
            self._blocks -= 1
            if self._blocks == 0:
                self._undo.close()

    def _install(self) -> None:
        # torch.compile remembers which kernel each of the dispatcher's keys led to.
        forget = torch.ops.aten.scaled_dot_product_attention.default._dispatch_cache.clear
        forget()
        self._undo.callback(forget)
        # The dispatcher hears every call, however the function was imported, and those of a checkpoint's second run.
        library = self._undo.enter_context(torch.library._scoped_library("aten", "IMPL"))
        for key in "CPU", "CUDA", "AutogradCPU", "AutogradCUDA":
            library.impl("scaled_dot_product_attention", scaled_dot_product_attention, key)
        # MultiheadAttention has a path for inference that goes round the function.
        self._undo.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
        # torch.compile's disk cache must not mistake a graph from inside the block for one from outside.
        config = torch.compiler.config
        self._undo.callback(setattr, config, "cache_key_tag", config.cache_key_tag)
        config.cache_key_tag += "+warpkiln"


_routing = _Routing()


@contextlib.contextmanager
def route_sdpa() -> Iterator[None]:
    """Within it, warpkiln runs every call of PyTorch's `scaled_dot_product_attention`, in all threads.

    with warpkiln.torch.route_sdpa():
        model(tokens).loss.backward()
    """
    _routing.enter()
    try:
        yield
    finally:
        _routing.leave()
