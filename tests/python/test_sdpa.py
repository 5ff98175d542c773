"""Each convention of scaled_dot_product_attention, against the installed PyTorch in fp64."""

import math

import pytest

import warpkiln

torch = pytest.importorskip("torch")
unfused = pytest.importorskip("unfused")
functional = torch.nn.functional

Q, KV = (2, 4, 9, 16), (2, 4, 12, 16)


@pytest.fixture
def check(normal):
    def compare(shapes, mask=None, **options):
        inputs = normal(*shapes)
        out = warpkiln.torch.scaled_dot_product_attention(*inputs, mask, **options)
        wide = mask.double() if type(mask) is torch.Tensor and mask.is_floating_point() else mask
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            expected = functional.scaled_dot_product_attention(*(x.double() for x in inputs), wide, **options)
        unfused.assert_agree(out, expected, inputs + ([mask] if getattr(mask, "requires_grad", False) else []))

    return compare


@pytest.mark.parametrize(
    ("shapes", "options"),
    [
        ((Q, KV, KV), {}),
        ((Q, KV, KV), {"scale": -0.2}),
        (((2, 4, 1, 16), KV, KV), {}),
        (((9, 16), (12, 16), (12, 16)), {}),
        (((3, 9, 16), (3, 12, 16), (3, 12, 16)), {}),
        (((6, 9, 16), (2, 12, 16), (2, 12, 16)), {"enable_gqa": True}),
        (((2, 6, 9, 16), (2, 2, 12, 16), (2, 3, 12, 16)), {"enable_gqa": True}),
        (((3, 1, 1, 9, 16), KV, (12, 16)), {}),
        ((Q, (1, 1, 12, 16), (12, 16)), {}),
    ],
)
def test_axes_and_the_top_left_causal_mask(check, shapes, options):
    check(shapes, is_causal=True, **options)


@pytest.mark.parametrize("variant", ["causal_lower_right", "causal_upper_left"])
def test_a_causal_bias_holds_no_mask(check, variant):
    from torch.nn.attention import bias

    check((Q, KV, KV), getattr(bias, variant)(9, 12))


@pytest.mark.full
@pytest.mark.parametrize("kind", ["boolean", "additive"])
@pytest.mark.parametrize(
    ("q", "shape"), [(Q, (9, 12)), (Q, (4, 9, 12)), (Q, (2, 1, 1, 12)), ((3, *Q), (3, 1, 1, 9, 12)), ((3, *Q), (9, 12))]
)
def test_masks_broadcast_from_the_right(check, normal, kind, q, shape):
    (mask,) = normal(shape)
    check((q, KV, KV), mask > 0 if kind == "boolean" else mask)


@pytest.mark.full
def test_a_row_of_minus_infinity_is_empty_and_one_of_the_lowest_float_is_not(normal, device):
    mask = torch.zeros(9, 12, device=device)
    mask[1], mask[2] = -math.inf, torch.finfo().min
    q, k, v = normal(Q, KV, KV)
    out = warpkiln.torch.scaled_dot_product_attention(q, k, v, mask)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):  # A GPU's fused kernel gives zeros.
        torch.testing.assert_close(out, functional.scaled_dot_product_attention(q, k, v, mask))
    assert not out[:, :, 1].any()
    torch.testing.assert_close(out[:, :, 2], v.mean(2))
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(out.sum(), (q, k, v)))


@pytest.mark.parametrize(
    "shapes", [((2, 4, 0, 16), KV, KV), (Q, (2, 4, 0, 16), (2, 4, 0, 16)), ((0, 9, 16), (0, 12, 16), (0, 12, 16))]
)
def test_empty_inputs_give_zeros(check, shapes):
    check(shapes)


