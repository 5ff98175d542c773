import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import warpkiln


@pytest.mark.parametrize(
    ("options", "diagonal"),
    [
        ({}, None),
        ({"scale": -0.3}, None),
        ({"scale": 0, "causal": np.True_}, 13),
        ({"causal": True}, 13),
        ({"causal": True, "align": "top_left"}, 0),
        ({"causal": True, "q_offset": np.int32(-5)}, -5),
        ({"causal": True, "q_offset": 10**30}, None),
        ({"window": [None, None], "dropout": 0, "seed": 7, "deterministic": True, "device": "cpu"}, None),
    ],
)
def test_matches_fp64(arrays, reference, options, diagonal):
    q, k, v = arrays()
    out, lse = warpkiln.attention(q, k, v, return_lse=True, **options)
    expected, expected_lse = reference(q, k, v, options.get("scale"), diagonal)
    assert out.dtype == lse.dtype == np.float32
    assert_allclose(out, expected, atol=1e-5)
    assert_allclose(lse, expected_lse, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_keeps_a_narrow_type(arrays, reference, dtype):
    inputs = arrays(dtype)
    out = warpkiln.attention(*inputs)
    assert out.dtype == dtype
    assert_allclose(out.astype(np.float64), reference(*inputs)[0], atol=2 * float(ml_dtypes.finfo(dtype).eps))


def test_heads_first_layout(arrays):
    inputs = arrays()
    out, lse = warpkiln.attention(*(x.swapaxes(1, 2).copy() for x in inputs), layout="bhsd", return_lse=True)
    expected, expected_lse = warpkiln.attention(*inputs, return_lse=True)
    assert_array_equal(out.swapaxes(1, 2), expected)
    assert_array_equal(lse, expected_lse)


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def reversed_in_memory(array):
    return np.flip(np.flip(array).copy())


def other_byte_order(array):
    return array.astype(array.dtype.newbyteorder())


def at_odd_address(array):
    return np.frombuffer(bytearray(b"x" + array.tobytes()), array.dtype, offset=1).reshape(array.shape)


def in_packed_records(array):
    records = np.zeros(array.shape, [("tag", np.uint8), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


WRITABLE_VIEWS = [reversed_in_memory, np.asfortranarray, other_byte_order, at_odd_address, in_packed_records]


@pytest.mark.parametrize("view", [read_only, *WRITABLE_VIEWS])
def test_reads_any_view(arrays, reference, view):
    inputs = arrays()
    out = warpkiln.attention(*map(view, inputs))
    assert out.dtype == np.float32
    assert_allclose(out, reference(*inputs)[0], atol=1e-5)


@pytest.mark.parametrize("view", WRITABLE_VIEWS)
def test_writes_any_view(arrays, reference, view):
    q, k, v = arrays()
    out = view(np.full_like(q, np.nan))
    assert warpkiln.attention(q, k, v, out=out) is out
    assert_allclose(out, reference(q, k, v)[0], atol=1e-5)


def test_broadcast_and_empty_inputs(arrays, reference):
    q, k, v = arrays()
    k, v = (np.broadcast_to(x[:1, :, :1], x.shape) for x in (k, v))
    assert_allclose(warpkiln.attention(q, k, v), reference(q, k, v)[0], atol=1e-5)
    assert warpkiln.attention(q[:0], k[:0], v[:0]).shape == (0, 37, 4, 64)
    out, lse = warpkiln.attention(q, k[:, :0], v[:, :0], return_lse=True)
    assert_array_equal(out, 0)
    assert_array_equal(lse, -np.inf)


@pytest.mark.parametrize("out_dtype", ["bfloat16", ml_dtypes.bfloat16, np.dtype(ml_dtypes.bfloat16)])
def test_out_dtype_rounds_once(arrays, out_dtype):
    inputs = arrays()
    out = warpkiln.attention(*inputs, out_dtype=out_dtype)
    assert out.dtype == ml_dtypes.bfloat16
    assert_array_equal(out, warpkiln.attention(*inputs).astype(ml_dtypes.bfloat16))


@pytest.mark.parametrize("device", ["sim:sm_90a", "sim:sm_80"])
def test_runs_in_the_simulator(arrays, reference, device):
    assert device in warpkiln.devices()
    inputs = [x[:1, :, :1] for x in arrays(np.float16)]
    assert_allclose(warpkiln.attention(*inputs, device=device), reference(*inputs)[0], atol=2e-3)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (
            lambda q, k, v: {"q": q.tolist()},
            TypeError,
            "q must be an array of NumPy, PyTorch, JAX or CuPy, but is a list",
        ),
        (lambda q, k, v: {"deterministic": "no"}, TypeError, "deterministic must be True or False"),
        (lambda q, k, v: {"v": None}, TypeError, "v must be a NumPy array"),
        (lambda q, k, v: {"q": q.astype(float)}, TypeError, "q must be float32, .* but is float64"),
        (lambda q, k, v: {"q": q.astype(ml_dtypes.float8_e4m3fn)}, TypeError, "k must have the type of q, e4m3"),
        (lambda q, k, v: {"k": k.astype(np.float16)}, TypeError, "k must have the type of q"),
        (lambda q, k, v: {"q": q[0], "out": None}, ValueError, "q must have the 4 axes"),
        (lambda q, k, v: {"v": v[0], "out": None}, ValueError, "v must have the 4 axes"),
        (lambda q, k, v: {"k": k[None, None, None]}, ValueError, "k must have the 4 axes .* but has 7"),
        (lambda q, k, v: {"v": v[:, 1:]}, ValueError, "v must have the length of k"),
        (lambda q, k, v: {"v": np.broadcast_to(v[..., :1], (2, 50, 2, 2**30)), "out": None}, ValueError, "1 to 512"),
        (lambda q, k, v: {"layout": "hbsd"}, ValueError, "layout must be .* but is 'hbsd'"),
        (lambda q, k, v: {"align": 1}, TypeError, "align must be"),
        (lambda q, k, v: {"causal": "no"}, TypeError, "causal must be True or False"),
        (lambda q, k, v: {"scale": "1"}, TypeError, "scale must be a number"),
        (lambda q, k, v: {"scale": np.nan}, ValueError, "scale must be finite"),
        (lambda q, k, v: {"scale": 10**400}, ValueError, "scale must be finite"),
        (lambda q, k, v: {"q_offset": 1.5}, TypeError, "q_offset must be an integer"),
        (lambda q, k, v: {"q_offset": np.zeros(3, int)}, ValueError, "q_offset must be a number or have the shape"),
        (lambda q, k, v: {"device": "tpu"}, ValueError, "device must be one of"),
        (lambda q, k, v: {"device": "metal"}, ValueError, "device must be one of"),
        (lambda q, k, v: {"device": 0}, TypeError, "device must be a name"),
        (lambda q, k, v: {"out_dtype": "int8"}, TypeError, "out_dtype must be float32"),
        (lambda q, k, v: {"out_dtype": "nonsense"}, TypeError, "out_dtype must be float32"),
        (lambda q, k, v: {"out_dtype": "float16"}, TypeError, "out_dtype must be the type of out"),
        (lambda q, k, v: {"out": read_only(q)}, ValueError, "out must be writable"),
        (lambda q, k, v: {"out": k.copy()}, ValueError, "out must have the shape"),
        (lambda q, k, v: {"out": q}, ValueError, "must not overlap q"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(arrays, change, error, message):
    q, k, v = arrays()
    out = np.full_like(q, 7)
    with pytest.raises(error, match=message):
        warpkiln.attention(**{"q": q, "k": k, "v": v, "out": out} | change(q, k, v))
    assert_array_equal(out, 7)


def test_lengths_compile_few_kernels(arrays):
    q, k, v = (x[:1, :, :1] for x in arrays(seq_q=500, seq_k=500))
    before = warpkiln.stats()["compiles"]
    for length in range(1, 501):
        warpkiln.attention(q[:, :length], k[:, :length], v[:, :length], causal=True)
    assert warpkiln.stats()["compiles"] - before <= 8


def test_threads_get_the_same_bits(arrays):
    inputs = arrays(seq_q=300, seq_k=300)
    with ThreadPoolExecutor(4) as pool:
        first, *rest = pool.map(lambda _: warpkiln.attention(*inputs), range(16))
    assert all(np.array_equal(first, other) for other in rest)


CALL_THEN_FORK = """
import os, sys, numpy as np, warpkiln
q = np.random.default_rng(0).standard_normal((1, 300, 4, 64), np.float32)
out = warpkiln.attention(q, q, q)
if os.fork() == 0:
    os._exit(not np.array_equal(out, warpkiln.attention(q, q, q)))
print(os.wait()[1], warpkiln.stats()["compiles"], "torch" in sys.modules)
"""


def test_a_fork_works_and_a_new_process_reads_the_disk_cache(tmp_path):
    environment = os.environ | {"WARPKILN_CACHE_DIR": str(tmp_path), "WARPKILN_THREADS": "3"}
    for compiles in (1, 0):
        printed = subprocess.check_output([sys.executable, "-c", CALL_THEN_FORK], env=environment, timeout=120)
        assert printed.decode() == f"0 {compiles} False\n"
