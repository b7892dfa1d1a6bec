"""The rows of a ranking, and the tests between them, whatever the measure."""

from typing import Any

from repscope.analysis import ranking_words
from repscope.analysis.answers import ALPHA, plain
from repscope.analysis.permutations import holm
from repscope.analysis.scoreboard import Estimate, Scores

Ranking = dict[str, Any]
Row = dict[str, Any]
Key = tuple[str, str]  # a model's role and name


def unscored(name: str) -> Row:
    numbers = ("score", "interval", "within_strata", "untrained", "behind", "behind_interval", "behind_p")
    row: Row = {"name": name} | dict.fromkeys((*numbers, "behind_p_holm", "is_behind", "beats_controls"))
    return row | {"over": [], "seeds": 0, "scores": [], "by_subject": {}, "against": {}}


def untested(answer: str) -> dict[str, Any]:
    return dict.fromkeys(("score", "gap", "interval", "p_value", "p_holm", "verdict")) | {"answer": answer, "over": []}


def paired_test(gap: Estimate, theirs: Scores) -> dict[str, Any]:
    test = untested("No verdict. These data give no interval for the gap.")
    test |= {"score": theirs.table.mean(), "gap": gap.value}
    if gap.p_value is None:
        return test
    is_closer = bool(gap.p_value <= ALPHA and gap.value > 0)
    answer = "Yes: the candidate is closer." if is_closer else "No evidence that the candidate is closer."
    return test | {
        "interval": gap.interval,
        "p_value": gap.p_value,
        "over": gap.over,
        "verdict": is_closer,
        "answer": answer,
    }


def fill_gaps(rows: list[Row], gaps: list[Estimate]) -> bool:
    """Fill in each row's gap to the first, and tell whether the first beats all the others.

    The first was picked for its score, so a single gap is one of those between every two candidates. To win is to
    pass every test, which needs no adjustment.
    """
    p_values = [gap.p_value for gap in gaps]
    p_of_win = max((1.0 if p is None else p for p in p_values[: len(rows) - 1]), default=0.0)
    rows[0]["behind"] = 0.0
    for row, gap, p_holm in zip(rows[1:], gaps, holm(p_values), strict=False):
        row |= {"behind": gap.value, "behind_interval": gap.interval, "behind_p": gap.p_value}
        if p_holm is not None:
            row |= {"behind_p_holm": min(p_holm, p_of_win), "is_behind": min(p_holm, p_of_win) <= ALPHA}
    return p_of_win <= ALPHA


def worded(ranking: Ranking) -> Ranking:
    """In plain values, with its answer in front."""
    ranking = plain(ranking)
    ranking["scope"] = ranking_words.scope(ranking)
    parts = ranking_words.answer_parts(ranking)
    return {"answer": " ".join(filter(None, parts.values())), "answer_parts": parts} | ranking
