"""How close each candidate is to the recordings in each time bin."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from repscope.analysis import Representations, Settings
from repscope.analysis.dynamics.similarity import scores_over_time
from repscope.analysis.reach import comparable
from repscope.ray_app.report import activity
from repscope.ray_app.report.activity_figures import Look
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
        return activity.similarity_parts(tables["similarity_over_time"], look, self.settings().kind())


def _scores(data: UsersData, agents: dict[str, Callable[[], Representations | None]], settings: Settings) -> Findings:
    recorded = {name: seeds for name, load in agents.items() if (seeds := load()) is not None}
    kept = comparable({name: data.conditions_of(seeds) for name, seeds in recorded.items()})
    if not kept:
        return {}, []
    found = scores_over_time(data.subjects, {name: recorded[name] for name in kept}, settings)
    tables = {"similarity_over_time": found.table, "similarity_over_time_each": found.individuals}
    return tables, new_notes(found.notes, [*data.subjects, *recorded.values()])
