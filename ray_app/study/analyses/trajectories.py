"""Each condition's path through the leading principal components."""

from repscope.analysis.dynamics.populations import Individuals
from repscope.analysis.dynamics.trajectories import trajectories
from repscope.ray_app.report import activity
from repscope.ray_app.report.activity_figures import Look
from repscope.ray_app.study.analyses import Tables
from repscope.ray_app.study.analyses.activity import ActivityAnalysis, Findings
from repscope.ray_app.study.config import StudyConfig


class Trajectories(ActivityAnalysis):
    name, place, title = "trajectories", 45, "Principal components"
    possible_tables = ("trajectories",)

    @staticmethod
    def measure(data: Individuals, config: StudyConfig) -> Findings:
        found = trajectories(data, seed=config.seed)
        return {"trajectories": found.table.merge(found.components, on=["individual", "component"])}, found.notes

    def show(self, tables: Tables, look: Look) -> activity.Parts:
        return activity.trajectory_parts(tables["trajectories"], look)
