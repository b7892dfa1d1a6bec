"""The shares of the variance that are due to time, to each task variable, and to their interactions."""

from typing import TYPE_CHECKING

from repscope.analysis.dynamics.populations import Individuals
from repscope.analysis.dynamics.variables import named_variables
from repscope.analysis.dynamics.variance import variance_shares
from repscope.analysis.labels import in_order
from repscope.analysis.time_courses import course_and_step
from repscope.errors import InputError
from repscope.ray_app.report import activity
from repscope.ray_app.report.activity_figures import Look
from repscope.ray_app.study.analyses import Tables
from repscope.ray_app.study.analyses.activity import ActivityAnalysis, Findings
from repscope.ray_app.study.analyses.comparison import read_users_data
from repscope.ray_app.study.config import StudyConfig

if TYPE_CHECKING:
    from repscope.ray_app.study.study import Study


class Variance(ActivityAnalysis):
    name, place, title = "variance", 43, "What the variance is due to"
    possible_tables = ("variance", "variance_each")

    def __init__(self, study: Study) -> None:
        """Checks the variables, for all the analyses that read them."""
        super().__init__(study)
        if not (names := self.config.analysis.variables):
            return
        if not self.has_labelled_agents:
            raise InputError(f"The study {self.config.study} has analyses of its own. Leave analysis.variables out.")
        run, reference = self.runs.trained()[0].run, self.config.reference
        sets = read_users_data(reference, reference.recording_paths()).subjects if reference.recordings else []
        for data in filter(None, [*sets, self.recordings.labelled.example(run)]):
            try:
                named_variables(in_order(course_and_step(data.condition)[0]), names)
            except InputError as error:
                raise InputError(f"{data.name}: analysis.{error}") from None

    @staticmethod
    def measure(data: Individuals, config: StudyConfig) -> Findings:
        found = variance_shares(data, config.analysis.variables, seed=config.seed)
        return {"variance": found.table, "variance_each": found.individuals}, found.notes

    def show(self, tables: Tables, look: Look) -> activity.Parts:
        return activity.variance_parts(tables["variance"], tables["variance_each"], look)
