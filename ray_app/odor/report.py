"""The odor study's report."""

from typing import Any

import pandas as pd

from ray_app.groups import failure_notes
from ray_app.odor import figures
from ray_app.odor.config import REFERENCE, OdorConfig
from ray_app.odor.findings import findings
from ray_app.odor.results import TABLES
from ray_app.parts import part
from ray_app.report.page import Page, Picture, Section, Table, picture
from ray_app.store import Store
from ray_app.wording import number, p_text, verdict_text, with_range

_SIMULATED = (
    "The reference is simulated. It is built from the task's variables, so agreeing with it says nothing about rats. "
    "Set reference.recordings to use your own recordings."
)
_TASK = (
    "A trial's condition is its position (P1 to P6) in one of four odor sequences (S1a, S1b, S2a, S2b). An RDM holds "
    "the angle between the centred mean activity of every two conditions, ordered by position and then by sequence. "
    "Each problem has its own odors. A ceiling is what one half of the reference's visits scores against the other. "
    "The method is that of Bruch et al., called the paper below."
)
_REFERENCE_FIGURE = "After the paper's Figure 3. (a) A mark per trial, with similar activity nearby. (b) The RDM."
_COMPARISON = (
    "Top row, question 1: RDMs (a-c), and their rank correlation beside its null, in which whole conditions move "
    "within a position (d). A star marks a Holm-adjusted p of 0.05 or less. Middle row, question 2: half of the "
    "visits align the two sides by CCA, and the other half's RDM (e) is rebuilt from the common space (f-h). Bottom "
    "row, question 3: a nearest-neighbours decoder is trained on some problems of the candidate and tested on the "
    "reference's others. (i) Its decisions on the last day. (j) The first common factors on the same grid of "
    "conditions, red low and blue high. (k) Accuracy by the paper's procedure, whose alignment hands the labels "
    "across. (l) Accuracy on conditions left out of the alignment, which decides the verdict. Error bars are 95% "
    "intervals over the splits, and the marks after the last day are the controls."
)
_DIRECT = (
    "Bars: all agents of a variant side by side. Dots: each agent alone. The test is a two-sided Mann-Whitney U "
    "test between the variants' agents, with Holm's adjustment over the problems; with two variants, a star marks "
    "0.05 or less."
)
_LEARNING = (
    "Means over agents, with 95% intervals. A condition is right when a greedy episode takes both right actions on "
    "every visit; the dotted line is the most that an agent without memory can reach, and the axis is cut at 14. "
    "Staleness counts the updates that other workers made while a gradient was being computed."
)
_CEILING = (
    "The ceiling holds the reference's even visits against its odd ones. Each half is noisier than the whole, so a "
    "candidate without noise can pass it. Holm's adjustment runs over a candidate's problems, for each question and "
    "null."
)


def page_of(config: OdorConfig, store: Store) -> Page:
    tables = {name: store.read_frame(f"results/{name}.parquet") for name in TABLES}
    sections = _figure_sections(config, store, tables)
    warnings = ([_SIMULATED] if config.simulated else []) + failure_notes(store, config.variants, config.seeds)
    return Page(
        "The odor study",
        f"{config.seeds} agents of each variant, trained by A3C on {len(config.problems)} problems of the odor "
        f"sequence task for {config.train.episodes} episodes each, and held against the {config.label(REFERENCE)}.",
        warnings,
        findings(config, tables),
        [*sections, Section("All tests", _test_tables(config, tables))],
    )


