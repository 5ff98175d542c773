"""`warpkiln::attention` and `warpkiln::attention_backward`, through which torch.compile sees a call, and its autograd.

They are registered from Python, so one build serves every version of PyTorch.
"""

import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from . import _attention, _options
from ._arrays import FP8, dtype_error, type_name
from ._backward import attention_backward
from ._torch_arrays import gradient_error, refuse_tangent
from ._torch_dispatch import is_traced
from ._torch_recording import as_tensor, record, replay
from ._variant import is_array, seed_bits, window_bounds

_direct = inspect.unwrap(_attention.attention)
_DEFAULTS = dict(_direct.__kwdefaults__)
_FUNCTIONS = "score_mod", "mask_mod"
_FP8 = tuple(getattr(torch, name) for name in FP8)
_SIXTEEN_OR_32_BITS = torch.float16, torch.bfloat16, torch.float32
_OUT_DTYPES = {str(dtype).removeprefix("torch."): dtype for dtype in (*_SIXTEEN_OR_32_BITS, *_FP8)}


def _integer(name: str, value: Any) -> Any:
    return value if isinstance(value, torch.SymInt) else _options.integer(name, value)


def _real(name: str, value: Any) -> float:
    return float(value) if isinstance(value, torch.SymFloat) else _options.real(name, value)


def _flag(name: str, value: Any) -> bool:
    return bool(value) if isinstance(value, (bool, torch.SymBool)) else _options.flag(name, value)


def _word(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, but is a {type_name(value)}")
    return value


# The operators' arguments, in order. First the tensors that may have a gradient, then the other tensors.
_TRAINED = "q", "k", "v", "bias", "sink_logits"
_ARRAYS = (
    *_TRAINED,
    *("mask", "alibi_slopes", "q_offset", "seed", "cu_seqlens_q", "cu_seqlens_k", "kv_lengths", "page_table"),
    *("q_scale", "k_scale", "v_scale"),
)
# Then the plain values, each with its type in the schema and what checks it. Some options may be either.
_SETTINGS: dict[str, tuple[str, Callable[[str, Any], Any]]] = {
    **dict.fromkeys(("layout", "align"), ("str", _word)),
    **dict.fromkeys(("causal", "batch_invariant", "deterministic"), ("bool", _flag)),
    **dict.fromkeys(("q_offset", "left", "right", "sink_tokens", "splits"), ("SymInt", _integer)),
    **dict.fromkeys(("scale", "softcap", "dropout", "q_scale", "k_scale", "v_scale"), ("float", _real)),
    "seed": ("SymInt", lambda name, seed: seed_bits(seed)),
    "device": ("str", lambda name, device: _options.device_name(device)),
}
# Then the text of each function, the type of the result, and the tensors that each function captures.
_SCHEMA = ", ".join(
    [
        *(f"Tensor? {name}" for name in _ARRAYS),
        *(f"{kind}? {name}{'_value' if name in _ARRAYS else ''}" for name, (kind, _) in _SETTINGS.items()),
        "str? score_mod, str? mask_mod, ScalarType out_dtype, Tensor[] score_tensors, Tensor[] mask_tensors",
    ]
)


def attend(q: Tensor, k: Any, v: Any, options: dict[str, Any]) -> Any:
    """`warpkiln.attention`, in PyTorch's sight."""
    for name in options:
        if name not in _DEFAULTS:
            raise TypeError(f"attention() got an unexpected keyword argument {name!r}")
    out, out_dtype = options.get("out"), options.get("out_dtype")
    for name, tensor in ("k", k), ("v", v), ("out", q if out is None else out):
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name} must be a PyTorch tensor like the first argument, but is a {type_name(tensor)}")
    q, k, v = autocast(q), autocast(k), autocast(v)
    if options.get("workspace") is _attention.ONLY_MEASURE:
        with torch.no_grad():
            return _direct(q, k, v, **options)

    return_lse = _flag("return_lse", options.get("return_lse", False))
    arguments = _arguments({**options, "q": q, "k": k, "v": v}, _result_dtype(q, out, out_dtype))
    if is_traced(torch):
        result, lse = torch.ops.warpkiln.attention(*arguments)
    else:
        result, lse = _Untraced.apply(arguments, *_trained(arguments))
    if out is not None:
        if out.shape != result.shape:
            raise ValueError(f"out must have the shape {list(result.shape)}, but has {list(out.shape)}")
        result = out.copy_(result)
    return (result, lse) if return_lse else result


