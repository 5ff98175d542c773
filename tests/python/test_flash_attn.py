"""FlashAttention-2's conventions, against their definitions. Its own package needs a GPU."""

import inspect
import itertools
import math

import pytest

torch = pytest.importorskip("torch")
unfused = pytest.importorskip("unfused")
flash_attn = pytest.importorskip("warpkiln.flash_attn")

TAIL = (
    "dropout_p=0.0 softmax_scale=None causal=False window_size=(-1,-1) softcap=0.0 alibi_slopes=None "
    "deterministic=False return_attn_probs=False"
)
OFFSETS = "cu_seqlens_q cu_seqlens_k max_seqlen_q max_seqlen_k"
SIGNATURES = {
    "flash_attn_func": f"q k v {TAIL}",
    "flash_attn_kvpacked_func": f"q kv {TAIL}",
    "flash_attn_qkvpacked_func": f"qkv {TAIL}",
    "flash_attn_varlen_func": f"q k v {OFFSETS} {TAIL} block_table=None",
    "flash_attn_varlen_kvpacked_func": f"q kv {OFFSETS} {TAIL}",
    "flash_attn_varlen_qkvpacked_func": f"qkv cu_seqlens max_seqlen {TAIL}",
    "flash_attn_with_kvcache": "q k_cache v_cache k=None v=None rotary_cos=None rotary_sin=None cache_seqlens=None "
    "cache_batch_idx=None cache_leftpad=None block_table=None softmax_scale=None causal=False window_size=(-1,-1) "
    "softcap=0.0 rotary_interleaved=True alibi_slopes=None num_splits=0 return_softmax_lse=False",
}


def causal(q, k, v):
    return unfused.attention(q, k, v, lambda s, b, h, i, j: s.where(j <= i + k.shape[1] - q.shape[1], -math.inf))


def causal_by_sequence(q, k, v, starts_q, starts_k):
    spans = zip(itertools.pairwise(starts_q), itertools.pairwise(starts_k), strict=True)
    outs, lses = zip(*(causal(q[None, a:b], k[None, c:d], v[None, c:d]) for (a, b), (c, d) in spans), strict=True)
    return torch.cat(outs, 1)[0], torch.cat(lses, 2)[0]


@pytest.fixture
def int32(device):
    return lambda values: torch.tensor(values, dtype=torch.int32, device=device)


def test_the_order_and_defaults_of_the_arguments():
    def spell(parameter):
        return str(parameter.replace(annotation=parameter.empty)).replace(" ", "")

    signatures = {name: inspect.signature(getattr(flash_attn, name)) for name in flash_attn.__all__}
    assert {name: " ".join(map(spell, each.parameters.values())) for name, each in signatures.items()} == SIGNATURES


def test_causal_is_bottom_right_and_an_empty_row_has_an_lse_of_plus_infinity(normal):
    q, kv = inputs = normal((2, 9, 4, 16), (2, 6, 2, 2, 16))
    out, lse, weights = flash_attn.flash_attn_kvpacked_func(q, kv, causal=True, return_attn_probs=True)
    expected, expected_lse = causal(q, *kv.unbind(2))
    assert (lse[:, :, :3] == math.inf).all()
    assert weights.numel() == 0
    unfused.assert_agree((out, lse[:, :, 3:]), (expected, expected_lse[:, :, 3:]), inputs)


@pytest.mark.full
@pytest.mark.parametrize("window", [(2, 1), (-1, 1), torch.tensor([2, -1])])
def test_the_cap_comes_before_alibi_and_minus_one_is_no_bound(normal, device, window):
    (qkv,) = normal((2, 9, 3, 4, 16))
    slopes = torch.linspace(0.1, 0.8, 8, device=device).view(2, 4)
    left, right = (9 if bound < 0 else bound for bound in window)

    def scores(s, b, h, i, j):
        return (1.5 * (s / 1.5).tanh() - slopes[b, h] * (i - j).abs()).where(
            (i - left <= j) & (j <= i + right), -math.inf
        )

    out = flash_attn.flash_attn_qkvpacked_func(qkv, 0.0, 0.4, False, window, 1.5, slopes, True)
    unfused.assert_agree(out, unfused.attention(*qkv.unbind(2), scores, scale=0.4)[0], qkv)


