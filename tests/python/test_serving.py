import mmap

import ml_dtypes
import numpy as np
import pytest

import warpkiln

DEVICES = ["cpu", "sim:sm_90a", "sim:gfx1201"]
ANGLES = np.arange(64)[:, None] * 100.0 ** -np.linspace(0, 1, 12)
COS, SIN = np.cos(ANGLES).astype(np.float32), np.sin(ANGLES).astype(np.float32)


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def rotated(x, positions, interleaved):
    """`positions` has the shape of x without its heads and dim."""
    first, second = (slice(0, 24, 2), slice(1, 24, 2)) if interleaved else (slice(0, 12), slice(12, 24))
    turned = (x[..., first] + 1j * x[..., second]) * np.exp(1j * ANGLES[positions])[..., None, :]
    result = x.copy()
    result[..., first], result[..., second] = turned.real, turned.imag
    return result


@pytest.mark.parametrize("device", DEVICES)
def test_merged_halves_are_the_whole(device):
    q, k, v = normal(1, 2, 19, 3, 72), normal(2, 2, 30, 3, 72), normal(3, 2, 30, 3, 72)

    def over(keys, offset):
        return warpkiln.attention(
            q, k[:, keys], v[:, keys], causal=True, q_offset=offset, return_lse=True, device="sim:sm_80"
        )

    # Rows 0 and 1 see nothing at all, and those before 12 nothing of the second half.
    first, second = over(slice(0, 10), -2), over(slice(10, 30), -12)
    second[0][:, :12] = np.nan
    out, lse = warpkiln.merge_attention(*first, *second, device=device)
    whole = over(slice(0, 30), -2)
    np.testing.assert_allclose(out, whole[0], atol=2e-6)
    np.testing.assert_allclose(lse, whole[1], atol=2e-6)


@pytest.mark.parametrize(("device", "interleaved"), list(zip(DEVICES, [True, False, True], strict=True)))
def test_rotate_takes_first_positions_or_all(device, interleaved):
    x = normal(1, 2, 3, 9, 72)
    positions = np.array([[5, 6, 7], [61, 62, 63]], np.int32)
    for given in positions[:, 0], positions:
        turned = warpkiln.rotate(x, COS, SIN, given, interleaved=interleaved, device=device)
        np.testing.assert_allclose(turned, rotated(x, positions, interleaved), atol=1e-6)


