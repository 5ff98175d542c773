"""A score_mod or mask_mod as a text and a list of tensors, which is what a PyTorch operator can take.

The backward pass then sees the function as the forward pass did, whatever has become of its variables since.
`lambda score, b, h, i, j: score + 2 * table[h]` is [table] and

    lookup 0 %2; multiply 2 %5; add %0 %6; return %7

where the inputs are %0 to %4, and each step makes the next value. Under torch.compile, Dynamo itself runs the recorder
and the user's function, so all of this is plain Python, and the text is a constant of the graph.
"""

import contextlib
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from . import _core
from ._arrays import library_of
from ._traced import Traced, current
from ._tracing import attempt_on, input_count, run, trace


class Recording(NamedTuple):
    text: str
    tensors: list[Tensor]


def as_tensor(name: str, array: Any) -> Tensor:
    """An option's array may come from another library."""
    if isinstance(array, Tensor):
        return array
    library = library_of(name, array)
    _, array = library.read_any(name, array)
    if array.dtype.name == "bfloat16":
        array = library.converted(array, library.float32)
    return torch.from_dlpack(array.copy())


def record(name: str, function: Any, q: Tensor | None) -> Recording:
    # Dynamo cannot resume within a `try`. So where it fails to follow the function, this starts again without it.
    try:
        if torch.compiler.is_dynamo_compiling():
            return _record(name, function, q, compiling=True)
    finally:
        pass
    recording: Recording = _record_out_of_dynamos_sight(name, function, q, compiling=False)
    return recording


def _record(name: str, function: Any, q: Tensor | None, compiling: bool) -> Recording:
    def attempt(function: Callable[..., Any]) -> Recording:
        recorder = _TensorRecorder(name, q) if compiling else _Recorder(name, q)
        with _StandInMode(recorder) if compiling else contextlib.nullcontext():
            result = run(function, [f"%{index}" for index in range(input_count(name))], recorder)
        tensors = [as_tensor(f"an array in {name}", array) for array in recorder.arrays]
        used = recorder.arrays_behind(result)
        return Recording(recorder.text(result), [x if at in used else x.detach() for at, x in enumerate(tensors)])

    return attempt_on(name, function, attempt)


_record_out_of_dynamos_sight = torch.compiler.disable(_record)


def replay(text: str, arrays: Sequence[Any]) -> Callable[..., Any]:
    """The function that was recorded."""
    return functools.partial(_follow, text, lambda index, indices: current().lookup(arrays[index], indices))


class _Recorder:
    """A listener whose values are their names in the text."""

    def __init__(self, name: str, q: Tensor | None) -> None:
        self.name = name
        self.q = q
        self.arrays: list[Any] = []
        self._steps: list[str] = []
        self._arrays_behind: dict[str, set[int]] = {}

    def apply(self, name: str, *operands: Any) -> str:
        self._steps.append(" ".join([name, *[_spell(operand) for operand in operands]]))
        value = f"%{input_count(self.name) + len(self._steps) - 1}"
        own = {operands[0]} if name == "lookup" else set()
        self._arrays_behind[value] = own.union(*[self.arrays_behind(operand) for operand in operands])
        return value

    def arrays_behind(self, operand: Any) -> set[int]:
        """The places in `arrays` of those that it depends on. No other can have a gradient."""
        return self._arrays_behind.get(operand, set()) if isinstance(operand, str) else set()

    def cast(self, operand: Any, dtype: int) -> str:
        return self.apply("cast", operand, dtype)

    def lookup(self, array: Any, indices: list[Any]) -> str:
        if not any(known is array for known in self.arrays):
            self.arrays.append(array)
        return self.apply("lookup", [known is array for known in self.arrays].index(True), *indices)

    def dtype(self, value: str) -> int:
        return int(_result_dtype(self.name, self.text(value), *[str(array.dtype) for array in self.arrays]))

    def present(self, value: str) -> Any:
        return Traced(value)

    def is_stand_in(self, thing: Any) -> bool:
        return False

    def text(self, result: Any) -> str:
        return "; ".join([*self._steps, f"return {_spell(result)}"])


