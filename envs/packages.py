"""Tasks of other packages, by their ids."""

import warnings
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import gymnasium as gym

from repscope.errors import InputError

# These register their ids only once they are imported. Each is an extra of repscope's, by the same name.
_PACKAGES = {"MiniGrid-": "minigrid", "BabyAI-": "minigrid", "MinAtar/": "minatar"}


def register(task: str) -> None:
    """Make the id known to Gymnasium, if it is one of a package that is installed."""
    if task in gym.registry or ":" in task:  # Gymnasium itself imports a module that an id names
        return
    package = next((name for start, name in _PACKAGES.items() if task.startswith(start)), None)
    if package is None:
        if find_spec("neurogym"):  # whose ids have nothing in common
            import_module("neurogym")
    elif not find_spec(package):
        raise InputError(f"{task} needs the package {package}. Run: pip install {package}")
    elif package != "minatar":
        import_module(package)
    elif not any(known.startswith("MinAtar/") for known in gym.registry):
        import_module("minatar.gym").register_envs()


def make(task: str, options: dict[str, Any]) -> gym.Env:
    register(task)
    options = {"disable_env_checker": True} | options  # the probe checks
    if str(getattr(gym.registry.get(task), "entry_point", "")).startswith("neurogym."):
        of_episodes = {"trials": options.pop("trials")} if "trials" in options else {}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*metadata doesn't include `render_modes`")
            return NeuroGymEpisodes(gym.make(task, **options), **of_episodes)
    return gym.make(task, **options)


class NeuroGymEpisodes(gym.Wrapper):
    """A NeuroGym task that follows its seed, is cut off after some trials, and puts the running trial in `info`."""

    def __init__(self, env: gym.Env, trials: int = 20) -> None:
        super().__init__(env)
        if not isinstance(trials, int) or trials < 1:
            raise InputError(f"env.options.trials is {trials}. It counts the trials of an episode, from 1.")
        self.trials, self.ended_trials = trials, 0
        self.task: Any = env.unwrapped

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self.task.seed(seed)
        self.ended_trials = 0
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, (self.task.trial or {}) | info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminal, truncated, info = self.env.step(action)
        self.ended_trials += bool(info["new_trial"])
        is_cut = truncated or self.ended_trials >= self.trials
        return observation, reward, terminal, is_cut, (self.task.trial or {}) | info