@pytest.mark.parametrize("device", DEVICES)
def test_ragged_tokens_go_to_their_pages(device):
    table = np.array([[4, 1, -1], [-1, -1, -1], [0, 5, 2]], np.int32)
    starts, lengths = np.array([0, 3, 3, 9], np.int32), np.array([2, 0, 5], np.int32)
    k, v = normal(1, 10, 2, 32), normal(2, 10, 2, 16)
    k_cache, v_cache = np.full((6, 4, 2, 32), 7, np.float32), np.full((6, 4, 2, 16), 7, np.float32)
    wanted_k, wanted_v = k_cache.copy(), v_cache.copy()
    sequences, positions = np.repeat([0, 2], [3, 6]), np.array([2, 3, 4, 5, 6, 7, 8, 9, 10])
    slots = table[sequences, positions // 4], positions % 4
    wanted_k[slots], wanted_v[slots] = rotated(k[:9], positions, False), v[:9]

    options = {"kv_lengths": lengths, "page_table": table, "cu_seqlens": starts, "rotary_cos": COS, "rotary_sin": SIN}
    warpkiln.append_to_cache(k_cache, v_cache, k, v, **options, device=device)
    np.testing.assert_allclose(k_cache, wanted_k, atol=1e-6)
    np.testing.assert_array_equal(v_cache, wanted_v)


@pytest.mark.parametrize("device", DEVICES[1:])
def test_an_fp8_cache_is_scaled_and_saturates(device):
    k, scale = normal(1, 2, 2, 3, 32).astype(np.float16), np.array([0.5, 0.003], np.float32)
    cache = np.zeros((2, 2, 8, 32), ml_dtypes.float8_e4m3fn)
    warpkiln.append_to_cache(cache, None, k, None, kv_lengths=4, k_scale=scale, layout="bhsd", device=device)
    wanted = np.zeros_like(cache)
    wanted[:, :, 4:7] = np.clip(k / scale[:, None, None], -448, 448)
    np.testing.assert_array_equal(cache.astype(np.float32), wanted.astype(np.float32))


def test_a_decode_step_reads_what_was_appended():
    q, k, v = normal(1, 2, 1, 4, 32), normal(2, 2, 9, 2, 32), normal(3, 2, 9, 2, 32)
    table, device = np.array([[3, 0, 5], [1, 4, 2]]), "sim:sm_80"
    k_cache, v_cache = np.full((2, 6, 4, 2, 32), np.nan, np.float32)
    warpkiln.append_to_cache(k_cache, v_cache, k, v, kv_lengths=0, page_table=table, device=device)
    cached = {"kv_lengths": np.array([9, 9]), "page_table": table, "splits": 2, "batch_invariant": True}
    out = warpkiln.attention(q, k_cache, v_cache, **cached, device=device)
    np.testing.assert_allclose(out, warpkiln.attention(q, k, v, device=device), atol=1e-6)


def test_pages_may_lie_past_two_to_the_31_elements():
    q, k = normal(1, 1, 1, 6, 32).astype(np.float16), normal(2, 5, 16, 2, 32).astype(np.float16)
    no_reserve = 0x4000  # Linux's MAP_NORESERVE: only five pages are touched.
    with mmap.mmap(-1, 4097 << 21, flags=mmap.MAP_PRIVATE | no_reserve) as memory:
        cache = np.ndarray((4097, 16, 2, 32), np.float16, memory, strides=(1 << 21, 128, 64, 2))
        table = np.array([[1023, 1024, 2047, 2048, 4096]], np.int32)
        cache[table[0]] = k
        out = warpkiln.attention(q, cache, cache, page_table=table)
        del cache
    np.testing.assert_array_equal(out, warpkiln.attention(q, k, k, page_table=np.arange(5, dtype=np.int32)[None]))


def invariant(q, k, v, **options):
    return warpkiln.attention(q, k, v, **options, batch_invariant=True, out_dtype="float32", device="sim:sm_90a")


def test_invariant_fp8_bits_ignore_the_next_sequences_queries():
    q = (normal(1, 21, 2, 32) * np.repeat([1, 5], [1, 20])[:, None, None]).astype(ml_dtypes.float8_e4m3fn)
    k, v = normal(2, 2, 2, 1100, 1, 32).astype(q.dtype)
    lengths = np.array([1100, 5])
    together = invariant(q, k, v, cu_seqlens_q=np.array([0, 1, 21]), kv_lengths=lengths, splits=1)
    alone = invariant(q[:1], k[:1], v[:1], cu_seqlens_q=np.array([0, 1]), kv_lengths=lengths[:1], splits=1)
    np.testing.assert_array_equal(alone, together[:1])


def test_invariant_bits_ignore_how_wide_a_bias_is():
    q = normal(1, 1, 70, 1, 128).astype(np.float16)
    k, v = normal(2, 2, 19, 16, 1, 128).astype(np.float16)
    bias = normal(3, 70, 304).astype(np.float16)
    cached = {"page_table": np.arange(19)[None], "kv_lengths": np.array([300])}
    narrow = invariant(q, k, v, **cached, bias=bias[:, :300].copy())
    np.testing.assert_array_equal(narrow, invariant(q, k, v, **cached, bias=bias))


@pytest.mark.parametrize("name", ["bias", "mask"])
def test_invariant_bits_ignore_how_tall_a_bias_or_mask_is(name):
    q = normal(1, 4, 1, 128).astype(np.float16)
    k, v = normal(2, 2, 600, 1, 128).astype(np.float16)
    scores = normal(3, 3, 300) if name == "bias" else normal(3, 3, 300) > -1
    starts_q, starts_k = np.array([0, 1, 4]), np.array([0, 300, 600])
    together = invariant(q, k, v, cu_seqlens_q=starts_q, cu_seqlens_k=starts_k, **{name: scores})
    alone = invariant(q[:1], k, v, cu_seqlens_q=starts_q[:2], cu_seqlens_k=starts_k[:2], **{name: scores[:1]})
    np.testing.assert_array_equal(alone, together[:1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kv_lengths": 6}, "k_cache has room for 8 positions, but sequence 0 needs 3 from 6 on"),
        ({"kv_lengths": np.array([0, -1])}, "kv_lengths must be 0 or more, but is -1 for sequence 1"),
        ({"kv_lengths": np.array([0, 1, 2])}, r"kv_lengths must be a number or have the shape \[2\]"),
        ({"kv_lengths": 6, "page_table": np.array([[0, 1], [1, 2]])}, r"one of the 2 pages, but element \[1, 1\] is 2"),
        ({"kv_lengths": 0, "rotary_cos": COS}, "needs both tables"),
        ({"kv_lengths": 2, "rotary_cos": COS[:4], "rotary_sin": SIN[:4]}, "cos has room for 4 positions"),
        ({"kv_lengths": 0, "v_scale": 2.0}, "v_scale is for a cache of e4m3 or e5m2"),
    ],
)
def test_a_bad_append_is_named_and_writes_nothing(options, message):
    caches = np.zeros((2, 2, 8, 2, 32), np.float32)
    with pytest.raises((ValueError, TypeError), match=message):
        warpkiln.append_to_cache(*caches, *normal(1, 2, 2, 3, 2, 32), **options)
    assert not caches.any()


def test_a_bad_merge_or_rotation_is_named():
    out, lse = normal(1, 2, 3, 4, 32), normal(2, 2, 4, 3)
    with pytest.raises(ValueError, match=r"lse_b must have the shape \[2, 4, 3\], but has \[2, 3, 4\]"):
        warpkiln.merge_attention(out, lse, out, lse.swapaxes(1, 2))
    with pytest.raises(ValueError, match="overlap"):
        warpkiln.rotate(out, COS, SIN, out=out)
