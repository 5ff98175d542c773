"""FlashAttention-2's seven functions, with its argument order and conventions.

Causal masks and windows are aligned bottom right, a window's bound of -1 and a `softcap` of 0 are off, and a query that
sees no key has an LSE of +inf. Tensors are [batch, length, heads, dim], or [tokens, heads, dim] with `cu_seqlens`.
"""

import math
import operator
import os
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ._attention import attention
from ._serving import append_to_cache, rotate
from ._torch_arrays import gradient_error
from ._torch_dropout import dropout_options

__all__ = [
    "flash_attn_func",
    "flash_attn_kvpacked_func",
    "flash_attn_qkvpacked_func",
    "flash_attn_varlen_func",
    "flash_attn_varlen_kvpacked_func",
    "flash_attn_varlen_qkvpacked_func",
    "flash_attn_with_kvcache",
]

_KEYS_AT_A_TIME = 256  # For `_signed_weights`, where it is the width of the values.


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """The output, or with `return_attn_probs` also the LSE and, under dropout, the weights with the dropped negated."""
    options = _score_options(softmax_scale, causal, window_size, softcap, alibi_slopes)
    options.update(dropout_options(dropout_p, q), deterministic=deterministic)
    if not return_attn_probs:
        return attention(q, k, v, **options)
    out, lse = attention(q, k, v, return_lse=True, **options)
    if dropout_p == 0:
        return out, _with_positive_infinity(lse), q.new_empty(0)
    places = torch.arange(k.shape[1], device=k.device).expand(k.shape[:2])
    return out, _with_positive_infinity(lse), _signed_weights(q, k, places, k.shape[1], options).transpose(1, 2)


