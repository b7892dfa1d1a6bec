"""A population's copies of a Gymnasium environment, stepped together."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from itertools import batched, starmap
from struct import Struct
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from repscope.envs import history
from repscope.envs.fingerprints import fingerprint
from repscope.envs.history import History
from repscope.envs.probe import not_finite, place_of
from repscope.envs.source import Source
from repscope.errors import InputError
from repscope.seeding import generator_states, restore_generators

_LARGEST_REWARD = float(np.finfo(np.float32).max)
_LAST_EPISODES = 3
_reward_bytes = Struct("<f").pack


class Outcome(NamedTuple):
    """Of one step of every environment."""

    reached: np.ndarray  # the observations that the actions led to, before any restart
    rewards: np.ndarray
    terminal: np.ndarray
    ended: np.ndarray


def not_repeated(task: str, past: History) -> InputError:
    return InputError(
        f"{task} did not repeat itself: the {len(past.actions):,} stored steps of an agent, with their seeds, gave "
        "other observations or rewards. Draw all randomness from self.np_random, keep no state in a class or a "
        "module, and train again in a new --out."
    )


class Environments:
    """One per generator, which seeds its episodes. Begin with `restart` or `restore`.

    A task may keep state across episodes, so each one's history stands for its state.
    """

    def __init__(self, source: Source, generators: Sequence[np.random.Generator]) -> None:
        self.source, self.generators, self.watch, count = source, generators, source.new_watch(), len(generators)
        self.envs = [self._make() for _ in generators]
        self.observations = np.zeros((count, *source.shape), source.encoding.dtype)
        self._rows = list(self.observations)
        self.infos: list[dict[str, Any]] = [{}] * count  # what each environment said of its current observation
        self.step_infos = self.infos  # and of its last step, though it may have been reset since
        self.histories = [History.empty(source.action_space) for _ in generators]
        self.retired = [False] * count  # these stay as they are, and give no reward
        self.idle = np.zeros(count, bool)  # as only a vector environment ever is
        self._numbers_per_step = source.actions if source.action_space.are_continuous else 1

    def _make(self) -> Any:
        with self.watch:
            return self.source.make()

    def restart(self, indices: Iterable[int], options: dict[str, Any] | None = None) -> None:
        with self.watch:
            for index in indices:
                self.restart_one(index, options)
                self.check_finite(index)

    def restart_one(self, index: int, options: dict[str, Any] | None = None) -> None:
        """As for `step_one`, the caller holds the watch and checks the observation."""
        if not self.retired[index]:
            self._reset(index, int(self.generators[index].integers(2**31)), options)

    def check_finite(self, index: int) -> None:
        if not np.isfinite(self._rows[index]).all():
            raise self._not_finite("observation", index)

    def _reset(self, index: int, seed: int, options: dict[str, Any] | None = None) -> None:
        if not self.source.keeps_state:
            self.histories[index] = History.empty(self.source.action_space, self.histories[index].begun)
        past = self.histories[index]
        past.seeds.append(seed)
        past.starts.append(len(past.actions))
        self.watch.calls += 1
        reset = self.envs[index].reset
        observation, self.infos[index] = reset(seed=seed) if options is None else reset(seed=seed, options=options)
        self.source.encoding.write(observation, self._rows[index])
        self.source.encoding.feed_back_nothing(self._rows[index])

    def step_one(self, index: int, action: Any) -> tuple[float, bool, bool]:
        """The reward, whether the state is terminal, and whether the episode has ended."""
        if self.retired[index]:
            return 0.0, False, False
        source, past, row = self.source, self.histories[index], self._rows[index]
        space, encoding = source.action_space, source.encoding
        if space.are_continuous:
            past.actions.extend(action)
        else:
            past.actions.append(action)
        self.watch.calls += 1
        observation, reward, terminal, truncated, self.infos[index] = self.envs[index].step(space.for_step(action))
        if not abs(reward := float(reward)) <= _LARGEST_REWARD:
            raise self._not_finite("reward", index)
        past.checksum = crc32(_reward_bytes(reward), crc32(row, past.checksum))
        encoding.write(observation, row)
        if encoding.fed_back:
            encoding.feed_back(row, space, action, reward)
        is_over = len(past.actions) - past.starts[-1] >= source.time_limit * self._numbers_per_step
        return reward, terminal, terminal or truncated or is_over

    def step(self, actions: np.ndarray, restarts: bool = True) -> Outcome:
        """Episodes that end start again at once, unless `restarts` leaves that to the caller."""
        with self.watch:
            rewards, terminal, ended = zip(*starmap(self.step_one, enumerate(actions.tolist())), strict=True)
        if not (finite := np.isfinite(self.observations)).all():
            raise self._not_finite("observation", int(np.argwhere(~finite)[0, 0]))
        flags = np.array(terminal, bool), np.array(ended, bool)
        outcome = Outcome(self.observations.copy(), np.array(rewards, np.float32), *flags)
        self.step_infos = self.infos.copy()
        if restarts and any(ended):
            over = [index for index, has_ended in enumerate(ended) if has_ended]
            for index in over:  # the reset may write into the same dict
                self.step_infos[index] = copy(self.infos[index])
            self.restart(over)
        return outcome

    def _not_finite(self, what: str, index: int) -> InputError:
        past = self.histories[index]
        place = place_of((len(past.actions) - past.starts[-1]) // self._numbers_per_step, past.begun, past.seeds[-1])
        return not_finite(self.source.name, what, place)

    def replay(self, histories: Sequence[History], checked: bool = True) -> None:
        """Put new copies of the task through these histories."""
        for index, past in enumerate(histories):
            self._replay_one(index, past)
            if checked and self.source.keeps_state and self.histories[index].checksum != past.checksum:
                raise InputError(
                    f"{not_repeated(self.source.name, past)} If no episode depends on earlier ones, set "
                    "env.keeps_state to false instead, and run again."
                )

    def _replay_one(self, index: int, past: History, first: int = 0) -> None:
        if self.histories[index].seeds:
            with self.watch:
                self.envs[index].close()
            self.envs[index] = self._make()
        self.histories[index], self.retired[index] = (
            History.empty(self.source.action_space, past.forgotten + first),
            False,
        )
        are_vectors = self.source.action_space.are_continuous
        with self.watch:
            for seed, actions in past.episodes(first):
                self._reset(index, seed)
                for action in batched(actions, self.source.actions, strict=True) if are_vectors else actions:
                    self.step_one(index, action)

    def _shorten_histories(self) -> None:
        """Keep only the last episodes, where those alone bring a new copy into the very same state.

        Behaviour cannot show that, as a rule may reverse much later. So every attribute of the two is compared.
        """
        if self.source.may_share_state:
            return
        for index, past in enumerate(self.histories):
            if len(past.seeds) > _LAST_EPISODES and (state := fingerprint(self.envs[index])):
                twin = Environments(self.source, self.generators[:1])
                # A task with state may well reject actions from a later stage.
                with suppress(InputError), twin.watch, twin.envs[0]:
                    twin._replay_one(0, past, len(past.seeds) - _LAST_EPISODES)
                    if fingerprint(twin.envs[0]) == state:
                        self.histories[index] = twin.histories[0]

    def kept_histories(self) -> list[History]:
        """Those that recording should replay: none, where the task keeps no state."""
        self._shorten_histories()
        return self.histories if self.source.keeps_state else []

    def checkpoint(self) -> dict[str, np.ndarray]:
        self._shorten_histories()
        arrays = {f"history.{name}": values for name, values in history.to_arrays(self.histories).items()}
        return arrays | {"resets": generator_states(self.generators)}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        restore_generators(self.generators, arrays["resets"])
        if "histories" in arrays:
            self.replay(history.from_format_1(arrays), checked=False)
        else:
            self.replay(history.from_arrays({name.removeprefix("history."): v for name, v in arrays.items()}))
