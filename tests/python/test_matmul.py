"""The scaled matmul and mxfp4, against ml_dtypes' own decoding."""

import os
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors.numpy import load_file, save_file

import warpkiln

COMMAND = Path(os.environ.get("WARPKILN_TEST_COMMAND", Path(__file__).parents[2] / "build" / "warpkiln"))


def decoded(weights, scales):
    codes = np.stack([weights & 15, weights >> 4], -1).reshape(*scales.shape, 32)
    powers = scales.view(ml_dtypes.float8_e8m0fnu).astype(np.float64)
    return (codes.view(ml_dtypes.float4_e2m1fn).astype(np.float64) * powers[..., None]).reshape(*scales.shape[:-1], -1)


def problem(m=5, n=24, k=96, experts=()):
    random = np.random.default_rng(0)
    x = random.standard_normal((m, k)).astype(ml_dtypes.float8_e4m3fn)
    weights = random.integers(0, 256, (*experts, n, k // 32, 16), np.uint8)
    return x, weights, random.integers(120, 126, (*experts, n, k // 32), np.uint8)


def relative_error(actual, exact):
    return np.linalg.norm(np.asarray(actual, np.float64) - exact) / np.linalg.norm(exact)


def test_every_code_under_every_scale_is_dequantized_as_ml_dtypes_does():
    weights = np.tile(np.arange(256, dtype=np.uint8), (256, 1))
    scales = np.repeat(np.arange(256, dtype=np.uint8)[:, None], 16, 1)
    with np.errstate(over="ignore"):
        exact = decoded(weights, scales).astype(np.float32)
    assert_array_equal(warpkiln.dequantize_mxfp4(weights, scales), exact)
    in_blocks = warpkiln.dequantize_mxfp4(
        weights.reshape(256, 16, 16), scales.view(ml_dtypes.float8_e8m0fnu), out_dtype="bfloat16"
    )
    assert_array_equal(in_blocks.astype(np.float32), exact)


def test_every_float16_below_eight_is_quantized_as_ml_dtypes_does():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = values[np.abs(values) < 8].reshape(-1, 16)
    w = np.concatenate([values, np.full_like(values, 4)], 1)
    weights, scales = warpkiln.quantize_mxfp4(w)
    assert_array_equal(scales, 127)
    codes = w.astype(ml_dtypes.float4_e2m1fn).view(np.uint8)
    assert_array_equal(weights, codes[:, ::2] | codes[:, 1::2] << 4)


def test_a_scale_follows_the_largest_magnitude_of_its_block():
    largest = np.array([0, 2.0**-140, 2.0**-125, 3.99, 4, -7.99, 8, 3e38, np.inf, np.nan], np.float32)
    w = np.zeros((2, 5, 32), np.float32)
    w[..., 7] = largest.reshape(2, 5)
    weights, scales = warpkiln.quantize_mxfp4(w.transpose(1, 0, 2))
    assert weights.shape == (5, 2, 16)
    assert scales[..., 0].T.ravel().tolist() == [0, 0, 0, 126, 127, 127, 128, 252, 255, 255]


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
@pytest.mark.parametrize("device", ["cpu", "sim:sm_90a", "sim:sm_80"])
def test_every_code_of_x(dtype, device):
    x = np.zeros((256, 32), np.uint8)
    x[:, 3] = np.arange(256)
    x = x.view(dtype)
    ones = warpkiln.quantize_mxfp4(np.ones((1, 32), np.float32))
    y = warpkiln.scaled_matmul(x, *ones, out_dtype="float32", device=device)
    assert_array_equal(y[:, 0], x[:, 3].astype(np.float32))


def test_a_gpt_oss_layer_with_every_option():
    x, weights, scales = problem(7, 24, 2880, (4,))
    x_scale, bias = np.linspace(1, 2, 7), np.linspace(-1, 1, 96, dtype=np.float32).reshape(4, 24)
    out = np.empty((7, 24), np.float32)
    options = {"x_scale": x_scale, "bias": bias, "group_offsets": np.array([0, 2, 2, 3, 7]), "out": out}
    assert warpkiln.scaled_matmul(x, weights, scales, **options) is out
    experts = [0, 0, 2, 3, 3, 3, 3]
    exact = np.einsum("mk,mnk->mn", x.astype(np.float64), decoded(weights, scales)[experts])
    assert relative_error(out, exact * x_scale[:, None] + bias[experts]) < 1e-5


def test_the_output_is_bfloat16_and_follows_new_weights():
    x, weights, scales = problem()
    for _ in range(2):
        y = warpkiln.scaled_matmul(x, weights, scales, x_scale=0.5)
        assert y.dtype == ml_dtypes.bfloat16
        assert relative_error(y, 0.5 * x.astype(np.float64) @ decoded(weights, scales).T) < 4e-3
        weights ^= 0x5A
        scales[:, 0] += 30
    assert warpkiln.scaled_matmul(x[:0], weights, scales).shape == (0, 24)


def test_torch_tensors_come_back_as_tensors():
    torch = pytest.importorskip("torch")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    layer = torch.nn.Linear(96, 24, device=device)
    x = torch.randn(5, 96, device=device).to(torch.float8_e4m3fn)
    weights, scales = warpkiln.quantize_mxfp4(layer.weight)
    y = warpkiln.scaled_matmul(x, weights, scales, bias=layer.bias.detach(), out_dtype=torch.float32)
    exact = x.float() @ warpkiln.dequantize_mxfp4(weights, scales).T + layer.bias
    assert torch.dist(y, exact) < 1e-3 * exact.norm()


@pytest.mark.parametrize("rows", [16, 1024])
def test_a_call_that_starts_early_sees_what_the_one_before_it_wrote(rows):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("no GPU")
    torch.manual_seed(0)
    x, source = (torch.randn(m, 2048, device="cuda").to(torch.float8_e4m3fn) for m in (rows, 4096))
    weights = torch.randint(256, (512, 1024), dtype=torch.uint8, device="cuda")
    scales = torch.full((4096, 64), 127, dtype=torch.uint8, device="cuda")
    written = torch.empty(4096, 512, dtype=torch.bfloat16, device="cuda")

    def chain(between):
        warpkiln.scaled_matmul(source, weights, scales[:512], out=written)
        between()
        return warpkiln.scaled_matmul(x, written.view(torch.uint8), scales)

    expected = chain(torch.cuda.synchronize)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        written.zero_()
        actual = chain(lambda: None)
    for _ in range(20):
        graph.replay()
        assert torch.equal(actual, expected)


def test_mistakes_are_named():
    x, weights, scales = problem()
    with pytest.raises(ValueError, match=r"K that is a multiple of 32.*K is 80"):
        warpkiln.scaled_matmul(x[:, :80], weights, scales)
    with pytest.raises(ValueError, match=r"scales must have the shape \[N, K/32\], which is \[24, 3\], but has \[3\]"):
        warpkiln.scaled_matmul(x, weights, scales[0])
    with pytest.raises(TypeError, match="x must be e4m3, e5m2, bf16 or f16, but is f32"):
        warpkiln.scaled_matmul(x.astype(np.float32), weights, scales)
    with pytest.raises(TypeError, match="weights must be uint8 or float4_e2m1fn_x2, but is int8"):
        warpkiln.scaled_matmul(x, weights.view(np.int8), scales)
    with pytest.raises(TypeError, match="x_scale must be a number"):
        warpkiln.scaled_matmul(x, weights, scales, x_scale="2")
    with pytest.raises(ValueError, match="w must have a last axis K that is a multiple of 32"):
        warpkiln.quantize_mxfp4(np.ones((4, 40), np.float32))
    with pytest.raises(ValueError, match="scales must have the shape"):
        warpkiln.dequantize_mxfp4(weights, scales[:, :2])


def run_command(*words):
    if not COMMAND.exists():
        pytest.skip(f"{COMMAND} is not built")
    return subprocess.run([COMMAND, *words], capture_output=True, text=True, timeout=120, check=False)


def test_the_command_reads_both_kinds_of_file(tmp_path):
    x, weights, scales = problem()
    bias = np.arange(24, dtype=np.float32)
    expected = warpkiln.scaled_matmul(x, weights, scales, x_scale=2, bias=bias, out_dtype="float32")
    arrays = {"x": x, "weights": weights, "scales": scales, "b": bias}
    save_file(arrays, tmp_path / "in.safetensors")
    for name, array in arrays.items():
        np.save(tmp_path / name, array)
    flags = "--x-scale", "2", "--out-dtype", "f32", "--check", "-o"

    done = run_command("matmul", tmp_path / "in.safetensors", "--bias", "b", *flags, tmp_path / "y.safetensors")
    assert (done.returncode, done.stderr) == (0, "")
    assert_array_equal(load_file(tmp_path / "y.safetensors")["out"], expected)
    paths = [tmp_path / f"{name}.npy" for name in ("x", "weights", "scales")]
    done = run_command("matmul", *paths, "--dtype", "e4m3", "--bias", tmp_path / "b.npy", *flags, tmp_path / "y.npy")
    assert (done.returncode, done.stderr) == (0, "")
    assert_array_equal(np.load(tmp_path / "y.npy"), expected)

    done = run_command("matmul", *paths, "--dtype", "e4m3", "--bias", "1,2", "-o", tmp_path / "no.npy")
    assert done.returncode == 2
    assert "bias must have the shape [24]" in done.stderr
    assert not (tmp_path / "no.npy").exists()


def test_the_command_compiles_and_times_the_matmul():
    assert "unpack" in run_command("compile", "matmul", "--target", "sm_90a", "--emit", "tile").stdout
    assert "e5m2.e4m3" in run_command("compile", "matmul", "--target", "sm_90a", "--m", "4096").stdout
    assert "matmul/square-m1 " in run_command("bench", "matmul", "--list").stdout
    done = run_command("bench", "--m", "2", "--n", "32", "--k", "64", "--rounds", "1", "--device", "cpu")
    assert done.returncode == 0
    assert "GB/s" in done.stdout
