"""attn_implementation="warpkiln" against "eager", in the installed transformers."""

import copy

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytest.importorskip("warpkiln.transformers")
pytestmark = pytest.mark.full

SMALL = {"vocab_size": 64, "hidden_size": 64, "intermediate_size": 32, "num_hidden_layers": 2, "pad_token_id": 0}
SMALL |= {"num_attention_heads": 4, "initializer_range": 0.2}
DECODER = {**SMALL, "num_key_value_heads": 2, "head_dim": 16, "bos_token_id": 1, "eos_token_id": None}
CONFIGS = {
    "llama": DECODER,
    "gemma2": {**DECODER, "sliding_window": 4, "attn_logit_softcapping": 1.0, "query_pre_attn_scalar": 9},
    "gpt_oss": {**DECODER, "sliding_window": 4, "num_local_experts": 2, "num_experts_per_tok": 1},
    "llama4_text": {**DECODER, "attention_chunk_size": 4, "intermediate_size_mlp": 32, "num_local_experts": 2},
    "modernbert": {**SMALL, "local_attention": 6},
    "t5": {"vocab_size": 64, "d_model": 64, "d_kv": 16, "d_ff": 32, "num_layers": 1, "num_heads": 4, "dropout_rate": 0},
}
DECODERS = "llama", "gemma2", "gpt_oss", "llama4_text"
TOKENS = torch.randint(2, 64, (2, 11), generator=torch.Generator().manual_seed(0))
SEEN = {"none": torch.ones(2, 11, dtype=torch.int64), "right": (torch.arange(11) < torch.tensor([[11], [7]])).long()}
SEEN["left"] = SEEN["right"].flip(1)
TEXTS = ["The capital of France is Paris, and the capital of Italy is", "Once upon a time"]


def twins(eager):
    ours = copy.deepcopy(eager.eval())
    ours.set_attn_implementation("warpkiln")
    assert ours.config._attn_implementation == "warpkiln"
    return ours, eager


def small(name, kind=transformers.AutoModelForCausalLM, device="cpu"):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(name, **CONFIGS[name])
    return twins(kind.from_config(config, attn_implementation="eager").to(device))


def moved(inputs, device):
    return {name: value.to(device) if torch.is_tensor(value) else value for name, value in inputs.items()}


def pretrained(name, kind=transformers.AutoModelForCausalLM):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    models = [kind.from_pretrained(name, attn_implementation=way, dtype=torch.float32) for way in ("warpkiln", "eager")]
    return tokenizer, models


def assert_same_training_step(models, seen, **inputs):
    """What a padded place holds is nobody's concern."""
    results = []
    for model in models:
        out = model(**moved(inputs, model.device))[0][seen.bool()]
        out.sin().mean().backward()
        results.append([out, {name: p.grad for name, p in model.named_parameters() if p.grad is not None}])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("padding", SEEN)
@pytest.mark.parametrize("name", DECODERS)
def test_windows_caps_sinks_and_chunks(device, name, padding):
    models = small(name, device=device)
    assert_same_training_step(models, SEEN[padding], input_ids=TOKENS, attention_mask=SEEN[padding])


def test_a_window_on_both_sides(device):
    models = small("modernbert", transformers.AutoModel, device)
    assert_same_training_step(models, SEEN["right"], input_ids=TOKENS, attention_mask=SEEN["right"])


def test_cross_attention_and_a_trained_position_bias(device):
    torch.manual_seed(0)
    models = [
        transformers.AutoModel.from_config(transformers.T5Config(**CONFIGS["t5"]), attn_implementation=way).to(device)
        for way in ("warpkiln", "eager")
    ]
    models[0].load_state_dict(models[1].state_dict())
    inputs = {"input_ids": TOKENS, "attention_mask": SEEN["right"], "decoder_input_ids": TOKENS[:, :5]}
    assert_same_training_step(models, torch.ones(2, 5), **inputs)


