"""`warpkiln.attention` as PyTorch's operator: in autograd, torch.compile and autocast."""

import math

import numpy as np
import pytest

import warpkiln

torch = pytest.importorskip("torch")
unfused = pytest.importorskip("unfused")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

SHAPES = (2, 9, 4, 16), (2, 12, 2, 16), (2, 12, 2, 16)


def causal(s, b, h, i, j):
    return s.where(j <= i + 3, -math.inf)


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, **{"fullgraph": True, "backend": "aot_eager", **options})


def attend_causally(q, k, v):
    return warpkiln.attention(q, k, v, causal=True, return_lse=True)


@pytest.mark.parametrize("through", [lambda function: function, compiled], ids=["eager", "compiled"])
@pytest.mark.parametrize("used", [slice(2), 0, 1], ids=["both", "out", "lse"])
def test_gradients_come_through_the_output_and_the_lse(normal, through, used):
    inputs = normal(*SHAPES)
    outputs = through(lambda *inputs: attend_causally(*inputs)[used])(*inputs)
    unfused.assert_agree(outputs, unfused.attention(*inputs, causal)[used], inputs[: 2 if used == 1 else 3])


def test_any_one_input_may_be_trained(normal):
    for trained in range(3):
        inputs = normal(*SHAPES, trained=False)
        inputs[trained].requires_grad_()
        unfused.assert_agree(attend_causally(*inputs), unfused.attention(*inputs, causal), inputs[trained])


def test_out_carries_the_gradient(normal, device):
    inputs = normal(*SHAPES)
    out = torch.empty(SHAPES[0], device=device)
    assert warpkiln.attention(*inputs, causal=True, out=out) is out
    unfused.assert_agree(out, unfused.attention(*inputs, causal)[0], inputs)


@pytest.mark.parametrize("through", [lambda function: function, compiled], ids=["eager", "compiled"])
def test_bias_sinks_and_captured_tensors_are_trained(normal, device, through):
    q, k, v = normal(*SHAPES, trained=False)
    bias, sinks, table, gain = trained = normal((4, 1, 12), 4, (4, 21), ())
    document = torch.arange(12, device=device) // 5

    def relative(s, b, h, i, j):
        return s * gain + table[h, i - j + 11].to(s.dtype)

    def same_document(b, h, i, j):
        return document[i] == document[j]

    def call(q, k, v):
        return warpkiln.attention(q, k, v, bias=bias, sink_logits=sinks, score_mod=relative, mask_mod=same_document)

    def scores(s, *place):
        return relative(s + bias, *place).where(same_document(*place), -math.inf)

    unfused.assert_agree(through(call)(q, k, v), unfused.attention(q, k, v, scores, sinks)[0], trained)


@pytest.mark.full
def test_the_backward_pass_sees_a_function_as_the_forward_pass_did(normal, device):
    inputs = normal(*SHAPES)
    factor, table = 2.0, np.linspace(0, 1, 12)
    out = warpkiln.attention(*inputs, score_mod=lambda s, b, h, i, j: s * factor + table[j])
    expected, _ = unfused.attention(*inputs, lambda s, b, h, i, j: s * factor + torch.tensor(table, device=device)[j])
    factor, table[:] = 3.0, 0
    unfused.assert_agree(out, expected, inputs)


@pytest.mark.full
def test_a_table_is_not_trained_through_its_detached_twin_or_where_it_is_unused(normal):
    q, k, v = normal(*SHAPES, trained=False)
    table, unused = normal(12, 12)

    def scores(s, b, h, i, j):
        unused[j]
        return s + table[j] * table.detach()[i]

    out = warpkiln.attention(q, k, v, score_mod=scores)
    assert torch.autograd.grad(out.sum(), unused, retain_graph=True, allow_unused=True) == (None,)
    unfused.assert_agree(out, unfused.attention(q, k, v, scores)[0], table)


@pytest.mark.full
def test_the_seed_may_advance_before_the_backward_pass(normal, device):
    inputs, seed = normal(*SHAPES), torch.tensor([7], device=device)
    out = warpkiln.attention(*inputs, dropout=0.5, seed=seed)
    seed += 1
    unfused.assert_agree(out, warpkiln.attention(*inputs, dropout=0.5, seed=7), inputs)


