from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar, overload

from . import _core, _options
from ._arrays import View, library_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

Array = TypeVar("Array")
_NO_WINDOW = (None, None)


class _Options(TypedDict, total=False):
    """The options that are built and do not change the type of the result."""

    layout: Literal["bshd", "bhsd"]
    scale: float | None
    causal: bool
    align: Literal["bottom_right", "top_left"]
    q_offset: int | None
    deterministic: bool
    out: Any
    out_dtype: Any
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
def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    layout: Literal["bshd", "bhsd"] = "bshd",
    scale: float | None = None,
    causal: bool = False,
    align: Literal["bottom_right", "top_left"] = "bottom_right",
    q_offset: int | None = None,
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
    """Computes softmax(scale q k^T) v for NumPy arrays or PyTorch tensors, and returns the same kind.

    Args:
        q: [batch, queries, heads, dim], in float32, float16 or bfloat16, with any strides.
        k: [batch, keys, kv_heads, dim]. `heads` is a multiple of `kv_heads`.
        v: [batch, keys, kv_heads, dim_v].
        layout: With "bhsd", heads come before the length in q, k, v and the result.
        scale: Any finite number. By default 1 / sqrt(dim).
        causal: Each query sees the keys up to its own position.
        align: Whether the last query stands at the last key, or the first at the first.
        q_offset: The first query's position, in place of `align`.
        deterministic: Changes nothing here: the forward pass always repeats bit for bit.
        return_lse: Also return the log of each softmax's denominator, as float32 [batch, heads, queries].
        out: Receives the result, and is returned.
        out_dtype: A dtype of the arrays' library, or its name. By default that of q.
        device: One of `devices()`. By default where the data is; host arrays are copied to any other and back.

    The other options are not built yet, and are refused unless they are off. `seed` belongs to `dropout`.

    Raises:
        ValueError, TypeError: The caller's mistake. Nothing was written.
        RuntimeError: The device, its driver or its compiler is missing or has failed.
    """
    # A warm call has a few microseconds, so the usual values are recognised in line.
    if not (
        sink_logits is softcap is bias is mask is alibi_slopes is score_mod is mask_mod is workspace is None
        and cu_seqlens_q is cu_seqlens_k is kv_lengths is page_table is q_scale is k_scale is v_scale is None
        and splits is None
        and window is _NO_WINDOW
        and batch_invariant is False
        and type(sink_tokens) is int
        and type(dropout) is float
        and sink_tokens == dropout == 0
    ):
        _options.refuse_unbuilt(locals())
    heads_first = layout != "bshd" and _options.is_second("layout", layout, "bshd", "bhsd")
    top_left = align != "bottom_right" and _options.is_second("align", align, "bottom_right", "top_left")
    if type(causal) is not bool:
        causal = _options.flag("causal", causal)
    if type(return_lse) is not bool:
        return_lse = _options.flag("return_lse", return_lse)
    if scale is not None and type(scale) is not float:
        scale = _options.real("scale", scale)
    if q_offset is not None:
        q_offset = _options.offset("q_offset", q_offset)
    device = "" if device is None else _options.device_name(device)

    library = library_of("q", q)
    q_view, q = library.read("q", q)
    k_view, k = library.read("k", k)
    v_view, v = library.read("v", v)
    if out_dtype is not None:
        out_dtype = library.dtype("out_dtype", out_dtype)
    if out is not None:
        out_view, result = library.write("out", out)
        if out_dtype is not None and out_dtype != result.dtype:
            raise TypeError(f"out_dtype must be the type of out, {result.dtype}, but is {out_dtype}")

    lse_view = lse = None
    try:
        batch, second, third, _ = q_view[2]
        if out is None:
            out_view, result = library.allocate(q, (batch, second, third, v_view[2][3]), out_dtype)
        if return_lse:
            lse_shape = (batch, second, third) if heads_first else (batch, third, second)
            lse_view, lse = library.allocate(q, lse_shape, library.float32)
    except Exception as error:
        raise _input_error(q_view, k_view, v_view, heads_first) or error from None

    gpu = q_view[4]
    stream = library.stream(gpu) if gpu >= 0 else 0
    _core.attention(
        q_view, k_view, v_view, out_view, lse_view, heads_first, scale, causal, top_left, q_offset, device, stream
    )
    if out is not None:
        library.written(out, result)
        result = out
    return (result, lse) if return_lse else result


def _input_error(q: View, k: View, v: View, heads_first: bool) -> Exception | None:
    """Inputs of the wrong rank or past a limit fail first at the allocation, which cannot say what is wrong."""
    try:
        _core.check_inputs(q, k, v, heads_first)
    except (TypeError, ValueError) as error:
        return error
    return None
