"""An encoder's dense layers, with any activation and LayerNorm."""

from collections.abc import Sequence

import torch
from torch.nn import functional

from repscope.agents.networks.activations import TILES, activate
from repscope.agents.networks.architecture import DRIVE, Layer
from repscope.agents.networks.layers import Mlp
from repscope.agents.networks.parameters import Parameters


class Stack:
    """Layers run as one kernel, up to each that is normed or tiled. `names` are those of their parameters."""

    def __init__(
        self,
        parameters: Parameters,
        names: Sequence[str],
        layers: Sequence[Layer],
        inputs: int,
        from_relu: bool = False,
    ) -> None:
        self.parameters, self.width = parameters, inputs
        self.runs: list[tuple[Mlp, Sequence[Layer]]] = []
        first = 0
        for stop, last in enumerate(layers, 1):
            if _is_fused(last) and stop < len(layers):
                continue
            run = layers[first:stop]
            widths = self.width, *(layer.width for layer in run)
            activations = [layer.activation if _is_fused(layer) else None for layer in run]
            self.runs.append((Mlp(parameters, names[first:stop], widths, activations, from_relu and not first), run))
            if last.normed:
                parameters.add(f"{names[stop - 1]}.gain", (1, last.width), 0.0, centre=1.0)
                parameters.add(f"{names[stop - 1]}.shift", (1, last.width), 0.0)
            first, self.width = stop, last.width * (TILES if last.activation == "fta" else 1)

    def as_one_kernel(self) -> Mlp | None:
        return self.runs[0][0] if len(self.runs) == 1 and _is_fused(self.runs[0][1][-1]) else None

    def __call__(self, x: torch.Tensor, recorded: dict[str, torch.Tensor] | None = None) -> torch.Tensor:
        for mlp, layers in self.runs:
            *hidden, x = [mlp(x)] if recorded is None else mlp.layer_by_layer(x)
            if layers[-1].normed:
                gain, shift = (self.parameters[f"{mlp.names[-1]}.{part}"] for part in ("gain", "shift"))
                x = torch.addcmul(shift, gain, functional.layer_norm(x, x.shape[2:]))
            if not _is_fused(layers[-1]):
                x = activate(layers[-1].activation, x)
            if recorded is not None:
                outputs = zip(layers, (*hidden, x), strict=True)
                recorded |= {layer.name: output for layer, output in outputs if layer.name != DRIVE}
        return x


def _is_fused(layer: Layer) -> bool:
    return not layer.normed and layer.activation != "fta"
