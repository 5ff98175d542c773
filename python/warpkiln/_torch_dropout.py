from typing import Any

import torch
from torch import Tensor


def dropout_options(chance: float, like: Tensor) -> dict[str, Any]:
    """The seed is drawn on the device by PyTorch's generator, so that `torch.manual_seed`, the second run of a
    checkpoint and the replay of a graph treat it as they treat PyTorch's own dropout."""
    if chance == 0:
        return {}
    return {"dropout": chance, "seed": torch.randint(2**62, (1,), device=like.device)}
