"""Any Gymnasium environment, checked and ready to train on."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector import AutoresetMode

from repscope.envs import packages, watch
from repscope.envs.encoding import Channels, Encoding, choose_reading, format_1_reading
from repscope.envs.probe import Probe
from repscope.errors import InputError

_USUAL_TIME_LIMIT = 10_000


@dataclass
class Source:
    """Makes the environment, and knows how its observations are read. `notes` says what the user should know."""

    name: str
    factory: Callable[..., Any] | None = None  # by default, `name` is a registered id
    options: dict[str, Any] = field(default_factory=dict)
    time_limit: int = _USUAL_TIME_LIMIT
    keeps_state: bool = True  # False is the user's word that an episode depends on no earlier one
    channels: Channels | None = None
    feedback: bool = False  # whether the agents also see their last action and reward
    format_1: bool = False  # whether it serves agents that were stored in that format
    tell: Callable[[str], None] = watch.to_standard_error  # that the task is stuck
    patience: float = field(default_factory=lambda: watch.PATIENCE_SECONDS)

    def __post_init__(self) -> None:
        self._check_options()
        probe = Probe(self.name, self.make, self.time_limit, self.new_watch(), must_fit=not self.format_1)
        self.space, self.action_space, self.actions = probe.space, probe.actions, probe.actions.count
        self.notes = [f"{self.name}: its {part.name} is text, which the agents do not see." for part in probe.texts]
        self.notes += [
            f"{self.name}: its {part.name} leaves the bounds of {part.space}. The agents see it unclipped."
            for part in probe.parts
            if any(part.exceeds_bounds(moment.observation) for moment in probe.moments)
        ]
        self._check_repeats(probe)
        self.shows_state = probe.shows_state and not probe.unrepeatable_at
        self.may_share_state = probe.may_share_state
        self.encoding = self._choose_encoding(probe)
        self.shape, self.is_image = self.encoding.shape, bool(self.encoding.image)

    def _check_options(self) -> None:
        """In a study file, `no` is text, and any text counts as true."""
        for name, value in self.options.items():
            is_word = isinstance(value, str) and value.lower() in ("yes", "no", "on", "off")
            if is_word and isinstance(self._default_of(name), bool):
                raise InputError(f"env.options.{name} is the text {value}, where {self.name} takes true or false.")

    def _default_of(self, option: str) -> Any:
        with self.new_watch():
            maker: Any = getattr(self.factory, "loaded", self.factory)
            if maker is None and (spec := gym.registry.get(self.name)):
                maker = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
            parameter = inspect.signature(maker).parameters.get(option) if maker else None
        return parameter and parameter.default

    def _check_repeats(self, probe: Probe) -> None:
        if probe.unrepeatable_at:
            fault = (
                f"{self.name} does not follow reset(seed=): given the same seeds and actions, two copies differed at "
                f"{probe.unrepeatable_at}. So its runs cannot be repeated or resumed."
            )
            if not self.format_1:
                raise InputError(
                    f"{fault} Call super().reset(seed=seed), draw all randomness from self.np_random, and keep no "
                    "state in a class or a module. If the task has a generator of its own, wrap it and seed that in "
                    "reset: for NeuroGym, with self.unwrapped.seed(seed)."
                )
            self.keeps_state = False
            self.notes.append(fault)
        elif probe.shows_state and not self.keeps_state:
            raise InputError(
                f"env.keeps_state is false, but an episode of {self.name} depends on earlier ones. Remove the setting."
            )

    def _choose_encoding(self, probe: Probe) -> Encoding:
        fed_back = (self.actions + 1) * self.feedback
        if self.format_1 and not probe.texts:  # no agent of that format was trained on a task with text
            return Encoding([format_1_reading(self.space)], fed_back)
        samples = [moment.observation for moment in probe.moments]
        try:
            readings = [choose_reading(part, samples, probe.stacked, self.channels) for part in probe.parts]
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        return Encoding(readings, fed_back)

    def new_watch(self) -> watch.Watch:
        return watch.Watch(self.name, self.tell, self.patience)

    def make(self) -> gym.Env:
        """Call it under a watch."""
        env = self.factory(**self.options) if self.factory else packages.make(self.name, self.options)
        if not isinstance(env, gym.Env):
            raise InputError(f"{self.name} returned {type(env).__name__}. It must return a gymnasium.Env.")
        return env

    def make_vector(self, copies: int) -> gym.vector.VectorEnv:
        """Call it under a watch, where `offers_vector`."""
        if self.factory:
            return self._vector_class()(num_envs=copies, **self.options)
        packages.register(self.name)
        return gym.make_vec(self.name, copies, "vector_entry_point", **self.options)

    def _vector_class(self) -> Any:
        """Not an inherited one, which would know nothing of the subclass."""
        return getattr(getattr(self.factory, "loaded", self.factory), "__dict__", {}).get("vector_entry_point")

    @cached_property
    def offers_vector(self) -> bool:
        """Whether the task has a vector environment that can stand for copies of it."""
        spec = None if self.factory else gym.registry.get(self.name.rpartition(":")[2])
        is_offered = spec.vector_entry_point and not spec.additional_wrappers if spec else self._vector_class()
        longest = spec and self.options.get("max_episode_steps", spec.max_episode_steps)
        if not is_offered or self.shows_state or self.time_limit < (longest or _USUAL_TIME_LIMIT):
            return False
        with self.new_watch():
            try:
                vector = self.make_vector(2)
            except TypeError, InputError:  # it lacks an option that the single task has
                return False
            vector.close()
        spaces = vector.single_observation_space, vector.single_action_space
        restarts = vector.metadata.get("autoreset_mode") in (AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP)
        return restarts and spaces == (self.space, self.action_space.space)