@pytest.mark.parametrize("cache", ["dynamic", "static"])
@pytest.mark.parametrize("padding", ["none", "left"])
@pytest.mark.parametrize("name", DECODERS)
def test_generation(device, name, padding, cache):
    options = {"max_new_tokens": 6, "cache_implementation": cache, "output_logits": True, "do_sample": False}
    options |= {"return_dict_in_generate": True, "disable_compile": True}
    inputs = moved({"inputs": TOKENS, "attention_mask": SEEN[padding]}, device)
    our_model, eager_model = small(name, device=device)
    try:
        eager = eager_model.generate(**inputs, **options)
    except TypeError as error:
        if "block_sequence_ids" not in str(error):
            raise
        pytest.skip("this transformers, like 5.17, cannot give a static cache a chunked mask even in eager attention")
    ours = our_model.generate(**inputs, **options)
    assert torch.equal(ours.sequences, eager.sequences)
    torch.testing.assert_close(ours.logits, eager.logits, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("told_by", ["positions", "positions beside a cache", "offsets"])
@pytest.mark.parametrize("name", ["llama", "gemma2"])
@torch.no_grad()
def test_packed_sequences_do_not_see_each_other(device, name, told_by):
    ours, eager = small(name, device=device)
    tokens = TOKENS[:1].to(device)
    inputs = {"position_ids": torch.cat([torch.arange(7), torch.arange(4)])[None], "use_cache": told_by != "positions"}
    if told_by == "offsets":  # Rotary positions count only by their differences.
        inputs = dict.fromkeys(("cu_seq_lens_q", "cu_seq_lens_k"), torch.tensor([0, 7, 11], dtype=torch.int32))
    expected = torch.cat([eager(part).logits for part in tokens.split(7, 1)], 1)
    torch.testing.assert_close(ours(tokens, **moved(inputs, device)).logits, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("additive", [False, True])
@torch.no_grad()
def test_a_callers_own_mask_is_the_whole_rule(device, additive):
    ours, eager = small("llama", device=device)
    tokens = TOKENS.to(device)
    seen = ((torch.arange(11)[:, None] + torch.arange(11)) % 3 == 0).to(device).expand(2, 1, 11, 11)
    bias = torch.where(seen, 0, torch.finfo().min)
    out = ours(tokens, attention_mask=bias if additive else seen).logits
    torch.testing.assert_close(out, eager(tokens, attention_mask=bias).logits, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", DECODERS)
@torch.no_grad()
def test_no_mask_is_dense(name, monkeypatch):
    import warpkiln.transformers

    calls = []
    monkeypatch.setattr(warpkiln.transformers, "attention", lambda q, k, v, **options: calls.append(options) or q)
    small(name)[0](TOKENS, attention_mask=SEEN["left"])
    assert [options["mask"].shape for options in calls] == [(2, 1, 1, 11)] * 2
    assert ("mask_mod" in calls[0]) == (name == "llama4_text")


@pytest.mark.parametrize("inputs", [{"use_cache": False}, {"attention_mask": SEEN["right"]}], ids=["bare", "padded"])
def test_a_model_compiles_whole(device, inputs):
    torch.compiler.reset()
    models = small("gemma2", device=device)
    models[0].compile(fullgraph=True, backend="aot_eager")
    assert_same_training_step(models, SEEN["right"], input_ids=TOKENS, **inputs)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_generation_replays_a_static_cache_from_cuda_graphs(monkeypatch):
    torch.compiler.reset()
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    options = {"max_new_tokens": 8, "cache_implementation": "static", "do_sample": False}
    options |= moved({"inputs": TOKENS, "attention_mask": SEEN["left"]}, "cuda")
    ours, eager = small("llama", device="cuda")
    assert torch.equal(ours.generate(**options), eager.generate(**options, disable_compile=True))
    assert replays


def test_a_model_that_computes_with_its_mask_is_told_what_to_do():
    mask = transformers.masking_utils.create_causal_mask(small("llama")[0].config, torch.zeros(2, 11, 1), None, None)
    for use in lambda: torch.zeros(2, 1, 11, 11) + mask, lambda: mask[:, 0]:
        with pytest.raises(TypeError, match="computes with its attention mask"):
            use()


def test_a_function_that_cannot_be_traced_gives_a_dense_mask():
    given = small("llama")[0].config, torch.zeros(2, 11, 1), None, None
    mask = transformers.masking_utils.create_causal_mask(*given, and_mask_function=lambda b, h, i, j: i.gcd(j) == 1)
    places = torch.arange(11)
    assert torch.equal(mask, (places.gcd(places[:, None]) == 1).tril().expand(2, 1, 11, 11))


@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
@torch.no_grad()
def test_real_decoders(name):
    tokenizer, models = pretrained(name)
    batch = tokenizer(TEXTS, padding=True, padding_side="left", return_tensors="pt")
    ours, eager = (model(**batch).logits[batch.attention_mask.bool()] for model in models)
    torch.testing.assert_close(ours, eager, atol=1e-3, rtol=0)
    assert torch.equal(*(model.generate(**batch, max_new_tokens=16, do_sample=False) for model in models))


@torch.no_grad()
def test_a_real_encoder():
    tokenizer, models = pretrained("google-bert/bert-base-uncased", transformers.AutoModelForMaskedLM)
    batch = tokenizer(TEXTS, padding=True, return_tensors="pt")
    torch.testing.assert_close(*(model(**batch).logits for model in models), atol=1e-3, rtol=0)


def test_fine_tuning_follows_eagers_loss():
    tokenizer, models = pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    batch = tokenizer(TEXTS, padding=True, padding_side="right", return_tensors="pt")
    labels = batch.input_ids.where(batch.attention_mask.bool(), -100)

    def losses(model):
        for name, parameter in model.train().named_parameters():
            parameter.requires_grad_("self_attn" in name)
        optimizer = torch.optim.SGD(model.parameters(), lr=2e-3)
        for _ in range(20):
            loss = model(**batch, labels=labels).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            yield loss.item()

    ours, eager = (list(losses(model)) for model in models)
    assert ours == pytest.approx(eager, abs=1e-3)
    assert ours[-1] < ours[0] - 0.5
