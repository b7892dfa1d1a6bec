"""What a network is made of, whichever learner trains it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from repscope.agents.networks.windows import Window, image_shapes
from repscope.errors import InputError

GATES = {"gru": 3, "lstm": 4, "rnn": 1, "leaky-rnn": 1}  # of each core with a memory
DRIVE = "drive"  # the input's share of such a core's sums, which is no layer to record


class Layer(NamedTuple):
    name: str  # as it is recorded
    width: int
    activation: str | None = None
    normed: bool = False


@dataclass(frozen=True)
class Architecture:
    """Convolutions and `hidden` dense layers, or a user's `module`; then a core of `features` units; then heads.

    The core is one of `GATES`, a dense layer ("feed-forward", or "linear" without its activation), "none", or a
    function that makes a user's module.
    """

    convolutions: tuple[Window, ...] = ()
    hidden: tuple[int, ...] = ()
    features: int = 32
    head: tuple[int, ...] = (64, 64)
    core: str | Callable = "linear"
    activation: str = "relu"
    layer_norm: bool = False
    leak: float = 1.0  # a leaky core's step, over its time constant
    noise: float = 0.0
    module: Callable | None = None

    @property
    def has_memory(self) -> bool:
        return callable(self.core) or self.core in GATES

    def image_shapes(self, observation: tuple[int, ...]) -> list[tuple[int, ...]]:
        return image_shapes(observation, self.convolutions)

    def dense_layers(self) -> list[Layer]:
        """Up to a core's memory. Fuzzy tiling takes the place of the last activation, and ReLU stays at the others."""
        usual = "relu" if self.activation == "fta" else self.activation
        layers = [Layer(f"encoder{at}", width, usual, self.layer_norm) for at, width in enumerate(self.hidden)]
        if self.core == "feed-forward":
            layers.append(Layer("core", self.features, usual, self.layer_norm))
        if self.activation == "fta":
            if not layers:
                raise InputError("agent.activation is fta, but there is no dense layer to tile. Set agent.encoder.")
            layers[-1] = layers[-1]._replace(activation="fta")
        if self.core == "linear":
            layers.append(Layer("core", self.features, None, self.layer_norm))
        elif self.core in GATES:
            layers.append(Layer(DRIVE, GATES[self.core] * self.features))
        return layers


MAZE = Architecture((Window(16, 4, 2, 2), Window(8, 4, 2, 2)), head=(64, 64))
EATER = Architecture((Window(32, 4, 1, 1), Window(16, 4, 2, 2)), head=(128, 128))
