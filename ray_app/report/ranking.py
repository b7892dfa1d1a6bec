"""A ranking on a page: the answer that it gives, and its tables."""

from typing import Any

import pandas as pd

from repscope.analysis.ranking import Ranking
from repscope.analysis.similarities import Dsa
from repscope.errors import listed
from repscope.ray_app.report.compare_words import control_verdict, is_tested
from repscope.ray_app.report.comparison_tables import ranking_tables
from repscope.ray_app.report.opening import ranking_opening
from repscope.ray_app.report.page import Conclusion, Picture, Table, picture
from repscope.ray_app.report.ranking_figures import MOST_ROWS, ranking_figure, scored, subjects_figure
from repscope.ray_app.report.wording import behind_text, control_name, number, p_text, with_range
from repscope.ray_app.storage.store import Store

_RANKING = "How well each candidate's RDM matches the reference's."
_DYNAMICS = "How far each candidate's dynamics are from the reference's."
_AGENTS = " For several agents, it is their mean."
_GAPS = " The gap to the first is tested in pairs, and p is adjusted for the number of pairs by Holm's rule."
_WITHIN = " Within strata is the RDMs' correlation on what the strata, or the time bins, leave unexplained."
_CONTROLS = {
    "relabelled": "Chance is the candidate with its conditions relabelled.",
    "scrambled": "Its scrambled self has its mean course and smoothness, and tells the conditions apart at random.",
    "untrained": "Its untrained self is the same network before learning.",
    "stratum_only": "Its stratum-only self is the candidate averaged within each stratum or time bin.",
}


def ranking_conclusion(ranking: Ranking, evidence: Picture | Table | None) -> Conclusion:
    opening = ranking_opening(ranking)
    return Conclusion(opening.headline, opening.certainty, opening.lines, evidence)


def ranking_picture(
    store: Store | None, ranking: Ranking, title: str = "Candidates against the reference"
) -> Picture | None:
    if not (count := len(scored(ranking))):
        return None
    with_bars = sum(candidate["interval"] is not None for candidate in scored(ranking))
    caption = "Bars are 95% intervals." if with_bars else "These data give no intervals."
    caption += " To tell two candidates apart, read their paired test and not the overlap." if with_bars > 1 else ""
    caption += f" These are the closest {MOST_ROWS} of {count}." if count > MOST_ROWS else ""
    return picture(store, "ranking", ranking_figure(ranking, title), caption)


def ranking_parts(store: Store | None, ranking: Ranking, subject: str = "subject") -> list[str | Picture | Table]:
    if ranking["skipped"]:
        return [ranking["skipped"]]
    tables = ranking_tables(ranking)
    parts: list[str | Picture | Table] = [_ranking_table(ranking, tables["ranking"])]
    controls = tables["controls"]
    if len(tested := controls[controls.verdict.notna() | (controls.control != "relabelled")]):
        parts.append(_controls_table(tested))
    parts += _untested_lines(ranking)
    scores = ", ".join(f"{control_name(name)} {number(score)}" for name, score in ranking["controls"].items())
    parts += [f"The controls score: {scores}."] if scores else []
    if len(ranking["subjects"]) > 1 and scored(ranking):
        caption = "Each subject alone. They weigh equally in the ranking, whatever their numbers of units and trials."
        parts += [
            picture(store, "subjects", subjects_figure(ranking, f"Each {subject}"), caption),
            _subjects_table(ranking),
        ]
    return parts


def _ranking_table(ranking: Ranking, frame: pd.DataFrame) -> Table:
    columns: dict[str, Any] = {
        "candidate": lambda row: row.candidate + " (winner)" * bool(row.winner and len(frame) > 1),
        f"{ranking['measure']} (95%)": lambda row: with_range(row.score, row.low, row.high),
    }
    if len(scored(ranking)) > 1:
        columns["behind the first (95%)"] = lambda row: with_range(row.behind, row.behind_low, row.behind_high)
        columns["Holm p"] = lambda row: p_text(row.behind_p_holm)
        columns["against the first"] = _standing
    optional = {"within strata": "within_strata", "untrained": "untrained"}
    columns |= {heading: column for heading, column in optional.items() if frame[column].notna().any()}
    columns |= {"agents": "seeds"} if (frame.seeds > 1).any() else {}
    columns["interval is over"] = "over"
    explained = {"agents": _AGENTS, "Holm p": _GAPS, "within strata": _WITHIN}
    caption = (_DYNAMICS if ranking["measure"] == Dsa.title else _RANKING) + "".join(
        text for heading, text in explained.items() if heading in columns
    )
    table = Table.of(caption, frame, columns)
    if len(scored(ranking)) > 1:
        table.rows[0][2:5] = [""] * 3  # the first is behind nobody
    return table


def _standing(row: pd.Series) -> str:
    return "left out" if pd.isna(row.score) else behind_text(row.is_behind)


def _controls_table(frame: pd.DataFrame) -> Table:
    explained = [text for control, text in _CONTROLS.items() if (frame.control == control).any()]
    columns = {
        "candidate": "candidate",
        "control": lambda row: control_name(row.control),
        "control's score": "control_score",
        "lead (95%)": lambda row: with_range(row.gap, row.low, row.high),
        "p": lambda row: p_text(row.p_value),
        "Holm p": lambda row: p_text(row.p_holm),
        "beats it?": lambda row: control_verdict(row.verdict, row.gap, row.p_holm),
        "tested over": "over",
    }
    return Table.of(" ".join(["Each candidate against each control, by a paired test.", *explained]), frame, columns)


def _untested_lines(ranking: Ranking) -> list[str]:
    """Why a test against a control has no verdict, once for all the candidates that share the reason."""
    names_by_reason: dict[tuple[str, str], list[str]] = {}
    for candidate in scored(ranking):
        for control, test in candidate["against"].items():
            if not is_tested(test):
                names_by_reason.setdefault((control, test["answer"]), []).append(candidate["name"])
    return [
        f"{'Each candidate' if len(names) == len(scored(ranking)) > 1 else listed(names)} against "
        f"{control_name(control)}: {reason}"
        for (control, reason), names in names_by_reason.items()
    ]


def _subjects_table(ranking: Ranking) -> Table:
    candidates, subjects = scored(ranking)[:MOST_ROWS], ranking["subjects"]
    header = ["subject", "conditions", *(candidate["name"] for candidate in candidates)]
    rows = [
        [subject["name"], str(subject["conditions"])]
        + [number(candidate["by_subject"].get(subject["name"])) for candidate in candidates]
        for subject in subjects
    ]
    caption = f"{ranking['measure']} in each subject."
    if len(candidates) < len(scored(ranking)):
        caption += f" These are the closest {len(candidates)} candidates."
    if any(subject["ceiling"] is not None for subject in subjects):
        caption += " A subject's ceiling allows for the noise of its trials, and not for how subjects differ."
        header.append("ceiling")
        rows = [[*row, number(subject["ceiling"])] for row, subject in zip(rows, subjects, strict=True)]
    return Table(caption, header, rows)
