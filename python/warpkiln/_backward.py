from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal

from . import _core, _options
from ._arrays import FP8_CODES, Library, View, library_of, type_name
from ._attention import ONLY_MEASURE
from ._variant import Variant

_GRADIENT_DTYPES = {_core.dtypes[name]: name for name in ("float32", "float16", "bfloat16")}


def _pytorch_must_repeat(array: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor) and bool(torch.are_deterministic_algorithms_enabled())


def attention_backward(
    d_out: Any,
    q: Any,
    k: Any,
    v: Any,
    out: Any,
    lse: Any,
    *,
    d_lse: Any = None,
    dq: Any = None,
    dk: Any = None,
    dv: Any = None,
    also: Sequence[Any] = (),
    grad_dtype: Any = None,
    layout: Literal["bshd", "bhsd"] = "bshd",
    scale: float | None = None,
    causal: bool = False,
    align: Literal["bottom_right", "top_left"] = "bottom_right",
    q_offset: Any = None,
    window: tuple[int | None, int | None] = (None, None),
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
    out_dtype: Any = None,
    workspace: Any = None,
    device: Any = None,
) -> tuple[Any, ...]:
    """Returns (dq, dk, dv), and then a gradient for each item of `also`. They are arrays of q's kind, where q is.

    Args:
        d_out: The gradient of the loss with respect to `out`, in float32, float16 or bfloat16, with any strides.
        q, k, v: What `attention` was given, in one of those three types.
        out, lse: What it returned with `return_lse=True`. If the keys are one part of a longer sequence, pass the
            merged results, and dq is this part's share.
        d_lse: The gradient with respect to `lse`, in float32, if the loss depends on it.
        dq, dk, dv: An array of any of the three types, which is overwritten and returned. False skips that gradient,
            and None is returned in its place.
        also: What else to differentiate: "bias", "sink_logits", or an array that `score_mod` looks into. A bias's
            gradient has its shape, and is summed over the axes that were broadcast.
        grad_dtype: The type of the gradients that are allocated here. By default that of each one's input, or float32
            for a float64 array.
        deterministic: The gradients repeat bit for bit. Otherwise dq's last bits may vary on Hopper, which is faster.
        workspace: Scratch memory where q is: one axis of at least `backward_workspace_bytes`.

    The other options are those that `attention` was given. `splits`, `batch_invariant` and `out_dtype` change nothing
    here. `kv_lengths`, `page_table` and fp8 inputs are refused.

    Raises:
        ValueError, TypeError: The caller's mistake. Nothing was written.
        RuntimeError: The device, its driver or its compiler is missing or has failed.
    """
    for name, cache in ("kv_lengths", kv_lengths), ("page_table", page_table):
        if cache is not None:
            raise ValueError(
                f"{name} has no backward pass; train on a ragged batch, with cu_seqlens_q and cu_seqlens_k"
            )
    settings = (
        _options.is_second("layout", layout, "bshd", "bhsd"),
        None if scale is None else _options.real("scale", scale),
        _options.flag("causal", causal),
        _options.is_second("align", align, "bottom_right", "top_left"),
    )
    device = "" if device is None else _options.device_name(device)

    library = library_of("q", q)
    given = {"d_out": d_out, "q": q, "k": k, "v": v, "out": out, "lse": lse}
    read = {name: library.read(name, array) for name, array in given.items()}
    if d_lse is not None:
        read["d_lse"] = library.read("d_lse", d_lse)
    saved = [read[name][0] if name in read else None for name in (*given, "d_lse")]
    q_view, q = read["q"]

    variant = Variant(q)
    variant.add_positions(q_offset, window, sink_tokens, cu_seqlens_q, cu_seqlens_k)
    variant.add_scores(softcap, bias, mask, alibi_slopes, sink_logits)
    variant.add_scales(q_scale, k_scale, v_scale)
    variant.add_dropout(dropout, seed)
    variant.add_functions(score_mod, mask_mod)
    variant.options["deterministic"] = _options.flag("deterministic", deterministic) or _pytorch_must_repeat(q)
    # Inputs past a limit would otherwise fail at the allocation, which cannot say what is wrong.
    _core.check_inputs(q_view, read["k"][0], read["v"][0], settings[0], variant.options)

    gradients = _Gradients(library, q, grad_dtype)
    for name, buffer in ("q", dq), ("k", dk), ("v", dv):
        gradients.add_of_input(name, read[name][0], buffer)
    if isinstance(also, str) or not isinstance(also, Sequence):
        raise TypeError(f'also must be a list or tuple, such as ["bias"], but is a {type_name(also)}')
    for item in also:
        if isinstance(item, str):
            gradients.add_of_option(item, variant.options)
        else:
            gradients.add_of_array(item)

    gpu = q_view[4]
    stream = library.stream(gpu) if gpu >= 0 else 0
    call = saved, list(gradients.views.values()), gradients.arrays, *settings, variant.options, device, stream
    if workspace is ONLY_MEASURE:
        return (_core.backward_workspace_bytes(*call),)
    # The library's own allocator knows about streams and captured graphs.
    if workspace is None and gpu >= 0:
        workspace = library.allocate(q, (-(-_core.backward_workspace_bytes(*call) // 4),), library.float32)[1]
    if workspace is not None:
        variant.add_workspace(workspace)
    _core.attention_backward(*call)
    library.finish(gpu)
    return gradients.finish()


def backward_workspace_bytes(d_out: Any, q: Any, k: Any, v: Any, out: Any, lse: Any, **options: Any) -> int:
    """The size of `workspace` that `attention_backward` needs with these arguments. Nothing is written."""
    options["workspace"] = ONLY_MEASURE
    size: int = attention_backward(d_out, q, k, v, out, lse, **options)[0]
    return size


class _Gradients:
    """The arrays that a call writes, in the order in which it returns them."""

    def __init__(self, library: Library, q: Any, dtype: Any) -> None:
        self.views: dict[str, View | None] = dict.fromkeys(("q", "k", "v", "bias", "sink_logits"))
        self.arrays: list[tuple[View, View]] = []
        self._library = library
        self._q = q
        self._dtype = None if dtype is None else library.dtype("grad_dtype", dtype)
        self._results: list[Any] = []
        self._buffers: list[tuple[Any, Any]] = []  # The caller's, each with the owner of its view.

    def add_of_input(self, name: str, like: View, buffer: Any) -> None:
        if buffer is None:
            self.views[name] = self._allocate(like)
        elif buffer is False:
            self._results.append(None)
        else:
            self.views[name], owner = self._library.write(f"d{name}", buffer)
            self._buffers.append((buffer, owner))
            self._results.append(buffer)

    def add_of_option(self, name: str, options: dict[str, Any]) -> None:
        if name not in ("bias", "sink_logits"):
            raise ValueError(f'also may hold "bias", "sink_logits" and arrays of score_mod, but holds {name!r}')
        if name not in options:
            raise ValueError(f"also asks for the gradient of {name}, but {name} is not given")
        if self.views[name] is not None:
            raise ValueError(f"also must name {name} once, but names it again")
        self.views[name] = self._allocate(options[name])

    def add_of_array(self, array: Any) -> None:
        view = library_of("an item of also", array).read_any("an item of also", array)[0]
        self.arrays.append((view, self._allocate(view)))

    def finish(self) -> tuple[Any, ...]:
        for buffer, owner in self._buffers:
            self._library.written(buffer, owner)
        return tuple(self._results)

    def _allocate(self, like: View) -> View:
        dtype = self._dtype
        if dtype is None:
            dtype = self._library.dtype("grad_dtype", _GRADIENT_DTYPES.get(like[1], "float32"))
        shape = tuple(like[2])
        view, array = self._library.allocate(self._q, shape or (1,), dtype)
        if view[1] in FP8_CODES:
            raise TypeError(f"grad_dtype must be float32, float16 or bfloat16, but is {dtype}")
        if not shape:  # Libraries allocate at least one axis.
            view, array = (view[0], view[1], (), (), view[4]), array.reshape(())
        self._results.append(array)
        return view
