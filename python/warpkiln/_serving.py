"""What an inference engine needs beside attention: merging results, writing to a cache, and rotary embedding."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

from . import _core, _options
from ._arrays import library_of
from ._variant import Variant

Array = TypeVar("Array")
Layout = Literal["bshd", "bhsd"]


class _Call(Variant):
    """All the arguments of a call, by name."""

    def __init__(self, name: str, first: Any, layout: Layout, device: Any) -> None:
        super().__init__(first)
        self.library = library_of(name, first)
        self._written: list[tuple[Any, Any]] = []
        self._first = self.add_input(name, first)
        self._gpu = gpu = self.options[name][4]
        self.options["heads_first"] = _options.is_second("layout", layout, "bshd", "bhsd")
        self.options["device"] = "" if device is None else _options.device_name(device)
        self.options["stream"] = self.library.stream(gpu) if gpu >= 0 else 0

    def add_input(self, name: str, array: Any) -> Any:
        self.options[name], owner = self.library.read(name, array)
        self._owners.append(owner)
        return owner

    def add_output(self, name: str, array: Any) -> Any:
        self.options[name], owner = self.library.write(name, array)
        self._written.append((array, owner))
        return array

    def add_new(self, name: str, like: str, dtype: Any = None) -> Any:
        self.options[name], array = self.library.allocate(self._first, self.options[like][2], dtype)
        return array

    def add_rotary(self, cos: Any, sin: Any, interleaved: Any, prefix: str = "") -> None:
        for name, table in ("cos", cos), ("sin", sin):
            if table is None:
                raise ValueError(f"rotary embedding needs both tables, but {prefix}{name} is None")
            self.add_small_floats(prefix + name, table)
            self.options[name] = self.options[prefix + name]
        self.options["interleaved"] = _options.flag(prefix + "interleaved", interleaved)

    def run(self, function: Callable[[dict[str, Any]], None]) -> None:
        function(self.options)
        self.library.finish(self._gpu)
        for array, owner in self._written:
            self.library.written(array, owner)


def merge_attention(
    out_a: Array,
    lse_a: Array,
    out_b: Array,
    lse_b: Array,
    *,
    layout: Layout = "bshd",
    out_dtype: Any = None,
    device: Any = None,
) -> tuple[Array, Array]:
    """From the same queries' (out, lse) over two sets of keys, their (out, lse) over both.

    Outputs with 3 axes are ragged. A row whose LSE is -inf counts for nothing. Only one of the two should have had sink
    logits. `out_dtype` is by default that of `out_a`; float32 keeps a long chain of merges exact.
    """
    call = _Call("out_a", out_a, layout, device)
    for name, array in ("lse_a", lse_a), ("out_b", out_b), ("lse_b", lse_b):
        call.add_input(name, array)
    out = call.add_new("out", "out_a", None if out_dtype is None else call.library.dtype("out_dtype", out_dtype))
    lse = call.add_new("lse", "lse_a", call.library.float32)
    call.run(_core.merge_attention)
    return out, lse


def append_to_cache(
    k_cache: Array,
    v_cache: Array | None,
    k: Array,
    v: Array | None,
    *,
    kv_lengths: Any,
    page_table: Any = None,
    cu_seqlens: Any = None,
    rotary_cos: Any = None,
    rotary_sin: Any = None,
    rotary_interleaved: bool = False,
    k_scale: Any = None,
    v_scale: Any = None,
    layout: Layout = "bshd",
    device: Any = None,
) -> None:
    """Writes new keys and values after what each sequence has in its cache. The caller advances the lengths.

    Args:
        k_cache, v_cache: As `attention` takes them. They may have another type than k and v.
        k, v: [batch, new, kv_heads, dim]. Where the values are a view of the keys, `v` and `v_cache` are None.
        kv_lengths: How many keys each sequence has before the call: an integer, or an array [batch].
        page_table: As `attention` takes it.
        cu_seqlens: [batch + 1], where each sequence's new tokens start. Then k and v are [tokens, kv_heads, dim].
        rotary_cos, rotary_sin, rotary_interleaved: Keys are stored as `rotate` turns them at their positions.
        k_scale, v_scale: An fp8 cache holds the values divided by these: a number, [kv_heads] or [batch, kv_heads].

    Raises:
        ValueError, TypeError: The caller's mistake. Nothing was written. Lengths and pages that are on a GPU are not
            checked, and a token that has no slot is dropped.
    """
    if (v is None) != (v_cache is None):
        raise ValueError(f"v and v_cache come together, but {'v' if v is None else 'v_cache'} is None")
    call = _Call("k", k, layout, device)
    call.add_output("k_cache", k_cache)
    if v is not None:
        call.add_input("v", v)
        call.add_output("v_cache", v_cache)
    call.add_integers("kv_lengths", kv_lengths)
    call.add_array("page_table", page_table)
    call.add_array("cu_seqlens", cu_seqlens)
    if rotary_cos is not None or rotary_sin is not None:
        call.add_rotary(rotary_cos, rotary_sin, rotary_interleaved, "rotary_")
    call.add_scales(None, k_scale, v_scale)
    call.run(_core.append_to_cache)


def rotate(
    x: Array,
    cos: Any,
    sin: Any,
    positions: Any = 0,
    *,
    interleaved: bool = False,
    cu_seqlens: Any = None,
    layout: Layout = "bshd",
    out: Array | None = None,
    device: Any = None,
) -> Array:
    """Rotary embedding: each pair (a, b) of the first 2 `pairs` columns becomes (a cos - b sin, b cos + a sin).

    Args:
        x: [batch, length, heads, dim], or with `cu_seqlens` [tokens, heads, dim].
        cos, sin: [positions, pairs].
        positions: Of each sequence's first token, an integer or [batch]; or of every token, [batch, length].
        interleaved: Pairs are neighbouring columns. Otherwise column d goes with d + pairs.
        out: Receives the result, and is returned. It must not overlap x.
    """
    call = _Call("x", x, layout, device)
    result: Array = call.add_new("out", "x") if out is None else call.add_output("out", out)
    call.add_rotary(cos, sin, interleaved)
    call.add_integers("positions", positions)
    call.add_array("cu_seqlens", cu_seqlens)
    call.run(_core.rotate)
    return result
