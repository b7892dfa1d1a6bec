"""The part of a report that holds candidates against a reference."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from repscope.analysis.candidates import Answers
from repscope.analysis.ranking import Ranking
from repscope.analysis.similarities import Dsa
from repscope.ray_app.report.comparison_tables import comparison_tables
from repscope.ray_app.report.opening import Opening
from repscope.ray_app.report.page import Conclusion, Picture, Section, Table, picture
from repscope.ray_app.report.ranking import ranking_parts, ranking_picture
from repscope.ray_app.report.ranking_figures import MOST_ROWS, labels_of, scored
from repscope.ray_app.report.rdm_figure import rdm_figure
from repscope.ray_app.report.style import COLOURS, new_figure
from repscope.ray_app.report.wording import number, p_text, verdict_text
from repscope.ray_app.storage.store import Store

Rdms = dict[str, dict[str, Any] | None]  # by candidate, as `geometry.pictures` gives them
_MOST_RDMS = 7
_LOWEST_DRAWN = -0.5  # R squared has no lower bound
_STATISTICS = {
    "geometry": "Geometry compares RDMs.",
    "latent": "Latent factors rebuilds the reference's held-out RDM from the space that it shares with the candidate.",
    "decoding": "Decoding is accuracy on conditions left out of the alignment.",
    "prediction": "Prediction is R squared on data that the fit never saw.",
}
_RULE = "A yes needs a p of 0.05 or less after Holm's adjustment."


def comparison_conclusion(store: Store | None, opening: Opening, answers: Answers, ranking: Ranking) -> Conclusion:
    evidence: Picture | Table | None = ranking_picture(store, ranking)
    tests = comparison_tables(answers, ranking)["tests"].dropna(subset="statistic")
    if evidence is None and len(tests):
        evidence = Table.of("The questions that the data could answer.", tests, _test_columns())
    return Conclusion(opening.headline, opening.certainty, opening.lines, evidence)


def drawn_candidates(ranking: Ranking) -> list[str]:
    """Those whose RDMs a report shows."""
    return [candidate["name"] for candidate in scored(ranking)[:_MOST_RDMS]]


def comparison_sections(store: Store | None, answers: Answers, ranking: Ranking, rdms: Rdms) -> list[Section]:
    tables, sections = comparison_tables(answers, ranking), []
    if not ranking["skipped"]:  # or else the answer has said why
        ranked = ranking_parts(store, ranking)
        if drawn := {name: pair for name in drawn_candidates(ranking) if (pair := rdms[name])}:
            ranked.append(picture(store, "rdms", rdm_figure(drawn), _rdm_caption(ranking, drawn)))
        sections.append(Section("Ranking", ranked))
    if len(units := tables["prediction"].dropna(subset="score")):
        figure = _prediction_figure(units)
        sections.append(Section("Prediction", [picture(store, "prediction", figure, _prediction_caption(units))]))
    return [
        *sections,
        Section("Tests", _test_parts(tables["tests"], tables["subject_tests"], ranking["measure"] == Dsa.title)),
    ]


def _rdm_caption(ranking: Ranking, drawn: dict[str, dict[str, Any]]) -> str:
    sentences = ["The distance between every two conditions, grouped by any strata. Each RDM has its own scale."]
    if len(ranking["subjects"]) > 1:
        sentences.append("The reference's is the mean over the subjects.")
    if (shown := len(next(iter(drawn.values()))["conditions"])) < ranking["conditions"]:
        sentences.append(f"These are {shown} of the {ranking['conditions']} conditions, evenly spread.")
    if len(drawn) < len(scored(ranking)):
        sentences.append(f"These are the closest {len(drawn)} of {len(scored(ranking))} candidates.")
    return " ".join(sentences)


def _prediction_caption(units: pd.DataFrame) -> str:
    sentences = ["A dot for each unit of the reference, and a bar at their median. Zero is as good as the unit's mean."]
    if units.ceiling.notna().any():
        sentences.append("A unit's ceiling is the share of its variance that is not noise.")
    if (units.score < _LOWEST_DRAWN).any():
        sentences.append(f"Values below {_LOWEST_DRAWN} are drawn there.")
    if (count := units.candidate.nunique()) > MOST_ROWS:
        sentences.append(f"These are the best {MOST_ROWS} of {count} candidates.")
    return " ".join(sentences)


def _test_columns() -> dict[str, Any]:
    columns: dict[str, Any] = {name.replace("_", " "): name for name in ("candidate", "question", "statistic")}
    columns |= {"null mean": "null_mean", "p": lambda row: p_text(row.p_value)}
    return columns | {"Holm p": lambda row: p_text(row.p_holm), "verdict": lambda row: verdict_text(row.verdict)}


def _test_parts(tests: pd.DataFrame, by_subject: pd.DataFrame, by_dynamics: bool) -> list[str | Picture | Table]:
    if not len(tests := tests.dropna(subset="statistic")):
        return ["The data could answer none of the questions."]
    optional = [name for name in ("ceiling", "random_code", "stratum_code") if tests[name].notna().any()]
    columns = _test_columns() | {"tested over": "over"} | {name.replace("_", " "): name for name in optional}
    statistics = _STATISTICS | ({"geometry": "Geometry is here the DSA distance."} if by_dynamics else {})
    caption = " ".join([*(statistics[question] for question in tests.question.unique()), _RULE])
    parts: list[str | Picture | Table] = [Table.of(caption, tests, columns)]
    if len(by_subject):
        subjects = list(by_subject.subject.unique())
        rows = [
            [*map(str, key), *map(number, group.set_index("subject").statistic.reindex(subjects))]
            for key, group in by_subject.groupby(["candidate", "question"], sort=False)
        ]
        parts.append(Table("Each subject's statistic.", ["candidate", "question", *subjects], rows))
    return parts


def _prediction_figure(units: pd.DataFrame) -> Figure:
    closest = units.groupby("candidate").score.median().nlargest(MOST_ROWS).index
    rows = [units[units.candidate == name] for name in closest]
    labels = labels_of(list(closest))
    if rows[0].ceiling.notna().any():
        rows.append(rows[0].assign(score=rows[0].ceiling).dropna(subset="score"))
        labels.append("ceiling")
    subjects = list(units.subject.unique())
    figure = new_figure(8.5, 1.4 + 0.5 * len(rows), "How well each unit is predicted")
    axes, dots = figure.subplots(), {}
    for place, row in enumerate(rows):
        row = row.assign(place=place + np.linspace(-0.28, 0.28, len(row)), score=row.score.clip(lower=_LOWEST_DRAWN))
        for subject, group in row.groupby("subject"):
            colour = COLOURS[subjects.index(subject) % len(COLOURS)]
            dots[subject] = axes.scatter(group.score, group.place, s=9, color=colour, alpha=0.6, lw=0)
        axes.vlines(row.score.median(), place - 0.36, place + 0.36, color="k")
    axes.axvline(0, color="#888888", ls=":", lw=1)
    axes.set_yticks(range(len(rows)), labels)
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel="held-out R squared")
    if 1 < len(subjects) <= len(COLOURS):
        figure.legend(dots.values(), labels_of(list(map(str, dots))), loc="outside right center", title="subject")
    return figure
