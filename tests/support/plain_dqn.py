"""The thesis' networks and losses for one seed, from torch.nn's layers: the tests' oracle and the benchmark's peer."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

CORNERS = [(0, 0), (0, 14), (14, 0), (14, 14)]


def mlp(*widths):
    return nn.Sequential(*[part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU())][:-1])


class ChannelsLast(nn.Module):
    def forward(self, x):
        return x.permute(0, 2, 3, 1)


class ChannelsFirst(nn.Module):
    def forward(self, x):
        return x.permute(0, 3, 1, 2)


class FuzzyTiling(nn.Module):
    def forward(self, x):
        starts = torch.arange(20) * 0.2 - 2
        distances = (starts - x[..., None]).clamp(min=0) + (x[..., None] - starts - 0.2).clamp(min=0)
        return ((1 - distances) * (distances <= 0.2)).flatten(1)


# The follow-up's trunks: the last dense layer's width, what follows it, and the number of features.
ENDINGS = {None: (32, None, 32), "relu": (32, nn.ReLU, 32), "wide": (640, nn.ReLU, 640)}
ENDINGS["fta"] = 32, FuzzyTiling, 640


def trunk(world, ending=None):
    first, second, flat = (
        ((3, 16, 4, 2, 2), (16, 8, 4, 2, 2), 200) if world == "maze" else ((3, 32, 4, 1, 1), (32, 16, 4, 2, 2), 1024)
    )
    convolutions = nn.Conv2d(*first), nn.ReLU(), nn.Conv2d(*second), nn.ReLU()
    width, last, _ = ENDINGS[ending]
    dense = [nn.Linear(flat, width), last()] if last else [nn.Linear(flat, width)]
    return nn.Sequential(ChannelsFirst(), *convolutions, ChannelsLast(), nn.Flatten(), *dense)


def decoder(world):
    if world == "maze":
        side, first, second = 5, nn.ConvTranspose2d(8, 16, 4, 2, 2), nn.ConvTranspose2d(16, 3, 4, 2, 2, 1)
    else:
        side, first, second = 8, nn.ConvTranspose2d(16, 32, 4, 2, 2), nn.ConvTranspose2d(32, 3, 4, 1, 1)
    dense = nn.Linear(32, side * side * first.in_channels), nn.ReLU(), nn.Unflatten(1, (side, side, -1))
    return nn.Sequential(*dense, ChannelsFirst(), first, nn.ReLU(), second, ChannelsLast())


def shows(images, colour):
    return (images == torch.tensor(colour)).all(dim=-1)


def agent_cell(images):
    return images[..., 2].sub(images[..., 0]).flatten(1).argmax(dim=1)  # the one blue pixel


class PlainNetwork(nn.Module):
    def __init__(self, world, variant, ending=None):
        super().__init__()
        hidden, width = (64, 64) if world == "maze" else (128, 128), ENDINGS[ending][2]
        self.variant, self.trunk, self.value = (
            variant,
            trunk("eater" if ending else world, ending),
            mlp(width, *hidden, 4),
        )
        goals = {"single-goal": [(7, 7)], "all-goals": [(7, 7), *CORNERS], "pick-red": [None]}
        self.goals = goals.get(variant.removesuffix("-short"), [])
        outputs = {"expert-xy": 2, "expert-xy-colour": 6, "expert-xy-count": 4}
        outputs |= {"next-agent-state": 128, "next-agent-state-printed": 128}
        self.heads = nn.ModuleList(mlp(width, *hidden, 4) for _ in self.goals)
        if variant in outputs:
            self.heads.append(mlp(32, *hidden, outputs[variant]))
        elif variant == "successor-features":
            self.heads.extend([mlp(32, 512, 512, 512, 128), mlp(32, 1)])
        elif variant == "input-decoder":
            self.heads.append(decoder(world))

    def loss(self, target, images, actions, rewards, next_images, continues):
        features, rows, variant = self.trunk(images), torch.arange(len(actions)), self.variant
        with torch.no_grad():
            later = target.trunk(next_images)
            later_values = target.value(later)

        def td(values, later_values, rewards, continues, discount=0.99):
            return functional.mse_loss(values[rows, actions], rewards + discount * continues * later_values.amax(dim=1))

        loss = td(self.value(features), later_values, rewards, continues)
        for index, goal in enumerate(self.goals):
            if goal:
                reached = shows(next_images[:, goal[0], goal[1]], (-1.0, -1.0, 1.0)).float()
            outcome = (reached, 1 - reached) if goal else (-rewards - 0.002, continues)
            discount = 0.9 if variant.endswith("short") else 0.99
            loss += td(self.heads[index](features), target.heads[index](later), *outcome, discount)
        if variant == "input-decoder":
            loss += functional.mse_loss(self.heads[0](features), images)
        elif variant.startswith("next-agent-state"):
            change = self.trunk(next_images) - features
            predicted = self.heads[0](features).view(-1, 4, 32)[rows, actions]
            if variant.endswith("printed"):
                return loss + ((predicted - change).square().sum(dim=1) + (1 - change).clamp(min=0).mean(dim=1)).mean()
            loss += functional.mse_loss(predicted, change)
            loss += (1 - (predicted - change[rows - 1]).square().sum(dim=1)).clamp(min=0).mean()
        elif variant == "successor-features":
            aim = 0.01 * later + 0.99 * target.heads[0](later).view(-1, 4, 32)[rows, later_values.argmax(dim=1)]
            loss += functional.mse_loss(self.heads[0](features).view(-1, 4, 32)[rows, actions], aim)
            loss += functional.mse_loss(self.heads[1](features)[:, 0], rewards)
        elif variant.startswith("expert"):
            predicted, cell = self.heads[0](features), agent_cell(images)
            loss += functional.mse_loss(predicted[:, :2], torch.stack([cell // 15, cell % 15], dim=1) / 7 - 1)
            colours = (-1.0, 1.0, -1.0), (1.0, -1.0, -1.0), (-1.0, -1.0, 1.0)  # green, red and blue
            if variant.endswith("colour"):
                shown = sum((index + 1) * shows(images[:, 2, 7], colour) for index, colour in enumerate(colours))
                loss += functional.cross_entropy(predicted[:, 2:], shown)
            elif variant.endswith("count"):
                counts = torch.stack([shows(images, colour).sum(dim=(1, 2)) for colour in colours[:2]], dim=1)
                loss += functional.mse_loss(predicted[:, 2:], counts.float())
        return loss
