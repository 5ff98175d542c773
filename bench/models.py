"""A Llama-shaped model with random weights, end to end: warpkiln against PyTorch's own attention.

One model serves both. Their logits and gradients are compared first, and then they take turns.
"""

import argparse
from collections.abc import Callable
from typing import Any

import timing
import torch
import transformers

import warpkiln.transformers  # noqa: F401 (it registers the name)

IMPLEMENTATIONS = "warpkiln", "sdpa"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--device", default="cuda", help="of PyTorch")
    parser.add_argument("--dtype", default="bfloat16", choices=["bfloat16", "float16", "float32"], help="of all")
    for name, default, meaning in [
        ("--prefill", 16384, "tokens in the prefill"),
        ("--training", 8192, "tokens in the training step"),
        ("--layers", 8, "of the model; the other defaults are those of Llama 3 8B"),
        ("--heads", 32, "query heads"),
        ("--kv-heads", 8, "key and value heads"),
        ("--dim", 128, "of a head"),
        ("--vocabulary", 128256, "tokens that the model knows"),
        ("--rounds", 7, "turns that each takes"),
    ]:
        parser.add_argument(name, type=int, default=default, help=meaning)
    return parser.parse_args()


def make_model(arguments: argparse.Namespace) -> Any:
    width = arguments.heads * arguments.dim
    config = transformers.LlamaConfig(
        vocab_size=arguments.vocabulary,
        hidden_size=width,
        intermediate_size=width * 7 // 2,
        num_hidden_layers=arguments.layers,
        num_attention_heads=arguments.heads,
        num_key_value_heads=arguments.kv_heads,
        max_position_embeddings=max(arguments.prefill, arguments.training),
    )
    with torch.device(arguments.device):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=getattr(torch, arguments.dtype))


def compare(name: str, model: Any, work: Callable[[], Any], rounds: int) -> None:
    def call_with(implementation: str) -> Callable[[], Any]:
        def call() -> Any:
            model.config._attn_implementation = implementation
            return work()

        return call

    calls = {implementation: call_with(implementation) for implementation in IMPLEMENTATIONS}
    ours, theirs = (call().float() for call in calls.values())
    difference = float((ours - theirs).norm() / theirs.norm())
    if not difference < 0.1:
        raise SystemExit(f"{name}: the results differ by {difference:.1%} in the 2-norm")
    seconds = timing.race(calls, rounds, on_gpu=ours.is_cuda)
    times = "  ".join(f"{each} {seconds[each] * 1e3:.1f} ms" for each in IMPLEMENTATIONS)
    print(f"{name}: {times}  speed-up {seconds['sdpa'] / seconds['warpkiln']:.3f}  difference {difference:.1e}")


def main() -> None:
    arguments = parse_arguments()
    torch.manual_seed(0)
    model = make_model(arguments)
    tokens = torch.randint(arguments.vocabulary, (1, max(arguments.prefill, arguments.training)), device=model.device)
    # A rate of 0 does all of a step's work, and leaves both implementations the same weights.
    optimizer = torch.optim.AdamW(model.parameters(), lr=0, fused=True)

    def prefill() -> Any:
        with torch.no_grad():
            return model.eval()(tokens[:, : arguments.prefill], logits_to_keep=1).logits

    def training_step() -> Any:
        text = tokens[:, : arguments.training]
        model.train()(text, labels=text, use_cache=False).loss.backward()
        deepest = model.model.layers[0].self_attn.q_proj.weight.grad
        optimizer.step()
        optimizer.zero_grad()
        return deepest

    print(torch.cuda.get_device_name(model.device) if tokens.is_cuda else "CPU", "with PyTorch", torch.__version__)
    compare(f"prefill of {arguments.prefill}", model, prefill, arguments.rounds)
    compare(f"training step of {arguments.training}", model, training_step, arguments.rounds)


if __name__ == "__main__":
    main()
