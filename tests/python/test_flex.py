"""Functions in the manner of FlexAttention's users, against FlexAttention itself."""

import math

import pytest

import warpkiln

torch = pytest.importorskip("torch")
flex = pytest.importorskip("torch.nn.attention.flex_attention")
functional = torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without torch.compile")

BATCH, HEADS, LENGTH = 2, 2, 70
GENERATOR = torch.Generator().manual_seed(0)
DOCUMENT = torch.arange(LENGTH) // 23
OFFSETS = torch.arange(0, LENGTH + 23, 23, dtype=torch.int32)
PREFIX = torch.tensor([5, 40])
BIAS = torch.randn(BATCH, HEADS, 2 * LENGTH, generator=GENERATOR).bfloat16()
PADDING = torch.rand(BATCH, LENGTH, generator=GENERATOR) < 0.9
GRID = torch.stack([torch.arange(LENGTH) // 8, torch.arange(LENGTH) % 8], 1).to(torch.int8)
SHIFT = torch.tensor(3)


def causal(b, h, i, j):
    return i >= j


def causal_in_documents(b, h, i, j):
    return (DOCUMENT[i] == DOCUMENT[j]) & causal(b, h, i - OFFSETS[DOCUMENT[i]], j - OFFSETS[DOCUMENT[j]])


def neighbourhood(b, h, i, j):
    centre = (i // 8).clamp(1, 7), (i % 8).clamp(min=1, max=6)
    return ((centre[0] - GRID[j][0]).abs() <= 1) & (torch.abs(centre[1] - GRID[j, 1]) <= 1)


def with_scalar_tensors(b, h, i, j):
    seen = torch.ones((), dtype=torch.bool)
    seen = seen & (SHIFT + i >= j) & (j > SHIFT) | (SHIFT**2 // (h + 1) == j)
    return seen | torch.logical_and(SHIFT - j > 1, (i ^ j << 1) % SHIFT != 0)


def alibi(score, b, h, i, j):
    return score + torch.exp2(-((h + 1) * 8.0 / HEADS)) * (j - i) + torch.tanh(score / 20) * 20


def buckets(score, b, h, i, j):
    far = 8 + (torch.log((i - j).abs().clamp_min(1).float() / 7.7) * 3).long()
    bucket = torch.where((i - j).abs() < 8, input=i - j, other=torch.min(far, torch.full_like(far, 15)))
    return score + BIAS[b][h][bucket].to(score.dtype) + torch.div(j - i, 9, rounding_mode="trunc") / 8


def activations(score, b, h, i, j):
    score = functional.gelu(score) + functional.softplus(score) - functional.logsigmoid(score).sigmoid()
    lowest = torch.tensor(-math.inf, device=score.device)
    return score.where((i + j) % 7 != 3, lowest).masked_fill(j == 5, torch.finfo(score.dtype).min)


@pytest.mark.parametrize(
    ("score_mod", "mask_mod"),
    [
        (alibi, flex.or_masks(causal, lambda b, h, i, j: j < PREFIX[b])),
        (buckets, flex.and_masks(causal_in_documents, lambda b, h, i, j: PADDING[b, j])),
        (activations, flex.noop_mask),
        (None, neighbourhood),
        (None, with_scalar_tensors),
    ],
)
@pytest.mark.parametrize(
    "device",
    ["sim:sm_90a", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))],
)
def test_runs_unchanged(score_mod, mask_mod, device):
    q, k, v = torch.randn(3, BATCH, HEADS, LENGTH, 32, generator=GENERATOR).half()
    blocks = flex.create_block_mask(mask_mod, BATCH, HEADS, LENGTH, LENGTH, device="cpu")
    with torch.compiler.set_stance("force_eager"):
        expected = flex.flex_attention(q.float(), k.float(), v.float(), score_mod, blocks)

    def call(q, k, v):
        return warpkiln.attention(q, k, v, layout="bhsd", score_mod=score_mod, mask_mod=mask_mod, device=device)

    out = call(q, k, v)
    torch.testing.assert_close(out.float(), expected, atol=4e-3, rtol=0)
    torch.compiler.reset()
    assert torch.equal(torch.compile(call, fullgraph=True, backend="aot_eager")(q, k, v), out)


def test_says_what_to_write_instead():
    q = torch.ones(1, 2, 1, 32)
    with pytest.raises(TypeError, match="use it as it is"):
        warpkiln.attention(q, q, q, mask_mod=lambda b, h, i, j: torch.as_tensor(i) > j)
    with pytest.raises(TypeError, match=r"pass its \.mask_mod"):
        warpkiln.attention(q, q, q, mask_mod=flex.create_block_mask(causal, 1, 1, 2, 2, device="cpu"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_a_graph_reads_new_documents():
    q = torch.randn(1, 512, 2, 64, dtype=torch.float16, device="cuda")
    document = torch.arange(512, device="cuda") // 100

    def call():
        return warpkiln.attention(q, q, q, mask_mod=lambda b, h, i, j: (document[i] == document[j]) & (j != SHIFT))

    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = call()
    document //= 2
    graph.replay()
    assert torch.equal(out, call())
