"""That each option reaches the library. What the options compute is tested there, at length."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import warpkiln

SIMULATOR = "sim:sm_90a"


def test_options_of_scores_and_positions(arrays, variant_reference):
    q, k, v = arrays(np.float16)
    random = np.random.default_rng(1)
    bias = random.standard_normal((4, 1, 50), np.float32)
    mask = random.random((2, 1, 37, 50)) < 0.8
    slopes, sinks, offsets = np.arange(4) / 16, np.arange(4, dtype=np.float32), np.array([3, 12], np.int16)

    def scores(s, b, h, i, j):
        p = i + offsets[b]
        seen = mask & (j <= p + 2) & ((j >= p - 9) | (j < 3))
        return np.where(seen, 5 * np.tanh(s / 5) + bias - slopes[h] * abs(p - j), -np.inf)

    out, lse = warpkiln.attention(
        q, k, v, q_offset=offsets, window=(9, np.int64(2)), sink_tokens=3, sink_logits=sinks, softcap=5, bias=bias,
        mask=mask, alibi_slopes=slopes, return_lse=True, device=SIMULATOR,
    )  # fmt: skip
    expected, expected_lse = variant_reference(q, k, v, scores, sinks)
    assert_allclose(out, expected, atol=3e-3)
    assert_allclose(lse, expected_lse, atol=2e-3)


def test_ragged(arrays, reference):
    q, k, v = (x[0] for x in arrays(np.float16))
    starts_q, starts_k = np.array([0, 30, 37], np.int32), np.array([0, 9, 50])
    out, lse = warpkiln.attention(
        q, k, v, cu_seqlens_q=starts_q, cu_seqlens_k=starts_k, return_lse=True, device=SIMULATOR
    )
    assert (out.shape, lse.shape) == ((37, 4, 64), (4, 37))
    expected, expected_lse = reference(q[None, 30:], k[None, 9:], v[None, 9:])
    assert_allclose(out[30:], expected[0], atol=2e-3)
    assert_allclose(lse[:, 30:], expected_lse[0], atol=2e-3)


def test_dropout_follows_its_seed(arrays):
    inputs = [x[:1, :, :1] for x in arrays(np.float16)]
    first, same, also_same, other = (
        warpkiln.attention(*inputs, dropout=0.5, seed=seed, device=SIMULATOR)
        for seed in (-1, 2**64 - 1, np.array([-1]), 0)
    )
    assert_array_equal(first, same)
    assert_array_equal(first, also_same)
    assert not np.array_equal(first, other)


def test_workspace(arrays):
    inputs, mask = arrays(), np.tri(37, 50, dtype=bool)
    assert warpkiln.workspace_bytes(*inputs, causal=True) == 0
    size = warpkiln.workspace_bytes(*inputs, mask=mask)
    workspace = np.full(size, 255, np.uint8)
    assert_array_equal(
        warpkiln.attention(*inputs, mask=mask, workspace=workspace), warpkiln.attention(*inputs, mask=mask)
    )
    assert (workspace != 255).any()
    with pytest.raises(ValueError, match=f"workspace must have at least {size} bytes"):
        warpkiln.attention(*inputs, mask=mask, workspace=workspace[1:])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"window": 5}, TypeError, r"window must be a pair \(left, right\)"),
        ({"window": (1.5, 0)}, TypeError, "window's left bound must be an integer"),
        ({"window": (-1, 0)}, ValueError, "window's left bound must be 0 or more"),
        ({"sink_tokens": None}, TypeError, "sink_tokens must be an integer"),
        ({"softcap": "1"}, TypeError, "softcap must be a number"),
        ({"bias": [0.0]}, TypeError, "bias must be an array of NumPy, PyTorch, JAX or CuPy"),
        ({"bias": np.zeros(1, complex)}, TypeError, "bias must hold real numbers"),
        ({"mask": np.ones(50, np.int8)}, TypeError, "mask must be boolean"),
        ({"dropout": 2}, ValueError, "from 0 to 1"),
        ({"dropout": 0.5, "seed": 0.5}, TypeError, "seed must be an integer"),
        ({"dropout": 0.5, "seed": 2**64}, ValueError, "seed must fit in 64 bits"),
        ({"cu_seqlens_q": np.arange(2)}, ValueError, "come together"),
        ({"cu_seqlens_q": np.arange(2), "cu_seqlens_k": np.arange(2)}, ValueError, "q must have the 3 axes"),
        ({"workspace": np.frombuffer(bytes(8), np.uint8)}, ValueError, "workspace must be writable"),
    ],
)
def test_a_mistake_is_named(arrays, options, error, message):
    with pytest.raises(error, match=message):
        warpkiln.attention(*arrays(), **options)
