"""Each agent's copies of a task, stepped through the task's own Gymnasium vector environment."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from zlib import crc32

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from repscope.envs import history
from repscope.envs.external import Outcome, not_repeated
from repscope.envs.history import History
from repscope.envs.probe import not_finite
from repscope.envs.source import Source
from repscope.seeding import generator_states, restore_generators


class VectorEnvironments:
    """As `Environments`, with `copies` rows for each generator.

    A vector environment has one random stream. So every agent has its own, and no agent's episodes depend on another's.
    Most spend a step on starting an episode, which `idle` marks: its action and its reward mean nothing.
    """

    def __init__(self, source: Source, generators: Sequence[np.random.Generator], copies: int) -> None:
        self.source, self.generators, self.copies, self.watch = source, generators, copies, source.new_watch()
        with self.watch:
            self.envs = [source.make_vector(copies) for _ in generators]
        self._idles = self.envs[0].metadata["autoreset_mode"] == AutoresetMode.NEXT_STEP
        rows = len(generators) * copies
        self._spans = [slice(first, first + copies) for first in range(0, rows, copies)]
        self.observations = np.zeros((rows, *source.shape), source.encoding.dtype)
        self.idle, self._will_idle, self._ages = np.zeros(rows, bool), np.zeros(rows, bool), np.zeros(rows, np.int64)
        self.histories = [History.empty(source.action_space) for _ in generators]

    def restart(self, rows: Iterable[int]) -> None:
        """All the copies of each agent that has one of these rows."""
        for agent in sorted({row // self.copies for row in rows}):
            self._reset(agent, int(self.generators[agent].integers(2**31)))

    def _reset(self, agent: int, seed: int) -> None:
        span, past = self._spans[agent], self.histories[agent]
        past.seeds.append(seed)
        past.starts.append(len(past.actions))
        with self.watch:
            self._write(self.envs[agent].reset(seed=seed)[0], self.observations[span])
        self._will_idle[span], self._ages[span] = False, 0
        self.source.encoding.feed_back_nothing(self.observations[span])

    def _write(self, batch: Any, rows: np.ndarray) -> None:
        encoding = self.source.encoding
        if encoding.is_plain:
            rows[:, : encoding.observed] = np.reshape(batch, (self.copies, -1))
        else:
            for observation, row in zip(
                gym.vector.utils.iterate(self.envs[0].observation_space, batch), rows, strict=True
            ):
                encoding.write(observation, row)

    def step(self, actions: np.ndarray) -> Outcome:
        outcome = self._step(actions)
        # One copy cannot be reset alone. Only a task without a time limit of its own comes to this.
        if (too_old := np.flatnonzero(self._ages >= self.source.time_limit)).size:
            outcome.ended.reshape(-1, self.copies)[too_old // self.copies] = True
            self.restart(too_old.tolist())
        return outcome

    def _step(self, actions: np.ndarray) -> Outcome:
        space, encoding, now = self.source.action_space, self.source.encoding, self.observations
        rewards, (terminal, truncated) = np.zeros(len(now), np.float32), np.zeros((2, len(now)), bool)
        stored = actions.astype(self.histories[0].actions.typecode)
        given = actions.astype(space.space.dtype).reshape(-1, *space.space.shape)
        given = given if space.are_continuous else given + space.first
        finals: dict[Any, Any] = {}
        with self.watch, np.errstate(over="ignore"):
            for env, span, past in zip(self.envs, self._spans, self.histories, strict=True):
                self.watch.calls += 1
                batch, rewards[span], terminal[span], truncated[span], infos = env.step(given[span])
                self._write(batch, now[span])
                past.actions.frombytes(stored[span].tobytes())
                past.checksum = crc32(now[span], crc32(rewards[span], past.checksum))
                if "final_obs" in infos:
                    finals |= {span.start + at: infos["final_obs"][at] for at in np.flatnonzero(infos["_final_obs"])}
        encoding.feed_back(now, space, actions, rewards)
        self.idle, ended, reached = self._will_idle, terminal | truncated, now.copy()
        for row, observation in finals.items():
            encoding.write(observation, reached[row])
        for name, numbers in (("reward", rewards), ("observation", reached), ("observation", now)):
            if not np.isfinite(numbers).all():
                raise not_finite(self.source.name, name, "a step of its vector environment")
        is_new = self.idle if self._idles else ended
        self._will_idle, self._ages = ended & self._idles, np.where(is_new | ended, 0, self._ages + 1)
        if encoding.fed_back:
            now[is_new, -encoding.fed_back :] = 0
        return Outcome(reached, rewards * ~self.idle, terminal | self.idle, ended | self.idle)

    def kept_histories(self) -> list[History]:
        """Recording plays a single copy, which starts new."""
        return [History.empty(self.source.action_space) for _ in self.observations]

    def checkpoint(self) -> dict[str, np.ndarray]:
        arrays = {f"history.{name}": values for name, values in history.to_arrays(self.histories).items()}
        return arrays | {"resets": generator_states(self.generators)}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        restore_generators(self.generators, arrays["resets"])
        stored = history.from_arrays({name.removeprefix("history."): values for name, values in arrays.items()})
        for agent, past in enumerate(stored):
            # An agent is replayed in a population of its own, as the agents' resets need not coincide.
            alone = VectorEnvironments(self.source, self.generators[:1], self.copies)
            for seed, actions in past.episodes():
                alone._reset(0, seed)
                for step in np.reshape(actions, (-1, self.copies, *self.source.action_space.shape)):
                    alone._step(step)
            if alone.histories[0].checksum != past.checksum:
                raise not_repeated(f"The vector environment of {self.source.name}", past)
            span = self._spans[agent]
            self.envs[agent].close()
            self.envs[agent], self.histories[agent] = alone.envs[0], alone.histories[0]
            self.observations[span], self._will_idle[span] = alone.observations, alone._will_idle
            self._ages[span] = alone._ages
