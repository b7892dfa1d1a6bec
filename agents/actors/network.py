"""An actor's network: the encoder, the core, and linear heads for the policy and the value."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from repscope.agents.actors.readout import Readout
from repscope.agents.actors.stepping import Stepper, step_all
from repscope.agents.dqn.auxiliary import Auxiliary, Setting
from repscope.agents.networks.architecture import GATES, Architecture
from repscope.agents.networks.core_kernels import Trace, Traced, cell_of, pad_gates, padded
from repscope.agents.networks.cores import BuiltInCore, Core, UserCore
from repscope.agents.networks.encoder import Encoder, Sight
from repscope.agents.networks.modules import Tensors
from repscope.agents.networks.parameters import Key, Parameters, Weights
from repscope.seeding import stream

REWARD_SIZES, LOG_SPREAD = "heads.reward_sizes", "heads.log_spread"


class AuxiliaryLoss(NamedTuple):
    make: Callable[[Setting], Auxiliary]
    weight: float = 1.0
    world: Any = None
    discount: float = 0.99


@dataclass(frozen=True)
class Blueprint:
    architecture: Architecture
    sight: Sight
    actions: int
    continuous: bool = False  # then the policy is a Gaussian, and the heads give its means in place of logits
    critic: bool = True
    scales_rewards: bool = False
    policy_gain: float = 1.0  # on the first weights of the policy's head
    auxiliary: AuxiliaryLoss | None = None

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: entry.shape for name, entry in ActorNetwork(self, 1).parameters.entries.items()}


class ActorNetwork:
    """A population's. `frozen` keeps the gradients from the trunk, which is all but the heads."""

    def __init__(self, blueprint: Blueprint, agents: int, device: str = "cpu", frozen: bool = False) -> None:
        self.blueprint, self.frozen, architecture = blueprint, frozen, blueprint.architecture
        self.parameters = parameters = Parameters(agents, device)
        self.encoder = Encoder(parameters, architecture, blueprint.sight, of_actors=True)
        self.core: Core | None = None
        if callable(architecture.core):
            self.core = UserCore(parameters, architecture.core, self.encoder.width, architecture.features)
        elif architecture.has_memory:
            self.core = BuiltInCore(parameters, architecture)
        self.width = architecture.features if self.core else self.encoder.width
        self.trunk_names = list(parameters.entries)
        self._add_heads()
        self.auxiliary = None
        if loss := blueprint.auxiliary:
            on_the_core = replace(architecture, features=self.width)
            self.auxiliary = loss.make(Setting(parameters, on_the_core, loss.world, blueprint.actions, loss.discount))
        parameters.allocate()
        self._cell, self._gates = cell_of(architecture), GATES.get(str(architecture.core), 1)
        self._stepper: tuple[int, Stepper] | None = None
        self._room = np.zeros((6, padded(self.width)), np.float32)

    def _add_heads(self) -> None:
        blueprint, parameters = self.blueprint, self.parameters
        self.output_count = blueprint.actions + blueprint.critic
        parameters.add("heads.weight", (self.width, self.output_count), 0.0)
        parameters.add("heads.bias", (1, self.output_count), 0.0)
        self._built_in = [name for name in parameters.entries if not name.startswith(("module.", "core."))]
        parameters.drawers.append(self._draw)
        if blueprint.continuous:
            parameters.add(LOG_SPREAD, (blueprint.actions, 1), 0.0)
        if blueprint.scales_rewards:
            parameters.add(REWARD_SIZES, (1, 3), 0.0)

    def _draw(self, key: Key) -> Weights:
        """Normal weights of variance 1 / inputs (LeCun), and zero biases."""
        generator, weights = stream(*key, "weights"), {}
        for name in self._built_in:
            shape = self.parameters.entries[name].shape
            if name.endswith((".weight", ".bias")):
                weights[name] = (
                    generator.normal(0, shape[0] ** -0.5, shape) if name.endswith("weight") else np.zeros(shape)
                )
        weights["heads.weight"][:, : self.blueprint.actions] *= self.blueprint.policy_gain
        return weights

    def new_memory(self, copies: int = 1) -> np.ndarray:
        return np.zeros((self.parameters.agents, copies, 2, padded(self.width)), np.float32)

    def features(
        self, seen: np.ndarray, memory: np.ndarray | None, ended: np.ndarray, noise: np.ndarray | None = None
    ) -> tuple[torch.Tensor, np.ndarray | None]:
        """The core along sequences that start from `memory`, and its states. See `cores` for the order of the rows."""
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self.frozen):
            drive = self._drive(seen, noise)
            return (drive, None) if self.core is None or memory is None else self.core(drive, memory, ended)

    def _drive(self, seen: np.ndarray, noise: np.ndarray | None, recorded: Tensors | None = None) -> torch.Tensor:
        drive = self.encoder(seen, recorded)
        return drive if noise is None else drive + self.tensor(noise)

    def outputs(self, features: torch.Tensor) -> torch.Tensor:
        """(agents, outputs, rows): the policy's, and then any value. PyTorch vectorises along the last axis."""
        return torch.baddbmm(self.parameters["heads.bias"].mT, self.parameters["heads.weight"].mT, features.mT)

    def quick_outputs(self, features: torch.Tensor) -> torch.Tensor:
        """The same but for rounding, on which A3C's published results rest."""
        parameters = self.parameters
        return Readout.apply(features, parameters.anchor, parameters) if parameters.on_cpu else self.outputs(features)

    def tensor(self, values: np.ndarray) -> torch.Tensor:
        return (
            torch.from_numpy(values) if self.parameters.on_cpu else torch.from_numpy(values).to(self.parameters.device)
        )

    def step(
        self, seen: np.ndarray, memory: np.ndarray, noise: np.ndarray | None = None, recorded: Tensors | None = None
    ) -> np.ndarray:
        """The outputs (agents, copies, outputs) for one observation of each copy. `memory` becomes the core's state.

        Call it without gradients.
        """
        drive = self._drive(seen, noise, recorded)
        if self.parameters.on_cpu and not isinstance(self.core, UserCore):
            stepper = self.stepper()
            out = np.empty((*memory.shape[:2], stepper.head_bias.shape[1]), np.float32)
            step_all(stepper, pad_gates(drive, self._gates).contiguous().numpy(), memory, self._room, out)
            return out[..., : self.output_count]
        if self.core:
            drive, memory[:] = self.core(drive, memory, np.zeros(memory.shape[:2], bool), recorded)
        else:
            memory[:, :, 0, : self.width] = drive.cpu().numpy()
        return self.outputs(drive).mT.contiguous().cpu().numpy()

    def stepper(self) -> Stepper:
        if self._stepper is None or self._stepper[0] != self.parameters.version:
            head_weight = pad_gates(pad_gates(self.parameters["heads.weight"].mT, 1).mT, 1)
            tensors = *self._recurrent(), head_weight, pad_gates(self.parameters["heads.bias"][:, 0], 1)
            arrays = (tensor.detach().contiguous().numpy() for tensor in tensors)
            self._stepper = self.parameters.version, Stepper(self._cell, *arrays)
        return self._stepper[1]

    def padded_drive(self, seen: np.ndarray) -> torch.Tensor:
        """For a kernel that steps the core by itself, and leaves a trace."""
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self.frozen):
            return pad_gates(self.encoder(seen), self._gates)

    def along(self, trace: Trace, padded_drive: torch.Tensor) -> torch.Tensor:
        """The features in that trace, with their gradient. The weights must not have changed since."""
        with torch.set_grad_enabled(not self.frozen):
            return Traced.apply(padded_drive, *self._recurrent(), self._cell, trace, 1)[..., : self.width]

    def _recurrent(self) -> tuple[torch.Tensor, torch.Tensor]:
        if isinstance(self.core, BuiltInCore):
            return self.core.padded_weights()
        return torch.empty(self.parameters.agents, 0, 0), torch.empty(self.parameters.agents, 0)
