"""Matrix products with weights in mxfp4, and the way to and from that format."""

import numbers
from typing import Any, TypeVar

from . import _core, _options
from ._arrays import Library, View, library_of, type_name

Array = TypeVar("Array")
_BLOCK = 32
_OWN_TYPES = {"weights": "float4_e2m1fn_x2", "scales": "float8_e8m0fnu"}


def _read_bytes(library: Library, name: str, array: Any) -> tuple[View, Any]:
    """The weights or the scales."""
    if type(library_of(name, array)) is not type(library):
        raise TypeError(f"{name} must be of the same library as the first argument, but is a {type_name(array)}")
    if array.dtype != library.uint8:
        if str(array.dtype).removeprefix("torch.") != _OWN_TYPES[name]:
            raise TypeError(f"{name} must be uint8 or {_OWN_TYPES[name]}, but is {array.dtype}; see quantize_mxfp4")
        array = array.view(library.uint8)
    return library.read_any(name, array)


def _read_option(name: str, array: Any, owners: list[Any]) -> View | None:
    if array is None:
        return None
    library = library_of(name, array)
    view, owner = library.read_any(name, array)
    if view[1] == _core.dtypes["float64"]:  # What NumPy makes unasked.
        view, owner = library.read_any(name, library.converted(array, library.float32))
    owners.append(owner)
    return view


def scaled_matmul(
    x: Array,
    weights: Array,
    scales: Array,
    *,
    x_scale: Any = None,
    bias: Any = None,
    group_offsets: Any = None,
    out: Array | None = None,
    out_dtype: Any = None,
    device: Any = None,
) -> Array:
    """Computes x_scale (x W^T) + bias, for W in mxfp4, on NumPy, PyTorch, JAX or CuPy arrays. It returns their kind.

    Args:
        x: [M, K], in float8_e4m3fn, float8_e5m2, bfloat16 or float16. K is a multiple of 32.
        weights: uint8 [N, K/2] or [N, K/32, 16], with two e2m1 codes in each byte, the low half first.
        scales: uint8 or float8_e8m0fnu [N, K/32]. Each stands for 2^(scale - 127), and 255 for NaN.
        x_scale: A number, or an array with one element or with M.
        bias: [N], or with experts also [E, N].
        group_offsets: [E + 1], rising from 0. The rows from element e up to element e + 1 use expert e, and the weights
            and scales have one more axis in front. Rows past the last offset become zero.
        out: Receives the result [M, N], and is returned.
        out_dtype: A dtype of the arrays' library, or its name: float32, float16, or by default bfloat16.
        device: One of `devices()`. By default where the data is; host arrays are copied to any other and back.

    Raises:
        ValueError, TypeError: The caller's mistake. Nothing was written.
        RuntimeError: The device, its driver or its compiler is missing or has failed.
    """
    device = "" if device is None else _options.device_name(device)
    library = library_of("x", x)
    x_view, x = library.read("x", x)
    weights_view, weights = _read_bytes(library, "weights", weights)
    scales_view, scales = _read_bytes(library, "scales", scales)
    owners: list[Any] = []
    if x_scale is None:
        x_scale = 1.0
    elif hasattr(x_scale, "shape") and not isinstance(x_scale, numbers.Number):
        x_scale = _read_option("x_scale", x_scale, owners)
    else:
        x_scale = _options.real("x_scale", x_scale)
    bias = _read_option("bias", bias, owners)
    inputs = x_view, weights_view, scales_view, x_scale, bias, _read_option("group_offsets", group_offsets, owners)

    result: Any
    if out is None:
        out_dtype = library.dtype("out_dtype", "bfloat16" if out_dtype is None else out_dtype)
        try:
            out_view, result = library.allocate(x, (x_view[2][0], scales_view[2][-2]), out_dtype)
        except Exception:
            # Inputs of the wrong rank or past a limit fail first at the allocation, which cannot say what is wrong.
            _core.scaled_matmul(*inputs, None, None, "", 0)
            raise
    else:
        out_view, result = library.write("out", out)
        if out_dtype is not None and library.dtype("out_dtype", out_dtype) != result.dtype:
            raise TypeError(f"out_dtype must be the type of out, {result.dtype}, but is {out_dtype}")

    gpu = x_view[4]
    stream = library.stream(gpu) if gpu >= 0 else 0
    if lacking := _core.scaled_matmul(*inputs, out_view, None, device, stream):
        # The library's own allocator knows about streams and captured graphs.
        workspace_view, _workspace = library.allocate(x, (-(-lacking // 4),), library.float32)
        _core.scaled_matmul(*inputs, out_view, workspace_view, device, stream)
    library.finish(gpu)
    if out is not None:
        library.written(out, result)
        return out
    made: Array = result
    return made


def _on_host(array: Any) -> Any:
    return array.detach().cpu() if hasattr(array, "detach") else array


def _beside(array: Any, other: Any) -> Any:
    return array.to(other.device) if hasattr(other, "detach") else array


def quantize_mxfp4(w: Array) -> tuple[Array, Array]:
    """Rounds floats [..., K] to uint8 weights [..., K/2] and scales [..., K/32], as `scaled_matmul` takes them.

    As in the OCP MX standard, a block's scale puts its largest magnitude between 4 and 8, and what lies past 6 is
    clipped. A block with a NaN or an infinity gets the scale NaN. The work is done on the host, wherever `w` is.
    """
    library = library_of("w", w)
    view, values = library.read_any("w", _on_host(w))
    *rows, k = view[2] or (0,)
    weights_view, weights = library.allocate(values, (*rows, k // 2), library.uint8)
    scales_view, scales = library.allocate(values, (*rows, k // _BLOCK), library.uint8)
    _core.quantize_mxfp4(view, weights_view, scales_view)
    return _beside(weights, w), _beside(scales, w)


def dequantize_mxfp4(weights: Array, scales: Array, *, out_dtype: Any = "float32") -> Array:
    """The values [..., K] that the weights and scales stand for. They are exact in float32 and bfloat16."""
    library = library_of("weights", weights)
    weights_view, codes = _read_bytes(library, "weights", _on_host(weights))
    scales_view, _powers = _read_bytes(library, "scales", _on_host(scales))
    *rows, blocks = scales_view[2] or (0,)
    view, values = library.allocate(codes, (*rows, blocks * _BLOCK), library.dtype("out_dtype", out_dtype))
    _core.dequantize_mxfp4(weights_view, scales_view, view)
    result: Array = _beside(values, weights)
    return result
