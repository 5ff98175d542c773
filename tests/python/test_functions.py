"""score_mod and mask_mod with NumPy. The reference runs the same function on whole arrays."""

import collections
import dataclasses
import functools
import math
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import warpkiln

RANDOM = np.random.default_rng(2)
DOCUMENT = np.sort(RANDOM.integers(0, 4, 150)).astype(np.int16)
STARTS = np.searchsorted(DOCUMENT, np.arange(4))
TABLE = RANDOM.standard_normal((2, 9))


@pytest.fixture
def check(arrays, variant_reference):
    def compare(score_mod=None, mask_mod=None, device="sim:sm_90a", length=150):
        inputs = [x[:1, :, :2] for x in arrays(np.float16, length, length, 32)]

        def scores(s, *position):
            s = score_mod(s, *position) if score_mod else s
            return np.where(mask_mod(*position), s, -np.inf) if mask_mod else s

        out, lse = warpkiln.attention(*inputs, score_mod=score_mod, mask_mod=mask_mod, return_lse=True, device=device)
        expected, expected_lse = variant_reference(*inputs, scores)
        assert_allclose(out, expected, atol=4e-3)
        assert_allclose(lse, expected_lse, atol=2e-3)

    return compare


def same_document(b, h, i, j):
    return (DOCUMENT[i] == DOCUMENT[j]) & ~(j - STARTS[DOCUMENT[i]] == 1)


