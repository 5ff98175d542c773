from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar, overload

from . import _core, _options
from ._arrays import FP8_CODES, View, library_of
from ._torch_dispatch import visible_to_pytorch
from ._variant import Variant

if TYPE_CHECKING:
    from typing_extensions import Unpack

Array = TypeVar("Array")
_NO_WINDOW = (None, None)
ONLY_MEASURE = object()  # As the workspace, it makes either pass return the size that it needs.


class _Options(TypedDict, total=False):
    """The options that do not change the type of the result."""

    layout: Literal["bshd", "bhsd"]
    scale: float | None
    causal: bool
    align: Literal["bottom_right", "top_left"]
    q_offset: Any
    window: tuple[int | None, int | None]
    sink_tokens: int
    sink_logits: Any
    softcap: float | None
    bias: Any
    mask: Any
    alibi_slopes: Any
    dropout: float
    seed: Any
    score_mod: Callable[..., Any] | None
    mask_mod: Callable[..., Any] | None
    cu_seqlens_q: Any
    cu_seqlens_k: Any
    kv_lengths: Any
    page_table: Any
    q_scale: Any
    k_scale: Any
    v_scale: Any
    splits: int | None
    batch_invariant: bool
    deterministic: bool
    out: Any
    out_dtype: Any
    workspace: Any
    device: Any


