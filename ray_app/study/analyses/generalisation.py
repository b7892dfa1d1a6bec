"""Whether each task variable's code carries over to levels of the others that its decoder never saw."""

from repscope.analysis.dynamics.decoding import cross_condition_generalisation
from repscope.analysis.dynamics.populations import Individuals
from repscope.ray_app.report import activity
from repscope.ray_app.report.activity_figures import Look
from repscope.ray_app.study.analyses import Tables
from repscope.ray_app.study.analyses.activity import ActivityAnalysis, Findings
from repscope.ray_app.study.config import StudyConfig


class Generalisation(ActivityAnalysis):
    name, place, title = "generalisation", 42, "Generalisation across conditions"
    possible_tables = ("generalisation", "generalisation_each")

    @staticmethod
    def measure(data: Individuals, config: StudyConfig) -> Findings:
        found = cross_condition_generalisation(data, config.analysis.variables, seed=config.seed)
        return {"generalisation": found.table, "generalisation_each": found.individuals}, found.notes

    def show(self, tables: Tables, look: Look) -> activity.Parts:
        return activity.generalisation_parts(tables["generalisation"], look)