def _figure_sections(config: OdorConfig, store: Store, tables: dict[str, pd.DataFrame]) -> list[Section]:
    reference = figures.reference_figure(config, store.read_json(part("embedding")))
    sections = [Section("The reference", [_TASK, picture(store, "reference", reference, _REFERENCE_FIGURE)])]
    for candidate in tables["decoding"].candidate:
        rdms, decoded = (store.read_json(part(f"{kind}-{candidate}")) for kind in ("rdms", "decoding"))
        figure = figures.comparison_figure(config, candidate, rdms, decoded, tables)
        after = {REFERENCE: "Figure 7", "rnn": "Figure 8", "ffn": "Figure 9"}.get(candidate, "Figures 8 and 9")
        title = "Across problems" if candidate == REFERENCE else f"The {config.label(candidate)} agents"
        sections.append(
            Section(
                title, [picture(store, f"compare-{candidate}", figure, f"After the paper's {after}. {_COMPARISON}")]
            )
        )
    if len(config.variants) > 1:
        direct = picture(
            store, "variants", figures.direct_figure(config, tables), f"After the paper's Figure 10. {_DIRECT}"
        )
        columns: dict[str, Any] = {
            "question": "question",
            "problem": "problem",
            "first": lambda row: f"{config.label(row['first'])}: {number(row.first_median)}",
            "second": lambda row: f"{config.label(row['second'])}: {number(row.second_median)}",
            "share of pairs that the first wins": "first_wins",
        }
        caption = f"The median agent's statistic against the {config.label(REFERENCE)}."
        sections.append(
            Section("Variant against variant", [direct, Table.of(caption, tables["direct"], columns | _P_VALUES)])
        )
    return [
        *sections,
        Section("Learning", [picture(store, "learning", figures.learning_figure(config, tables), _LEARNING)]),
    ]


_P_VALUES: dict[str, Any] = {"p": lambda row: p_text(row.p_value), "Holm p": lambda row: p_text(row.p_holm)}


def _test_tables(config: OdorConfig, tables: dict[str, pd.DataFrame]) -> list[str | Picture | Table]:
    reference, tests = config.label(REFERENCE), tables["tests"]
    candidate: dict[str, Any] = {"candidate": lambda row: config.label(row.candidate)}
    verdict: dict[str, Any] = {"verdict": lambda row: verdict_text(row.verdict)}
    start = candidate | {
        "problem": lambda row: f"{row.problem} against A" if row.candidate == REFERENCE else row.problem,
        "Spearman": "statistic",
        "null mean": "null_mean",
    } | _P_VALUES  # fmt: skip
    controls = {"geometry": {}, "latent": {"random code": "random_code", "position code": "stratum_code"}}
    parts: list[str | Picture | Table] = [_CEILING]
    for question, title in (("geometry", "Question 1, geometry"), ("latent", "Question 2, latent factors")):
        own = tests[(tests.question == question) & (tests["null"] == "conditions")]
        columns = start | verdict | {"ceiling": "ceiling", "untrained": "untrained"} | controls[question]
        parts.append(
            Table.of(f"{title}, against the {reference}: {own.permutations.max():,} relabellings.", own, columns)
        )
        parts += [
            f"{config.label(name)}: {notes.iloc[0]}" for name, notes in own[own.notes != ""].groupby("candidate").notes
        ]

    def with_interval(score: str) -> Any:
        return lambda row: with_range(row[score], row[f"{score}_low"], row[f"{score}_high"])

    def both(control: str) -> Any:
        return lambda row: f"{number(row[f'{control}_unseen'], 2)} / {number(row[f'{control}_seen'], 2)}"

    columns = candidate | {"unseen (95%)": with_interval("unseen"), "null mean": "null_mean"} | _P_VALUES | verdict
    columns |= {"seen (95%)": with_interval("seen"), "random code": both("random_code")}
    columns |= {"position code": both("stratum_code"), "untrained": both("untrained")}
    caption = (
        f"Question 3, decoding the {reference}, whose own row is the ceiling. Controls show unseen / seen accuracy. "
        f"The null relabels the candidate's conditions across positions ({tables['decoding'].permutations.max():,} "
        "relabellings), and a verdict needs p of 0.01 or less."
    )
    parts.append(Table.of(caption, tables["decoding"], columns))
    if len(visits := tests[tests["null"] == "visits"]):
        caption = (
            f"Single visits moved within a position, against the {reference}. This tests only whether a candidate "
            "tells conditions apart at all, and decides no verdict."
        )
        parts.append(Table.of(caption, visits, {"question": "question"} | start))
    return parts
