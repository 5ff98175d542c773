import numpy as np
import pytest

import warpkiln


def test_the_calls_of_a_warm_up_compile_nothing_more(arrays, reference):
    q, k, v = arrays(np.float16, seq_q=3, seq_k=9, dim=24)
    x = np.ones((2, 64), np.float16)
    weights, scales = warpkiln.quantize_mxfp4(np.ones((8, 64), np.float32))

    def calls():
        return warpkiln.attention(q, k, v, device="sim:sm_86"), warpkiln.scaled_matmul(
            x, weights, scales, out_dtype="float32", device="sim:sm_86"
        )

    before = warpkiln.stats()["compiles"]
    kernels = warpkiln.warm_up(calls, threads=2)
    assert kernels >= 2
    out, product = calls()
    assert warpkiln.stats()["compiles"] == before + kernels
    np.testing.assert_allclose(out, reference(q, k, v)[0], atol=3e-3)
    assert (product == 64).all()


def test_an_error_of_the_calls_ends_the_warm_up(arrays):
    q, k, v = arrays()
    with pytest.raises(ValueError, match="softcap"):
        warpkiln.warm_up(lambda: warpkiln.attention(q, k, v, softcap=-1))
    with pytest.raises(ZeroDivisionError):
        warpkiln.warm_up(lambda: 1 / 0)
    assert warpkiln.warm_up(lambda: None) == 0


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"calls": []}, TypeError, "calls must be a function"),
        ({"gpu": 90}, TypeError, "gpu must be an architecture"),
        ({"gpu": "h100", "multiprocessors": 132}, ValueError, "gpu must be an architecture"),
        ({"gpu": "sm_90a"}, ValueError, "multiprocessors must be from 1"),
        ({"threads": 2**40}, ValueError, "threads must be from 1"),
        ({"threads": "2"}, TypeError, "threads must be an integer"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        warpkiln.warm_up(**{"calls": lambda: None, **arguments})
