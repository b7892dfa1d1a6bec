"""How close each candidate is to the recordings in each time bin."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from repscope.analysis import Representations, Settings
from repscope.analysis.alignment import NothingShared
from repscope.analysis.dynamics.similarity import scores_over_time
from repscope.analysis.lineup import line_up, seeds_of, subjects_of
from repscope.analysis.reach import comparable
from repscope.analysis.readers.options import FileData
from repscope.ray_app.report import activity
from repscope.ray_app.report.activity_figures import CONTROL, Look
from repscope.ray_app.study.analyses import Tables
from repscope.ray_app.study.analyses.activity import ActivityAnalysis, Findings, has_time, new_notes
from repscope.ray_app.study.analyses.comparison import UsersData


class SimilarityOverTime(ActivityAnalysis):
    name, place, title = "similarity-over-time", 11, "Similarity over time"
    possible_tables = ("similarity_over_time", "similarity_over_time_each")

    def settings(self) -> Settings:
        settings = self.config.analysis.settings(seed=self.config.seed)
        return replace(settings, similarity=Settings.similarity) if settings.compares_dynamics else settings

    def calls(self) -> dict[str, Callable[[], Findings]]:
        if (data := self.users_data) is None or not all(map(has_time, data.subjects)):
            return {}
        return {"all": partial(_scores, data, self.agents(), self.settings())}

    def show(self, tables: Tables, look: Look) -> activity.Parts:
        table = tables["similarity_over_time"]
        look = replace(look, candidates=list(dict.fromkeys([*look.candidates, *table.candidate])))
        return activity.similarity_parts(table, look, self.settings().kind())


def _scores(data: UsersData, agents: dict[str, Callable[[], Representations | None]], settings: Settings) -> Findings:
    recorded = {name: seeds for name, load in agents.items() if (seeds := load()) is not None}
    kept = comparable({name: data.conditions_of(seeds) for name, seeds in recorded.items()})
    if not kept:
        return {}, []
    shared = set.intersection(*(data.conditions_of(recorded[name]) for name in kept))
    # A control that lacks a condition would cost every candidate that condition.
    controls = {
        name + CONTROL: control
        for name, control in data.controls.items()
        if _covers(data, control, recorded[kept[0]], shared)
    }
    found = scores_over_time(data.subjects, {name: recorded[name] for name in kept} | controls, settings)
    tables = {"similarity_over_time": found.table, "similarity_over_time_each": found.individuals}
    return tables, new_notes(found.notes, [*data.every_set(), *recorded.values()])


def _covers(data: UsersData, control: FileData, agents: Representations, conditions: set[str]) -> bool:
    try:
        aligned = line_up(subjects_of(data.subjects), [agents, *seeds_of(control, "the control")])
    except NothingShared:
        return False
    return conditions <= set(aligned.conditions)