class _TensorRecorder(_Recorder):
    """Hands the function an empty tensor for each value, which `_StandInMode` turns back whenever it is used.

    Dynamo will not give a `Traced` its say among a tensor's indices, and takes one as unequal to any symbolic length.
    """

    def __init__(self, name: str, q: Tensor | None) -> None:
        super().__init__(name, q)
        self.stand_ins: dict[Tensor, Traced] = {}

    def lookup(self, array: Any, indices: list[Any]) -> str:
        if not isinstance(array, Tensor):
            torch._dynamo.graph_break(msg=f"the arrays in {self.name} must be tensors")
        return str(self.stand_ins[array].value) if array in self.stand_ins else super().lookup(array, indices)

    def present(self, value: str) -> Any:
        traced = Traced(value)
        stand_in = torch.empty((), dtype=traced.dtype, device="cpu")
        self.stand_ins[stand_in] = traced
        return stand_in

    def is_stand_in(self, thing: Any) -> bool:
        return isinstance(thing, Tensor) and thing in self.stand_ins


class _StandInMode(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, recorder: Any) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        given = [part for each in (*args, *kwargs.values()) for part in (each if type(each) is tuple else [each])]
        if not any(self._recorder.is_stand_in(each) for each in given) or str(function.__name__) in (
            "__get__",
            "__hash__",
        ):
            return function(*args, **kwargs)
        keywords = {name: self._traced(value) for name, value in kwargs.items()}
        result = Traced.__torch_function__(function, types, self._traced(tuple(args)), keywords)
        return self._recorder.present(result.value) if type(result) is Traced else result

    def _traced(self, value: Any) -> Any:
        if type(value) is tuple:
            return tuple(self._traced(each) for each in value)
        return self._recorder.stand_ins[value] if self._recorder.is_stand_in(value) else value


def _spell(operand: str | float) -> str:
    if isinstance(operand, str | bool):
        return str(operand)
    # Dynamo makes a number that changes symbolic, and these two ask for its value.
    return str(operator.index(operand)) if isinstance(operand, int) else float(operand).hex()


def _parse(word: str) -> Any:
    if word.startswith("%"):
        return word
    if word in ("True", "False"):
        return word == "True"
    return int(word) if word.removeprefix("-").isdigit() else float.fromhex(word)


@functools.lru_cache(maxsize=256)
def _parsed(text: str) -> list[tuple[str, list[Any]]]:
    return [(name, [_parse(word) for word in words]) for name, *words in map(str.split, text.split(";"))]


def _follow(text: str, look_up: Callable[[int, list[Any]], Any], *inputs: Traced) -> Any:
    listener = current()
    values = {f"%{index}": traced.value for index, traced in enumerate(inputs)}
    for name, words in _parsed(text):
        operands = [values[word] if type(word) is str else word for word in words]
        if name == "return":
            break
        if name == "lookup":
            value = look_up(operands[0], operands[1:])
        else:
            value = listener.cast(*operands) if name == "cast" else listener.apply(name, *operands)
        values[f"%{len(values)}"] = value
    return operands[0] if isinstance(operands[0], int | float) else Traced(operands[0])


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _result_dtype(name: str, text: str, *array_dtypes: str) -> int:
    """The rules are the compiled half's, so the steps so far are traced, with a cast in the place of each array."""
    found = []

    def function(*inputs: Traced) -> Any:
        def stand_in(index: int, indices: list[Any]) -> Any:
            kind = "float32" if "float" in array_dtypes[index] else "bool" if "bool" in array_dtypes[index] else "int64"
            return current().cast((inputs[-1] - inputs[-2]).value, _core.dtypes[kind])

        found.append(_follow(text, stand_in, *inputs).value.dtype)
        return inputs[0] if name == "score_mod" else True

    trace(name, function, None)
    return int(found[0])
