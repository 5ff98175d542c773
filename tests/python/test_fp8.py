import ml_dtypes
import numpy as np
import pytest

import warpkiln


def relative_error(found, exact):
    return np.linalg.norm(np.asarray(found, np.float64) - exact) / np.linalg.norm(exact)


@pytest.mark.parametrize(("dtype", "device"), [(ml_dtypes.float8_e4m3fn, "sim:sm_90a"), (ml_dtypes.float8_e5m2, "cpu")])
def test_true_values_are_codes_times_scales(arrays, reference, dtype, device):
    q, k, v = arrays(dtype)
    q_scale, v_scale = np.linspace(0.5, 1.5, 4), np.array([[1, 2], [3, 4]], np.float32)
    out = warpkiln.attention(q, k, v, q_scale=q_scale, k_scale=0.75, v_scale=v_scale, device=device)
    q, k, v = (x.astype(np.float64) for x in (q, k, v))
    assert out.dtype == ml_dtypes.bfloat16
    assert relative_error(out, reference(q * q_scale[:, None], k * 0.75, v * v_scale[:, None, :, None])[0]) < 0.03


def test_takes_pytorch_tensors(arrays, reference):
    torch = pytest.importorskip("torch")
    inputs = [torch.from_numpy(x).to(torch.float8_e4m3fn) for x in arrays()]
    out = warpkiln.attention(*inputs, v_scale=torch.tensor(2.0))
    assert out.dtype == torch.bfloat16
    assert relative_error(out.float(), 2 * reference(*(x.float() for x in inputs))[0]) < 0.01


def test_mistakes_are_named(arrays):
    with pytest.raises(TypeError, match="q_scale is for e4m3 and e5m2 inputs, but q is f32"):
        warpkiln.attention(*arrays(), q_scale=2.0)
    with pytest.raises(TypeError, match="k_scale must be a number, but is a str"):
        warpkiln.attention(*arrays(ml_dtypes.float8_e5m2), k_scale="1")
    with pytest.raises(TypeError, match="but is float8_e4m3fnuz"):
        warpkiln.attention(*arrays(ml_dtypes.float8_e4m3fnuz))