def flash_attn_kvpacked_func(
    q: Tensor,
    kv: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """`flash_attn_func` for `kv` of [batch, keys, 2, kv_heads, dim]."""
    k, v = _unpacked("kv", kv, rank=5)
    rest = dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic, return_attn_probs
    return flash_attn_func(q, k, v, *rest)


def flash_attn_qkvpacked_func(
    qkv: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """`flash_attn_func` for `qkv` of [batch, length, 3, heads, dim]."""
    q, k, v = _unpacked("qkv", qkv, rank=5)
    rest = dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic, return_attn_probs
    return flash_attn_func(q, k, v, *rest)


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Tensor | None = None,
) -> Any:
    """`flash_attn_func` for a ragged batch, whose LSE is [heads, tokens]. The two maxima only size the weights.

    With `block_table`, k and v are [pages, page_size, kv_heads, dim].
    """
    options = _score_options(softmax_scale, causal, window_size, softcap, alibi_slopes)
    options.update(dropout_options(dropout_p, q), deterministic=deterministic, cu_seqlens_q=cu_seqlens_q)
    if block_table is None:
        options["cu_seqlens_k"] = cu_seqlens_k
    elif return_attn_probs and dropout_p != 0:
        raise ValueError(f"dropout_p must be 0 with block_table and return_attn_probs, but is {dropout_p}")
    else:
        options.update(page_table=block_table, kv_lengths=cu_seqlens_k.diff())
    if not return_attn_probs:
        return attention(q, k, v, **options)
    out, lse = attention(q, k, v, return_lse=True, **options)
    if dropout_p == 0:
        return out, _with_positive_infinity(lse), q.new_empty(0)
    tokens = torch.arange(k.shape[0], dtype=cu_seqlens_k.dtype, device=k.device)
    places = tokens - cu_seqlens_k[torch.searchsorted(cu_seqlens_k, tokens, right=True) - 1]
    weights = _signed_weights(q, k, places, max_seqlen_k, options)
    return out, _with_positive_infinity(lse), _padded(weights, cu_seqlens_q, max_seqlen_q).transpose(1, 2)


def flash_attn_varlen_kvpacked_func(
    q: Tensor,
    kv: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """`flash_attn_varlen_func` for `kv` of [tokens, 2, kv_heads, dim]."""
    k, v = _unpacked("kv", kv, rank=4)
    rest = dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic, return_attn_probs
    return flash_attn_varlen_func(q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, *rest)


def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor,
    cu_seqlens: Tensor,
    max_seqlen: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """`flash_attn_varlen_func` for `qkv` of [tokens, 3, heads, dim]."""
    q, k, v = _unpacked("qkv", qkv, rank=4)
    rest = dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic, return_attn_probs
    return flash_attn_varlen_func(q, k, v, cu_seqlens, cu_seqlens, max_seqlen, max_seqlen, *rest)


def flash_attn_with_kvcache(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    rotary_cos: Tensor | None = None,
    rotary_sin: Tensor | None = None,
    cache_seqlens: int | Tensor | None = None,
    cache_batch_idx: Tensor | None = None,
    cache_leftpad: Tensor | None = None,
    block_table: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: Tensor | None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
) -> Any:
    """Writes `k` and `v`, if given, into the caches from `cache_seqlens` on, and attends to all that these then hold.

    The caller advances the lengths. With the rotary tables, q and k are rotated first. `cache_batch_idx` picks rows of
    the caches, `cache_leftpad` is the first slot in use, and with `block_table` the caches are pages of any size.
    """
    if block_table is not None and (cache_batch_idx is not None or cache_leftpad is not None):
        raise ValueError("cache_batch_idx and cache_leftpad must be None with block_table")
    if (k is None) != (v is None) or (rotary_cos is None) != (rotary_sin is None):
        raise ValueError("k and v must be given together, and so must rotary_cos and rotary_sin")
    if k is None and rotary_cos is not None:
        raise ValueError("rotary_cos needs new keys to rotate, but k is None")
    if k is not None and cache_seqlens is None:
        raise ValueError("cache_seqlens must say where k and v go, but is None")

    options = _score_options(softmax_scale, causal, window_size, softcap, alibi_slopes)
    # A row of the cache that an index picks is a sequence's only page.
    pages = block_table if cache_batch_idx is None else cache_batch_idx[:, None]
    if pages is not None and cache_seqlens is None:
        cache_seqlens = pages.shape[1] * k_cache.shape[1]
    lengths: Any = cache_seqlens
    if lengths is not None and not isinstance(lengths, Tensor):
        lengths = torch.full(q.shape[:1], operator.index(lengths), dtype=torch.int32, device=q.device)
    if block_table is not None and _costs_no_wait(lengths) and lengths.numel():
        longest, room = int(lengths.max()) + (0 if k is None else k.shape[1]), block_table.shape[1] * k_cache.shape[1]
        if longest > room:  # Of FlashAttention's type.
            raise RuntimeError(f"block_table must have room for {longest} keys, but has room for {room}")
    if k is not None:
        for name, tensor in ("q", q), ("k", k), ("v", v):
            if torch.is_grad_enabled() and getattr(tensor, "requires_grad", False):
                raise gradient_error(name)
        compiling = torch.compiler.is_compiling()
        rotary = rotary_cos, rotary_sin, rotary_interleaved
        if rotary_cos is not None:
            ordered = causal or options["window"] != (None, None)
            positions = lengths if ordered else lengths[:, None].expand(q.shape[:2])
            q = (_rotate_operator if compiling else _rotate)(q, positions, *rotary)
        (_append_operator if compiling else _append)(k_cache, v_cache, k, v, lengths, pages, *rotary)
        lengths = lengths + k.shape[1]
    if pages is None:  # The caches may have more rows than the batch.
        k_cache, v_cache = k_cache[: q.shape[0]], v_cache[: q.shape[0]]
    if cache_leftpad is not None:
        options["mask_mod"] = lambda batch, head, query, key: key >= cache_leftpad[batch]
    options.update(kv_lengths=lengths, page_table=pages, splits=num_splits or None)
    if not return_softmax_lse:
        return attention(q, k_cache, v_cache, **options)
    out, lse = attention(q, k_cache, v_cache, return_lse=True, **options)
    return out, _with_positive_infinity(lse)


def _costs_no_wait(tensor: Tensor) -> bool:
    """Whether the host can read it without stalling a GPU, or has asked for every launch to do that anyway."""
    if torch.compiler.is_compiling():
        return False
    blocks = os.environ.get("CUDA_LAUNCH_BLOCKING") == "1"
    return bool(tensor.is_cpu or (blocks and not torch.cuda.is_current_stream_capturing()))


def _rotate(x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    return rotate(x, cos, sin, positions, interleaved=interleaved)


def _append(
    k_cache: Tensor,
    v_cache: Tensor,
    k: Tensor,
    v: Tensor,
    lengths: Tensor,
    pages: Tensor | None,
    cos: Tensor | None,
    sin: Tensor | None,
    interleaved: bool,
) -> None:
    if pages is None:
        k_cache, v_cache = k_cache[: k.shape[0]], v_cache[: k.shape[0]]
    rotary: dict[str, Any] = {"rotary_cos": cos, "rotary_sin": sin, "rotary_interleaved": interleaved}
    append_to_cache(k_cache, v_cache, k, v, kv_lengths=lengths, page_table=pages, **rotary)


# The same two as torch.compile must see them.
_rotate_operator = torch.library.custom_op("warpkiln::rotate", _rotate, mutates_args=())
_rotate_operator.register_fake(lambda x, *rest: x.new_empty(x.shape))
_append_operator = torch.library.custom_op("warpkiln::append_to_cache", _append, mutates_args=("k_cache", "v_cache"))


def _score_options(
    scale: float | None, causal: bool, window_size: Sequence[int], softcap: float, alibi_slopes: Tensor | None
) -> dict[str, Any]:
    if len(window_size) != 2:
        raise TypeError(f"window_size must be a pair (left, right), but is {window_size!r}")
    window = tuple(None if bound < 0 else operator.index(bound) for bound in window_size)
    cap = softcap if softcap > 0 else None
    return {"scale": scale, "causal": causal, "window": window, "softcap": cap, "alibi_slopes": alibi_slopes}


def _unpacked(name: str, packed: Tensor, rank: int) -> Any:
    """There is a part for each letter of the name."""
    if packed.ndim != rank or packed.shape[-3] != len(name):
        axes = f"{'batch, length' if rank == 5 else 'tokens'}, {len(name)}, heads, dim"
        raise ValueError(f"{name} must be [{axes}], but has the shape {list(packed.shape)}")
    return packed.unbind(-3)


def _with_positive_infinity(lse: Tensor) -> Tensor:
    return lse.masked_fill(lse == -math.inf, math.inf)


def _signed_weights(q: Tensor, k: Tensor, places: Tensor, keys: int, options: dict[str, Any]) -> Tensor:
    """[..., queries, heads, keys]: each row's weights over its largest, negated where dropped. It is for tests.

    Attention to one-hot values gives the weights. With a scale of 0 none is too small to show whether it was kept.
    """
    undropped: dict[str, Any] = {**options, "dropout": 0.0}
    uniform: dict[str, Any] = {**options, "scale": 0.0, "alibi_slopes": None}
    q_wide, k_wide = q.detach().float(), k.detach().float()
    parts = []
    with torch.autocast(q.device.type, enabled=False):
        for first in range(0, max(keys, 1), _KEYS_AT_A_TIME):
            columns = torch.arange(first, first + _KEYS_AT_A_TIME, device=k.device)
            one_hot = (places[..., None, None] == columns).float().expand(*k.shape[:-1], -1)
            weights = attention(q_wide, k_wide, one_hot, **undropped)
            parts.append(weights.where(attention(q_wide, k_wide, one_hot, **uniform) > 0, -weights))
    weights = torch.cat(parts, -1)
    largest = weights.abs().amax(-1, keepdim=True)
    weights = weights / largest.where(largest > 0, 1)
    # A dropped weight that rounded to -0 would pass for a kept one.
    least = torch.finfo(q.dtype).tiny * torch.finfo(q.dtype).eps
    return weights.where(~weights.signbit(), weights.clamp(max=-least))[..., :keys].to(q.dtype)


def _padded(ragged: Tensor, starts: Tensor, length: int) -> Tensor:
    """From [tokens, ...] to [batch, length, ...], with zeros."""
    tokens = starts[:-1, None] + torch.arange(length, device=starts.device)
    with_zero_row = torch.cat([ragged, ragged.new_zeros(1, *ragged.shape[1:])])
    return with_zero_row[tokens.where(tokens < starts[1:, None], len(ragged))]
