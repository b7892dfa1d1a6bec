"""The part of a report that holds candidates against a reference."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ray_app.comparisons import Answers, control_scores, ranking_table, test_table
from ray_app.report.page import Finding, Picture, Section, Table, picture
from ray_app.report.style import COLOURS, new_figure, panels
from ray_app.store import Store
from ray_app.wording import TITLES, number, p_text, verdict_text, with_range
from repscope.errors import listed

_MOST_RDMS = 7
_RANKING = (
    "Each candidate's RDM against the reference's; for a variant, the mean over its agents. Lines are 95% intervals "
    "over the reference's noise and the agents. The ceiling holds the reference's even visits against its odd ones; "
    "a candidate without noise can pass it. The controls know nothing of the task: a random vector per condition, "
    "or one per stratum."
)
_TESTS = (
    "Geometry compares RDMs. Latent factors rebuilds the reference's held-out RDM from the space that it shares "
    "with the candidate. Decoding is accuracy on conditions left out of the alignment, and its verdict needs p of "
    "0.01 or less. The null relabels the candidate; a variant's agents are tested side by side."
)


def comparison_findings(answers: Answers, ranking: dict[str, Any]) -> list[Finding]:
    found = (
        [Finding("Which candidate is closest to the reference?", ranking_lines(ranking))]
        if ranking["candidates"]
        else []
    )
    for question in next(iter(answers.values())):
        lines = [_line(name, own[question]) for name, own in answers.items()]
        if question == "latent" and any(own[question]["verdict"] is False for own in answers.values()):
            lines.append(("", "This test has little power, so a large p-value is no evidence of a difference."))
        if any(own[question]["null"] == "visits" for own in answers.values()):
            lines.append(
                ("", "Single visits were moved, so a yes says only that the candidate tells conditions apart.")
            )
        found.append(Finding(TITLES[question], lines))
    return found


def _line(name: str, answer: dict[str, Any]) -> tuple[str, str]:
    if answer["verdict"] is None:
        return f"{name}:", answer["answer"]
    controls = control_scores(answer)
    return f"{name}: {verdict_text(answer['verdict'])}.", (
        f"It scores {number(answer['statistic'], 2)}, and {number(answer['null_mean'], 2)} when relabelled "
        f"(p = {p_text(answer['p_value'])}; Holm-adjusted {p_text(answer['p_holm'])})."
        + "".join(f" A {key.replace('_', ' ')} scores {number(score, 2)}." for key, score in controls.items())
    )


def ranking_lines(ranking: dict[str, Any]) -> list[tuple[str, str]]:
    best, *others = ranking_table(ranking).itertuples()
    ceiling = "" if ranking["ceiling"] is None else f", and the ceiling {number(ranking['ceiling'], 2)}"
    text = f"Its {ranking['measure']} is {with_range(best.score, best.low, best.high)}{ceiling}."
    if behind := [row.candidate for row in others if row.behind_low > 0]:
        text += f" It is clearly ahead of {listed(behind, 20)}."
    if level := [row.candidate for row in others if not row.behind_low > 0]:
        text += f" It cannot be told apart from {listed(level, 20)}."
    lines = [(f"{best.candidate}.", text)]
    sign, controls = (
        1 if ranking["larger_is_closer"] else -1,
        ranking["controls"] | {"its untrained agents": best.untrained},
    )
    scores = {name.replace("_", " "): score for name, score in controls.items() if not pd.isna(score)}
    matched = [name for name, score in scores.items() if sign * score >= sign * best.score]
    verdict = f"Controls that do as well: {listed(matched)}." if matched else "It scores better than every control."
    return [*lines, (verdict, f"They score: {listed(f'{name} {number(score, 2)}' for name, score in scores.items())}.")]


def comparison_sections(
    store: Store | None, answers: Answers, ranking: dict[str, Any], rdms: dict[str, Any]
) -> list[Section]:
    ranked: list[str | Picture | Table] = [ranking["skipped"]] if ranking["skipped"] else []
    if ranking["candidates"]:
        columns: dict[str, Any] = {
            "candidate": "candidate",
            f"{ranking['measure']} (95%)": lambda row: with_range(row.score, row.low, row.high),
            "behind the first (95%)": lambda row: with_range(row.behind, row.behind_low, row.behind_high),
        }
        table = ranking_table(ranking)
        columns |= {"untrained": "untrained"} if table.untrained.notna().any() else {}
        ranked += [
            picture(store, "ranking", _ranking_figure(ranking), _RANKING),
            Table.of("The ranking.", table, columns),
        ]
    order = [row["name"] for row in ranking["candidates"]] or list(rdms)
    if drawn := {name: rdms[name] for name in order[:_MOST_RDMS] if rdms[name]}:
        caption = (
            "The distance between every two conditions, grouped by stratum. Darker is further, on each RDM's own scale."
        )
        ranked.append(picture(store, "rdms", _rdm_figure(drawn), caption))
    columns = {"candidate": "candidate", "question": "question", "statistic": "statistic", "null mean": "null_mean"}
    columns |= {"p": lambda row: p_text(row.p_value), "Holm p": lambda row: p_text(row.p_holm)}
    columns |= {"verdict": lambda row: verdict_text(row.verdict), "ceiling": "ceiling"}
    columns |= {"random code": "random_code", "stratum code": "stratum_code"}
    notes = [
        *ranking.get("notes", []),
        *(note for own in answers.values() for one in own.values() for note in one["notes"]),
    ]
    tests: list[str | Picture | Table] = [
        Table.of(_TESTS, test_table(answers), columns),
        *list(dict.fromkeys(notes))[:30],
    ]
    return [Section("Ranking", ranked), Section("Tests", tests)]


def _ranking_figure(ranking: dict[str, Any]) -> Figure:
    table = ranking_table(ranking)
    figure = new_figure(8.5, 1.6 + 0.38 * len(table), "Candidates against the reference")
    axes, places = figure.subplots(), np.arange(len(table))
    for place, row in enumerate(ranking["candidates"]):
        if row["seeds"] > 1:
            agents = axes.scatter(row["scores"], [place + 0.2] * row["seeds"], s=8, color=COLOURS[0], alpha=0.4, lw=0)
            agents.set_label("" if place else "one agent")
    axes.hlines(places, table.low, table.high, color=COLOURS[0], lw=2)
    axes.scatter(table.score, places, color=COLOURS[0], zorder=3, label="score")
    if table.untrained.notna().any():
        axes.plot(table.untrained, places, "ko", mfc="none", label="untrained")
    marks = {"ceiling": (ranking["ceiling"], "-"), "random code": (ranking["controls"].get("random_code"), ":")}
    for name, (value, style) in (marks | {"stratum code": (ranking["controls"].get("stratum_code"), "--")}).items():
        if value is not None:
            axes.axvline(value, color="k" if name == "ceiling" else "#888888", ls=style, lw=1.1, label=name)
    axes.set_yticks(places, table.candidate)
    axes.set(
        ylim=(len(table) - 0.4, -0.6),
        xlabel=ranking["measure"] + ("" if ranking["larger_is_closer"] else " (less is closer)"),
    )
    figure.legend(loc="outside right center")
    return figure


def _rdm_figure(rdms: dict[str, Any]) -> Figure:
    first = next(iter(rdms.values()))
    shown = [("the reference", first["reference"], first["conditions"])]
    shown += [(name, own["candidate"], own["conditions"]) for name, own in rdms.items()]
    figure = new_figure(3.3 * min(len(shown), 4), 3.1 * -(-len(shown) // 4) + 0.4, "RDMs")
    for axes, (name, matrix, conditions) in zip(panels(figure, len(shown), 4), shown, strict=True):
        axes.imshow(matrix, "magma_r")
        ticks = range(0, len(conditions), -(-len(conditions) // 24))
        axes.set_yticks(ticks, [conditions[at][:24] for at in ticks], fontsize=6.5)
        axes.set(title=name[-40:], xticks=[])
    return figure
