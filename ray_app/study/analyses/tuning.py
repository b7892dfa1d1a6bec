"""Which single units follow each task variable, and the curves of those that do so most."""

from repscope.analysis.dynamics.populations import Individuals
from repscope.analysis.dynamics.tuning import tuning
from repscope.ray_app.report import activity
from repscope.ray_app.report.activity_figures import Look
from repscope.ray_app.study.analyses import Tables
from repscope.ray_app.study.analyses.activity import ActivityAnalysis, Findings
from repscope.ray_app.study.config import StudyConfig

_EXAMPLES = 4


class Tuning(ActivityAnalysis):
    name, place, title = "tuning", 46, "Single units"
    possible_tables = ("tuning", "tuning_curves")

    @staticmethod
    def measure(data: Individuals, config: StudyConfig) -> Findings:
        settings = config.analysis
        found = tuning(data, settings.variables, permutations=settings.decoding_permutations, seed=config.seed)
        if (units := found.units.dropna(subset="share").sort_values("share", ascending=False, kind="stable")).empty:
            return {}, found.notes
        in_turn = units.iloc[units.groupby("variable").cumcount().argsort(kind="stable")]
        examples = in_turn.drop_duplicates(["individual", "unit"])[["individual", "unit", "variable"]].head(_EXAMPLES)
        return {"tuning": found.units, "tuning_curves": examples.merge(found.curves)}, found.notes

    def show(self, tables: Tables, look: Look) -> activity.Parts:
        return activity.tuning_parts(tables["tuning"], tables["tuning_curves"], look)