def autocast(tensor: Tensor) -> Tensor:
    """Only q, k and v are cast. PyTorch's own rule would also round slopes and biases, which need their bits."""
    kind = tensor.device.type
    if tensor.dtype in _SIXTEEN_OR_32_BITS and kind in ("cpu", "cuda") and torch.is_autocast_enabled(kind):
        return tensor.to(torch.get_autocast_dtype(kind))
    return tensor


def _result_dtype(q: Tensor, out: Tensor | None, wanted: Any) -> Any:
    if wanted is None:
        return out.dtype if out is not None else torch.bfloat16 if q.dtype in _FP8 else q.dtype
    dtype = _OUT_DTYPES.get(str(wanted).removeprefix("torch."))
    if dtype is None:
        raise dtype_error("out_dtype", repr(wanted))
    if out is not None and dtype != out.dtype:
        raise TypeError(f"out_dtype must be the type of out, {out.dtype}, but is {dtype}")
    return dtype


def _arguments(options: dict[str, Any], out_dtype: Any) -> list[Any]:
    """From keywords to the schema's order."""
    options["left"], options["right"] = window_bounds(options.get("window"))
    given = {name: value for name, value in options.items() if value is not None}
    tensors = {
        name: as_tensor(name, value)
        for name, value in given.items()
        if name in _ARRAYS and (name not in _SETTINGS or is_array(value))
    }
    if "seed" in tensors:
        tensors["seed"] = tensors["seed"].clone()  # Its owner may advance it before the backward pass.
    functions = {name: record(name, given[name], given["q"]) for name in _FUNCTIONS if name in given}
    captured = [functions[name].tensors if name in functions else [] for name in _FUNCTIONS]

    for name, tensor in [*tensors.items(), *[("an array in score_mod", tensor) for tensor in captured[0]]]:
        if forward_ad._current_level >= 0:
            refuse_tangent(name, tensor)
        if name in _ARRAYS and name not in _TRAINED and tensor.requires_grad and torch.is_grad_enabled():
            raise gradient_error(name)
    return [
        *[tensors.get(name) for name in _ARRAYS],
        *[
            check(name, given[name]) if name in given and name not in tensors else None
            for name, (_, check) in _SETTINGS.items()
        ],
        *[functions[name].text if name in functions else None for name in _FUNCTIONS],
        out_dtype,
        captured[0],
        [tensor.detach() for tensor in captured[1]],  # A mask is flat wherever it has a slope at all.
    ]


def _keywords(arguments: Sequence[Any]) -> dict[str, Any]:
    """From the schema's order to keywords, without `out_dtype`."""
    *values, score_text, mask_text, _, score_tensors, mask_tensors = arguments
    options = {name: value for name, value in zip((*_ARRAYS, *_SETTINGS), values, strict=True) if value is not None}
    if "left" in options or "right" in options:
        options["window"] = options.pop("left", None), options.pop("right", None)
    if score_text is not None:
        options["score_mod"] = replay(score_text, score_tensors)
    if mask_text is not None:
        options["mask_mod"] = replay(mask_text, mask_tensors)
    return options


def _forward(*arguments: Any) -> Any:
    with torch.no_grad():
        return _direct(**_keywords(arguments), out_dtype=arguments[-3], return_lse=True)


def _forward_shapes(*arguments: Any) -> tuple[Tensor, Tensor]:
    options = _keywords(arguments)
    q, v, ragged = options["q"], options["v"], "cu_seqlens_q" in options
    if q.ndim != (3 if ragged else 4):
        raise ValueError(f"q must have {3 if ragged else 4} axes, but has the shape {list(q.shape)}")
    *outer, rows, heads, _ = q.shape
    if options.get("layout") == "bhsd" and not ragged:
        rows, heads = heads, rows
    out = q.new_empty((*q.shape[:-1], v.shape[-1]), dtype=arguments[-3])
    return out, q.new_empty((*outer, heads, rows), dtype=torch.float32)


def _trained(arguments: Sequence[Any]) -> list[Any]:
    return [*arguments[: len(_TRAINED)], *arguments[-2]]