def relative_bias(s, b, h, i, j):
    bucket = warpkiln.clamp((j - i) // 7, -4, 4)
    return warpkiln.where((i - j) % 5 == 0, 3 * warpkiln.tanh(s / 3), s) + TABLE[h, bucket] * 2.0**-h


@pytest.mark.parametrize("device", ["sim:sm_90a", "sim:sm_80", "cpu"])
def test_both_functions(check, device):
    check(relative_bias, same_document, device)


def test_numpys_functions_and_pythons_operators(check):
    def score_mod(s, b, h, i, j):
        whole, rest = divmod(i - j, 6)
        s += np.sign(whole) * np.log1p(rest) / np.float32(4) + np.clip(np.sin(i / 3), -0.5, None) * (j >> 2 & 1)
        return np.where(np.logical_or(i < 9, j.astype(np.float32) > 9), s, np.array(0.25) - np.sqrt(abs(s)))

    check(score_mod, length=40)


def test_rounding_and_an_infinite_divisor(check):
    def score_mod(s, b, h, i, j):
        endless = (j % math.inf + (i - j) // math.inf) / 16
        return s + endless + np.round(j / 7, 1) + np.clip(i - j, a_min=-1, a_max=2) + np.clip(j, 3, 4) / len(TABLE[0])

    check(score_mod, length=20)


def test_what_only_scalars_and_tensors_can_do():
    def score_mod(s, b, h, i, j):
        near = i - j
        far = near.clone()
        near.clamp_(max=3).mul_(10)
        return near + far + round(i / 3, 1) + math.trunc(-i / 4)

    q = np.zeros((1, 6, 1, 16), np.float16)
    _, lse = warpkiln.attention(q, q[:, :1], q[:, :1], score_mod=score_mod, return_lse=True, device="sim:sm_80")
    assert_allclose(lse[0, 0], [0, 11.3, 22.7, 34, 34.3, 35.7], rtol=1e-6)


@dataclasses.dataclass(frozen=True, order=True)
class Span:
    keys: int

    def __len__(self):
        return self.keys

    def __rmul__(self, factor):
        return factor * self.keys


def test_captured_objects_behave_as_themselves_beside_a_numpy_array(check):
    empty, short, tables = Span(0), Span(3), collections.OrderedDict(near=TABLE)
    weights = {short: 2}

    def score_mod(s, b, h, i, j):
        s = s + sum(tables[name][h, j % 9] for name in tables)
        s = s + (1 if empty else 2) + (short == Span(3)) + (empty < short) + ("far" in tables)
        return s + weights.get(short, 0) + len(short) + 0.5 * short

    check(score_mod, length=20)


class Model:
    def __init__(self):
        self.settings = SimpleNamespace(tables={"near": [TABLE]})

    def bias(self, h, j):
        return self.settings.tables["near"][0][h, j % 9]

    def __call__(self, s, b, h, i, j):
        return s + self.bias(h, j)


def through_a_helper(s, b, h, i, j, table=TABLE):
    return s + (lambda: table[h, j % 9])()


@pytest.mark.parametrize(
    "score_mod",
    [
        Model(),
        Model().__call__,
        through_a_helper,
        functools.partial(through_a_helper, table=TABLE[::-1, ::-1]),
        lambda s, b, h, i, j: s + (TABLE * 2).T[j % 9, h],
        lambda s, b, h, i, j: s + warpkiln.lookup(np.eye(2, 9), h, j % 9),
    ],
)
def test_finds_arrays_wherever_they_are_kept(check, score_mod):
    check(score_mod, length=20)


def test_new_contents_need_no_compile_and_a_new_constant_counts(check):
    weight, table = 1, np.zeros(20)

    def score_mod(s, b, h, i, j):
        return s * weight + table[j]

    check(score_mod, length=20)
    compiles = warpkiln.stats()["compiles"]
    table[::2] = 1
    check(score_mod, length=20)
    table = np.linspace(0, 2, 33)
    check(score_mod, length=33)
    assert warpkiln.stats()["compiles"] == compiles
    weight = 2
    check(score_mod, length=20)


@pytest.mark.parametrize(
    ("score_mod", "message"),
    [
        (lambda s, b, h, i, j: s if i > j else 0, r"write warpkiln.where\(condition"),
        (lambda s, b, h, i, j: s * (0 < i < j), r"\(a < b\) & \(b < c\)"),
        (lambda s, b, h, i, j: min(s, 1), "warpkiln.minimum"),
        (lambda s, b, h, i, j: math.exp(s), r"write warpkiln.exp\(x\)"),
        (lambda s, b, h, i, j: [1, 2][h], "not a list or a dict"),
        (lambda s, b, h, i, j: np.ones(2)[h], r"warpkiln.lookup\(array, index\)"),
        (lambda s, b, h, i, j: s + TABLE, "an index for each axis"),
        (lambda s, b, h, i, j: s + TABLE[h], "an index for each axis"),
        (lambda s, b, h, i, j: TABLE[h, i, j], "3 indices"),
        (lambda s, b, h, i, j: TABLE[h, 9], "the index 9 to an axis of size 9"),
        (lambda s, b, h, i, j: TABLE[h, np.int64(9)], "the index 9 to an axis of size 9"),
        (lambda s, b, h, i, j: TABLE[h, 1:][j], "slice the array first"),
        (lambda s, b, h, i, j: np.float32(i), r'write x.astype\("float32"\)'),
        (lambda s, b, h, i, j: np.where(i > j), "where takes 3 operand.* but got 1"),
        (lambda s, b, h, i, j: np.exp(s, dtype=float), "no options, but got 1, dtype="),
        (lambda s, b, h, i, j: TABLE[h, i / 2], "an index must be an integer"),
        (lambda s, b, h, i, j: np.arcsinh(s), "cannot trace arcsinh"),
        (lambda s, b, h, i, j: s.cumsum(), "cannot trace cumsum"),
        (lambda s, b, h, i, j: i * 2**64, "64 bits"),
        (lambda s, b, h, i, j: i > j, "pass a mask_mod"),
        (lambda s, b, h, i, j: None, "returns None"),
        (lambda s, b, h, i, j: sum([s] * 10_001), "10,000 operations"),
        (lambda b, h, i, j: 0, r"score_mod must be a function of \(score, batch, head, query, key\)"),
        (TABLE, "score_mod must be a function"),
    ],
)
def test_says_what_to_write_instead(arrays, score_mod, message):
    with pytest.raises((TypeError, ValueError), match=message):
        warpkiln.attention(*arrays(), score_mod=score_mod)


def test_the_users_own_error_comes_through(arrays):
    with pytest.raises(KeyError, match="missing"):
        warpkiln.attention(*arrays(), mask_mod=lambda b, h, i, j: {}["missing"])
