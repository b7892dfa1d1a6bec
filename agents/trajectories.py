"""Record episodes of a population on any Gymnasium environment."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import torch

from repscope.agents.task_values import choice_made, outcome_values, plain_values
from repscope.envs.actions import Actions
from repscope.envs.external import Environments
from repscope.envs.history import History
from repscope.envs.source import Source
from repscope.seeding import stream


class Decision(NamedTuple):
    """Each array has a row per agent."""

    actions: np.ndarray
    values: np.ndarray
    layers: dict[str, np.ndarray]
    logits: np.ndarray | None = None  # of a network's Discrete actions, were it to sample them


Policy = Callable[[np.ndarray, np.ndarray], Decision]  # from observations, and which of them start an episode
LABELS = ("condition", "stratum", "target")


def random_policy(actions: Actions, generator: np.random.Generator) -> Policy:
    """Of one agent."""
    return lambda *_: Decision(actions.random(generator, 1), np.zeros((1, 1)), {})


def chosen_actions(logits: np.ndarray, generators: Sequence[np.random.Generator]) -> np.ndarray:
    """Drawn from the softmax by adding Gumbel noise, with a generator for each agent. Without any, the likeliest."""
    if generators:
        logits = logits + np.array([generator.gumbel(size=logits.shape[1]) for generator in generators])
    return logits.argmax(axis=1)


def first_rows(layers: dict[str, torch.Tensor]) -> dict[str, np.ndarray]:
    """Of each agent, copied."""
    return {name: units[:, 0].numpy().copy() for name, units in layers.items()}


@torch.no_grad()
def record_episodes(
    source: Source,
    policy: Policy,
    agents: int,
    layers: Sequence[str],
    episodes: int,
    most_steps: int,
    seed: int,
    histories: Sequence[History] = (),
    with_infos: bool = False,
    with_task_values: bool = False,
) -> dict[str, np.ndarray]:
    """Columns with a row per agent and step. Every agent's episodes have the same seeds.

    With `histories`, each agent's task goes on from where its own history left it.
    A label in the `info` that comes with an observation describes the step that acts on that observation. So does a
    `time`, which has a column only if some step has one. `with_infos` adds a column of each whole `info`.
    `with_task_values` adds the plain values of that info as `info`, and those that the step returned as `outcome`.
    """
    environments = Environments(source, [stream(seed, "recording") for _ in range(agents)])
    environments.replay(histories)
    environments.restart(range(agents))
    episode, starting = np.zeros(agents, np.int64), np.ones(agents, bool)
    steps: list[dict[str, Any]] = []
    while (running := episode < episodes).any() and len(steps) < most_steps:
        row: dict[str, Any] = {"agent": np.arange(agents), "episode": episode.copy()}
        row |= {name: np.array([_text(info.get(name)) for info in environments.infos], object) for name in LABELS}
        row["time"] = np.array([_number(info.get("time")) for info in environments.infos])
        if with_infos:
            row["info"] = np.array(deepcopy(environments.infos), object)
        row["action"], row["values"], activity, _ = policy(environments.observations, starting)
        if with_task_values:
            row["info"] = np.array([plain_values(info) for info in environments.infos], object)
            choices = [
                choice_made(*pair, source.action_space) for pair in zip(environments.infos, row["action"], strict=True)
            ]
        _, row["reward"], row["terminal"], starting = environments.step(row["action"])
        if with_task_values:
            row["outcome"] = np.array(list(map(outcome_values, environments.step_infos, choices, strict=True)), object)
        row |= {"ended": starting} | {name: activity[name] for name in layers}
        steps.append({name: values[running] for name, values in row.items()})
        episode += starting
        environments.retired = (episode >= episodes).tolist()
    columns = {name: np.concatenate([step[name] for step in steps]) for name in steps[0]}
    if np.isnan(columns["time"]).all():
        del columns["time"]
    if not columns["values"].size:  # the agents have no critic
        del columns["values"]
    order = np.argsort(columns["agent"], kind="stable")
    return {name: values[order] for name, values in columns.items()}


def _text(label: Any) -> str | None:
    return None if label is None else str(label)


def _number(time: Any) -> float:
    """By way of text, so that a float32 keeps its short digits."""
    return float(str(time + 0)) if isinstance(time, Real) else np.nan
