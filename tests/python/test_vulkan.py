import os
import subprocess
import sys

import numpy as np
import pytest

import warpkiln


@pytest.fixture(autouse=True)
def vulkan():
    try:
        warpkiln.DeviceArray((1,), np.float32, "vulkan")
    except RuntimeError as error:
        if os.environ.get("WARPKILN_TEST_VULKAN") == "1":
            raise
        pytest.skip(str(error))


def test_arrays_stay_on_the_device_between_calls(arrays, reference):
    q, k, v = arrays(dim=16)
    placed = [warpkiln.to_device(x, "vulkan") for x in (q, k, v)]
    first, lse = warpkiln.attention(*placed, return_lse=True)
    assert (first.shape, first.dtype, first.device) == (q.shape, np.float32, "vulkan:0")
    expected, expected_lse = reference(q, k, v)
    np.testing.assert_allclose(lse.numpy(), expected_lse, atol=1e-5)

    placed[2].copy_from(v[:, ::-1])
    assert warpkiln.attention(first, *placed[1:], out=placed[0]) is placed[0]
    np.testing.assert_allclose(placed[0].numpy(), reference(expected, k, v[:, ::-1])[0], atol=1e-5)
    np.testing.assert_array_equal(warpkiln.attention(q, k, v, device="vulkan"), first.numpy())


def test_mistakes_are_named(arrays):
    q, k, v = arrays(dim=16)
    placed = warpkiln.to_device(q, "vulkan")
    with pytest.raises(TypeError, match="k must be a DeviceArray like the first argument"):
        warpkiln.attention(placed, k, v)
    with pytest.raises(ValueError, match=r"must have the shape \[2, 37, 4, 16\], but has \[2, 50, 2, 16\]"):
        placed.copy_from(k)
    with pytest.raises(TypeError, match="must be of type f32, but is f16"):
        placed.copy_from(q.astype(np.float16))
    with pytest.raises(ValueError, match="device must be where the tensors are, vulkan:0"):
        warpkiln.attention(placed, placed, placed, device="cpu")
    with pytest.raises(ValueError, match="device must have memory of its own"):
        warpkiln.to_device(q, "cpu")
    with pytest.raises(RuntimeError, match="bytes"):
        warpkiln.DeviceArray((1 << 24, 1 << 24), np.float32, "vulkan")
    np.testing.assert_array_equal(placed.numpy(), q)


def test_the_matmul_takes_device_arrays():
    random = np.random.default_rng(0)
    x = random.standard_normal((3, 64)).astype(np.float16)
    weights, scales = warpkiln.quantize_mxfp4(random.standard_normal((10, 64)).astype(np.float32))
    y = warpkiln.scaled_matmul(*(warpkiln.to_device(a, "vulkan") for a in (x, weights, scales)), out_dtype="float32")
    exact = x.astype(np.float64) @ warpkiln.dequantize_mxfp4(weights, scales).astype(np.float64).T
    np.testing.assert_allclose(y.numpy(), exact, atol=1e-4)


def test_a_list_of_devices_runs_no_kernel(tmp_path):
    code = "import warpkiln; assert 'vulkan:0' in warpkiln.devices(); assert warpkiln.stats()['compiles'] == 0"
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"WARPKILN_CACHE_DIR": str(tmp_path)}, check=True)
