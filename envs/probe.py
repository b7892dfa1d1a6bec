"""Random play before any training, which checks all that the learners assume of a task."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from repscope.envs.actions import Actions
from repscope.envs.fingerprints import shared_fingerprint
from repscope.envs.spaces import Part, parts_of
from repscope.envs.watch import Watch
from repscope.errors import InputError
from repscope.seeding import stream

_STEPS, _LONGEST_EPISODE = 300, 100
_RETURNS = {"reset": ("observation", "info"), "step": ("observation", "reward", "terminated", "truncated", "info")}


class Moment(NamedTuple):
    """What a reset or a step gave."""

    place: str
    observation: Any
    outcome: tuple[float, bool, bool] | None = None


def place_of(step: int, episode: int, seed: int) -> str:
    return f"{f'step {step}' if step else 'the reset'} of episode {episode} (seed {seed})"


def not_finite(task: str, what: str, place: str) -> InputError:
    return InputError(
        f"{task} gave NaN or infinity in its {what}, at {place}. The fault is the task's, not the agent's: "
        "it must give numbers that are finite in float32."
    )


class Probe:
    """Plays the same seeds and actions on two new copies of a task, and then on the first copy again."""

    def __init__(self, name: str, make: Callable[[], gym.Env], time_limit: int, watch: Watch, must_fit: bool) -> None:
        self.must_fit = must_fit
        self.name, self.watch, self.longest_episode = name, watch, min(time_limit, _LONGEST_EPISODE)
        with watch, ExitStack() as stack:
            env = stack.enter_context(make())
            self._read_spaces(env)
            shared = shared_fingerprint(env)
            self.moments = list(self._play(env, "first"))
            # A neighbour takes turns with the second copy, as in training, to show what copies share.
            second, neighbour = (stack.enter_context(make()) for _ in range(2))
            in_turns = zip(self._play(second, "first"), self._play(neighbour, "other"), strict=False)
            self.unrepeatable_at = self._first_difference(moment for moment, _ in in_turns)
            self.shows_state = self._first_difference(self._play(env, "first")) is not None
            self.may_share_state = shared is None or shared != shared_fingerprint(env)

    def _read_spaces(self, env: gym.Env) -> None:
        for name in ("observation_space", "action_space"):
            if not isinstance(getattr(env, name, None), gym.Space):
                raise InputError(f"{self.name} has no {name} from gymnasium.spaces. Give it one.")
        self.actions = Actions(self.name, env.action_space)
        if not {"seed", "kwargs"} & {
            "kwargs" if parameter.kind is parameter.VAR_KEYWORD else name
            for name, parameter in inspect.signature(env.reset).parameters.items()
        }:
            raise InputError(f"{self.name} takes no seed. Write `def reset(self, *, seed=None, options=None)`.")
        self.space, self.stacked = env.observation_space, _stacks_frames(env)
        self.parts = [part for part in parts_of(self.space) if part.has_fixed_size]
        self.texts = [part for part in parts_of(self.space) if not part.has_fixed_size]
        for part in self.texts:
            if not self.parts or not _is_text(part):
                raise InputError(
                    f"{self.name}: its {part.name} is a {type(part.space).__name__}, which has no fixed size. Make it "
                    "a Box or Discrete, or drop it with gymnasium.wrappers.FilterObservation."
                )

    def _play(self, env: gym.Env, key: str) -> Iterator[Moment]:
        generator, episode, step, seed = stream("probe", key), 0, 0, 0
        ended = True
        for _ in range(_STEPS):
            self.watch.calls += 1
            if ended:
                episode, step, seed = episode + 1, 0, int(generator.integers(2**31))
                moment = self._checked("reset", env.reset(seed=seed), place_of(step, episode, seed))
            else:
                step += 1
                action = self.actions.for_step(self.actions.random(generator, 1).tolist()[0])
                moment = self._checked("step", env.step(action), place_of(step, episode, seed))
            ended = moment.outcome is not None and (any(moment.outcome[1:]) or step >= self.longest_episode)
            yield moment

    def _checked(self, method: str, returned: Any, place: str) -> Moment:
        names = _RETURNS[method]
        if not (
            isinstance(returned, tuple | list) and len(returned) == len(names) and isinstance(returned[-1], Mapping)
        ):
            raise InputError(
                f"{self.name}: {method} must return ({', '.join(names)}), with a dict as info. At {place} it "
                f"returned {returned!r:.100}."
            )
        observation = copy.deepcopy(returned[0])
        for part in self.parts:
            if self.must_fit and (misfit := part.misfit(observation)):
                raise InputError(
                    f"{self.name}: at {place}, its {part.name} {misfit}, which does not fit {part.space}. Mend the "
                    "observation or the observation_space."
                )
            if isinstance(part.space, gym.spaces.Box) and not _is_finite(part.of(observation)):
                raise not_finite(self.name, part.name, place)
        if method == "reset":
            return Moment(place, observation)
        for name, value in zip(names[1:4], returned[1:4], strict=True):
            is_number = np.ndim(value) == 0 and np.asarray(value).dtype.kind in "biuf"
            if not is_number or (name != "reward" and value not in (0, 1)):
                wanted = "one number" if name == "reward" else "True or False"
                raise InputError(f"{self.name}: at {place}, its {name} is {value!r:.60}. It must be {wanted}.")
        if not _is_finite(returned[1]):
            raise not_finite(self.name, "reward", place)
        return Moment(place, observation, (float(returned[1]), bool(returned[2]), bool(returned[3])))

    def _first_difference(self, moments: Iterator[Moment]) -> str | None:
        for before, now in zip(self.moments, moments, strict=True):
            if before.outcome != now.outcome or not np.array_equal(self._numbers(before), self._numbers(now)):
                return before.place
        return None

    def _numbers(self, moment: Moment) -> np.ndarray:
        flat: list[Any] = [gym.spaces.flatten(part.space, part.of(moment.observation)) for part in self.parts]
        return np.concatenate(flat)


def _is_finite(numbers: Any) -> bool:
    return bool((np.abs(np.asarray(numbers, np.float64)) <= np.finfo(np.float32).max).all())


def _is_text(part: Part) -> bool:
    try:
        return isinstance(part.space.sample(), str)
    except NotImplementedError:
        return False


def _stacks_frames(env: gym.Env) -> bool:
    """Whether what the task finally shows comes from Gymnasium's own frame stack."""
    shapes = [part.space.shape for part in parts_of(env.observation_space)]
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.FrameStackObservation):
            return set(shapes) <= {part.space.shape for part in parts_of(env.observation_space)}
        env = env.env
    return False
