"""All that was done to a copy of a task. Doing it again to a new copy gives the same state, without a pickle."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from repscope.envs.actions import Actions


@dataclass
class History:
    """A step takes one byte, if the task has at most 256 actions, or four for each number. An episode takes 12."""

    actions: array  # of vectors, their numbers one after another
    seeds: array = field(default_factory=lambda: array("I"))  # of each reset
    starts: array = field(default_factory=lambda: array("Q"))  # how many entries of `actions` came before each reset
    checksum: int = 0  # CRC-32 of every observation that was acted on, and every reward
    forgotten: int = 0  # how many episodes came before these, and left no trace in the task

    @classmethod
    def empty(cls, space: Actions, forgotten: int = 0) -> History:
        return cls(array("f" if space.are_continuous else "B" if space.count <= 256 else "I"), forgotten=forgotten)

    @property
    def begun(self) -> int:
        """How many episodes have."""
        return self.forgotten + len(self.seeds)

    def episodes(self, first: int = 0) -> Iterator[tuple[int, Sequence[int]]]:
        """Each one's seed and actions."""
        for number in range(first, len(self.seeds)):
            end = self.starts[number + 1] if number + 1 < len(self.starts) else None
            yield self.seeds[number], self.actions[self.starts[number] : end]

    def played(self) -> History:
        """Without a last episode that was begun and never acted in."""
        count = len(self.starts) - (len(self.starts) > 0 and self.starts[-1] == len(self.actions))
        return replace(self, seeds=self.seeds[:count], starts=self.starts[:count])


def to_arrays(histories: Sequence[History]) -> dict[str, np.ndarray]:
    return {
        "actions": np.concatenate([history.actions for history in histories]),
        "seeds": np.concatenate([history.seeds for history in histories]),
        "starts": np.concatenate([history.starts for history in histories]),
        "sizes": np.array([(len(history.actions), len(history.seeds)) for history in histories]),
        "checksums": np.array([history.checksum for history in histories]),
        "forgotten": np.array([history.forgotten for history in histories]),
    }


def from_arrays(arrays: Mapping[str, np.ndarray]) -> list[History]:
    action_ends, episode_ends = arrays["sizes"].cumsum(axis=0)[:-1].T
    actions = np.split(arrays["actions"], action_ends)
    seeds, starts = (np.split(arrays[name], episode_ends) for name in ("seeds", "starts"))
    columns = ([array(part.dtype.char, part.tobytes()) for part in parts] for parts in (actions, seeds, starts))
    return list(map(History, *columns, arrays["checksums"].tolist(), arrays["forgotten"].tolist(), strict=True))


def from_format_1(arrays: Mapping[str, np.ndarray]) -> list[History]:
    """A checkpoint of format 1 holds only the running episodes: each one's seed, and then its actions."""
    episodes = np.split(arrays["histories"], arrays["lengths"].cumsum()[:-1])
    return [
        History(array("I", episode[1:].tolist()), array("I", [episode[0]]), array("Q", [0])) for episode in episodes
    ]
