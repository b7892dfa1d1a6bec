"""Each question's answer in plain words."""

import pandas as pd

from analysis.answers import ALPHA
from ray_app.odor.config import REFERENCE, OdorConfig
from ray_app.report.page import Finding
from ray_app.wording import number, p_text, span


def findings(config: OdorConfig, tables: dict[str, pd.DataFrame]) -> list[Finding]:
    reference = config.label(REFERENCE)
    tests = tables["tests"][tables["tests"]["null"] == "conditions"]
    geometry, latent = (
        [_test_line(config, own) for _, own in tests[tests.question == question].groupby("candidate", sort=False)]
        for question in ("geometry", "latent")
    )
    if not tests[tests.question == "latent"].verdict.fillna(False).all():
        latent.append(("", "This test has little power, so a large p-value is no evidence of a difference."))
    found = [
        Finding(f"1. Do the agents arrange the 24 conditions as the {reference} does?", geometry),
        Finding(f"2. Do factors that they share with the {reference} rebuild that arrangement?", latent),
        Finding(
            f"3. Does a go/no-go decoder trained on the agents read the {reference}?",
            [_decoding_line(config, row) for _, row in tables["decoding"].iterrows()],
        ),
    ]
    if len(config.variants) > 1:
        pairs = tables["direct"].groupby(["first", "second", "question"], sort=False)
        found.append(
            Finding(f"Which variant is closer to the {reference}?", [_direct_line(config, own) for _, own in pairs])
        )
    return [*found, Finding("Did the agents learn the task?", _learning_lines(config, tables["evaluations"]))]


def _name(config: OdorConfig, candidate: str) -> str:
    name = (
        f"{config.label(candidate)} across problems" if candidate == REFERENCE else f"{config.label(candidate)} agents"
    )
    return name[0].upper() + name[1:]


def _test_line(config: OdorConfig, tests: pd.DataFrame) -> tuple[str, str]:
    name, passed = _name(config, tests.candidate.iloc[0]), int(tests.verdict.sum())
    if tests.verdict.isna().all():
        return f"{name}: no verdict.", tests.notes.iloc[0] or "There are too few permutations for the adjusted test."
    verdict = f"yes, on {passed} of {len(tests)} problems" if passed else "no evidence on any problem"
    if 0 < passed < len(tests):
        verdict = f"on {passed} of {len(tests)} problems only"
    text = (
        f"The correlation is {span(tests.statistic)}, against {span(tests.null_mean)} with the sequences relabelled "
        f"within each position (p = {span(tests.p_value, p_text)}; Holm-adjusted, which decides, "
        f"{span(tests.p_holm, p_text)}). The ceiling is {span(tests.ceiling)}."
    )
    controls = {"A random code scores": tests.random_code, "Untrained agents score": tests.untrained}
    for words, scores in controls.items():
        if scores.notna().any():
            as_well = ", which is as high or higher" if scores.mean() >= tests.statistic.mean() else ""
            text += f" {words} {span(scores)}{as_well}."
    return f"{name}: {verdict}.", text


def _decoding_line(config: OdorConfig, row: pd.Series) -> tuple[str, str]:
    verdict = (
        "no verdict, as there are too few relabellings"
        if pd.isna(row.verdict)
        else "yes"
        if row.verdict
        else "no evidence"
    )
    text = (
        f"Accuracy on conditions that the alignment never saw is {number(row.unseen, 2)} (chance "
        f"{number(row.chance, 2)}, p = {p_text(row.p_value)}). A random code scores "
        f"{number(row.random_code_unseen, 2)}"
    )
    controls = {"a code of the position alone": row.stratum_code_unseen, "untrained agents": row.untrained_unseen}
    for words, score in controls.items():
        if pd.notna(score):
            text += f"; {words} {number(score, 2)}{', which is as high or higher' if score >= row.unseen else ''}"
    return f"{_name(config, row.candidate)}: {verdict}.", text + "."


def _direct_line(config: OdorConfig, tests: pd.DataFrame) -> tuple[str, str]:
    first, second = config.label(tests["first"].iloc[0]), config.label(tests["second"].iloc[0])
    clear = tests[tests.p_holm <= ALPHA]
    wins = {first: int((clear.first_wins > 0.5).sum()), second: int((clear.first_wins < 0.5).sum())}
    verdict = " and ".join(f"{name} on {count} of {len(tests)} problems" for name, count in wins.items() if count)
    question = "geometry" if tests.question.iloc[0] == "geometry" else "latent factors"
    text = f"The median agent scores {span(tests.first_median)} ({first}) and {span(tests.second_median)} ({second})."
    return f"By {question}: {verdict or 'no difference found'}.", text


def _learning_lines(config: OdorConfig, evaluations: pd.DataFrame) -> list[tuple[str, str]]:
    lines = []
    for variant, own in evaluations[evaluations.snapshot == config.train.snapshots].groupby("variant", sort=False):
        solved = (own.conditions_right == 24).groupby(own.problem).sum()
        verdict = f"{_name(config, variant)}: a median of {own.conditions_right.median():g} of the 24 conditions right."
        counts = ", ".join(f"{count} ({problem})" for problem, count in solved.items())
        text = f"Of {own.seed.nunique()} agents, those with all 24 right at the end of each problem: {counts}."
        if variant == "ffn":
            text = f"The best has {own.conditions_right.max()}. Without memory, at most 22 can be right."
        lines.append((verdict, text))
    return lines
