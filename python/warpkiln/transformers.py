"""Importing this lets a transformers model be loaded with `attn_implementation="warpkiln"`.

A model makes its mask once, by `_make_mask`, and hands it to each layer's `_attend`. Here that mask is a rule: the
options of `warpkiln.attention` that say which keys a query sees.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface, masking_utils
from transformers.utils.import_utils import is_tracing

from ._attention import attention
from ._torch_dropout import dropout_options
from ._torch_recording import record

__all__: list[str] = []

MaskFunction = Callable[..., Any]


class _Rule:
    """Stands for a mask of [batch, 1, queries, keys]."""

    ndim = 4

    def __init__(self, shape: tuple[int, ...], options: dict[str, Any], may_be_packed: bool) -> None:
        self.shape = shape
        self.options = options
        # transformers looks for packed sequences only if there is no cache, and a model makes one unless told not to.
        self.may_be_packed = may_be_packed

    @classmethod
    def __torch_function__(cls, *call: Any, **keywords: Any) -> NoReturn:
        raise TypeError(
            'this model computes with its attention mask, which attn_implementation="warpkiln" never builds; '
            'load it with "sdpa", and run it within warpkiln.torch.route_sdpa()'
        )

    __getitem__ = __add__ = __radd__ = __torch_function__


def _make_mask(
    batch_size: int,
    kv_length: int,
    q_length: int = 0,
    q_offset: int | Tensor = 0,
    kv_offset: int = 0,
    mask_function: MaskFunction = masking_utils.causal_mask_function,
    attention_mask: Tensor | _Rule | None = None,
    local_size: int | None = None,
    cache_position: Tensor | None = None,
    device: Any = "cpu",
    **others: Any,
) -> _Rule | Tensor:
    """`mask_function` takes places in the whole text, where the first query and key are at the two offsets."""
    if isinstance(attention_mask, _Rule):  # For a static cache, `generate` has made it beforehand.
        return attention_mask
    if cache_position is not None:  # As the first releases of version 5 say it.
        q_length, q_offset, device = len(cache_position), cache_position[0], cache_position.device

    try:
        options = _stock_options(mask_function, local_size)
    except TypeError:  # A model's own function may do what cannot be traced.
        given = {"mask_function": mask_function, "attention_mask": attention_mask, "device": device, **others}
        given |= {"q_offset": q_offset, "kv_offset": kv_offset, "cache_position": cache_position}
        given |= {"allow_is_causal_skip": False, "allow_is_bidirectional_skip": False}
        return masking_utils.sdpa_mask(batch_size=batch_size, q_length=q_length, kv_length=kv_length, **given)
    if options is None:
        options = {"mask_mod": _shifted(mask_function, q_offset, kv_offset, device)}
    elif options:
        # The difference is a new tensor, which matters: a static cache advances its own before the layers run.
        offset = q_offset - kv_offset
        options["q_offset"] = offset.expand(batch_size) if isinstance(offset, Tensor) else offset
    causal = options.get("causal", False)
    if attention_mask is not None:
        covered = causal or attention_mask.shape[-1] >= kv_offset + kv_length
        if not covered or is_tracing(attention_mask) or not attention_mask.all():
            padded = masking_utils.prepare_padding_mask(attention_mask, kv_length, kv_offset)
            options["mask"] = padded[:, None, None, kv_offset : kv_offset + kv_length].bool()
    may_be_packed = causal and attention_mask is None and batch_size == 1 and q_length == kv_length > 1
    return _Rule((batch_size, 1, q_length, kv_length), options, may_be_packed)


def _stock_options(mask_function: MaskFunction, size: int | None) -> dict[str, Any] | None:
    """The options that do what the function does, if it is one of the four plain ones."""
    text = record("mask_mod", mask_function, torch.empty(0)).text
    stock: list[tuple[MaskFunction, dict[str, Any]]]
    if size is None:
        stock = [
            (masking_utils.causal_mask_function, {"causal": True}),
            (masking_utils.bidirectional_mask_function, {}),
        ]
    else:
        stock = [
            (masking_utils.sliding_window_causal_mask_function(size), {"causal": True, "window": (size - 1, 0)}),
            (masking_utils.sliding_window_bidirectional_mask_function(size), {"window": (size, size)}),
        ]
    for function, options in stock:
        if record("mask_mod", function, torch.empty(0)).text == text:
            return options
    return None


def _shifted(function: MaskFunction, q_offset: int | Tensor, kv_offset: int, device: Any) -> MaskFunction:
    # In tensors, the offsets are not compiled in, so that each step of a generation has the same kernel.
    zero = torch.zeros((), dtype=torch.int64, device=device)
    first_query, first_key = zero + q_offset, zero + kv_offset
    return lambda batch, head, query, key: function(batch, head, query + first_query, key + first_key)


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | _Rule | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    *,
    is_causal: bool | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    position_bias: Tensor | None = None,
    position_ids: Tensor | None = None,
    cu_seq_lens_q: Tensor | None = None,
    cu_seq_lens_k: Tensor | None = None,
    **unused: Any,
) -> tuple[Tensor, None]:
    """Takes [batch, heads, length, dim], and gives [batch, length, heads, dim] and no weights."""
    if isinstance(attention_mask, _Rule):
        options = {
            name: option.to(query.device) if isinstance(option, Tensor) else option
            for name, option in attention_mask.options.items()
        }
    elif attention_mask is not None and attention_mask.ndim > 2:
        options = {"bias": attention_mask} if attention_mask.is_floating_point() else {"mask": attention_mask.bool()}
    else:
        causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
        options = {"causal": causal}
        if sliding_window is not None:
            options["window"] = sliding_window - 1, sliding_window - 1
        if attention_mask is not None:
            options["mask"] = attention_mask[:, None, None, -key.shape[2] :].bool()

    if cu_seq_lens_q is not None and cu_seq_lens_k is not None:
        _keep_apart(options, _documents(cu_seq_lens_q, query), _documents(cu_seq_lens_k, key))
    elif isinstance(attention_mask, _Rule) and attention_mask.may_be_packed and position_ids is not None:
        documents = _restarts(position_ids, attention_mask)
        if documents is not None:
            _keep_apart(options, documents, documents)
    if position_bias is not None:
        options["bias"] = position_bias + options["bias"] if "bias" in options else position_bias
    options.update(dropout_options(dropout, query), scale=scaling, softcap=softcap, sink_logits=s_aux)
    return attention(query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2), **options), None


def _documents(starts: Tensor, tokens: Tensor) -> Tensor:
    """The document of each token, as [batch, length]. The starts count through the rows of the batch in turn."""
    batch, _, length, _ = tokens.shape
    places = torch.arange(batch * length, dtype=starts.dtype, device=tokens.device)
    return torch.searchsorted(starts.to(tokens.device), places, right=True).view(batch, length)


def _restarts(position_ids: Tensor, rule: _Rule) -> Tensor | None:
    """The document of each token, if the positions start again anywhere."""
    if position_ids.shape != (1, rule.shape[2]):
        return None
    documents = (position_ids == position_ids.min()).cumsum(1)
    if not is_tracing(documents) and documents[0, 0] == documents[0, -1]:
        rule.may_be_packed = False  # Asking waits for the GPU, which the other layers are spared.
        return None
    return documents


def _keep_apart(options: dict[str, Any], of_query: Tensor, of_key: Tensor) -> None:
    others = options.get("mask_mod", lambda *place: True)
    options["mask_mod"] = lambda b, h, i, j: (of_query[b, i] == of_key[b, j]) & others(b, h, i, j)


AttentionInterface.register("warpkiln", _attend)
AttentionMaskInterface.register("warpkiln", _make_mask)
