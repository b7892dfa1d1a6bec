"""A population's parameters as one (agents, size) buffer, so that Adam and the target copy are one call each."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch

from repscope.seeding import stream
from repscope.simd import LANES, inner, load, sqrt, store

Key = tuple[str | int, ...]
Weights = dict[str, np.ndarray]
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8


@dataclass(frozen=True)
class _Entry:
    start: int
    shape: tuple[int, ...]
    bound: float
    centre: float

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + math.prod(self.shape))


class Parameters:
    """Layers `add` their parameters, and then the owner calls `allocate`.

    Plain PyTorch code reads a parameter with `parameters[name]`. A kernel reads `array`, and writes its gradients
    straight into the gradient buffer through `write_gradients`, which spares autograd a node and a copy for each.
    """

    def __init__(self, agents: int, device: str = "cpu") -> None:
        self.agents, self.device, self.size = agents, torch.device(device), 0
        self.on_cpu = self.device.type == "cpu"
        self.drawers: list[Callable[[Key], Weights]] = []  # each gives an agent's start of some parameters
        self.entries: dict[str, _Entry] = {}
        self.version = 0  # changes whenever the values do
        self.anchor = torch.empty(0, requires_grad=True)  # makes autograd call a kernel whose inputs need no gradient
        self._leaves: dict[str, torch.Tensor] = {}
        self._written: list[slice] = []

    def add(self, name: str, shape: tuple[int, ...], bound: float, centre: float = 0.0) -> int:
        """Declare a parameter that starts uniform within `bound` of `centre`. Returns its offset."""
        if name in self.entries:
            raise ValueError(f"Two parameters are named {name}.")
        self.entries[name] = entry = _Entry(self.size, shape, bound, centre)
        self.size = -(-entry.span.stop // 16) * 16  # each starts on a cache line
        return entry.start

    def allocate(self) -> None:
        self.values = torch.zeros(self.agents, self.size, device=self.device)
        self.array = self.values.numpy() if self.values.is_cpu else np.empty((0, 0), np.float32)

    def draw(self, keys: Sequence[Key]) -> None:
        """Each parameter has its own stream, so that adding a head changes no other layer's start."""
        drawn = [self._start_of(key) for key in keys]
        self.load({name: np.stack([weights[name] for weights in drawn]) for name in self.entries})

    def _start_of(self, key: Key) -> Weights:
        weights = {name: values for draw in self.drawers for name, values in draw(key).items()}
        return weights | {
            name: entry.centre + stream(*key, name).uniform(-entry.bound, entry.bound, entry.shape)
            for name, entry in self.entries.items()
            if name not in weights
        }

    def load(self, arrays: Weights) -> None:
        for name, values in arrays.items():
            self.view(self.values, name).copy_(torch.from_numpy(values))
        self.version += 1

    def export(self, *prefixes: str) -> Weights:
        names = [name for name in self.entries if name.startswith(prefixes or "")]
        return {name: self.view(self.values, name).cpu().numpy().copy() for name in names}

    def copy_from(self, other: Parameters) -> None:
        self.values.copy_(other.values)
        self.version += 1

    def view(self, buffer: torch.Tensor, name: str) -> torch.Tensor:
        return buffer[:, self.entries[name].span].view(len(buffer), *self.entries[name].shape)

    def __getitem__(self, name: str) -> torch.Tensor:
        if name not in self._leaves:
            self._leaves[name] = self.view(self.values, name).detach().requires_grad_()
        return self._leaves[name]

    def holds(self, leaf: torch.Tensor) -> bool:
        """Whether a leaf of autograd's graph stands for some of these parameters."""
        return any(leaf is ours for ours in (self.anchor, *self._leaves.values()))

    def start_learning(self, learning_rate: float | Sequence[float]) -> None:
        """The rate is everyone's, or each agent's own."""
        self.gradients, self.means, self.squares = (torch.zeros_like(self.values) for _ in range(3))
        self.gradient_array = self.gradients.numpy() if self.values.is_cpu else self.array
        self.updates = torch.zeros((), device=self.device)
        self._written_before: list[slice] = []
        self._given_rates = np.full(self.agents, learning_rate, float)
        self.train_only(np.ones(self.agents, bool))

    def train_only(self, is_learning: np.ndarray) -> None:
        """`adam_step` passes over the other agents, whose rate is 0 from now on."""
        self.rates = self._given_rates * is_learning
        kinds = zip(self.rates.tolist(), is_learning.tolist(), strict=True)
        alike = [(rate, learns, len(list(own))) for (rate, learns), own in groupby(kinds)]
        counts = [count for *_, count in alike]
        buffers = [own.split(counts) for own in (self.values, self.gradients, self.means, self.squares)]
        self._by_rate = [(rate, [[own[at]] for own in buffers]) for at, (rate, learns, _) in enumerate(alike) if learns]

    def learning_state(self) -> dict[str, torch.Tensor]:
        return {"values": self.values, "means": self.means, "squares": self.squares, "updates": self.updates}

    def diverged(self) -> np.ndarray:
        return ~(self.values.isfinite() & self.squares.isfinite()).all(dim=1).cpu().numpy()

    def write_gradients(self, span: slice, write: Callable[[np.ndarray], None]) -> None:
        """`write` overwrites `span` of the buffer that it is given. A layer used twice in one loss gets the sum."""
        if span in self._written:
            write(extra := np.zeros_like(self.gradient_array))
            self.gradient_array[:, span] += extra[:, span]
        else:
            write(self.gradient_array)
            self._written.append(span)

    def gather_gradients(self) -> None:
        """After a backward pass, leave all of them in `gradients`."""
        for name, leaf in self._leaves.items():
            if leaf.grad is not None:
                self.view(self.gradients, name).copy_(leaf.grad)
                self._written.append(self.entries[name].span)
                leaf.grad = None
        if self._written != self._written_before:
            for span in self._written_before:
                if span not in self._written:  # a layer that this loss did not use
                    self.gradients[:, span] = 0
        self._written_before, self._written = self._written, []

    def adam_step(self, largest_norm: float | None = None) -> None:
        """An agent's gradient is first scaled down to `largest_norm`, as by `clip_grad_norm_`."""
        self.gather_gradients()
        if largest_norm:
            norms = torch.linalg.vector_norm(self.gradients, dim=1, keepdim=True)
            self.gradients *= (largest_norm / (norms + 1e-6)).clamp_(max=1)
        self.updates += 1
        # The kernel behind torch.optim.Adam(fused=True), whose Python wrapper would cost more than an update.
        for rate, (values, gradients, means, squares) in self._by_rate:
            torch._fused_adam_(
                values, gradients, means, squares, [], [self.updates],
                lr=rate, beta1=_BETA_1, beta2=_BETA_2, weight_decay=0.0, eps=_EPSILON, amsgrad=False, maximize=False,
            )  # fmt: skip
        self.version += 1


@inner
def adam_step_of_one(
    values: np.ndarray,
    gradients: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    rate: float,
    number: int,
    largest_norm: float,
) -> None:
    """`Parameters.adam_step` for use in a kernel: one agent's update of that number, from 1."""
    total = np.float32(0)
    for j in range(len(gradients)):
        total += gradients[j] * gradients[j]
    scale = largest_norm / (np.sqrt(total) + 1e-6)
    scale, step, correction = 1.0 if scale > 1 else scale, rate / (1 - _BETA_1**number), (1 - _BETA_2**number) ** -0.5
    for j in range(0, len(values), LANES):
        gradient = scale * load(gradients, j)
        mean = _BETA_1 * load(means, j) + (1 - _BETA_1) * gradient
        square = _BETA_2 * load(squares, j) + (1 - _BETA_2) * gradient * gradient
        store(means, j, mean)
        store(squares, j, square)
        store(values, j, load(values, j) - step * mean / (sqrt(square) * correction + _EPSILON))