def test_no_gradient_is_dropped_in_silence():
    q, k, v = unfused.normal(*SHAPES, trained=False)
    trained = torch.ones(4, requires_grad=True)
    with pytest.raises(ValueError, match="alibi_slopes requires a gradient"):
        warpkiln.attention(q, k, v, alibi_slopes=trained)
    with pytest.raises(ValueError, match="sink_logits requires a gradient"):
        warpkiln.attention(q.numpy(), k.numpy(), v.numpy(), sink_logits=trained)
    with pytest.raises(TypeError, match="scale must be a number"):
        warpkiln.attention(q, k, v, scale=trained[0])
    with pytest.raises(TypeError, match="cannot stop a traced value's gradient"):
        warpkiln.attention(q, k, v, score_mod=lambda s, b, h, i, j: s * trained[h].detach())
    for autocast in False, True:
        with torch.autograd.forward_ad.dual_level(), torch.autocast("cpu", enabled=autocast):
            dual = torch.autograd.forward_ad.make_dual(k, k.clone())
            with pytest.raises(ValueError, match="k has a tangent"):
                warpkiln.attention(q, dual, v)
    (dq,) = torch.autograd.grad(attend_causally(q.requires_grad_(), k, v)[0].sum(), q, create_graph=True)
    with pytest.raises(RuntimeError, match="no second derivative"):
        dq.sum().backward()


def test_autograd_notices_a_change_to_what_it_saved():
    q, k, v = unfused.normal(*SHAPES)
    keys = k.clone()
    out, _ = attend_causally(q, keys, v)
    keys.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"casual": True}, TypeError, "unexpected keyword argument 'casual'"),
        ({"causal": "yes"}, TypeError, "causal must be True or False"),
        ({"window": 3}, TypeError, "window must be a pair"),
        ({"window": (-1, 0)}, ValueError, "window"),
        ({"layout": "sbhd"}, ValueError, "layout must be"),
        ({"bias": [0.0]}, TypeError, "bias must be an array"),
        ({"out_dtype": "int8"}, TypeError, "out_dtype must be float32"),
        ({"mask_mod": lambda b, h, i, j: i > 0 and j > 0}, TypeError, "cannot branch on a traced value"),
    ],
)
def test_mistakes_are_named_as_without_autograd(options, error, message):
    for trained in False, True:
        with pytest.raises(error, match=message):
            warpkiln.attention(*unfused.normal(*SHAPES, trained=trained), **options)


def test_workspace_bytes_takes_trained_tensors():
    mask = torch.ones(9, 12, dtype=torch.bool)
    sizes = [warpkiln.workspace_bytes(*unfused.normal(*SHAPES, trained=each), mask=mask) for each in (False, True)]
    assert sizes[0] == sizes[1] > 0


@pytest.mark.parametrize("through", [lambda function: function, compiled], ids=["eager", "compiled"])
def test_autocast_rounds_only_q_k_and_v(normal, device, through):
    q, k, v = normal(*SHAPES, trained=False)
    slopes = torch.tensor([0.3001, 0.2001, 0.1001, 0.0501], device=device)
    with torch.autocast(device, torch.bfloat16):
        out = through(lambda *inputs: warpkiln.attention(*inputs, alibi_slopes=slopes))(q, k, v.bfloat16())
    assert out.dtype == torch.bfloat16
    assert torch.equal(out, warpkiln.attention(q.bfloat16(), k.bfloat16(), v.bfloat16(), alibi_slopes=slopes))


def test_one_graph_serves_every_length_and_offset(normal):
    graphs = []
    call = compiled(
        lambda q, k, v, offset: warpkiln.attention(q, k, v, causal=True, q_offset=offset),
        backend=lambda graph, inputs: graphs.append(graph) or graph,
        dynamic=True,
    )
    for keys, offset in (12, 3), (20, 7), (31, 5):
        inputs = normal(SHAPES[0], (2, keys, 2, 16), (2, keys, 2, 16), trained=False)
        assert torch.equal(call(*inputs, offset), warpkiln.attention(*inputs, causal=True, q_offset=offset))
    assert len(graphs) == 1


@pytest.mark.full
def test_a_compiled_function_follows_the_numbers_that_it_captures():
    def call(q, k, v, width, factor):
        def mask(b, h, i, j):
            return (i - j < width) & (j != width) | (j == q.shape[1]) & (warpkiln.lookup(seen, i, j) != width)

        functions = {"mask_mod": mask, "score_mod": lambda s, b, h, i, j: warpkiln.clamp(s * factor, 0, 1)}
        return warpkiln.attention(q, k, v, **functions, device="sim:sm_80")

    seen = torch.arange(9 * 12).view(9, 12) % 4
    inputs, fast = unfused.normal(*SHAPES, dtype=torch.float16, trained=False), compiled(call)
    for numbers in (1, 0.5), (2, 0.25), (3, 1.5):
        assert torch.equal(fast(*inputs, *numbers), call(*inputs, *numbers))


