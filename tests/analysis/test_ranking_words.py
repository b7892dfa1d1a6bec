"""Every way that a ranking can come out has its sentences."""

from itertools import product

import numpy as np

from benchmarks.calibration.designs import Design, exact
from repscope.analysis import rank
from repscope.analysis.ranking_words import answer_parts

BEATS = {"verdict": True, "score": 0.1, "gap": 0.4, "interval": [0.3, 0.5], "p_holm": 0.001}
LEVEL = BEATS | {"verdict": False, "gap": 0.0, "interval": [-0.1, 0.1], "p_holm": 0.9}
LOSES = BEATS | {"verdict": False, "gap": -0.2, "interval": [-0.3, -0.1]}
UNTESTED = dict.fromkeys(BEATS) | {"answer": "No verdict. The cause."}


def outcomes():
    chances = (BEATS, LEVEL | {"interval": None}, UNTESTED)
    for chance, control, behind in product(
        chances, (None, BEATS, LEVEL, LOSES, UNTESTED), ("alone", True, False, None)
    ):
        against = {"relabelled": chance} | ({"ramp": control} if control else {})
        verdicts = [test["verdict"] for test in against.values() if test["verdict"] is not None]
        best = {"name": "gru", "score": 0.5, "interval": None, "against": against}
        best["beats_controls"] = all(verdicts) if verdicts else None
        gap = {"is_behind": behind, "behind": 0.2, "behind_interval": [0.1, 0.3], "behind_p_holm": 0.01}
        rows = [best] if behind == "alone" else [best, best | gap | {"name": "rnn", "score": 0.3}]
        for winner in (None, "gru") if behind else (None,):
            yield {"candidates": rows, "winner": winner}


def test_only_a_winner_is_called_closest_or_a_match():
    shared = dict.fromkeys(("first_apart", "ceiling", "ceiling_band")) | {"measure": "Spearman", "scope": ""}
    for outcome in outcomes():
        headline = answer_parts(outcome | shared)["headline"]
        claims = headline.startswith(("gru is closest", "gru is the closest", "gru matches"))
        if outcome["winner"] is None:
            assert not claims, headline
        elif outcome["candidates"][0]["beats_controls"] is False:
            assert "loses to" in headline or "not shown to beat" in headline
        else:
            assert claims, headline


def test_a_lead_that_drift_could_explain_is_no_win_and_the_cause_is_named():
    generator, angles = np.random.default_rng(1), np.linspace(0, np.pi, 12)
    code = np.sqrt(2) * np.column_stack([np.cos(angles), np.sin(angles)])
    reference = Design(signal=0.3, numbered=True).record(code, generator)
    ranking = rank(reference, {"tuned": exact(code), "other": exact(generator.normal(size=(12, 2)))})
    assert ranking["winner"] is None and "cannot tell whether it beats chance" in ranking["answer"]
    assert "Slow drift over the trials could explain the match" in ranking["answer_parts"]["certainty"]


def test_a_control_that_beats_every_candidate_is_the_headline():
    generator = np.random.default_rng(0)
    code = generator.normal(size=(12, 4))
    candidates = {"one": exact(code[:, 1:]), "its twin": exact(code[:, 1:])}
    ranking = rank(Design().record(code, generator), candidates, controls={"plain": exact(code)})
    assert ranking["answer"].startswith("No winner: every candidate loses to the control plain.")
    low, high = ranking["control_intervals"]["plain"]
    assert low < ranking["controls"]["plain"] < high
