"""Each question's answers on a page. What holds for every candidate is said once."""

from typing import Any

from repscope.analysis.candidates import Answers
from repscope.analysis.ranking import Ranking
from repscope.ray_app.report.comparison_tables import control_scores
from repscope.ray_app.report.opening import score_text
from repscope.ray_app.report.page import Finding
from repscope.ray_app.report.wording import control_name, number, title_of, verdict_text

Line = tuple[str, str]
Asked = dict[str, dict[str, Any]]  # one question's answer, by candidate
_SIDE_BY_SIDE = "Here a candidate's agents are taken together. The ranking averages their single scores."


def comparison_findings(answers: Answers, ranking: Ranking) -> list[Finding]:
    findings = []
    for question in next(iter(answers.values())):
        asked = {name: by_question[question] for name, by_question in answers.items()}
        remarks = _remarks(question, asked, ranking)
        findings.append(
            Finding(
                title_of(question, next(iter(asked.values()))), [*_lines(asked), *(("", remark) for remark in remarks)]
            )
        )
    return findings


def _lines(asked: Asked) -> list[Line]:
    scored = {name: answer for name, answer in asked.items() if answer["statistic"] is not None}
    codes = {_codes_text(answer) for answer in scored.values()}
    shared_codes = codes.pop() if len(codes) == 1 else ""
    reasons = {answer["answer"] if answer["verdict"] is None else "" for answer in asked.values()}
    if len(reasons) == 1 and (reason := reasons.pop()):
        verdict, stop, grounds = reason.partition(".")
        lines = [(verdict + stop, grounds.strip())]
        if shared_codes or not any(codes):
            lines += [("", _scores_text(scored))] if scored else []
        else:
            lines += [(f"{name}:", f"It {score_text(answer)} {_codes_text(answer)}") for name, answer in scored.items()]
    else:
        lines = [_line(name, answer, with_codes=not shared_codes) for name, answer in asked.items()]
    return [*lines, ("", shared_codes)] if shared_codes else lines


def _line(name: str, answer: dict[str, Any], with_codes: bool) -> Line:
    if answer["statistic"] is None:
        return f"{name}:", answer["answer"]
    sentences = [f"It {score_text(answer)}", _codes_text(answer) if with_codes else ""]
    sentences.append(answer["answer"] if answer["verdict"] is None else "")
    return f"{name}: {verdict_text(answer['verdict'])}.", " ".join(filter(None, sentences))


def _scores_text(scored: Asked) -> str:
    measure = next(iter(scored.values())).get("measure")
    scores = "; ".join(f"{name} {number(answer['statistic'])}" for name, answer in scored.items())
    return f"Scores{f' ({measure})' if measure else ''}: {scores}."


def _codes_text(answer: dict[str, Any]) -> str:
    return " ".join(f"A {control_name(code)} scores {number(score)}." for code, score in control_scores(answer).items())


def _remarks(question: str, asked: Asked, ranking: Ranking) -> list[str]:
    remarks = []
    if question == "geometry" and any(candidate["seeds"] > 1 for candidate in ranking["candidates"]):
        remarks.append(_SIDE_BY_SIDE)
    if question == "latent" and any(answer["verdict"] is False for answer in asked.values()):
        remarks.append("This test has little power, so a large p-value is no evidence of a difference.")
    if any(answer["null"] == "visits" for answer in asked.values()):
        remarks.append("Single visits were moved, so a yes says only that the candidate tells conditions apart.")
    return remarks