@pytest.mark.full
def test_a_function_that_dynamo_cannot_follow_breaks_the_graph():
    table = np.linspace(0, 1, 12)

    def call(q, k, v):
        return warpkiln.attention(q + 1, k, v, score_mod=lambda s, b, h, i, j: s + table[j], device="sim:sm_80")

    inputs = unfused.normal(*SHAPES, dtype=torch.float16, trained=False)
    assert torch.equal(compiled(call, fullgraph=False)(*inputs), call(*inputs))


@pytest.mark.full
def test_under_inductor(normal):
    def layer(x, weight):
        q, k, v = (x @ weight).view(2, 12, 3, 2, 16).transpose(1, 3).unbind(2)
        return warpkiln.attention(q, k, v, layout="bhsd", causal=True).transpose(1, 2).flatten(2) + x

    inputs = normal((2, 12, 32), (32, 96))
    unfused.assert_agree(compiled(layer, backend="inductor")(*inputs), layer(*inputs), inputs, tolerance=1e-3)


@pytest.mark.full
@pytest.mark.parametrize(
    ("shapes", "options"),
    [
        (((2, 4, 9, 16), (2, 2, 12, 16), (2, 2, 12, 8)), {"layout": "bhsd", "out_dtype": torch.float32}),
        (((9, 4, 16),) * 3, {"cu_seqlens_q": torch.tensor([0, 4, 9]), "cu_seqlens_k": torch.tensor([0, 4, 9])}),
    ],
)
def test_passes_pytorchs_checks_of_an_operator(shapes, options):
    from torch.fx.experimental.proxy_tensor import make_fx

    inputs = unfused.normal(*shapes, dtype=torch.bfloat16)
    graph = make_fx(lambda *inputs: warpkiln.attention(*inputs, **options))(*inputs)
    (node,) = graph.graph.find_nodes(op="call_function", target=torch.ops.warpkiln.attention.default)
    rest = torch.fx.node.map_arg(node.args[3:], lambda constant: getattr(graph, constant.target))
    assert set(torch.library.opcheck(node.target, (*inputs, *rest)).values()) == {"SUCCESS"}


def test_exports(normal):
    class Layer(torch.nn.Module):
        def forward(self, q, k, v):
            return attend_causally(q, k, v)

    inputs = normal(*SHAPES, trained=False)
    exported = torch.export.export(Layer(), tuple(torch.zeros_like(x) for x in inputs)).module()
    torch.testing.assert_close(exported(*inputs), attend_causally(*inputs), atol=0, rtol=0)


def long_inputs(dim):
    """Long enough for an H100 to add up dq in any order."""
    return unfused.normal((1, 4096, 4, dim), *[(1, 4096, 2, dim)] * 2, dtype=torch.bfloat16, device="cuda")


@needs_gpu
@pytest.mark.parametrize("dim", [64, 128])
def test_long_sequences_agree_with_fp64(dim):
    inputs = long_inputs(dim)
    unfused.assert_agree(warpkiln.attention(*inputs), unfused.attention(*inputs)[0], inputs, tolerance=2**-8)


def test_pytorchs_switch_reaches_a_direct_backward_call():
    x, lse = torch.zeros(1, 2048, 1, 64, dtype=torch.float16), torch.zeros(1, 1, 2048)

    def scratch(**options):
        return warpkiln.backward_workspace_bytes(x, x, x, x, x, lse, device="sim:sm_90a", **options)

    usual, deterministic = scratch(), scratch(deterministic=True)
    torch.use_deterministic_algorithms(True)
    try:
        assert scratch() == deterministic < usual
    finally:
        torch.use_deterministic_algorithms(False)


@needs_gpu
@pytest.mark.parametrize("told_by", ["the option", "PyTorch"])
def test_deterministic_gradients_repeat_bit_for_bit(told_by):
    inputs = long_inputs(64)
    torch.use_deterministic_algorithms(told_by == "PyTorch")
    try:
        out = warpkiln.attention(*inputs, deterministic=told_by == "the option")
        first, second = (torch.autograd.grad(out, inputs, out, retain_graph=True) for _ in range(2))
    finally:
        torch.use_deterministic_algorithms(False)
    torch.testing.assert_close(first, second, atol=0, rtol=0)


@needs_gpu
@pytest.mark.parametrize("deterministic", [False, True])
def test_a_graph_replays_both_passes(deterministic):
    def layer(q, k, v):
        return warpkiln.attention(q, k, v, deterministic=deterministic)

    graphed = torch.cuda.make_graphed_callables(layer, tuple(long_inputs(64)))
    for factor in 1, 2:
        inputs = [(x * factor).detach().requires_grad_() for x in long_inputs(64)]
        unfused.assert_agree(graphed(*inputs), layer(*inputs), inputs, tolerance=0 if deterministic else 2**-7)
