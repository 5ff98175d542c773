from concurrent.futures import ThreadPoolExecutor

import pytest

import warpkiln

torch = pytest.importorskip("torch")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture
def tensors(arrays):
    def make(device="cpu", **sizes):
        return [torch.from_numpy(array).to(device, torch.bfloat16) for array in arrays(**sizes)]

    return make


@pytest.fixture
def check(reference):
    def compare(out, inputs, diagonal=None):
        expected, lse = reference(*(x.detach().cpu().double().numpy() for x in inputs), diagonal=diagonal)
        torch.testing.assert_close(out.cpu().double(), torch.from_numpy(expected), atol=2**-7, rtol=2**-7)
        return torch.from_numpy(lse)

    return compare


def test_matches_fp64(tensors, check, device):
    inputs = tensors(device, seq_q=300, seq_k=411)
    out, lse = warpkiln.attention(*inputs, causal=True, return_lse=True, device=inputs[0].device)
    assert (out.dtype, lse.dtype) == (torch.bfloat16, torch.float32)
    assert out.device == lse.device == inputs[0].device
    torch.testing.assert_close(lse.cpu().double(), check(out, inputs, 111), atol=1e-2, rtol=0)


def test_views_and_out(tensors, check, device):
    q, k, v = tensors(device)
    inputs = q[:, ::2], k[:1].expand_as(k), v._neg_view()
    out = torch.empty_like(inputs[0]).transpose(1, 2)
    assert warpkiln.attention(*(x.transpose(1, 2) for x in inputs), layout="bhsd", out=out) is out
    check(out.transpose(1, 2), inputs)


@pytest.mark.parametrize("out_dtype", ["float32", torch.float32])
def test_out_dtype(tensors, check, device, out_dtype):
    inputs = tensors(device)
    out = warpkiln.attention(*inputs, out_dtype=out_dtype)
    assert out.dtype == torch.float32
    check(out, inputs)


def test_takes_parameters_while_gradients_are_off(tensors, check):
    q, k, v = map(torch.nn.Parameter, tensors())
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            check(warpkiln.attention(q, k, v, out=torch.empty_like(q)), (q, k, v))


def test_autograd_notices_that_out_was_overwritten(tensors):
    q, k, v = tensors()
    saved = q.clone()
    loss = (saved * torch.ones((), requires_grad=True)).sum()
    warpkiln.attention(q, k, v, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda k: k.float().numpy(), TypeError, "k must be a PyTorch tensor like the first argument"),
        (lambda k: k.double(), TypeError, "k must be float32, .* but is torch.float64"),
        (lambda k: k.to("meta"), ValueError, "k must be on the CPU or an NVIDIA or AMD GPU, but is on meta"),
        (lambda k: k.to_sparse(), TypeError, "k must be a plain strided tensor"),
        pytest.param(lambda k: k.cuda(), ValueError, "k must be on the same device as q", marks=needs_gpu),
    ],
)
def test_refuses_other_tensors(tensors, change, error, message):
    q, k, v = tensors()
    with pytest.raises(error, match=message):
        warpkiln.attention(q, change(k), v)


@needs_gpu
def test_host_tensors_are_copied_to_a_gpu_and_back(tensors, check):
    inputs = tensors()
    out = warpkiln.attention(*inputs, device="cuda")
    assert out.is_cpu
    check(out, inputs)


@needs_gpu
def test_follows_the_work_on_the_current_stream(tensors):
    q, k, v = tensors("cuda")
    expected, late = warpkiln.attention(q, k, v), torch.zeros_like(v)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(20_000_000)
        late.copy_(v)
        out = warpkiln.attention(q, k, late)
    torch.cuda.synchronize()
    assert torch.equal(out, expected)


@needs_gpu
def test_new_threads_on_their_own_streams_overlap(tensors):
    inputs = tensors("cuda", seq_q=4096, seq_k=4096)
    expected = warpkiln.attention(*inputs, causal=True)
    outs = torch.zeros(4, 10, *expected.shape, dtype=expected.dtype, device="cuda")
    torch.cuda.synchronize()

    def work(own):
        warpkiln.attention(*inputs, causal=True, out=own[0])  # The thread has no CUDA context yet.
        with torch.cuda.stream(torch.cuda.Stream()):
            for out in own[1:]:
                warpkiln.attention(*inputs, causal=True, out=out)

    with ThreadPoolExecutor(len(outs)) as pool:
        list(pool.map(work, outs))
    torch.cuda.synchronize()
    assert torch.equal(outs, expected.expand_as(outs))


@needs_gpu
def test_graphs_replay_side_by_side_even_if_captured_at_the_first_call(tensors):
    q, k, v = tensors("cuda", seq_q=4096, seq_k=4096, dim=128)
    graphs, outs = [torch.cuda.CUDAGraph() for _ in range(2)], []
    for graph in graphs:
        with torch.cuda.graph(graph):
            outs += [warpkiln.attention(q, k, v, causal=True) for _ in range(3)]
    for _ in range(3):
        v.normal_()
        expected = warpkiln.attention(q, k, v, causal=True)
        torch.cuda.synchronize()
        for graph in graphs:
            with torch.cuda.stream(torch.cuda.Stream()):
                graph.replay()
        torch.cuda.synchronize()
        assert all(torch.equal(out, expected) for out in outs)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="fewer than two GPUs")
def test_runs_on_the_tensors_gpu(tensors, check):
    inputs = tensors("cuda:1")
    check(warpkiln.attention(*inputs), inputs)
    assert torch.cuda.current_device() == 0
