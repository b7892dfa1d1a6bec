"""How many dimensions the activity spans."""

from repscope.analysis.dynamics.dimensionality import dimensionality
from repscope.analysis.dynamics.populations import Individuals
from repscope.ray_app.report import activity
from repscope.ray_app.report.activity_figures import Look
from repscope.ray_app.study.analyses import Tables
from repscope.ray_app.study.analyses.activity import ActivityAnalysis, Findings
from repscope.ray_app.study.config import StudyConfig


class Dimensionality(ActivityAnalysis):
    name, place, title = "dimensionality", 44, "Dimensionality"
    possible_tables = ("dimensionality", "dimensionality_each")

    @staticmethod
    def measure(data: Individuals, config: StudyConfig) -> Findings:
        found = dimensionality(data, seed=config.seed)
        return {"dimensionality": found.table, "dimensionality_each": found.individuals}, found.notes

    def show(self, tables: Tables, look: Look) -> activity.Parts:
        return activity.dimensionality_parts(tables["dimensionality"], tables["dimensionality_each"], look)
