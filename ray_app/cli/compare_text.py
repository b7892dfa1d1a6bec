"""What `repscope compare` prints: the answer, the ranking, each question, and what was read."""

from typing import Any

from repscope.analysis.candidates import Answers
from repscope.ray_app.report.compare_words import control_verdict, is_tested, notes_of
from repscope.ray_app.report.opening import Opening
from repscope.ray_app.report.wording import TITLES, behind_text, control_name, number, p_text, title_of, with_range

_SHIFTS = "shifts in time"  # the null of a prediction trial by trial


def comparison_text(opening: Opening, answers: Answers, ranking: dict[str, Any], reading_notes: list[str]) -> str:
    lines = [opening.headline, opening.certainty, *(f"  {lead} {rest}" for lead, rest in opening.lines)]
    if not ranking["skipped"]:
        lines += ["", "== Ranking", *_ranking_lines(ranking)]
    skipped = _skipped_for_all(answers)
    for name, by_question in answers.items():
        if asked := [question for question in by_question if question not in skipped]:
            lines += ["", f"== {name}"]
        for question in asked:
            answer = by_question[question]
            lines += [title_of(question, answer), *(f"  {line}" for line in _answer_lines(question, answer))]
    if skipped:
        lines += ["", "== Not asked"]
        lines += [line for question, reason in skipped.items() for line in (TITLES[question], f"  {reason}")]
    return "\n".join([*lines, "", "== The data", *dict.fromkeys([*reading_notes, *notes_of(answers, ranking)])])


def _skipped_for_all(answers: Answers) -> dict[str, str]:
    """The questions that one reason rules out for every candidate, with that reason."""
    first, *others = answers.values()
    return {
        question: answer["answer"]
        for question, answer in first.items()
        if answer["skipped"] and all(other[question]["skipped"] == answer["skipped"] for other in others)
    }


def _ranking_lines(ranking: dict[str, Any]) -> list[str]:
    lines = [f"{ranking['measure']} over {ranking['conditions']} conditions, with 95% intervals."]
    for place, candidate in enumerate(ranking["candidates"], 1):
        if candidate["score"] is None:
            lines.append(f"  -  {candidate['name']}: left out")
            continue
        rows = []
        if place > 1:
            gap = candidate["behind"], candidate["behind_interval"], candidate["behind_p_holm"]
            rows.append(("behind the first", _test_text(*gap, behind_text(candidate["is_behind"]))))
        rows += [(f"against {control_name(name)}", _control_text(test)) for name, test in candidate["against"].items()]
        if candidate["within_strata"] is not None:
            rows.append(("correlation within strata", number(candidate["within_strata"])))
        if len(ranking["subjects"]) > 1:
            rows.append(("by subject", _by_name(candidate["by_subject"])))
        lines.append(f"  {place}. {candidate['name']}: {_with_interval(candidate['score'], candidate['interval'])}")
        lines += [f"       {label:<30} {text}" for label, text in rows]
    return lines + [f"  {control_name(name)}: {number(score)}" for name, score in ranking["controls"].items()]


def _control_text(test: dict[str, Any]) -> str:
    if not is_tested(test):
        return test["answer"]
    verdict = control_verdict(test["verdict"], test["gap"], test["p_holm"])
    return f"{number(test['score'])}, a lead of {_test_text(test['gap'], test['interval'], test['p_holm'], verdict)}"


def _with_interval(value: float, interval: list[float] | None) -> str:
    return with_range(value, *interval or (None, None))


def _test_text(gap: float, interval: list[float] | None, p_holm: float | None, verdict: str) -> str:
    return f"{_with_interval(gap, interval)}: {verdict}" + ("" if p_holm is None else f", Holm p {p_text(p_holm)}")


def _by_name(scores: dict[str, float | None]) -> str:
    return ", ".join(f"{name}: {number(score)}" for name, score in scores.items())


def _answer_lines(question: str, answer: dict[str, Any]) -> list[str]:
    rows: dict[str, str] = {}
    if answer["statistic"] is not None:
        measure = "unseen accuracy" if question == "decoding" else answer.get("measure", "Spearman")
        rows[measure] = f"{answer['statistic']:.6f}"
    if answer["p_value"] is not None:
        rows["p"] = f"{p_text(answer['p_value'])} ({_source_of_p(answer)}); Holm-adjusted {p_text(answer['p_holm'])}"
        null = answer["null"] if answer["null"] == _SHIFTS else f"moving {answer['null']}"
        rows["null mean"] = f"{number(answer['null_mean'])} ({null})"
    if answer["ceiling"] is not None:
        rows["ceiling"] = number(answer["ceiling"])
    if answer["subjects"]:
        rows["by subject"] = _by_name({subject["name"]: subject["statistic"] for subject in answer["subjects"]})
    if "seen" in answer:
        rows["seen accuracy"] = f"{number(answer['seen'])} (chance {number(answer['chance'])})"
    if "canonical_correlations" in answer:
        rows["held-out CCA"] = " ".join(number(value, 2) for value in answer["canonical_correlations"])
    for control, score in answer["controls"].items():
        rows[control_name(control)] = _by_name(score) if isinstance(score, dict) else number(score)
    return [answer["answer"], *(f"{label:<18} {text}" for label, text in rows.items())]


def _source_of_p(answer: dict[str, Any]) -> str:
    if answer["p_value"] == answer["p_subjects"]:
        return "t test over the subjects"
    if answer["exact"]:
        return f"{round(answer['p_value'] * answer['permutations'])}/{answer['permutations']}, exact"
    return f"{answer['permutations']:,} {'shifts' if answer['null'] == _SHIFTS else 'relabellings'}"