@pytest.mark.full
def test_dropout_follows_pytorchs_generator(device):
    def weights():
        q, v = torch.zeros(1, 8, 16, 16, device=device), torch.eye(16, device=device)
        return warpkiln.torch.scaled_dot_product_attention(q, q, v, dropout_p=0.25)

    torch.manual_seed(0)
    first, second = weights(), weights()
    torch.manual_seed(0)
    assert torch.equal(weights(), first)
    assert not torch.equal(second, first)
    torch.testing.assert_close(first.unique().cpu(), torch.tensor([0, 1 / 12]))
    assert (first == 0).float().mean().item() == pytest.approx(0.25, abs=0.04)


def test_the_result_is_laid_out_as_the_query_is(normal):
    q = normal((2, 9, 4, 16))[0].transpose(1, 2)
    out = warpkiln.torch.scaled_dot_product_attention(q, q, q, is_causal=True)
    assert out.stride() == q.stride()
    unfused.assert_agree(out, functional.scaled_dot_product_attention(q, q, q, is_causal=True), q)


def test_compiles_whole(normal):
    def call(q, k, v):
        return warpkiln.torch.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)

    inputs = normal(Q, (2, 2, 12, 16), (2, 2, 12, 16))
    out = torch.compile(call, fullgraph=True, dynamic=True, backend="aot_eager")(*inputs)
    unfused.assert_agree(out, call(*inputs), inputs)


@pytest.mark.parametrize(
    ("shapes", "mask", "error", "message"),
    [
        (((16,), KV, KV), None, ValueError, "query must have at least 2 axes"),
        (((2, 8, 9, 16), KV, KV), None, ValueError, r"unless enable_gqa is set, but the three have \[8, 4, 4\]"),
        (((3, 4, 9, 16), KV, KV), None, ValueError, "batch axes of query, key and value must broadcast"),
        ((Q, KV, KV), torch.ones(2, 9, 12), ValueError, r"attn_mask must broadcast to \[2, 4, 9, 12\]"),
        ((Q, KV, KV), torch.ones(9, 12, dtype=torch.int64), TypeError, "attn_mask must hold booleans or floats"),
    ],
)
def test_refuses_what_pytorch_refuses(shapes, mask, error, message):
    inputs = unfused.normal(*shapes)
    with pytest.raises(RuntimeError):
        functional.scaled_dot_product_attention(*inputs, mask)
    with pytest.raises(error, match=message):
        warpkiln.torch.scaled_dot_product_attention(*inputs, mask)


@pytest.fixture
def launches(monkeypatch):
    """Grows by one at each forward pass of warpkiln's."""
    seen, launch = [], warpkiln._core.attention
    monkeypatch.setattr(warpkiln._core, "attention", lambda *call: seen.append(call) or launch(*call))
    return seen


def test_routes_an_unmodified_model_and_then_stops(normal, device, launches):
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(32, 2, 32, dropout=0, batch_first=True, device=device)
    (x,) = normal((2, 12, 32))
    causal = {"src_mask": torch.nn.Transformer.generate_square_subsequent_mask(12, device), "is_causal": True}
    expected = unfused.with_gradients(layer(x, **causal), x)
    with warpkiln.torch.route_sdpa():
        with warpkiln.torch.route_sdpa():
            out = torch.utils.checkpoint.checkpoint(layer, x, use_reentrant=False, **causal)
        torch.testing.assert_close(unfused.with_gradients(out, x), expected)
        assert len(launches) == 2
        with torch.inference_mode():
            torch.testing.assert_close(layer.eval()(x, **causal), expected[0])
    layer(x, **causal)
    assert len(launches) == 3
    assert torch.backends.mha.get_fastpath_enabled()


@pytest.mark.full
@pytest.mark.parametrize("trained", [False, True])
def test_routes_a_model_that_is_compiled_within_the_block(normal, launches, trained, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))

    def call(q):
        torch.compiler.reset()
        return torch.compile(lambda q: functional.scaled_dot_product_attention(q, q, q, is_causal=True))(q)

    (q,) = normal(Q, trained=trained)
    expected = call(q)
    with warpkiln.torch.route_sdpa():
        torch.testing.assert_close(call(q), expected)
    call(q)
    assert len(launches) == 1
