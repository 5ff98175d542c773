"""What only a real GPU shows: graphs, streams that overlap, and the driver's memory."""

import pytest

import warpkiln

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

SEQUENCES, PAGE_SIZE, ROOM = 3, 16, 4096


def normal(*shape):
    return torch.randn(shape, dtype=torch.bfloat16, device="cuda")


class Engine:
    """A paged cache whose unused slots hold NaN, and one step of decoding from it."""

    def __init__(self, lengths, cache_dtype=torch.bfloat16):
        pages = SEQUENCES * ROOM // PAGE_SIZE
        self.table = torch.randperm(pages, device="cuda").int().view(SEQUENCES, -1)
        self.caches = [normal(pages, PAGE_SIZE, 2, 128).to(cache_dtype) for _ in "kv"]
        self.q, self.k, self.v = (normal(SEQUENCES, 1, heads, 128) for heads in (8, 2, 2))
        self.lengths = torch.zeros(SEQUENCES, dtype=torch.int32, device="cuda")
        self.refill(lengths)

    def refill(self, lengths):
        self.lengths.copy_(torch.tensor(lengths))
        unused = torch.arange(ROOM, device="cuda") >= self.lengths[:, None]
        for cache in self.caches:
            wide = normal(*cache.shape)
            wide[self.table] = wide[self.table].masked_fill(unused.view(SEQUENCES, -1, PAGE_SIZE, 1, 1), torch.nan)
            cache.copy_(wide)

    def attend(self, **options):
        return warpkiln.attention(self.q, *self.caches, kv_lengths=self.lengths, page_table=self.table, **options)

    def step(self):
        warpkiln.append_to_cache(*self.caches, self.k, self.v, kv_lengths=self.lengths, page_table=self.table)
        self.lengths += 1
        return self.attend()

    def check(self, out):
        for sequence, length in enumerate(self.lengths.tolist()):
            k, v = (cache.double()[self.table[sequence]].flatten(0, 1)[:length] for cache in self.caches)
            weights = torch.einsum("ghd,kgd->ghk", self.q[sequence].double().view(2, 4, 128), k).mul(128**-0.5)
            expected = torch.einsum("ghk,kgd->ghd", weights.softmax(-1), v).view(1, 8, 128)
            assert (out[sequence] - expected).norm() < 0.005 * expected.norm()


@pytest.mark.parametrize("cache_dtype", [torch.bfloat16, torch.float8_e4m3fn])
def test_a_graph_captured_at_one_length_replays_at_others(cache_dtype):
    engine = Engine([5, 0, 40], cache_dtype)
    warpkiln.warm_up(engine.step)
    compiles = warpkiln.stats()["compiles"]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = engine.step()
    assert warpkiln.stats()["compiles"] == compiles
    for lengths in ([0, 15, 126], [ROOM - 3, 1, 2047], [700, 3000, 63]):
        engine.refill(lengths)
        for _ in range(3):
            graph.replay()
        engine.check(out)


def test_two_streams_at_once_keep_their_own_results():
    engines = [Engine([4000, 900, 3]), Engine([17, 2500, 4096])]
    expected = [engine.attend() for engine in engines]
    streams = [torch.cuda.Stream() for _ in engines]
    outs = [[], []]
    torch.cuda.synchronize()
    for stream in streams:
        with torch.cuda.stream(stream):
            torch.cuda._sleep(50_000_000)  # The calls queue up behind it, and so run side by side.
    for _ in range(200):
        for engine, stream, own in zip(engines, streams, outs, strict=True):
            with torch.cuda.stream(stream):
                own.append(engine.attend())
    torch.cuda.synchronize()
    for engine, first, own in zip(engines, expected, outs, strict=True):
        engine.check(first)
        assert (torch.stack(own) == first).all()


def test_each_call_sees_what_the_one_before_wrote():
    """Kernels start before those ahead of them have ended."""
    engine = Engine([3000, 200, 1500])
    start = engine.q

    def chain(between):
        engine.q = start
        for _ in range(50):
            engine.q = engine.attend(scale=4.0)
            between()
        return engine.q

    expected = chain(torch.cuda.synchronize)
    torch.cuda._sleep(50_000_000)
    assert torch.equal(chain(lambda: None), expected)


def test_an_invariant_sequence_has_its_bits_in_a_batch_that_fills_the_chip():
    q, k, v = normal(40, 1, 32, 128), normal(40, 5000, 8, 128), normal(40, 5000, 8, 128)
    alone = warpkiln.attention(q[-1:], k[-1:], v[-1:], batch_invariant=True)
    assert torch.equal(warpkiln.attention(q, k, v, batch_invariant=True)[-1:], alone)


def test_many_calls_take_no_memory():
    engine = Engine([600, 20, 1])
    out = engine.attend()
    engine.attend(out=out)
    allocated, reserved = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
    for _ in range(100_000):
        engine.attend(out=out)
    assert (torch.cuda.memory_allocated(), torch.cuda.memory_reserved()) == (allocated, reserved)
    engine.check(out)
