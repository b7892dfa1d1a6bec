"""An actor's network from torch.nn's layers, for one agent, to hold the product to."""

import torch
from torch import nn


def tiles(x):
    columns = []
    for tile in range(20):
        start = -2 + 0.2 * tile
        distance = torch.maximum(start - x, x - start - 0.2).clamp(min=0)
        columns.append((1 - distance) * (distance <= 0.2))
    return torch.stack(columns, dim=-1).flatten(-2)


class PlainActor(nn.Module):
    """`twins` pairs each of the product's names with a parameter here, which `as_stored` reshapes."""

    def __init__(self, blueprint, weights):
        super().__init__()
        self.design, self.twins, self.weights = blueprint.architecture, {}, weights
        design, layers = self.design, nn.ModuleList()
        self.convolutions = nn.ModuleList()
        for at, (channels, kernel, stride, padding) in enumerate(design.convolutions):
            layer = nn.Conv2d(len(weights[f"conv{at}.weight"]) // kernel**2, channels, kernel, stride, padding)
            self.convolutions.append(self.tied(f"conv{at}", layer))
        names = [f"encoder{at}" for at in range(len(design.hidden))] + ["drive"] * (design.core == "feed-forward")
        self.activations = [{"tanh": torch.tanh}.get(design.activation, torch.relu)] * len(names)
        self.activations[-1:] = [tiles] if design.activation == "fta" else self.activations[-1:]
        for name in names:
            layers.append(nn.Sequential(self.linear(name)))
            if design.layer_norm:
                layers[-1].append(norm := nn.LayerNorm(layers[-1][0].out_features))
                self.tie(f"{name}.gain", norm.weight)
                self.tie(f"{name}.shift", norm.bias)
        self.layers, self.heads = layers, self.linear("heads")
        if design.has_memory:
            kind = {"gru": nn.GRUCell, "lstm": nn.LSTMCell}.get(design.core, nn.RNNCell)
            options = {"nonlinearity": design.activation} if design.core == "leaky-rnn" else {}
            self.cell = kind(len(weights["drive.weight"]), design.features, **options)
            for name, side in (("drive", "ih"), ("recurrent", "hh")):
                for part in ("weight", "bias"):
                    self.tie(f"{name}.{part}", getattr(self.cell, f"{part}_{side}"))
        if blueprint.continuous:
            self.log_spread = nn.Parameter(torch.zeros(blueprint.actions))
            self.tie("heads.log_spread", self.log_spread)

    def linear(self, name):
        return self.tied(name, nn.Linear(*self.weights[f"{name}.weight"].shape))

    def tied(self, name, layer):
        self.tie(f"{name}.weight", layer.weight)
        self.tie(f"{name}.bias", layer.bias)
        return layer

    def tie(self, name, parameter):
        parameter.data = torch.tensor(self.weights[name].T.copy()).reshape(parameter.shape)
        self.twins[name] = parameter

    def as_stored(self, name, tensor):
        return tensor.detach().reshape(self.weights[name].shape[::-1]).T

    def forward(self, x, state=None):
        """One step of some rows. Returns the outputs, the core's units and its state."""
        for convolution in self.convolutions:
            x = convolution(x.permute(0, 3, 1, 2)).relu().permute(0, 2, 3, 1)
        x = x.flatten(1)
        for layer, activation in zip(self.layers, self.activations, strict=True):
            x = activation(layer(x))
        if self.design.core == "leaky-rnn":
            x = state = (1 - self.design.leak) * (0 if state is None else state) + self.design.leak * self.cell(
                x, state
            )
        elif self.design.has_memory:
            state = self.cell(x, state)
            x = state[0] if self.design.core == "lstm" else state
        return self.heads(x), x, state
