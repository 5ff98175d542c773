"""The options that a plain call does not have, in the form that the compiled half takes."""

import numbers
from typing import Any

from . import _core, _options
from ._arrays import library_of, type_name
from ._tracing import trace

_PAIRS = tuple, list
_NUMBERS = int, float  # torch.compile may make these symbolic, and then cannot say what attributes they have.


def is_array(value: object) -> bool:
    return type(value) not in _NUMBERS and hasattr(value, "shape") and not isinstance(value, numbers.Number)


def window_bounds(window: Any) -> Any:
    if window is None:
        return None, None
    if not isinstance(window, _PAIRS) or len(window) != 2:
        raise TypeError(f"window must be a pair (left, right), such as (1023, 0), but is {window!r}")
    return window


def seed_bits(seed: Any) -> int:
    """As a signed 64-bit integer."""
    if not isinstance(seed, numbers.Integral):
        raise TypeError(f"seed must be an integer or an array of one, but is a {type_name(seed)}")
    if not -(2**63) <= int(seed) < 2**64:
        raise ValueError(f"seed must fit in 64 bits, but is {seed}")
    return int(seed) if int(seed) < 2**63 else int(seed) - 2**64


class Variant:
    """It keeps alive whatever `options` has views of."""

    def __init__(self, q: Any) -> None:
        self.options: dict[str, Any] = {}
        self._q = q
        self._owners: list[object] = []

    def add_positions(self, q_offset: Any, window: Any, sink_tokens: Any, starts_q: Any, starts_k: Any) -> None:
        if q_offset is not None:
            self.add_integers("q_offset", q_offset)
        if window is not None:
            left, right = window_bounds(window)
            if left is not None:
                self.options["left"] = _options.integer("window's left bound", left)
            if right is not None:
                self.options["right"] = _options.integer("window's right bound", right)
        if type(sink_tokens) is not int or sink_tokens:
            self.options["sink_tokens"] = _options.integer("sink_tokens", sink_tokens)
        if starts_q is not None or starts_k is not None:
            self.add_array("cu_seqlens_q", starts_q)
            self.add_array("cu_seqlens_k", starts_k)

    def add_cache(self, kv_lengths: Any, page_table: Any, splits: Any, batch_invariant: Any) -> None:
        self.add_array("kv_lengths", kv_lengths)
        self.add_array("page_table", page_table)
        if splits is not None:
            self.options["splits"] = _options.integer("splits", splits)
        if batch_invariant is not False:
            self.options["batch_invariant"] = _options.flag("batch_invariant", batch_invariant)

    def add_scores(self, softcap: Any, bias: Any, mask: Any, alibi_slopes: Any, sink_logits: Any) -> None:
        if softcap is not None:
            self.options["softcap"] = _options.real("softcap", softcap)
        if bias is not None or mask is not None:
            self.add_array("bias", bias)
            self.add_array("mask", mask)
        if alibi_slopes is not None:
            self.add_small_floats("alibi_slopes", alibi_slopes)
        if sink_logits is not None:
            self.add_small_floats("sink_logits", sink_logits)

    def add_scales(self, q_scale: Any, k_scale: Any, v_scale: Any) -> None:
        for name, scale in ("q_scale", q_scale), ("k_scale", k_scale), ("v_scale", v_scale):
            if is_array(scale):
                self.add_small_floats(name, scale)
            elif scale is not None:
                self.options[name] = _options.real(name, scale)

    def add_dropout(self, dropout: Any, seed: Any) -> None:
        if type(dropout) is float and dropout == 0:
            return
        self.options["dropout"] = _options.real("dropout", dropout)
        if is_array(seed):
            self.add_array("seed", seed)
        else:
            self.options["seed"] = seed_bits(seed)

    def add_functions(self, score_mod: Any, mask_mod: Any) -> None:
        for name, function in ("score_mod", score_mod), ("mask_mod", mask_mod):
            if function is not None:
                self.options[name], captured = trace(name, function, self._q)
                self._owners.append(captured)

    def add_workspace(self, workspace: Any) -> None:
        self.add_array("workspace", workspace)
        if not getattr(getattr(workspace, "flags", None), "writeable", True):  # CuPy's flags have no such thing.
            raise ValueError("workspace must be writable, but is read-only")

    def add_integers(self, name: str, value: Any) -> None:
        if is_array(value):
            self.add_array(name, value)
        else:
            self.options[name] = _options.integer(name, value)

    def add_small_floats(self, name: str, array: Any) -> None:
        """float64 is what NumPy makes unasked, and here a copy costs little."""
        self.add_array(name, array)
        if self.options[name][1] == _core.dtypes["float64"]:
            library = library_of(name, array)
            self.add_array(name, library.converted(array, library.float32))

    def add_array(self, name: str, array: Any) -> None:
        if array is not None:
            self.options[name], owner = library_of(name, array).read_any(name, array)
            self._owners.append(owner)
