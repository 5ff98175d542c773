from typing import TypeAlias

_View: TypeAlias = tuple[int, int, tuple[int, ...], tuple[int, ...], int]

dtypes: dict[str, int]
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
    q_offset: int | None,
    device: str,
    stream: int,
    /,
) -> None: ...
def check_inputs(q: _View, k: _View, v: _View, heads_first: bool, /) -> None: ...
def devices() -> list[str]: ...
def compiles() -> int: ...
