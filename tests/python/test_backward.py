"""That each argument of the backward pass reaches the library. What it computes is tested there, at length."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import warpkiln

SIMULATOR = "sim:sm_90a"


def slope_along(direction, loss, array):
    """Of a loss that reads `array`, by central differences in fp64."""
    middle = array.copy()
    array[...] = middle + 1e-6 * direction
    above = loss()
    array[...] = middle - 1e-6 * direction
    below = loss()
    array[...] = middle
    return (above - below) / 2e-6


def test_every_gradient_follows_the_loss(arrays, variant_reference):
    random = np.random.default_rng(1)
    q, k, v = arrays(dim=16)
    bias, sinks = random.standard_normal((4, 1, 50), np.float32), np.arange(4, dtype=np.float32)
    table, gain = random.standard_normal((4, 7)), np.array(0.75)
    d_out, d_lse = random.standard_normal(q.shape, np.float32), random.standard_normal((2, 4, 37), np.float32)

    def score_mod(s, b, h, i, j):
        return s * gain + table[h, (i - j) % 7]

    options = {"causal": True, "bias": bias, "sink_logits": sinks, "score_mod": score_mod, "device": SIMULATOR}
    out, lse = warpkiln.attention(q, k, v, return_lse=True, **options)
    also = table, "sink_logits", gain, "bias"
    gradients = warpkiln.attention_backward(d_out, q, k, v, out, lse, d_lse=d_lse, also=also, **options)

    q, k, v, sinks, bias = (x.astype(np.float64) for x in (q, k, v, sinks, bias))

    def scores(s, b, h, i, j):
        return np.where(j <= i + 13, score_mod(s + bias, b, h, i, j), -np.inf)

    def loss():
        out, lse = variant_reference(q, k, v, scores, sinks)
        return (out * d_out).sum() + (lse * d_lse).sum()

    for array, gradient in zip((q, k, v, table, sinks, gain, bias), gradients, strict=True):
        assert (gradient.shape, gradient.dtype) == (array.shape, np.float32)
        direction = random.standard_normal(array.shape)
        assert_allclose((gradient * direction).sum(), slope_along(direction, loss, array), rtol=1e-4)


def test_buffers_types_and_skipped_gradients(arrays):
    q, k, v = arrays(np.float16, dim=16)
    out, lse = warpkiln.attention(q, k, v, return_lse=True, device=SIMULATOR)
    saved = np.ones_like(out), q, k, v, out, lse
    dq, dk, dv = warpkiln.attention_backward(*saved, deterministic=True, device=SIMULATOR)
    assert dq.dtype == dk.dtype == dv.dtype == np.float16

    packed = np.zeros((2, *k.shape), np.float32)
    buffer = packed[1]
    workspace = np.empty(warpkiln.backward_workspace_bytes(*saved, device=SIMULATOR), np.uint8)
    skipped, wide_dk, wide_dv = warpkiln.attention_backward(
        *saved, dq=False, dv=buffer, grad_dtype="float32", workspace=workspace, device=SIMULATOR
    )
    assert skipped is None
    assert wide_dv is buffer
    assert wide_dk.dtype == np.float32
    assert_array_equal(wide_dk.astype(np.float16), dk)
    assert_array_equal(packed.astype(np.float16), [np.zeros_like(dv), dv])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"also": "bias"}, TypeError, "also must be a list"),
        ({"also": ["bias"]}, ValueError, "bias is not given"),
        ({"also": ["mask"]}, ValueError, "but holds 'mask'"),
        ({"also": [3]}, TypeError, "an item of also must be"),
        ({"also": [np.zeros(3)]}, ValueError, "does not look into it"),
        ({"dq": np.zeros(3, np.float32)}, ValueError, "dq must have the shape"),
        ({"d_lse": np.zeros((2, 4, 37), np.float16)}, TypeError, "d_lse must be f32"),
        ({"grad_dtype": "int32"}, TypeError, "grad_dtype must be"),
        ({"kv_lengths": np.array([3, 4])}, ValueError, "kv_lengths has no backward pass"),
        ({"workspace": np.zeros(3, np.uint8)}, ValueError, "size it with backward_workspace_bytes"),
    ],
)
def test_mistakes(arrays, options, error, message):
    q, k, v = arrays()
    with pytest.raises(error, match=message):
        warpkiln.attention_backward(q, q, k, v, q, np.zeros((2, 4, 37), np.float32), **options)
