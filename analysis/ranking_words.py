"""A ranking's answer in sentences: which model, by how much, how sure, against what, and over what it holds."""

from typing import Any

from repscope.analysis.answers import FEWEST_SUBJECTS, p_in_digits, passes
from repscope.errors import listed

Row = dict[str, Any]
CONTROL_NAMES = {
    "relabelled": "chance",
    "scrambled": "its scrambled self",
    "untrained": "its untrained self",
    "stratum_only": "its stratum-only self",
    "random_code": "random code",
    "stratum_code": "stratum code",
}
_MOST_NAMED = 4
_BEATS, _LEVEL, _LOSES, _UNTESTED = "beats", "is not shown to beat", "loses to", "cannot be tested against"
_STANDINGS = {_BEATS: "and", _LEVEL: "or", _LOSES: "and", _UNTESTED: "or"}


def answer_parts(ranking: dict[str, Any]) -> dict[str, str]:
    """In the order in which they are read. A part with nothing to say is empty."""
    best, *others = [row for row in ranking["candidates"] if row["score"] is not None]
    return {
        "headline": _headline(ranking, best, others),
        "certainty": _certainty(ranking["measure"], best, others),
        "controls": _against_controls(best),
        "ceiling": _ceiling(ranking),
        "scope": ranking["scope"],
    }


def _headline(ranking: dict[str, Any], best: Row, others: list[Row]) -> str:
    if ranking["winner"] is not None:
        return _of_winner(best, others)
    if (first_apart := ranking["first_apart"]) is not None:
        return f"No winner: {best['name']} is closest to the recordings joined, and {first_apart} to them one by one."
    return _without_winner(best, others)


def against_chance(row: Row) -> Row:
    """The test that stands for chance. A candidate is scrambled only where relabelling cannot tell."""
    return row["against"].get("scrambled", row["against"]["relabelled"])


def _beats_chance(row: Row) -> bool | None:
    return against_chance(row)["verdict"]


def _of_winner(best: Row, others: list[Row]) -> str:
    name = best["name"]
    if best["beats_controls"] is False:
        opening = f"{name} is closest to the reference, but" if others else name
        lost = _controls_standing(best, _LOSES)
        fault = f"{_LOSES} {_named(lost)}" if lost else f"{_LEVEL} {_named(_controls_standing(best, _LEVEL), 'or')}"
        return f"{opening} {fault}."
    if not others:
        return f"{name} matches the reference better than chance."
    if _beats_chance(best) is None:
        return f"{name} is the closest of these candidates. No test against chance was possible."
    return f"{name} is closest to the reference."


def _without_winner(best: Row, others: list[Row]) -> str:
    name = best["name"]
    if all(_beats_chance(row) is False for row in (best, *others)):
        return f"{'No candidate is' if others else f'{name} is not'} shown to match the reference better than chance."
    lost = [control for control in _controls_standing(best, _LOSES) if control not in CONTROL_NAMES.values()]
    if others and (lost := [c for c in lost if all(c in _controls_standing(row, _LOSES) for row in others)]):
        return f"No winner: every candidate {_LOSES} the control{'s' * (len(lost) > 1)} {_named(lost)}."
    if tied := [row["name"] for row in others if _number(row["score"]) == _number(best["score"])]:
        return f"No winner: {_named([name, *tied])} score the same."
    if others and _beats_chance(best) is None and (lost := _controls_standing(best, _LOSES)):
        return f"No winner: {name} scores best, but {_LOSES} {_named(lost)}."
    if level := [row["name"] for row in others if row["is_behind"] is False]:
        return f"No winner: {name} scores best, but cannot be told apart from {_named(level, 'or')}."
    if any(row["is_behind"] is None for row in others):
        return f"No winner: {name} scores best, but no test of its lead was possible."
    if _beats_chance(best) is None and not others:
        return f"These data cannot tell whether {name} matches the reference better than chance."
    if _beats_chance(best) is None and (unbeaten := _controls_standing(best, _LEVEL)):
        return f"No winner: {name} scores best, but is not shown to beat {_named(unbeaten, 'or')}."
    if _beats_chance(best) is None:
        return f"No winner: {name} scores best, but these data cannot tell whether it beats chance."
    return f"{f'No winner: {name} scores best, but' if others else name} is not shown to beat chance."


