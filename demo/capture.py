"""Capture Q, K and V of one attention layer of SmolLM2-135M-Instruct, as `make demo` reads them.

usage:
    pip install torch transformers safetensors
    python demo/capture.py demo/smollm2-layer15.safetensors
"""

import argparse
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from transformers import AttentionInterface, AutoModel, AutoTokenizer
from transformers.integrations.sdpa_attention import sdpa_attention_forward

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LAYER = 15
TOKENS = 500  # At 1,920 bytes a token, the file stays under 1 MB.


def capture(text: str) -> dict[str, torch.Tensor]:
    """Return what the layer hands to attention, after the rotary embedding, as [batch, tokens, heads, dim]."""
    captured: dict[str, torch.Tensor] = {}

    def record(module: Any, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *args: Any, **options: Any) -> Any:
        if module.layer_idx == LAYER:
            for name, tensor in (("q", q), ("k", k), ("v", v)):
                captured[name] = tensor.transpose(1, 2).to(torch.bfloat16).contiguous()
        return sdpa_attention_forward(module, q, k, v, *args, **options)

    AttentionInterface.register("record", record)
    model = AutoModel.from_pretrained(MODEL, dtype=torch.float32, attn_implementation="record")
    tokens = AutoTokenizer.from_pretrained(MODEL)(text, return_tensors="pt").input_ids
    if tokens.shape[1] < TOKENS:
        raise SystemExit(f"the text must have at least {TOKENS} tokens, but has {tokens.shape[1]}")
    with torch.no_grad():
        model(tokens[:, :TOKENS])
    return captured


def main() -> None:
    parser = argparse.ArgumentParser(description="Capture Q, K and V of one layer of a language model.")
    parser.add_argument("output", type=Path, help="the .safetensors file to write")
    parser.add_argument("--text", type=Path, default=Path(__file__).with_name("text.txt"), help="the model's input")
    arguments = parser.parse_args()
    tensors = capture(arguments.text.read_text(encoding="utf-8"))
    save_file(tensors, arguments.output, metadata={"model": MODEL, "model_license": "Apache-2.0", "layer": str(LAYER)})


if __name__ == "__main__":
    main()
