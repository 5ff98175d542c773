import functools
import math
import os

import numpy as np
import pytest


def pytest_runtest_setup(item):
    if item.get_closest_marker("full") and os.environ.get("WARPKILN_TEST_FULL") != "1":
        pytest.skip("runs with WARPKILN_TEST_FULL=1")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WARPKILN_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Of PyTorch."""
    torch = pytest.importorskip("torch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    return request.param


@pytest.fixture
def normal(device):
    """Makes unit normal tensors on each device."""
    return functools.partial(pytest.importorskip("unfused").normal, device=device)


@pytest.fixture
def arrays():
    """Makes q, k and v in the default layout, with four query heads on two."""

    def make(dtype=np.float32, seq_q=37, seq_k=50, dim=64):
        random = np.random.default_rng(0)
        shapes = (2, seq_q, 4, dim), (2, seq_k, 2, dim), (2, seq_k, 2, dim)
        return [random.standard_normal(shape).astype(dtype) for shape in shapes]

    return make


@pytest.fixture
def reference():
    """The output and LSE in fp64. With `diagonal`, query i sees the keys up to i + diagonal."""

    def compute(q, k, v, scale=None, diagonal=None):
        q, k, v = (np.asarray(x, np.float64).transpose(0, 2, 1, 3) for x in (q, k, v))
        k, v = (np.repeat(x, q.shape[1] // x.shape[1], axis=1) for x in (k, v))
        weights = np.exp(q @ k.swapaxes(2, 3) * (1 / math.sqrt(q.shape[3]) if scale is None else scale))
        if diagonal is not None:
            weights = np.tril(weights, diagonal)
        total = weights.sum(-1, keepdims=True)
        with np.errstate(divide="ignore"):
            return (weights @ v / np.where(total == 0, 1, total)).transpose(0, 2, 1, 3), np.log(total[..., 0])

    return compute


@pytest.fixture
def variant_reference():
    """The output and LSE in fp64. `scores` is a score_mod for whole arrays, and gives -inf for a hidden key."""

    def compute(q, k, v, scores, sink_logits=-np.inf):
        q, k, v = (np.asarray(x, np.float64).transpose(0, 2, 1, 3) for x in (q, k, v))
        k, v = (np.repeat(x, q.shape[1] // x.shape[1], axis=1) for x in (k, v))
        plain = q @ k.swapaxes(2, 3) / math.sqrt(q.shape[3])
        weights = np.exp(scores(plain, *np.indices(plain.shape, sparse=True)))
        total = weights.sum(-1, keepdims=True) + np.exp(np.reshape(sink_logits, (-1, 1, 1)))
        with np.errstate(divide="ignore"):
            return (weights @ v / np.where(total == 0, 1, total)).transpose(0, 2, 1, 3), np.log(total[..., 0])

    return compute