def _certainty(measure: str, best: Row, others: list[Row]) -> str:
    sentence = f"{best['name']} scores {_number(best['score'])} ({measure}; {_interval(best['interval'])})."
    if not others:
        return f"{sentence} {_chance_score(against_chance(best))}"
    second = others[0]
    test = "no test was possible"
    if second["is_behind"] is not None:
        test = f"{_interval(second['behind_interval'])}; {_adjusted(second['behind_p_holm'])}"
    gap = f"a gap of {_number(second['behind'])} ({test})"
    sentence += f" Next is {second['name']} with {_number(second['score'])}, {gap}."
    if _beats_chance(best) is None and all(row["is_behind"] for row in others):
        sentence += f" {_chance_score(against_chance(best))}"
    return sentence


def _chance_score(test: Row) -> str:
    if test["verdict"] is None:
        return test["answer"].replace("No verdict.", "No verdict against chance.")
    return f"By chance it would score {_number(test['score'])} ({_adjusted(test['p_holm'])})."


def _controls_standing(row: Row, standing: str) -> list[str]:
    return [CONTROL_NAMES.get(name, name) for name, test in row["against"].items() if _standing(test) == standing]


def _against_controls(row: Row) -> str:
    sentences: list[str] = []
    tests = {name: test for name, test in row["against"].items() if name != "relabelled" or test is against_chance(row)}
    for standing, conjunction in _STANDINGS.items():
        controls = [_control(name, test) for name, test in tests.items() if _standing(test) == standing]
        if controls:
            sentences.append(f"{'It' if sentences else row['name']} {standing} {_named(controls, conjunction)}.")
    return " ".join(sentences)


def _standing(test: Row) -> str:
    if test["verdict"] is None:
        return _UNTESTED
    if test["verdict"]:
        return _BEATS
    return _LOSES if test["interval"] is not None and test["gap"] < 0 and passes(test["p_holm"]) else _LEVEL


def _control(name: str, test: Row) -> str:
    title = CONTROL_NAMES.get(name, name)
    if test["verdict"] is not None:
        return f"{title} ({_number(test['score'])}; {_adjusted(test['p_holm'])})"
    return title if name == "relabelled" or test["score"] is None else f"{title} ({_number(test['score'])})"


def _ceiling(ranking: dict[str, Any]) -> str:
    sentences, band = [], ranking["ceiling_band"]
    if ranking["ceiling"] is not None:
        sentences.append(f"The true model would score about {_number(ranking['ceiling'])}.")
    if band and None not in band:
        sentences.append(f"A subject scores {_number(band[0])} against the others, and {_number(band[1])} against all.")
    return " ".join(sentences)


def scope(ranking: dict[str, Any]) -> str:
    count = len(ranking["subjects"])
    sentence = "The data give no intervals."
    if ranking["over"]:
        sentence = f"The intervals hold for other {_named(ranking['over'])}."
    if count >= FEWEST_SUBJECTS:
        return f"{sentence} They rest on {count} subjects."
    return f"{sentence} The result is about {'this reference' if count == 1 else 'these two subjects'} only."


def _named(names: list[str], conjunction: str = "and") -> str:
    if len(names) > _MOST_NAMED:
        return listed(names, _MOST_NAMED)
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}" if len(names) > 1 else names[0]


def _number(value: float) -> str:
    return f"{value:z.3f}"


def _adjusted(p_holm: float) -> str:
    return f"Holm p = {p_in_digits(p_holm)}"


def _interval(interval: list[float] | None) -> str:
    return "no interval" if interval is None else f"95%: {_number(interval[0])} to {_number(interval[1])}"