def _backward(
    d_out: Tensor, d_lse: Tensor | None, out: Tensor, lse: Tensor, wanted: list[bool], *arguments: Any
) -> Any:
    """The gradients of those `_trained` tensors that are wanted."""
    wanted_of = dict(zip(_TRAINED, wanted, strict=False))
    # A kernel tells arrays apart by their memory, which a tensor shares with its own `detach()`.
    captured = list(zip(arguments[-2], wanted[len(_TRAINED) :], strict=True))
    captured = [(tensor.to(out.device, copy=True) if want else tensor, want) for tensor, want in captured]
    options = _keywords([*arguments[:-2], [tensor for tensor, _ in captured], arguments[-1]])
    options["also"] = [name for name in ("bias", "sink_logits") if wanted_of[name]]
    options["also"] += [tensor for tensor, want in captured if want]
    options |= {f"d{name}": False for name in "qkv" if not wanted_of[name]}
    with torch.no_grad():
        gradients = attention_backward(d_out, out=out, lse=lse, d_lse=d_lse, **options)
    found = [gradient for gradient in gradients if gradient is not None]
    inputs = itertools.compress(_trained(arguments), wanted)
    return [gradient.to(tensor) for gradient, tensor in zip(found, inputs, strict=True)]


def _backward_shapes(d_out: Any, d_lse: Any, out: Any, lse: Any, wanted: list[bool], *arguments: Any) -> list[Tensor]:
    return [tensor.new_empty(tensor.shape) for tensor in itertools.compress(_trained(arguments), wanted)]


def _remember(ctx: Any, inputs: Sequence[Any], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*output, *inputs[: len(_ARRAYS)], *inputs[-2], *inputs[-1])
    ctx.settings = inputs[len(_ARRAYS) : -2]
    ctx.score_tensor_count = len(inputs[-2])
    ctx.set_materialize_grads(False)


def _gradients(ctx: Any, d_out: Tensor | None, d_lse: Tensor | None, wanted: list[bool]) -> list[Tensor | None]:
    """One for each `_trained` tensor."""
    out, lse, *saved = ctx.saved_tensors
    arrays, captured = saved[: len(_ARRAYS)], saved[len(_ARRAYS) :]
    arguments = *arrays, *ctx.settings, captured[: ctx.score_tensor_count], captured[ctx.score_tensor_count :]
    # With gradients on, these are to be differentiated in turn, which the operator will refuse.
    backward = torch.ops.warpkiln.attention_backward if is_traced(torch) or torch.is_grad_enabled() else _backward
    found = iter(backward(torch.zeros_like(out) if d_out is None else d_out, d_lse, out, lse, wanted, *arguments))
    return [next(found) if want else None for want in wanted]


def _differentiate(ctx: Any, d_out: Tensor | None, d_lse: Tensor | None) -> tuple[Any, ...]:
    needed = ctx.needs_input_grad
    gradients = _gradients(ctx, d_out, d_lse, _trained(needed))
    between = [None] * (len(needed) - len(_TRAINED) - 2)
    return *gradients[: len(_TRAINED)], *between, gradients[len(_TRAINED) :], [None] * len(needed[-1])


class _Untraced(torch.autograd.Function):  # type: ignore[misc]
    """The operator's work without the dispatcher, which takes longer over this many arguments than all the rest."""

    @staticmethod
    def forward(ctx: Any, arguments: list[Any], *trained: Tensor | None) -> Any:
        output = _forward(*arguments)
        _remember(ctx, arguments, output)
        return output

    @staticmethod
    def backward(ctx: Any, d_out: Tensor | None, d_lse: Tensor | None) -> Any:
        return None, *_gradients(ctx, d_out, d_lse, list(ctx.needs_input_grad[1:]))


def _refuse_second_derivative(ctx: Any, *gradients: Any) -> None:
    raise RuntimeError("warpkiln.attention has no second derivative")


def _register() -> None:
    forward = torch.library.custom_op(
        "warpkiln::attention", _forward, mutates_args=(), schema=f"({_SCHEMA}) -> (Tensor, Tensor)"
    )
    forward.register_fake(_forward_shapes)
    forward.register_autograd(_differentiate, setup_context=_remember)
    backward = torch.library.custom_op(
        "warpkiln::attention_backward",
        _backward,
        mutates_args=(),
        schema=f"(Tensor d_out, Tensor? d_lse, Tensor out, Tensor lse, bool[] wanted, {_SCHEMA}) -> Tensor[]",
    )
    backward.register_fake(_backward_shapes)
    backward.register_autograd(_refuse_second_derivative)


_register()
