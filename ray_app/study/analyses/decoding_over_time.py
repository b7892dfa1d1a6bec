"""When each task variable can be read from the activity, and whether one code lasts."""

from repscope.analysis.dynamics.decoding import decoding_over_time
from repscope.analysis.dynamics.populations import Individuals
from repscope.ray_app.report import activity
from repscope.ray_app.report.activity_figures import Look
from repscope.ray_app.study.analyses import Tables
from repscope.ray_app.study.analyses.activity import ActivityAnalysis, Findings
from repscope.ray_app.study.config import StudyConfig


class DecodingOverTime(ActivityAnalysis):
    name, place, title = "decoding-over-time", 41, "Decoding the task"
    possible_tables = ("decoding_over_time", "decoding_over_time_each", "decoding_across_times")

    @staticmethod
    def measure(data: Individuals, config: StudyConfig) -> Findings:
        settings = config.analysis
        found = decoding_over_time(
            data, settings.variables, permutations=settings.decoding_permutations, seed=config.seed
        )
        frames = found.table, found.individuals, found.across_times
        return dict(zip(DecodingOverTime.possible_tables, frames, strict=True)), found.notes

    def show(self, tables: Tables, look: Look) -> activity.Parts:
        table, each, across = (tables[name] for name in self.possible_tables)
        return activity.decoding_parts(table, each, across, look)
