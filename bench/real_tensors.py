"""Causal attention in bf16 on a real model's tensors: how many tiles need the careful loop, and the time it takes.

    python bench/real_tensors.py HuggingFaceTB/SmolLM2-135M-Instruct book.txt --tokens 4096 --device cuda

The count applies the fast softmax's rule to the scores, outside the kernel. The time is that of every layer's call,
beside the same calls on unit normal tensors. With --save, the layers can be timed on a machine without the model.
"""

import argparse
import functools
import math
from pathlib import Path
from typing import Any

import timing
import torch
import transformers
from transformers.integrations.sdpa_attention import sdpa_attention_forward

import warpkiln

Layer = tuple[torch.Tensor, torch.Tensor, torch.Tensor, float]  # q, k and v as [batch, heads, tokens, dim]; the scale

OVERFLOW = 120  # As a power of 2, the sum of weights from which a row is done again.


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a name on Hugging Face, a folder, or with no text a file from --save")
    parser.add_argument("text", type=Path, nargs="?", help="the model's input")
    parser.add_argument("--layers", type=int, nargs="+", help="only these")
    parser.add_argument("--save", type=Path, help="a file for the layers' tensors")
    parser.add_argument("--tokens", type=int, default=1024, help="the most that are taken of the text")
    parser.add_argument(
        "--queries", type=int, default=256, help="of a tile, as `warpkiln compile --explain` gives them"
    )
    parser.add_argument("--keys", type=int, default=64, help="of a block, likewise")
    parser.add_argument("--device", default="cpu", help="of PyTorch, for the timing")
    return parser.parse_args()


def capture(name: str, text: str, tokens: int) -> list[Layer]:
    layers: list[Layer] = []

    def record(module: Any, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *args: Any, **options: Any) -> Any:
        layers.append((q.bfloat16(), k.bfloat16(), v.bfloat16(), options.get("scaling") or q.shape[-1] ** -0.5))
        return sdpa_attention_forward(module, q, k, v, *args, **options)

    transformers.AttentionInterface.register("record", record)
    model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32, attn_implementation="record")
    with torch.no_grad():
        model(transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids[:, :tokens])
    return layers


def tile_powers(layer: Layer, queries: int, keys: int) -> list[float]:
    """Each tile's largest sum of weights, as a power of 2. A row's reference is the maximum of its diagonal block."""
    q, k, _, scale = layer
    position = torch.arange(q.shape[2])
    hidden = position[None, :] > position[:, None]
    off_diagonal = position[None, :] // keys != position[:, None] // keys
    powers = []
    for head in range(q.shape[1]):
        scores = q[0, head].float() @ k[0, head * k.shape[1] // q.shape[1]].float().T * scale
        scores.masked_fill_(hidden, -math.inf)
        rows = (scores.logsumexp(1) - scores.masked_fill(off_diagonal, -math.inf).amax(1)) / math.log(2)
        powers += [float(tile.max()) for tile in rows.split(queries)]
    return powers


def calls(layers: list[Layer], device: str) -> timing.Call:
    placed = [([tensor.to(device).contiguous() for tensor in tensors], scale) for *tensors, scale in layers]
    each: list[timing.Call] = [
        functools.partial(warpkiln.attention, *tensors, scale=scale, causal=True, layout="bhsd")
        for tensors, scale in placed
    ]
    for call in each:
        call()
    return (lambda: [call() for call in each]) if device == "cpu" else timing.as_graph(each)


def main() -> None:
    arguments = parse_arguments()
    if arguments.text:
        layers = capture(arguments.model, arguments.text.read_text(encoding="utf-8"), arguments.tokens)
    else:
        layers = torch.load(arguments.model, weights_only=True)
    if arguments.layers:
        layers = [layers[number] for number in arguments.layers]
    if arguments.save:
        torch.save(layers, arguments.save)
    powers = [power for layer in layers for power in tile_powers(layer, arguments.queries, arguments.keys)]
    careful = sum(power >= OVERFLOW for power in powers)
    print(f"{len(layers)} layers of {layers[0][0].shape[2]} tokens: {careful} of {len(powers)} tiles are done again")
    print(f"the largest sum of weights is 2^{max(powers):.0f}, against a limit of 2^{OVERFLOW}")

    normal = [(torch.randn_like(q), torch.randn_like(k), torch.randn_like(v), scale) for q, k, v, scale in layers]
    candidates = {"real": calls(layers, arguments.device), "random": calls(normal, arguments.device)}
    seconds = timing.race(candidates, rounds=3, on_gpu=arguments.device != "cpu")
    print(f"real tensors take {seconds['real'] * 1e3:.4g} ms, and random ones {seconds['random'] * 1e3:.4g} ms")


if __name__ == "__main__":
    main()
