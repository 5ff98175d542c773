"""Decides whether a call of `attention` goes straight to a kernel, or by a way that PyTorch sees.

That way takes many times as long on the host, so it is only for a gradient, for autocast, and while tracing.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ._arrays import GradientError

Function = TypeVar("Function", bound=Callable[..., Any])


def is_traced(torch: Any) -> bool:
    return bool(
        torch.compiler.is_compiling()
        or torch._C._dynamo.eval_frame.get_eval_frame_callback()  # Dynamo gave up on this frame, but tries the next.
        or torch._C._len_torch_dispatch_stack()  # Fake tensors, make_fx, selective checkpoints.
        or torch._C._is_tracing()
    )


def visible_to_pytorch(direct: Function) -> Function:
    @functools.wraps(direct)
    def attention(q: Any, k: Any, v: Any, **options: Any) -> Any:
        if not hasattr(q, "grad_fn"):
            return direct(q, k, v, **options)
        torch = sys.modules["torch"]
        if not (
            is_traced(torch) or (q.requires_grad and torch.is_grad_enabled()) or torch._C._is_any_autocast_enabled()
        ):
            try:
                return direct(q, k, v, **options)
            except GradientError:
                pass  # Only running a score_mod shows which tensors it captures.
        from ._torch_operators import attend

        return attend(q, k, v, options)

    return cast(Function, attention)