@pytest.mark.full
@pytest.mark.parametrize("longest", [4096, 200, 64])
def test_a_wrong_maximum_cuts_no_rows(int32, normal, longest):
    (qkv,) = normal((203, 3, 2, 16))
    starts = [0, 3, 203]
    found = flash_attn.flash_attn_varlen_qkvpacked_func(
        qkv, int32(starts), longest, causal=True, return_attn_probs=True
    )
    unfused.assert_agree(found[:2], causal_by_sequence(*qkv.unbind(1), starts, starts), qkv)


@pytest.mark.full
def test_each_sequence_is_aligned_by_itself_in_pages_too(int32, normal):
    q, kv = inputs = normal((7, 4, 16), (12, 2, 2, 16))
    starts = [0, 2, 7], [0, 4, 12]
    expected, _ = causal_by_sequence(q, *kv.unbind(1), *starts)
    offsets = *map(int32, starts), 5, 8
    unfused.assert_agree(flash_attn.flash_attn_varlen_kvpacked_func(q, kv, *offsets, causal=True), expected, inputs)
    with torch.no_grad():
        pages, table = kv.view(3, 4, 2, 2, 16).flip(0).unbind(2), int32([[2, 0], [1, 0]])
        out = flash_attn.flash_attn_varlen_func(q, *pages, *offsets, causal=True, block_table=table)
    torch.testing.assert_close(out, expected.float())


@pytest.mark.full
@pytest.mark.parametrize("ragged", [False, True])
def test_the_signs_of_the_weights_say_which_were_dropped(int32, normal, ragged):
    torch.manual_seed(0)
    q, k, v = inputs = normal((2, 5, 2, 16), (2, 300, 2, 16), (2, 300, 2, 16))
    if ragged:
        offsets = int32([0, 5, 10]), int32([0, 300, 600]), 5, 300
        flat = (x.flatten(0, 1) for x in inputs)
        out, _, signed = flash_attn.flash_attn_varlen_func(*flat, *offsets, 0.25, return_attn_probs=True)
    else:
        out, _, signed = flash_attn.flash_attn_func(*inputs, 0.25, return_attn_probs=True)
    weights = (torch.einsum("bihd,bjhd->bhij", q, k) / 4).softmax(-1)
    torch.testing.assert_close(signed.abs(), weights / weights.amax(-1, keepdim=True))
    assert (signed < 0).float().mean().item() == pytest.approx(0.25, abs=0.02)
    unfused.assert_agree(out.view(q.shape), torch.einsum("bhij,bjhd->bihd", weights * (signed > 0) / 0.75, v), inputs)


def rotated(x, angles, interleaved):
    """The first 8 of each head's numbers, as 4 complex ones."""
    pairs = x[..., :8].unflatten(-1, (4, 2)) if interleaved else x[..., :8].unflatten(-1, (2, 4)).mT
    turned = torch.view_as_real(torch.view_as_complex(pairs.contiguous()) * (1j * angles[:, None]).exp())
    return torch.cat([(turned if interleaved else turned.mT).flatten(-2), x[..., 8:]], -1)


