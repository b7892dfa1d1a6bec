"""An animal's trials as the task shows them, and an agent's response to them.

Every action is imposed, so all agents see the same, and the task is played only once.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any

import numpy as np
import torch
from scipy.special import logsumexp

from repscope.agents.task_values import Values, offered_choices, plain_values
from repscope.agents.trajectories import Policy
from repscope.envs.external import Environments
from repscope.envs.source import Source
from repscope.errors import InputError, listed
from repscope.seeding import stream

_TRIES, _TRIALS_PER_TRY = 40, 5


@dataclass(frozen=True)
class Script:
    """The steps of all the trials."""

    observations: np.ndarray
    rewards: np.ndarray
    rows: np.ndarray  # each step's trial, as a row of the table
    times: np.ndarray  # NaN where the task gave none
    starts: np.ndarray  # the first step of each episode
    choice_steps: np.ndarray  # this and the rest have an entry per trial, in the order in which they were played
    choice_actions: np.ndarray
    offered: np.ndarray  # (trials, actions)
    infos: list[Values]  # what the task said up to the choice

    def looks_like(self, other: Script) -> bool:
        names = ("observations", "rewards", "choice_actions")
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in names)


@dataclass(frozen=True)
class Imposition:
    """The animal's trials for one task. With `by_session`, an episode is many trials, and each option a list."""

    source: Source
    options: Mapping[str, Sequence[Any]]  # each with an entry per row
    choices: Sequence[str]
    wait: int  # as the task counts its actions
    by_session: bool
    spelling: Callable[[str], str]  # under which the table's names of choices equal the task's

    def play(self, episodes: Sequence[Sequence[int]], seed: int) -> Script:
        """Each episode is a list of rows."""
        space, environments = self.source.action_space, Environments(self.source, [stream(seed, "replay")])
        rows: list[int] = []
        observations, rewards, times, starts = [], [], [], []
        choice_steps, choice_actions, offered, infos = [], [], [], []
        for episode in episodes:
            given = {name: [cells[row] for row in episode] for name, cells in self.options.items()}
            environments.restart([0], given if self.by_session else {name: cells[0] for name, cells in given.items()})
            starts.append(len(rows))
            ended = False
            for row in episode:
                if ended:
                    raise InputError(
                        f"{self.source.name} ended its episode before the session's end, at row {row + 1} of "
                        "reference.trials. Play as many trials as the options have entries, within env.time_limit."
                    )
                has_chosen = is_over = False
                said: Values = {}
                while not is_over:
                    info, action = environments.infos[0], self.wait - space.first
                    values = plain_values(info)
                    said = said | values
                    if choices := offered_choices(info, space):
                        action = self._action(choices, row)
                        if not has_chosen:
                            has_chosen = True
                            choice_steps.append(len(rows))
                            choice_actions.append(action)
                            offered.append([each in choices.values() for each in range(space.count)])
                            infos.append(said)
                    observations.append(environments.observations[0].copy())
                    rows.append(row)
                    times.append(values.get("time"))
                    outcome = environments.step(np.array([action]), restarts=False)
                    rewards.append(outcome.rewards[0])
                    ended = bool(outcome.ended[0])
                    is_over = ended or (self.by_session and bool(environments.step_infos[0].get("new_trial")))
                if not has_chosen:
                    raise InputError(
                        f"{self.source.name} offered no choice in row {row + 1} of reference.trials. With the "
                        'observation to choose on, give info["choices"] = {NAME: ACTION, ...}, and set reference.wait '
                        f"to the action that gets there. It is {self.wait}."
                    )
        clock = np.array([time if isinstance(time, float) else np.nan for time in times])
        of_trials = np.array(choice_steps), np.array(choice_actions), np.array(offered), infos
        return Script(np.array(observations), np.array(rewards), np.array(rows), clock, np.array(starts), *of_trials)

    def _action(self, choices: dict[str, int], row: int) -> int:
        if not all(0 <= action < self.source.actions for action in choices.values()):
            raise InputError(
                f'{self.source.name}: info["choices"] has an action outside {self.source.action_space.space}. Mend it.'
            )
        for name, action in choices.items():
            if self.spelling(name) == self.choices[row]:
                return action
        raise InputError(
            f"Row {row + 1} of reference.trials has the choice {self.choices[row]}, but {self.source.name} offers "
            f"{listed(choices)}. Use the same names, and set the trial from the options of reset."
        )

    def check_options_are_followed(self) -> None:
        """Another value in each column alone, under the same seed, must change what an agent sees or earns."""
        for name, cells in self.options.items():
            if len(values := list(dict.fromkeys(cells))) < 2:
                raise InputError(f"reference.replay has {name}, which is the same in every trial. Use env.options.")
            if not any(self._changes_the_task(name, values, attempt) for attempt in range(_TRIES)):
                raise InputError(
                    f"{self.source.name} ignores options[{name!r}] in reset: other values gave the same observations "
                    "and rewards. Set the trial from it, or take it out of reference.replay."
                )

    def _changes_the_task(self, name: str, values: list[Any], attempt: int) -> bool:
        generator = stream("options", name, attempt)
        rows = generator.integers(len(self.choices), size=_TRIALS_PER_TRY if self.by_session else 1).tolist()
        cells = list(self.options[name])
        for row in rows:
            others = [value for value in values if value != self.options[name][row]]
            cells[row] = others[generator.integers(len(others))]
        script = self.play([rows], attempt)
        try:
            return not script.looks_like(replace(self, options={**self.options, name: cells}).play([rows], attempt))
        except InputError:  # it rejects a combination that the animal never met, so it does read the option
            return True


@torch.no_grad()
def respond(script: Script, policy: Policy, copies: int, layers: Sequence[str]) -> dict[str, np.ndarray]:
    """One agent on the steps that offer a choice or have a time. `policy` holds `copies` of it, for as many episodes.

    `log_likelihood` is that of the imposed choice among those offered, and NaN on the other steps.
    """
    is_kept = ~np.isnan(script.times)
    is_kept[script.choice_steps] = True
    place, ends = np.cumsum(is_kept) - 1, np.append(script.starts[1:], len(script.rows))
    kept: dict[str, np.ndarray] = {}
    for batch in batched(range(len(ends)), copies, strict=False):
        episodes = np.resize(batch, copies)
        starts, lengths = script.starts[episodes], (ends - script.starts)[episodes]
        for step in range(lengths.max()):
            at = starts + np.minimum(step, lengths - 1)
            decision = policy(script.observations[at], np.full(copies, step == 0))
            assert decision.logits is not None
            is_wanted = (step < lengths) & is_kept[at] & (np.arange(copies) < len(batch))
            found = {"logits": decision.logits, "values": decision.values}
            for name, values in (found | {layer: decision.layers[layer] for layer in layers}).items():
                if name not in kept:
                    kept[name] = np.zeros((is_kept.sum(), values.shape[1]), np.float32)
                kept[name][place[at[is_wanted]]] = values[is_wanted]

    chosen, trials = place[script.choice_steps], np.arange(len(script.choice_steps))
    logits, values = kept.pop("logits")[chosen].astype(float), kept.pop("values")[chosen]
    likelihood, value = np.full((2, is_kept.sum()), np.nan)
    total = logsumexp(np.where(script.offered, logits, -np.inf), axis=1)
    likelihood[chosen] = logits[trials, script.choice_actions] - total
    if values.shape[1]:
        value[chosen] = values[trials, script.choice_actions if values.shape[1] > 1 else 0]
    columns = {"row": script.rows[is_kept], "time": script.times[is_kept], "log_likelihood": likelihood, "value": value}
    return columns | kept
