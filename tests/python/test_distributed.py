"""The ring, on processes that talk over gloo on loopback, against one process."""

import datetime
import multiprocessing
import os
import sys

import pytest

import warpkiln

torch = pytest.importorskip("torch")
unfused = pytest.importorskip("unfused")
distributed = pytest.importorskip("warpkiln.distributed")

LENGTH = 48  # With 4 ranks, a chunk has 6 tokens.
SINKS = torch.linspace(-1, 2, 4)
CASES = [
    {"causal": True},
    # The nearest keys of a far chunk are just within the first window and just beyond the second.
    *({"causal": True, "window": (left, 0), "sink_tokens": 8, "sink_logits": SINKS} for left in (13, 12, 0)),
]
MORE_CASES = [
    {},
    {"window": (6, 7), "softcap": 2.0, "scale": 0.3, "alibi_slopes": SINKS.abs() / 8, "deterministic": True},
    {"causal": True, "layout": "bhsd"},
]


def in_one_process(options):
    """The inputs, the gradients of the results, and what should come of them, all in the default layout."""
    q, k, v, d_out, d_lse = unfused.normal(*[(2, LENGTH, heads, 16) for heads in (4, 2, 2, 4)], (2, 4, LENGTH))
    return [x.detach() for x in (q, k, v, d_out, d_lse)], run(warpkiln.attention, q, k, v, d_out, d_lse, options)


def run(attend, q, k, v, d_out, d_lse, options):
    trained = [x.detach().requires_grad_() for x in (q, k, v, options.get("sink_logits")) if x is not None]
    turned = (lambda x: x.transpose(1, 2)) if "layout" in options else (lambda x: x)
    options = options | ({"sink_logits": trained[3]} if len(trained) > 3 else {})
    out, lse = attend(*map(turned, trained[:3]), return_lse=True, **options)
    gradients = torch.autograd.grad((turned(out), lse), trained, (d_out, d_lse))
    return turned(out).detach(), lse.detach(), *gradients


def check_ring(group, options, inputs, expected):
    def joined(shard, axis):
        shards = [torch.empty(shard.shape) for _ in range(torch.distributed.get_world_size(group))]
        torch.distributed.all_gather(shards, shard.contiguous(), group)
        return sum(shards) if axis is None else distributed.zigzag_join(shards, axis)

    shards = [distributed.zigzag_shard(x, axis, group=group) for x, axis in zip(inputs, (1, 1, 1, 1, 2), strict=True)]
    found = run(distributed.ring_attention, *shards, options | {"group": group})
    whole = [joined(shard, axis) for shard, axis in zip(found, (1, 2, 1, 1, 1, None), strict=False)]
    torch.testing.assert_close(whole, expected, atol=2e-5, rtol=2e-5, msg=lambda text: f"{options}: {text}")


def one_rank(rank, ranks, folder):
    store = torch.distributed.FileStore(str(folder / "store"), ranks)
    timeout = datetime.timedelta(minutes=5)
    torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=ranks, timeout=timeout)
    # In the groups of every other rank, a rank's number is not its number in the world.
    own_half, _ = torch.distributed.new_subgroups_by_enumeration([list(range(first, ranks, 2)) for first in (0, 1)])
    for case in torch.load(folder / "cases"):
        check_ring(None, *case)
        check_ring(own_half, *case)
    q = torch.zeros(1, 3, 1, 16)
    with pytest.raises(ValueError, match=r"must have one even length, but have \[3, 3, 3\]"):
        distributed.ring_attention(q, q, q)
    with pytest.raises(ValueError, match=f"multiple of twice the ranks, {2 * ranks}, but is 3"):
        distributed.zigzag_shard(q)
    torch.distributed.destroy_process_group()


@pytest.mark.skipif(sys.platform != "linux", reason="the loopback interface is named as on Linux")
@pytest.mark.parametrize("ranks", [2, 4])
def test_matches_one_process(ranks, tmp_path, monkeypatch):
    cases = CASES + (MORE_CASES if os.environ.get("WARPKILN_TEST_FULL") == "1" else [])
    torch.save([(options, *in_one_process(options)) for options in cases], tmp_path / "cases")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    multiprocessing.set_forkserver_preload(["warpkiln.distributed"])  # So PyTorch is imported once for all.
    torch.multiprocessing.start_processes(one_rank, (ranks, tmp_path), ranks, start_method="forkserver")