@pytest.mark.full
@pytest.mark.parametrize(("ordered", "interleaved", "compiled"), [(True, True, False), (False, False, True)])
@pytest.mark.parametrize("cache", ["plain", "picked", "padded", "paged"])
def test_appends_rotates_and_attends(int32, normal, cache, ordered, interleaved, compiled):
    shapes = (2, 3, 4, 16), (2, 2, 3, 2, 16), (2, 3, 12, 2, 16), (12, 4)
    q, new, caches, angles = normal(*shapes, trained=False)
    rows, firsts, lengths = [2, 0] if cache == "picked" else [0, 1], [2, 1] if cache == "padded" else [0, 0], [5, 9]
    expected_caches, expected = caches.clone(), []
    for b, (row, first, length) in enumerate(zip(rows, firsts, lengths, strict=True)):
        places = torch.arange(length, length + 3)
        expected_caches[:, row, places] = torch.stack([rotated(new[0, b], angles[places], interleaved), new[1, b]])
        query = rotated(q[b], angles[places if ordered else places[:1]], interleaved)
        seen = expected_caches[:, row, None, first : length + 3]
        expected.append((causal if ordered else unfused.attention)(query[None], *seen))

    options = {
        "plain": {"num_splits": 2},
        "picked": {"cache_batch_idx": int32(rows)},
        "padded": {"cache_leftpad": int32(firsts)},
        "paged": {"block_table": int32([[0, 1, 2, 3], [4, 5, 6, 7]])},
    }[cache] | {"causal": ordered, "rotary_interleaved": interleaved, "return_softmax_lse": True}
    given = caches.view(2, 12, 3, 2, 16) if cache == "paged" else caches
    torch.compiler.reset()
    call = torch.compile(flash_attn.flash_attn_with_kvcache, fullgraph=True, backend="aot_eager", disable=not compiled)
    found = call(q, *given, *new, angles.cos(), angles.sin(), int32(lengths), **options)
    torch.testing.assert_close(caches, expected_caches)
    torch.testing.assert_close(found, [torch.cat(parts).float() for parts in zip(*expected, strict=True)])


@pytest.mark.full
@pytest.mark.parametrize("length", [None, 7])
def test_one_length_may_serve_the_whole_batch(normal, length):
    q, k, v = normal((2, 1, 4, 16), (2, 12, 2, 16), (2, 12, 2, 16), trained=False)
    out = flash_attn.flash_attn_with_kvcache(q, k, v, cache_seqlens=length)
    torch.testing.assert_close(out, unfused.attention(q, k[:, :length], v[:, :length])[0].float())


def test_mistakes():
    x, index = torch.zeros(1, 4, 2, 16), torch.zeros(1, dtype=torch.int32)
    with pytest.raises(ValueError, match=r"qkv must be \[batch, length, 3, heads, dim\]"):
        flash_attn.flash_attn_qkvpacked_func(x)
    for options, message in [
        ({"k": x, "v": x}, "cache_seqlens must say where"),
        ({"k": x, "v": x.clone().requires_grad_(), "cache_seqlens": 0}, "v requires a gradient"),
        ({"k": x, "cache_seqlens": 0}, "k and v must be given together"),
        ({"rotary_cos": x, "rotary_sin": x}, "rotary_cos needs new keys"),
        ({"block_table": index[None], "cache_leftpad": index}, "must be None with block_table"),
    ]:
        with pytest.raises(ValueError, match=message):
            flash_attn.flash_attn_with_kvcache(x, x, x, **options)
    with pytest.raises(RuntimeError, match="block_table must have room for 5 keys, but has room for 4"):
        flash_attn.flash_attn_with_kvcache(x, x, x, x, x, cache_seqlens=1, block_table=index[None])


def test_a_length_past_the_table_is_refused_where_that_costs_no_wait(device, int32, monkeypatch):
    x = torch.zeros(1, 4, 1, 16, device=device)
    options = {"cache_seqlens": int32([5]), "block_table": int32([[0]])}
    if device == "cuda":
        assert not flash_attn.flash_attn_with_kvcache(x, x, x, **options).any()
        monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", "1")
    with pytest.raises(RuntimeError, match="block_table must have room for 5 keys, but has room for 4"):
        flash_attn.flash_attn_with_kvcache(x, x, x, **options)
