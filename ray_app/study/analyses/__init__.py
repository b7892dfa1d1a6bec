"""The analyses of every study. Each is one module with an `Analysis`, and one line in `ANALYSES`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

if TYPE_CHECKING:
    from repscope.ray_app.report.page import Conclusion, Finding, Section
    from repscope.ray_app.study.config import StudyConfig
    from repscope.ray_app.study.plan import Step
    from repscope.ray_app.study.study import Study
    from repscope.ray_app.study.tree import Tree

# In the order in which they are computed.
ANALYSES = [
    "repscope.ray_app.study.analyses.learning:Learning",
    "repscope.ray_app.study.analyses.behaviour:Behaviour",
    "repscope.ray_app.study.analyses.properties:Properties",
    "repscope.ray_app.study.analyses.likeness:Likeness",
    "repscope.ray_app.study.analyses.transfer:Transfer",
    "repscope.ray_app.study.analyses.comparison:Comparison",
    "repscope.ray_app.study.analyses.similarity_over_time:SimilarityOverTime",
    "repscope.ray_app.study.analyses.decoding_over_time:DecodingOverTime",
    "repscope.ray_app.study.analyses.generalisation:Generalisation",
    "repscope.ray_app.study.analyses.variance:Variance",
    "repscope.ray_app.study.analyses.dimensionality:Dimensionality",
    "repscope.ray_app.study.analyses.trajectories:Trajectories",
    "repscope.ray_app.study.analyses.tuning:Tuning",
]
Tables = dict[str, pd.DataFrame]  # by the name of the file in results/


@dataclass(frozen=True)
class Contribution:
    """To the report."""

    sections: list[Section] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    answer: Conclusion | None = None


class Analysis:
    """Its constructor checks its inputs, before any training, and writes nothing."""

    name: ClassVar[str]
    tables: ClassVar[tuple[str, ...]] = ()  # those that `compute` returns
    place: ClassVar[int] = 50  # in the report. The first analysis that has an answer opens it.

    def __init__(self, study: Study) -> None:
        self.config, self.store, self.cluster = study.config, study.store, study.cluster
        self.runs, self.recordings = study.runs, study.recordings

    @classmethod
    def applies_to(cls, config: StudyConfig) -> bool:
        return True

    def inputs(self) -> Any:
        """What its results depend on, besides the settings and the agents."""
        return None

    def plan(self) -> list[Step]:
        return []

    def compute(self, earlier: Tables) -> Tables:
        """Slow pieces go through `compute_parts`, so that a resumed run repeats none."""
        return {}

    def report(self, tables: Tables, leads: bool) -> Contribution:
        """`leads` says that no earlier part of the report has given the answer."""
        return Contribution()

    def describe(self, tree: Tree, finished: Sequence[str], tables: Tables) -> None:
        """Add to the MLflow runs, after each stage. `tables` is empty until they are computed."""


def usual_analyses() -> list[type[Analysis]]:
    return list(map(resolve_name, ANALYSES))
