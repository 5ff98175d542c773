"""Quantize the matrices of one layer of a checkpoint to mxfp4, and report what it costs and how the scales spread.

usage:
    pip install ml_dtypes safetensors huggingface_hub
    hf download HuggingFaceTB/SmolLM2-135M-Instruct model.safetensors --local-dir .
    python demo/quantize.py model.safetensors
"""

import argparse
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

import warpkiln

WIDEST_FOLDED_SPREAD = 26


def relative_error(actual: NDArray[Any], exact: NDArray[Any]) -> float:
    return float(np.linalg.norm(actual.astype(np.float64) - exact) / np.linalg.norm(exact))


def report(name: str, w: NDArray[Any], device: str) -> None:
    weights, scales = warpkiln.quantize_mxfp4(w)
    rounded = warpkiln.dequantize_mxfp4(weights, scales).astype(np.float64)
    spreads = np.ptp(scales, axis=1)
    x = np.random.default_rng(0).standard_normal((16, w.shape[1])).astype(ml_dtypes.float8_e4m3fn)
    y = warpkiln.scaled_matmul(x, weights, scales, out_dtype="float32", device=device)
    print(
        f"{name:26} {w.shape[0]:5} x {w.shape[1]:<5} quantizing {relative_error(rounded, w.astype(np.float64)):.1%}, "
        f"widest spread {spreads.max()}, {(spreads <= WIDEST_FOLDED_SPREAD).sum()} rows fold, "
        f"matmul {relative_error(y, x.astype(np.float64) @ rounded.T):.1e}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Quantize one layer of a checkpoint to mxfp4.")
    parser.add_argument("checkpoint", type=Path, help="a .safetensors file")
    parser.add_argument("--prefix", default="model.layers.15.", help="of the names of the layer's matrices")
    parser.add_argument("--device", default="cpu", help="for the matmul")
    arguments = parser.parse_args()
    with safe_open(arguments.checkpoint, "numpy") as file:
        names = file.keys()
        layer = {name: file.get_tensor(name) for name in names if name.startswith(arguments.prefix)}
    if not any(w.ndim == 2 for w in layer.values()):
        parser.error(f"no matrix has a name that starts with {arguments.prefix}")
    for name, w in layer.items():
        if w.ndim == 2:
            report(name.removeprefix(arguments.prefix), w, arguments.device)


if __name__ == "__main__":
    main()
