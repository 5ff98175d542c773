"""How warpkiln and each of its peers is asked for a case."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from cases import Case
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import warpkiln

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
FP8_DTYPES = {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2}
DTYPES |= FP8_DTYPES
BACKENDS = {
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "fa2": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}
PEERS = [*BACKENDS, "flex"]

Inputs = tuple[Tensor, Tensor, Tensor]
Candidate = Callable[[Inputs], Tensor]
Function = Callable[..., Any]


def _device(case: Case) -> str:
    return "cuda" if case.on_gpu else "cpu"


def _wide_dtype(case: Case) -> torch.dtype:
    return torch.bfloat16 if case.dtype in FP8_DTYPES else DTYPES[case.dtype]


def inputs_for(name: str, case: Case, inputs: Inputs) -> Inputs:
    """Peers get fp8 inputs as the same values in bf16."""
    if name == "warpkiln" or case.dtype not in FP8_DTYPES:
        return inputs
    return inputs[0].bfloat16(), inputs[1].bfloat16(), inputs[2].bfloat16()


def make_inputs(case: Case) -> Inputs:
    tokens = sum(group.batch * group.seq_q for group in case.groups)

    def normal(length: int, heads: int, dim: int) -> Tensor:
        rows = (tokens,) if tokens else (case.batch, length)
        return torch.randn(*rows, heads, dim, dtype=_wide_dtype(case), device=_device(case)).to(DTYPES[case.dtype])

    return (
        normal(case.seq_q, case.heads, case.dim),
        normal(case.seq_k, case.kv_heads, case.dim),
        normal(case.seq_k, case.kv_heads, case.dim_v),
    )


def cold_copies(case: Case) -> list[Inputs]:
    """So many sets of inputs that, taken in turn, none is still in a GPU's cache."""
    copies = [make_inputs(case)]
    if case.on_gpu:
        cache_bytes = torch.cuda.get_device_properties("cuda").L2_cache_size
        input_bytes = sum(tensor.nbytes for tensor in copies[0])
        if input_bytes < 2 * cache_bytes:
            copies += [make_inputs(case) for _ in range(min(1000, math.ceil(4 * cache_bytes / input_bytes)) - 1)]
    return copies


def split(case: Case, packed: Tensor) -> list[Tensor]:
    """A view of each of a ragged batch's groups."""
    parts = packed.split([group.batch * group.seq_q for group in case.groups])
    return [part.unflatten(0, (group.batch, group.seq_q)) for group, part in zip(case.groups, parts, strict=True)]


def dense_twin(case: Case) -> Case:
    """A dense batch of whole blocks, with about as many tokens and pairs as a ragged one."""
    tokens, pairs = (sum(group.batch * group.seq_q**power for group in case.groups) for power in (1, 2))
    length = max(1, round(pairs / tokens / 128)) * 128
    return dataclasses.replace(case, batch=max(1, round(tokens / length)), seq_q=length, seq_k=length, options="")


class Variant:
    """A case's options, with the arrays that all candidates share, and as FlexAttention's two functions."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.bias = self.slopes = None
        if case.count("bias"):
            self.bias = torch.randn(
                1, case.heads, case.seq_q, case.seq_k, dtype=_wide_dtype(case), device=_device(case)
            )
        if case.count("alibi"):
            self.slopes = torch.exp2(-8.0 * torch.arange(1, case.heads + 1, device=_device(case)) / case.heads)
        self.score_mod = self._score_mod()
        self.visible = self._visible() if case.causal else None

    def _score_mod(self) -> Function | None:
        cap, bias, slopes = self.case.number("softcap"), self.bias, self.slopes
        if cap:
            return lambda s, b, h, i, j: cap * torch.tanh(s / cap)
        if slopes is not None:
            return lambda s, b, h, i, j: s + slopes[h] * (j - i)
        return None if bias is None else lambda s, b, h, i, j: s + bias[0, h, i, j]

    def _visible(self) -> Function:
        window, sinks, prefix, document = map(self.case.count, ("window", "sink_tokens", "prefix", "document"))
        if window and sinks:
            return lambda b, h, i, j: (j <= i) & ((i - j < window) | (j < sinks))
        if window:
            return lambda b, h, i, j: (j <= i) & (i - j < window)
        if prefix:
            return lambda b, h, i, j: (j <= i) | (j < prefix)
        if document:
            return lambda b, h, i, j: (j <= i) & (i // document == j // document)
        return lambda b, h, i, j: j <= i


def usual_peers(case: Case) -> list[str]:
    if not case.on_gpu:
        return ["flex" if case.options else "torch"]
    if case.options:
        return ["flex"] * ("dropout" not in case.settings) + ["cudnn"] * _suits_sdpa(case)
    if case.suite == "head-dims":
        return ["cudnn" if case.dim < 512 else "efficient"]
    return ["cudnn"] if case.dtype in FP8_DTYPES else ["cudnn", "fa2"]


def candidate(name: str, variant: Variant) -> Candidate:
    if name == "warpkiln":
        options = warpkiln_options(variant)
        return lambda inputs: warpkiln.attention(*inputs, **options)
    attend = _flex(variant) if name == "flex" else functools.partial(_sdpa, name, _sdpa_options(variant))
    return lambda inputs: attend(*(tensor.transpose(1, 2) for tensor in inputs)).transpose(1, 2)


def warpkiln_options(variant: Variant) -> dict[str, Any]:
    """A mask_mod is traced, and its map of blocks built, in every call."""
    case = variant.case
    options: dict[str, Any] = {
        "causal": case.causal and not case.count("prefix"),
        "softcap": case.number("softcap") or None,
        "bias": variant.bias,
        "alibi_slopes": variant.slopes,
        "dropout": case.number("dropout"),
        "deterministic": case.deterministic,
    }
    if case.count("window"):
        options |= {"window": (case.count("window") - 1, 0), "sink_tokens": case.count("sink_tokens")}
    if case.count("prefix") or case.count("document"):
        options["mask_mod"] = variant.visible
    if case.groups:
        lengths = [0] + [group.seq_q for group in case.groups for _ in range(group.batch)]
        options["cu_seqlens_q"] = options["cu_seqlens_k"] = torch.tensor(lengths, device=_device(case)).cumsum(0).int()
    return options


def _suits_sdpa(case: Case) -> bool:
    return case.settings.keys() <= {"bias", "dropout"}


def _sdpa_options(variant: Variant) -> dict[str, Any]:
    case = variant.case
    if not _suits_sdpa(case):
        raise ValueError(f"it has no {case.options}")
    gqa = case.heads != case.kv_heads
    return {"attn_mask": variant.bias, "dropout_p": case.number("dropout"), "is_causal": case.causal, "enable_gqa": gqa}


def _sdpa(name: str, options: dict[str, Any], q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    with sdpa_kernel(BACKENDS[name]) if name in BACKENDS else contextlib.nullcontext():
        return scaled_dot_product_attention(q, k, v, **options)


def _flex(variant: Variant) -> Function:
    """Compiled for the case's own sizes. Its mask of blocks is built once, outside the timed call."""
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    case, blocks = variant.case, None
    if case.number("dropout"):
        raise ValueError("it has no dropout")
    if variant.visible:
        blocks = create_block_mask(variant.visible, None, None, case.seq_q, case.seq_k, device=_device(case))
    torch.compiler.reset()  # After a few variants it would stop compiling, and run its slow fallback.
    compiled = torch.compile(flex_attention, dynamic=False)
    score_mod, gqa = variant.score_mod, case.heads != case.kv_heads
    return lambda q, k, v: compiled(q, k, v, score_mod, blocks, enable_gqa=gqa)
