"""warpkiln on a Vulkan device, which cannot read PyTorch's tensors and so gets copies of them."""

import importlib
from typing import Any

import numpy as np
import torch
from candidates import Candidate, Inputs, Variant, make_inputs, warpkiln_options
from timing import Queued
from torch import Tensor

import warpkiln


def _numpy_dtype(dtype: torch.dtype) -> Any:
    name = str(dtype).removeprefix("torch.")
    return getattr(np if hasattr(np, name) else importlib.import_module("ml_dtypes"), name)


def _placed(value: Any, device: str) -> Any:
    if not isinstance(value, Tensor):
        return value
    return warpkiln.to_device(
        value.contiguous().view(torch.uint8).cpu().numpy().view(_numpy_dtype(value.dtype)), device
    )


def _options(variant: Variant, device: str) -> dict[str, Any]:
    return {name: _placed(value, device) for name, value in warpkiln_options(variant).items()}


def blank_call(variant: Variant, device: str) -> None:
    """For a warm-up, which reads no inputs. They are not copied."""
    q, k, v = (warpkiln.DeviceArray(x.shape, _numpy_dtype(x.dtype), device) for x in make_inputs(variant.case))
    warpkiln.attention(q, k, v, **_options(variant, device))


def copying_candidate(variant: Variant, device: str) -> Candidate:
    """For checks. It copies the inputs there and the result back."""
    options = _options(variant, device)

    def attend(inputs: Inputs) -> Tensor:
        q, k, v = (_placed(tensor, device) for tensor in inputs)
        out = warpkiln.attention(q, k, v, **options).numpy()
        return torch.from_numpy(out.view(np.uint8)).to(inputs[0].device).view(getattr(torch, out.dtype.name))

    return attend


def resident_call(variant: Variant, copies: list[Inputs], device: str) -> Queued:
    """For timing. It attends to each of the copies in turn, and they stay on the device."""
    options = _options(variant, device)
    placed = [[_placed(tensor, device) for tensor in inputs] for inputs in copies]
    outs = [warpkiln.attention(q, k, v, **options) for q, k, v in placed]

    def call() -> None:
        for (q, k, v), out in zip(placed, outs, strict=True):
            warpkiln.attention(q, k, v, out=out, **options)

    # A copy to the host waits for all that is queued.
    return Queued(call, wait=warpkiln.DeviceArray((1,), np.float32, device).numpy)
