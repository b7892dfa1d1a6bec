"""One task of a study: an environment with its options."""

from functools import cached_property

from repscope.envs.grid import GridEnv, World
from repscope.envs.source import Source
from repscope.envs.tabular import TabularEnv, TabularTask
from repscope.envs.watch import to_standard_error
from repscope.errors import InputError
from repscope.ray_app.cluster.messages import Messenger
from repscope.ray_app.storage import manifest
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study.sections import Env


class Task:
    """`world` and `tables` are the forms for compiled rollouts, where `env.compiled` asks for one.

    Those show no `feedback` of the last action and reward, so with it the task is stepped through Gymnasium.
    """

    def __init__(self, env: Env, store: Store | None = None, feedback: bool = False) -> None:
        self.feedback = feedback
        self.env, self.episode_steps = env, 100.0  # as random play last found them
        self._tell = Messenger(store) if store else to_standard_error
        self._is_of_format_1 = store is not None and not env.compiled and manifest.trained_in_format(store) == 1
        self.world: World | None = None
        self.tables: TabularTask | None = None
        if env.compiled:
            self._find_compiled_form()
        self.best_return = env.best_return or (self.world.best_return if self.world else None)
        if feedback:
            self.world = self.tables = None

    @cached_property
    def source(self) -> Source:
        factory = None if isinstance(self.env.name, str) else self.env.name
        return Source(
            factory.reference if factory else self.env.name,
            factory,
            **self.env.model_dump(include={"options", "time_limit", "keeps_state", "channels"}),
            feedback=self.feedback,
            format_1=self._is_of_format_1,
            tell=self._tell,
        )

    def _find_compiled_form(self) -> None:
        with self.source.new_watch():
            env = self.source.make().unwrapped
        if isinstance(env, GridEnv):
            self.world = env.world
        elif isinstance(env, TabularEnv):
            self.tables = env.task.of_problem(env.problem)
        else:
            raise InputError(f"env.compiled is true, but {self.source.name} has no compiled form. Remove the setting.")

    def looks_like(self, other: Task) -> bool:
        """Whether one trunk can read the observations of both."""
        return str(self.source.encoding) == str(other.source.encoding)


class Tasks:
    """Makes each distinct task once, as checking one takes a while."""

    def __init__(self, store: Store | None = None) -> None:
        self.store = store
        self.made: dict[tuple[str, bool], Task] = {}

    def of(self, env: Env, feedback: bool) -> Task:
        if (key := (env.model_dump_json(), feedback)) not in self.made:
            self.made[key] = Task(env, self.store, feedback)
        return self.made[key]
