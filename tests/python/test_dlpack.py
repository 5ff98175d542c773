import contextlib
import sys
import types

import ml_dtypes
import numpy as np
import pytest

import warpkiln

ON_A_SIMULATOR = {"device": "sim:sm_80"}


class StandIn:
    """What warpkiln uses of a CuPy array, over host memory, for machines with no GPU."""

    device = contextlib.nullcontext()

    def __init__(self, array):
        self.get = lambda: array
        self.shape, self.dtype = array.shape, array.dtype
        self.flags = types.SimpleNamespace(c_contiguous=array.flags.c_contiguous)

    def __dlpack__(self, *, stream):
        assert stream == -1
        return self.get().__dlpack__()

    def astype(self, dtype):
        return StandIn(self.get().astype(dtype))


@pytest.fixture(params=["cupy", "its stand-in"])
def cupy(request, monkeypatch):
    """The module, and the options that pick a device."""
    if request.param == "cupy":
        return pytest.importorskip("cupy"), {}
    module = types.SimpleNamespace(ndarray=StandIn, asarray=StandIn, empty=lambda *kind: StandIn(np.empty(*kind)))
    monkeypatch.setitem(sys.modules, "cupy", module)
    return module, ON_A_SIMULATOR


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax")
    with jax.default_device(jax.devices("cpu")[0]):
        yield jax


def test_cupy(cupy, arrays, variant_reference):
    module, place = cupy
    q, k, v = arrays(np.float16, 5, 9, 32)
    q, sinks = q[:, ::2], np.linspace(-1, 1, 4)
    expected, expected_lse = variant_reference(q, k, v, lambda s, *place: s, sinks)
    inputs = [module.asarray(x) for x in (q, k, v)]
    out, lse = warpkiln.attention(*inputs, sink_logits=module.asarray(sinks), return_lse=True, **place)
    assert type(out) is type(lse) is module.ndarray
    np.testing.assert_allclose(out.get(), expected, atol=2e-3)
    np.testing.assert_allclose(lse.get(), expected_lse, atol=1e-3)
    given, workspace = module.empty(out.shape, out.dtype), module.empty((1 << 20,), np.uint8)
    assert warpkiln.attention(*inputs, sink_logits=sinks, out=given, workspace=workspace, **place) is given
    np.testing.assert_array_equal(given.get(), out.get())
    with pytest.raises(TypeError, match=r"k must be a CuPy array like the first argument, but is a numpy\.ndarray"):
        warpkiln.attention(inputs[0], k, v)


def assert_trains_on_a_gpu(to_gpu, to_host, arrays):
    """With the bits that the same GPU gives for arrays of the host."""

    def step(q, k, v, **place):
        out, lse = warpkiln.attention(q, k, v, causal=True, return_lse=True, **place)
        return out, lse, *warpkiln.attention_backward(q, q, k, v, out, lse, causal=True, deterministic=True, **place)

    inputs = arrays(np.float16, 300, 411)
    on_gpu = [to_gpu(array) for array in inputs]
    for found, expected in zip(step(*on_gpu), step(*inputs, device="cuda"), strict=True):
        assert type(found) is type(on_gpu[0])
        assert found.device == on_gpu[0].device
        np.testing.assert_array_equal(to_host(found), expected, strict=True)


def test_cupy_trains_on_its_own_stream(arrays):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        assert_trains_on_a_gpu(cupy.asarray, cupy.asnumpy, arrays)


def test_jax_trains_on_a_gpu(jax, arrays):
    if jax.default_backend() != "gpu":
        pytest.skip("no GPU")
    assert_trains_on_a_gpu(lambda array: jax.device_put(array, jax.devices("gpu")[0]), np.asarray, arrays)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_jax_gives_the_bits_that_numpy_does(jax, arrays, dtype):
    q, k, v = arrays(dtype, 5, 9, 32)
    table = np.arange(9, dtype=np.int16)

    def call(convert, v):
        options = {"mask": convert(table != 2), "mask_mod": lambda b, h, i, j: warpkiln.lookup(convert(table), j) > 0}
        return warpkiln.attention(convert(q), convert(k), convert(v), return_lse=True, **options, **ON_A_SIMULATOR)

    # Both come first, so that results which shared memory would show.
    results = [call(jax.numpy.asarray, values) for values in (v, k)]
    for found, values in zip(results, (v, k), strict=True):
        for array, expected in zip(found, call(np.asarray, values), strict=True):
            assert isinstance(array, jax.Array)
            np.testing.assert_array_equal(np.asarray(array), expected, strict=True)


def test_jax_runs_the_matmul(jax):
    random = np.random.default_rng(0)
    x, w = random.standard_normal((2, 16, 64)).astype(np.float16)
    y = warpkiln.scaled_matmul(jax.numpy.asarray(x), *warpkiln.quantize_mxfp4(jax.numpy.asarray(w)), **ON_A_SIMULATOR)
    assert isinstance(y, jax.Array)
    np.testing.assert_array_equal(
        np.asarray(y), warpkiln.scaled_matmul(x, *warpkiln.quantize_mxfp4(w), **ON_A_SIMULATOR)
    )


def test_jax_is_neither_written_to_nor_traced(jax):
    q = jax.numpy.ones((1, 2, 1, 32))
    with pytest.raises(TypeError, match="out must be writable, but JAX's arrays are immutable"):
        warpkiln.attention(q, q, q, out=q + 1)
    for transform in jax.jit, jax.grad:
        with pytest.raises(TypeError, match="q must be a concrete array"):
            transform(lambda q: warpkiln.attention(q, q, q).sum())(q)
