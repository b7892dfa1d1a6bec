"""The cores with a memory, along sequences.

Rows are steps: a batch of sequences side by side, and then the next step of each. A state is (2, padded width): the
units, and an LSTM's cell.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import torch
from torch.nn import functional

from repscope.agents.networks import core_kernels
from repscope.agents.networks.architecture import GATES, Architecture
from repscope.agents.networks.core_kernels import Trace, Traced, new_spread, pad_gates, padded
from repscope.agents.networks.modules import Tensors, UserModule
from repscope.agents.networks.parameters import Parameters
from repscope.errors import InputError

Step = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], tuple[torch.Tensor, torch.Tensor]]


class Core(Protocol):
    def __call__(
        self, drive: torch.Tensor, memory: np.ndarray, ended: np.ndarray, recorded: Tensors | None = None
    ) -> tuple[torch.Tensor, np.ndarray]:
        """The units (agents, rows, width) and each row's state, from the sequences' first (agents, batch, 2, ...).

        The state is set to zero after each row that `ended`.
        """


class BuiltInCore:
    """The equations and the order of the gates are those of `torch.nn`. `drive` is the input's share of their sums."""

    def __init__(self, parameters: Parameters, architecture: Architecture) -> None:
        self.parameters, self.name, self.width = parameters, str(architecture.core), architecture.features
        self.gates, self.cell = GATES[self.name], core_kernels.cell_of(architecture)
        parameters.add("recurrent.weight", (self.width, self.gates * self.width), self.width**-0.5)
        parameters.add("recurrent.bias", (1, self.gates * self.width), 0.0)

    def __call__(
        self, drive: torch.Tensor, memory: np.ndarray, ended: np.ndarray, recorded: Tensors | None = None
    ) -> tuple[torch.Tensor, np.ndarray]:
        if not drive.is_cpu:
            return unrolled(self.step, self.width, drive, memory, ended)
        drive, trace = pad_gates(drive, self.gates), Trace.empty(ended, self.width)
        tensors = drive, *self.padded_weights()
        arrays = (tensor.detach().contiguous().numpy() for tensor in tensors)
        core_kernels.run(self.cell, *arrays, memory, trace, new_spread(*tensors[1].shape[1:]).numpy())
        return Traced.apply(*tensors, self.cell, trace, memory.shape[1])[..., : self.width], trace.after

    def padded_weights(self) -> tuple[torch.Tensor, torch.Tensor]:
        weight = pad_gates(pad_gates(self.parameters["recurrent.weight"].mT, 1).mT, self.gates)
        return weight, pad_gates(self.parameters["recurrent.bias"][:, 0], self.gates)

    def step(self, drive: torch.Tensor, units: torch.Tensor, cell: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """What the kernels do, on any device."""
        sums = torch.baddbmm(self.parameters["recurrent.bias"], units, self.parameters["recurrent.weight"])
        if self.name == "gru":
            last = 2 * self.width
            reset, keep = (drive[..., :last] + sums[..., :last]).sigmoid().chunk(2, dim=2)
            return torch.lerp((drive[..., last:] + reset * sums[..., last:]).tanh(), units, keep), cell
        if self.name == "lstm":
            enter, keep, new, leave = (drive + sums).chunk(4, dim=2)
            cell = keep.sigmoid() * cell + enter.sigmoid() * new.tanh()
            return leave.sigmoid() * cell.tanh(), cell
        rates = (drive + sums).relu() if self.cell.kind == core_kernels.LEAKY_RELU else (drive + sums).tanh()
        return torch.lerp(units, rates, float(self.cell.leak)), cell


class UserCore:
    """A module like `torch.nn.GRUCell`: made from its inputs and width, it maps an input and a state to the next."""

    def __init__(self, parameters: Parameters, make: Callable, inputs: int, width: int) -> None:
        self.module = UserModule(parameters, "core", "core", make, (inputs, width), ((inputs,), (width,)))
        if self.module.width != width:
            raise InputError(f"{self.module.name} gave {self.module.width} units. Its state has agent.width, {width}.")

    def __call__(
        self, drive: torch.Tensor, memory: np.ndarray, ended: np.ndarray, recorded: Tensors | None = None
    ) -> tuple[torch.Tensor, np.ndarray]:
        def step(x: torch.Tensor, units: torch.Tensor, cell: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            return self.module(x, units, recorded=recorded), cell

        return unrolled(step, self.module.width, drive, memory, ended)


def unrolled(
    step: Step, width: int, drive: torch.Tensor, memory: np.ndarray, ended: np.ndarray
) -> tuple[torch.Tensor, np.ndarray]:
    batch, states = memory.shape[1], []
    units, cell = torch.tensor(memory[..., :width], device=drive.device).unbind(2)
    are_over = torch.tensor(ended[..., None], device=drive.device).split(batch, dim=1)
    for x, is_over in zip(drive.split(batch, dim=1), are_over, strict=True):
        states.append(step(x, units, cell))
        units, cell = (part.masked_fill(is_over, 0) for part in states[-1])
    units, cell = (torch.cat(parts, dim=1) for parts in zip(*states, strict=True))
    return units, functional.pad(torch.stack([units, cell], dim=2).detach(), (0, padded(width) - width)).cpu().numpy()
