"""Record named layers of any `torch.nn.Module`."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch

from repscope.errors import InputError, listed


@torch.no_grad()
def record_layers(
    module: torch.nn.Module,
    inputs: Any,
    layers: str | Sequence[str],
    call: Callable[[Any], Any] | None = None,
    batch: int = 256,
) -> dict[str, np.ndarray]:
    """Each layer's output as (rows, units), for `inputs` with a row per state.

    `layers` are names from `module.named_modules()`. `call` replaces the module's own forward pass. The module runs
    in evaluation mode, and is left as it was. Of a layer that returns a tuple, the first part is kept.
    """
    known, names = dict(module.named_modules()), [layers] if isinstance(layers, str) else list(dict.fromkeys(layers))
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"The module has no layer {listed(unknown)}. It has {listed(filter(None, known), 60)}.")
    like = next(module.parameters(), torch.empty(0))
    x = torch.as_tensor(inputs)
    x = x.to(like.dtype) if x.is_floating_point() else x
    found: dict[str, list[np.ndarray]] = {name: [] for name in names}

    def keep(name: str, _: Any, __: Any, output: Any) -> None:
        # A copy, as the next layer may change its input in place.
        found[name].append(
            (output[0] if isinstance(output, tuple) else output).to("cpu", torch.float32, copy=True).numpy()
        )

    with ExitStack() as stack:
        for own in module.modules():
            stack.callback(setattr, own, "training", own.training)
        module.eval()
        for name in names:
            stack.enter_context(known[name].register_forward_hook(partial(keep, name)))
        for index, part in enumerate(x.split(batch)):
            (call or module)(part.to(like.device))
            for name, outputs in found.items():
                if len(outputs) != index + 1:
                    raise InputError(
                        f"The layer {name} ran {len(outputs) - index} times in one pass. Name another, or pass `call`."
                    )
                if outputs[-1].shape[:1] != (len(part),):
                    raise InputError(
                        f"The layer {name} gave shape {outputs[-1].shape} for {len(part)} rows. Its rows must come "
                        "first."
                    )
    return {name: np.concatenate(outputs).reshape(len(x), -1) for name, outputs in found.items()}
