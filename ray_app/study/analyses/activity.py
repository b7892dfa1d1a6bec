"""What the analyses of activity over time and task variables share: their sources, and their stored parts."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from repscope.analysis import Representations
from repscope.analysis.alignment import NothingShared, Unanswerable
from repscope.analysis.dynamics.clock import has_time_axis, with_time_axis
from repscope.analysis.dynamics.populations import Individuals
from repscope.analysis.labels import match_key
from repscope.analysis.representations import Data
from repscope.analysis.time_courses import course_and_step
from repscope.ray_app.report.activity import Parts
from repscope.ray_app.report.activity_figures import RECORDINGS, Look
from repscope.ray_app.report.page import Section
from repscope.ray_app.storage.parts import compute_parts, part
from repscope.ray_app.study.analyses import Analysis, Contribution, Tables
from repscope.ray_app.study.analyses.comparison import Comparison, UsersData, candidates_of
from repscope.ray_app.study.config import StudyConfig
from repscope.ray_app.study.tree import Tree

if TYPE_CHECKING:
    from repscope.ray_app.study.study import Study

Source = Callable[[], Individuals | None]  # loads the data where they are analysed
Findings = tuple[Tables, list[str]]  # with notes


class ActivityAnalysis(Analysis):
    """Of the recordings and of each candidate, if they have time or the study names its variables.

    One that the data cannot support has no table, and no part in the report.
    """

    title: ClassVar[str]
    possible_tables: ClassVar[tuple[str, ...]]

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        self.study = study

    @staticmethod
    def measure(data: Individuals, config: StudyConfig) -> Findings:
        """Of one source."""
        return {}, []

    def show(self, tables: Tables, look: Look) -> Parts:
        return []

    @property
    def tables(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(name for name in self.possible_tables if self.store.exists(f"results/{name}.parquet"))

    @property
    def users_data(self) -> UsersData | None:
        return next((other.data for other in self.study.analyses if isinstance(other, Comparison)), None)

    @property
    def has_labelled_agents(self) -> bool:
        """Not so where a paper records its visits in a form of its own."""
        return self.recordings.labelled is not self.recordings.episodes or self.recordings.episodes.joins_labels

    @cached_property
    def sources(self) -> dict[str, Source]:
        first = next(other for other in self.study.analyses if isinstance(other, ActivityAnalysis))
        if first is not self:
            return first.sources
        if not self.has_labelled_agents:
            return {}
        is_asked, labelled = bool(self.config.analysis.variables), self.recordings.labelled
        sources: dict[str, Source] = {}
        subjects = self.users_data.subjects if self.users_data else []
        if activity := [
            data for data in subjects if isinstance(data, Representations) and (is_asked or has_time(data))
        ]:
            sources[RECORDINGS] = partial(list, activity)
        agents = self.agents()
        if activity:
            conditions = {match_key(label) for data in activity for label in course_and_step(data.condition)[0]}
            agents = {name: partial(_in_conditions, load, conditions) for name, load in agents.items()}
        recorded = (data for load in agents.values() if isinstance(data := load(), Representations))
        # Only episodes have time, so other recordings need not be read to find that out.
        if is_asked or (labelled is self.recordings.episodes and has_time(next(recorded, None))):
            sources |= agents
        return sources

    def agents(self) -> dict[str, Callable[[], Representations | None]]:
        load = self.recordings.labelled.agents
        return {name: partial(load, one.trained, one.layer) for name, one in candidates_of(self.runs).items()}

    def calls(self) -> dict[str, Callable[[], Findings]]:
        return {name: partial(_of_source, self.measure, name, load, self.config) for name, load in self.sources.items()}

    def compute(self, earlier: Tables) -> Tables:
        calls = {self._part_name(name): partial(_stored_form, call) for name, call in self.calls().items()}
        compute_parts(self.title, calls, self.store, self.cluster)
        frames: dict[str, list[pd.DataFrame]] = {}
        for stored in self._parts():
            for name, (columns, types) in stored["tables"].items():
                frames.setdefault(name, []).append(pd.DataFrame(columns).astype(types))
        return {name: pd.concat(some, ignore_index=True) for name, some in frames.items()}

    def _part_name(self, source: str) -> str:
        return f"{self.name}-{source}"

    def _parts(self) -> list[dict[str, Any]]:
        return [self.store.read_json(part(self._part_name(name))) for name in self.calls()]

    def report(self, tables: Tables, leads: bool) -> Contribution:
        if self.possible_tables[0] not in tables:
            return Contribution()
        by_condition = [tables[name].condition.unique() for name in ("trajectories", "tuning_curves") if name in tables]
        look = Look(self.store, list(self.agents()), self.config.analysis.time_unit, list(chain(*by_condition)))
        notes = dict.fromkeys(note for stored in self._parts() for note in stored["notes"])
        shown = self.show(tables, look)
        return Contribution([Section(self.title, [*shown, *notes])] if shown else [])

    def describe(self, tree: Tree, finished: Sequence[str], tables: Tables) -> None:
        if self.possible_tables[0] in tables:
            tree.show(self.possible_tables[0])


def has_time(data: Data | None) -> bool:
    return isinstance(data, Representations) and has_time_axis(with_time_axis(data))


def _in_conditions(load: Callable[[], Representations | None], keys: set[str]) -> Representations | None:
    """Shares and accuracies depend on the conditions, so agents that stand beside recordings keep only theirs."""
    if (data := load()) is None:
        return None
    courses = course_and_step(data.condition)[0]
    shared = [label for label in np.unique(courses).tolist() if match_key(label) in keys]
    return data.take(np.isin(courses, shared)) if len(shared) > 1 else data


def new_notes(notes: list[str], sets: Sequence[Data]) -> list[str]:
    """Without those that came with the data, which the report gives once."""
    known = {note for data in sets for note in data.notes}
    return [note for note in notes if note not in known]


def _of_source(
    measure: Callable[[Individuals, StudyConfig], Findings], name: str, load: Source, config: StudyConfig
) -> Findings:
    if (data := load()) is None:
        return {}, [f"{name}: no agent reached a labelled step."]
    try:
        tables, notes = measure(data, config)
    except Unanswerable as reason:
        return {}, [f"{name} is left out. {reason}"]
    for table in tables.values():
        table.insert(0, "source", name)
    notes = new_notes(notes, [data] if isinstance(data, Representations) else data)
    return tables, [note if name in note else f"{name}: {note}" for note in notes]


def _stored_form(call: Callable[[], Findings]) -> dict[str, Any]:
    try:
        tables, notes = call()
    except (Unanswerable, NothingShared) as reason:
        tables, notes = {}, [str(reason)]
    stored = {
        name: [table.astype(object).where(table.notna(), None).to_dict("list"), table.dtypes.astype(str).to_dict()]
        for name, table in tables.items()
    }
    return {"tables": stored, "notes": notes}
