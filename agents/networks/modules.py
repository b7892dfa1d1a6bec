"""A user's `torch.nn.Module` as a population. Each agent has its own parameters and buffers, through `torch.func`."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch

from repscope.agents.networks.parameters import Key, Parameters, Weights
from repscope.errors import InputError
from repscope.plugins import users_fault
from repscope.seeding import stream

Tensors = dict[str, torch.Tensor]
_TRIED_ROWS = 3

# For an operation that it cannot batch, such as GRUCell's, PyTorch loops over the agents and asks for a bug report.
warnings.filterwarnings("ignore", "There is a performance drop because we have not yet implemented the batching rule")


class UserModule:
    """`make(*arguments)` gives the module, which maps tensors (rows, *shape), one for each of `shapes`, to its output.

    Its parameters are stored under `stored_as`, and its layers recorded under `role`.
    """

    def __init__(
        self,
        parameters: Parameters,
        stored_as: str,
        role: str,
        make: Callable[..., Any],
        arguments: tuple[Any, ...],
        shapes: tuple[tuple[int, ...], ...],
    ) -> None:
        self.parameters, self.stored_as, self.role = parameters, stored_as, role
        self.make, self.name = partial(make, *arguments), getattr(make, "reference", role)
        self.module = self._made(0)
        self.width = self._check(shapes)
        self.tensors = _tensors_of(self.module.to(parameters.device))
        for name, tensor in self.tensors.items():
            parameters.add(f"{stored_as}.{name}", tuple(tensor.shape), 0.0)
        parameters.drawers.append(self._draw)

    def _made(self, seed: int) -> torch.nn.Module:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            module = self.make()
        if not isinstance(module, torch.nn.Module):
            raise InputError(f"{self.name} returned {type(module).__name__}. It must return a torch.nn.Module.")
        return module.float().train()

    def _draw(self, key: Key) -> Weights:
        tensors = _tensors_of(self._made(int(stream(*key, self.stored_as).integers(2**63))))
        return {f"{self.stored_as}.{name}": np.asarray(tensor.detach().float()) for name, tensor in tensors.items()}

    @torch.no_grad()
    def _check(self, shapes: tuple[tuple[int, ...], ...]) -> int:
        """Returns the output's width."""
        inputs = [torch.randn(_TRIED_ROWS, *shape, generator=torch.Generator().manual_seed(0)) for shape in shapes]
        if any(isinstance(layer, torch.nn.modules.batchnorm._BatchNorm) for layer in self.module.modules()):
            raise InputError(f"{self.name} has BatchNorm, but an agent acts on one row at a time. Use LayerNorm.")
        with users_fault(self.name), torch.random.fork_rng(devices=[]):
            out, again = (self._made(0)(*inputs) for _ in range(2))
            first_alone = self._made(0)(*(x[:1] for x in inputs))
        if not isinstance(out, torch.Tensor) or out.shape[:1] != (_TRIED_ROWS,):
            found = f"the shape {tuple(out.shape)}" if isinstance(out, torch.Tensor) else f"a {type(out).__name__}"
            raise InputError(f"{self.name} gave {found} for {_TRIED_ROWS} rows. It must give one tensor, rows first.")
        if not torch.allclose(out, again, equal_nan=True):
            raise InputError(
                f"{self.name} gives another output each time, so its runs cannot be repeated. Draw its weights with "
                "PyTorch, and leave out Dropout and other noise."
            )
        if not torch.allclose(out[:1], first_alone, rtol=1e-3, atol=1e-4, equal_nan=True):
            raise InputError(f"{self.name} lets one row depend on others. Rows are unrelated observations.")
        return out[0].numel()

    def __call__(self, *inputs: torch.Tensor, recorded: Tensors | None = None) -> torch.Tensor:
        """Tensors are (agents, rows, ...). `recorded` receives each layer that gave a tensor with those rows."""
        state = {}
        for name, like in self.tensors.items():
            values = self.parameters[f"{self.stored_as}.{name}"]
            state[name] = values if like.requires_grad else values.detach().to(like.dtype)
        with users_fault(self.name):
            out, layers = torch.func.vmap(partial(self._one_agent, recorded is not None))(state, *inputs)
        if recorded is not None:
            recorded |= {f"{self.role}.{name}": _as_rows(values) for name, values in layers.items()}
        return _as_rows(out)

    def _one_agent(self, records: bool, state: Tensors, *inputs: torch.Tensor) -> tuple[torch.Tensor, Tensors]:
        layers: Tensors = {}

        def keep(name: str, layer: torch.nn.Module, arguments: Any, output: Any) -> None:
            if isinstance(output, torch.Tensor) and output.shape[:1] == inputs[0].shape[:1]:
                layers[name] = output.clone()  # the next layer may change it in place

        with ExitStack() as hooks:
            for name, layer in self.module.named_modules() if records else ():
                if name:
                    hooks.enter_context(layer.register_forward_hook(partial(keep, name)))
            return torch.func.functional_call(self.module, state, inputs), layers


def _tensors_of(module: torch.nn.Module) -> Tensors:
    return dict(module.named_parameters()) | dict(module.named_buffers())


def _as_rows(x: torch.Tensor) -> torch.Tensor:
    return x.reshape(*x.shape[:2], -1).float()
