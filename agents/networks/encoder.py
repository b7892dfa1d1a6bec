"""The part of a network without memory: from observations (agents, rows, ...) to the core, or to what drives it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from repscope.agents.networks.architecture import DRIVE, Architecture
from repscope.agents.networks.convolutions import Convolution, convolve
from repscope.agents.networks.modules import Tensors, UserModule
from repscope.agents.networks.parameters import Parameters
from repscope.agents.networks.stack import Stack
from repscope.agents.networks.windows import split_image
from repscope.envs.encoding import Encoding, as_input


class Sight(NamedTuple):
    """What an encoder reads. Where `beside` numbers follow an image of this `shape`, they pass the convolutions by."""

    shape: tuple[int, ...]
    beside: int = 0
    observe: Callable[[np.ndarray], np.ndarray] = as_input  # from stored states to float32
    is_sparse: bool = False

    @classmethod
    def of(cls, encoding: Encoding) -> Sight:
        return cls(encoding.image or encoding.shape, encoding.beside, is_sparse=encoding.is_binary)


class Encoder:
    """Stored weights have two layouts: DQN's, and that of the learners with a policy, which is `of_actors`."""

    def __init__(
        self, parameters: Parameters, architecture: Architecture, sight: Sight, of_actors: bool = False
    ) -> None:
        self.parameters, self.sight, self.shapes = parameters, sight, architecture.image_shapes(sight.shape)
        prefix, layers = "" if of_actors else "trunk.", architecture.dense_layers()
        self.convolutions = [
            Convolution(parameters, f"{prefix}conv{index}", self.shapes[index][-1], window, of_actors)
            for index, window in enumerate(architecture.convolutions)
        ]
        self.module = None
        if architecture.module:
            shape = sight.shape[-1], *sight.shape[:-1]  # channels first, as torch.nn takes them
            self.module = UserModule(parameters, f"{prefix}module", "encoder", architecture.module, (shape,), (shape,))
        if of_actors:
            names = [DRIVE if layer.name == "core" else layer.name for layer in layers]
        else:
            names = [f"trunk.dense.{index}" for index in range(len(layers))]
        inputs = self.module.width if self.module else math.prod(self.shapes[-1])
        self.dense = Stack(
            parameters, names, layers, inputs + sight.beside, bool(self.convolutions) and not sight.beside
        )
        self.width = self.dense.width

    def __call__(self, states: np.ndarray, recorded: Tensors | None = None) -> torch.Tensor:
        """`recorded` receives the layers on the way."""
        return self.dense(self.convolve(states, recorded), recorded)

    def convolve(self, states: np.ndarray, recorded: Tensors | None = None) -> torch.Tensor:
        """The input of the dense layers."""
        x = torch.from_numpy(self.sight.observe(states))
        x = x if self.parameters.on_cpu else x.to(self.parameters.device)
        if self.sight.beside:
            x, others = split_image(x, self.sight.shape, self.sight.beside)
        if self.module:
            x = self.module(x.movedim(-1, 2).clone(memory_format=torch.contiguous_format), recorded=recorded)
        elif self.convolutions:
            x = convolve(x, self.convolutions, self.sight.is_sparse)
        x = x.flatten(2)
        if recorded is not None and (self.module or self.convolutions):
            recorded["encoder" if self.module else "convolutions"] = x
        return torch.cat([x, others], dim=2) if self.sight.beside else x