@overload
def attention(
    q: Array, k: Array, v: Array, *, return_lse: Literal[False] = False, **options: Unpack[_Options]
) -> Array: ...
@overload
def attention(
    q: Array, k: Array, v: Array, *, return_lse: Literal[True], **options: Unpack[_Options]
) -> tuple[Array, Array]: ...
@overload
def attention(
    q: Array, k: Array, v: Array, *, return_lse: bool, **options: Unpack[_Options]
) -> Array | tuple[Array, Array]: ...
@visible_to_pytorch
def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    layout: Literal["bshd", "bhsd"] = "bshd",
    scale: float | None = None,
    causal: bool = False,
    align: Literal["bottom_right", "top_left"] = "bottom_right",
    q_offset: Any = None,
    window: tuple[int | None, int | None] = _NO_WINDOW,
    sink_tokens: int = 0,
    sink_logits: Any = None,
    softcap: float | None = None,
    bias: Any = None,
    mask: Any = None,
    alibi_slopes: Any = None,
    dropout: float = 0.0,
    seed: Any = 0,
    score_mod: Callable[..., Any] | None = None,
    mask_mod: Callable[..., Any] | None = None,
    cu_seqlens_q: Any = None,
    cu_seqlens_k: Any = None,
    kv_lengths: Any = None,
    page_table: Any = None,
    q_scale: Any = None,
    k_scale: Any = None,
    v_scale: Any = None,
    splits: int | None = None,
    batch_invariant: bool = False,
    deterministic: bool = False,
    return_lse: bool = False,
    out: Any = None,
    out_dtype: Any = None,
    workspace: Any = None,
    device: Any = None,
) -> Any:
    """Computes softmax(scale q k^T) v for NumPy, PyTorch, JAX or CuPy arrays, and returns the same kind.

    Args:
        q: [batch, queries, heads, dim], in float32, float16, bfloat16, float8_e4m3fn or float8_e5m2, with any strides.
        k: [batch, keys, kv_heads, dim]. `heads` is a multiple of `kv_heads`.
        v: [batch, keys, kv_heads, dim_v].
        layout: With "bhsd", heads come before the length in q, k, v and the result.
        scale: Any finite number. By default 1 / sqrt(dim).
        causal: Each query sees the keys up to its own position.
        align: Whether the last query stands at the last key, or the first at the first.
        q_offset: The first query's position, in place of `align`: an integer, or an array [batch].
        window: How many keys a query sees to the (left, right) of its position, inclusive. None is no bound.
        sink_tokens: The first keys, which the window's left bound does not hide.
        sink_logits: [heads]: one more score in each softmax, with no value.
        softcap: Each score becomes softcap tanh(score / softcap).
        bias: Added to the scores. It broadcasts to [batch, heads, queries, keys].
        mask: Boolean, and true where a query sees a key. It broadcasts likewise.
        alibi_slopes: [heads] or [batch, heads]. A score loses its slope times the distance from query to key.
        dropout: The chance that a weight is dropped.
        seed: Of the dropout: an integer, or an array of one, which is read when the work runs.
        score_mod: A function of (score, batch, head, query, key) that gives the new score, as in FlexAttention.
        mask_mod: A function of (batch, head, query, key) that gives true where the query sees the key.
        cu_seqlens_q, cu_seqlens_k: [batch + 1], where each sequence starts. Then q, k, v and the result are
            [tokens, heads, dim], and the LSE is [heads, tokens].
        kv_lengths: [batch]: how many of its keys each sequence has. It takes the place of `cu_seqlens_k`.
        page_table: [batch, pages]: each sequence's pages. Then k and v are [pages, page_size, kv_heads, dim].
        q_scale, k_scale, v_scale: For fp8 inputs, whose true values are their codes times these: a number, or an
            array [n] or [batch, n], where n is `heads` or `kv_heads`.
        splits: The most jobs, from 1 to 128, that share one tile's keys. By default enough to keep the device busy.
        batch_invariant: A sequence's bits do not depend on the rest of the batch.
        deterministic: Autograd's gradients repeat bit for bit. The forward pass always does.
        return_lse: Also return the log of each softmax's denominator, as float32 [batch, heads, queries].
        out: Receives the result, and is returned.
        out_dtype: A dtype of the arrays' library, or its name. By default that of q, or bfloat16 for fp8.
        workspace: Scratch memory where q is: one axis of at least `workspace_bytes`.
        device: One of `devices()`. By default where the data is; host arrays are copied to any other and back.

    Raises:
        ValueError, TypeError: The caller's mistake. Nothing was written.
        RuntimeError: The device, its driver or its compiler is missing or has failed.
    """
    # A warm call has a few microseconds, so the usual values are recognised in line.
    heads_first = layout != "bshd" and _options.is_second("layout", layout, "bshd", "bhsd")
    top_left = align != "bottom_right" and _options.is_second("align", align, "bottom_right", "top_left")
    if type(causal) is not bool:
        causal = _options.flag("causal", causal)
    if type(return_lse) is not bool:
        return_lse = _options.flag("return_lse", return_lse)
    if type(deterministic) is not bool:
        _options.flag("deterministic", deterministic)
    if scale is not None and type(scale) is not float:
        scale = _options.real("scale", scale)
    device = "" if device is None else _options.device_name(device)

    library = library_of("q", q)
    q_view, q = library.read("q", q)
    k_view, k = library.read("k", k)
    v_view, v = library.read("v", v)
    if out_dtype is not None:
        out_dtype = library.dtype("out_dtype", out_dtype)
    elif q_view[1] in FP8_CODES and out is None:
        out_dtype = library.dtype("out_dtype", "bfloat16")
    if out is not None:
        out_view, result = library.write("out", out)
        if out_dtype is not None and out_dtype != result.dtype:
            raise TypeError(f"out_dtype must be the type of out, {result.dtype}, but is {out_dtype}")

    variant = options = None
    if not (
        q_offset is sink_logits is softcap is bias is mask is alibi_slopes is score_mod is mask_mod is None
        and cu_seqlens_q is cu_seqlens_k is q_scale is k_scale is v_scale is workspace is None
        and kv_lengths is page_table is splits is None
        and batch_invariant is False
        and window is _NO_WINDOW
        and type(sink_tokens) is int
        and type(dropout) is float
        and sink_tokens == dropout == 0
    ):
        variant = Variant(q)
        variant.add_positions(q_offset, window, sink_tokens, cu_seqlens_q, cu_seqlens_k)
        variant.add_cache(kv_lengths, page_table, splits, batch_invariant)
        variant.add_scores(softcap, bias, mask, alibi_slopes, sink_logits)
        variant.add_scales(q_scale, k_scale, v_scale)
        variant.add_dropout(dropout, seed)
        variant.add_functions(score_mod, mask_mod)
        if workspace is not None and workspace is not ONLY_MEASURE:
            variant.add_workspace(workspace)
        options = variant.options

    lse_view = lse = None
    try:
        shape: tuple[int, ...]
        if cu_seqlens_q is None:
            batch, second, third, _ = q_view[2]
            shape = batch, second, third, v_view[2][3]
        else:
            tokens, heads, _ = q_view[2]
            shape = tokens, heads, v_view[2][-1]
        if out is None:
            out_view, result = library.allocate(q, shape, out_dtype)
        if return_lse:
            lse_shape = shape[:3] if heads_first and cu_seqlens_q is None else (*shape[:-3], shape[-2], shape[-3])
            lse_view, lse = library.allocate(q, lse_shape, library.float32)
    except Exception as error:
        raise _input_error(q_view, k_view, v_view, heads_first, options) or error from None

    gpu = q_view[4]
    stream = library.stream(gpu) if gpu >= 0 else 0
    call = q_view, k_view, v_view, out_view, lse_view, heads_first, scale, causal, top_left
    if workspace is ONLY_MEASURE:
        return _core.workspace_bytes(*call, options, device, stream)
    if lacking := _core.attention(*call, options, device, stream):
        # The library's own allocator knows about streams and captured graphs.
        workspace_view, workspace = library.allocate(q, (-(-lacking // 4),), library.float32)
        _core.attention(*call, {**(options or {}), "workspace": workspace_view}, device, stream)
    library.finish(gpu)
    if out is not None:
        library.written(out, result)
        result = out
    return (result, lse) if return_lse else result


def workspace_bytes(q: Any, k: Any, v: Any, *, return_lse: bool = False, **options: Unpack[_Options]) -> int:
    """The size of `workspace` that `attention` needs with these arguments, which is often 0. Nothing is written."""
    options["workspace"] = ONLY_MEASURE
    size: int = attention(q, k, v, **options)
    return size


def _input_error(q: View, k: View, v: View, heads_first: bool, options: dict[str, Any] | None) -> Exception | None:
    """Inputs of the wrong rank or past a limit fail first at the allocation, which cannot say what is wrong."""
    try:
        _core.check_inputs(q, k, v, heads_first, options)
    except (TypeError, ValueError) as error:
        return error
    return None
