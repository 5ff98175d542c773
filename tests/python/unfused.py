"""Attention as its definition, in PyTorch and fp64, so that autograd gives the gradients to compare with."""

import math

import torch


def normal(*shapes, dtype=torch.float32, trained=True, device="cpu"):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).to(device, dtype).requires_grad_(trained) for shape in shapes]


def attention(q, k, v, scores=lambda s, b, h, i, j: s, sink_logits=None, scale=None):
    """The output and LSE, in the default layout. `scores` is a score_mod for whole tensors, where -inf hides a key."""
    q, k, v = (x.double().transpose(1, 2) for x in (q, k, v))
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    plain = q @ k.mT * (1 / math.sqrt(q.shape[3]) if scale is None else scale)
    places = torch.meshgrid(*(torch.arange(size, device=q.device) for size in plain.shape), indexing="ij")
    weights = scores(plain, *places).exp()
    total = weights.sum(-1) + (0 if sink_logits is None else sink_logits.double().exp()[:, None])
    divisor = total.where(total > 0, 1)
    return (weights @ v / divisor[..., None]).transpose(1, 2), divisor.log().where(total > 0, -math.inf)


def with_gradients(outputs, inputs):
    """The outputs, and then the inputs' gradients under a loss that weighs each finite output at random."""
    outputs = [outputs] if isinstance(outputs, torch.Tensor) else list(outputs)
    weights = normal(*(out.shape for out in outputs), dtype=torch.bfloat16, trained=False)
    loss = sum((out.where(out.isfinite(), 0) * w.to(out)).sum() for out, w in zip(outputs, weights, strict=True))
    return [*outputs, *torch.autograd.grad(loss, inputs)]


def assert_agree(outputs, expected, inputs, tolerance=2e-5):
    """In their values, and in the gradients of the inputs."""
    found, wanted = with_gradients(outputs, inputs), with_gradients(expected, inputs)
    torch.testing.assert_close(found, wanted, atol=tolerance, rtol=tolerance, check_dtype=False)
