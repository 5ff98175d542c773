from collections.abc import Callable
from typing import Any, TypeAlias

_View: TypeAlias = tuple[int, int, tuple[int, ...], tuple[int, ...], int]

dtypes: dict[str, int]
first_hip_gpu: int
version: str

def attention(
    q: _View,
    k: _View,
    v: _View,
    out: _View,
    lse: _View | None,
    heads_first: bool,
    scale: float | None,
    causal: bool,
    top_left: bool,
    variant: dict[str, Any] | None,
    device: str,
    stream: int,
    /,
) -> int: ...
def workspace_bytes(
    q: _View,
    k: _View,
    v: _View,
    out: _View,
    lse: _View | None,
    heads_first: bool,
    scale: float | None,
    causal: bool,
    top_left: bool,
    variant: dict[str, Any] | None,
    device: str,
    stream: int,
    /,
) -> int: ...
def check_inputs(q: _View, k: _View, v: _View, heads_first: bool, variant: dict[str, Any] | None, /) -> None: ...
def attention_backward(
    saved: list[_View | None],
    wanted: list[_View | None],
    arrays: list[tuple[_View, _View]],
    heads_first: bool,
    scale: float | None,
    causal: bool,
    top_left: bool,
    variant: dict[str, Any],
    device: str,
    stream: int,
    /,
) -> None: ...
def backward_workspace_bytes(
    saved: list[_View | None],
    wanted: list[_View | None],
    arrays: list[tuple[_View, _View]],
    heads_first: bool,
    scale: float | None,
    causal: bool,
    top_left: bool,
    variant: dict[str, Any],
    device: str,
    stream: int,
    /,
) -> int: ...
def merge_attention(given: dict[str, Any], /) -> None: ...
def append_to_cache(given: dict[str, Any], /) -> None: ...
def rotate(given: dict[str, Any], /) -> None: ...
def scaled_matmul(
    x: _View,
    weights: _View,
    scales: _View,
    x_scale: _View | float,
    bias: _View | None,
    group_offsets: _View | None,
    out: _View | None,
    workspace: _View | None,
    device: str,
    stream: int,
    /,
) -> int: ...
def quantize_mxfp4(w: _View, weights: _View, scales: _View, /) -> None: ...
def dequantize_mxfp4(weights: _View, scales: _View, w: _View, /) -> None: ...
def dlpack_view(name: str, capsule: object, dtype: int, /) -> _View: ...
def wait_for_default_stream(gpu: int, /) -> None: ...
def devices() -> list[str]: ...
def warm_up(calls: Callable[[], object], gpu: str, multiprocessors: int, threads: int, /) -> int: ...
def compiles() -> int: ...

class DeviceTensor:
    def __init__(self, device: str, dtype: int, shape: list[int], /) -> None: ...
    def view(self) -> _View: ...
    def device(self) -> str: ...
    def copy_from(self, host: _View, /) -> None: ...
    def copy_to(self, host: _View, /) -> None: ...

class Value:
    @property
    def dtype(self) -> int: ...

class ScoreMod:
    def __init__(self, function: Callable[..., _Operand], /) -> None: ...

class MaskMod:
    def __init__(self, function: Callable[..., _Operand], /) -> None: ...

_Operand: TypeAlias = Value | bool | int | float

operand_counts: dict[str, int]
operations: dict[str, Callable[..., Value]]

def cast(operand: _Operand, dtype: int, /) -> Value: ...
def lookup(array: _View, indices: list[Any], /) -> Value: ...
