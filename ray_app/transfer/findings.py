"""The representation study's answers in plain words."""

import pandas as pd

from ray_app.report.page import Finding
from ray_app.transfer.config import TransferConfig
from ray_app.transfer.figures import words
from ray_app.wording import number
from repscope.errors import listed

FEWEST_SEEDS = 5
_RUNAWAY = 2


def budget_warnings(config: TransferConfig) -> list[str]:
    thesis = type(config)(study=config.study)  # type: ignore[call-arg]
    short = [f"{config.seeds} seeds (at least {FEWEST_SEEDS} are needed)"] if config.seeds < FEWEST_SEEDS else []
    for name in ("train", "transfer"):
        if (steps := getattr(config, name).steps) < (full := getattr(thesis, name).steps):
            short.append(f"{steps:,} steps to {name} (the full study has {full:,})")
    return [f"The budget is too small for conclusions: {listed(short)}."] if short else []


def findings(config: TransferConfig, tables: dict[str, pd.DataFrame]) -> list[Finding]:
    tasks = config.transfer.tasks
    transfer, correlations = tables["transfer"], tables["correlations"]
    return [
        Finding(
            "Which representations transfer?", [_transfer_line(task, transfer[transfer.task == task]) for task in tasks]
        ),
        Finding(
            "Which properties go with transfer?",
            [_correlation_line(task, correlations[correlations.task == task], config.seeds) for task in tasks],
        ),
        Finding("Did the agents learn?", _learning_lines(config, tables)),
    ]


def _transfer_line(task: str, rows: pd.DataFrame) -> tuple[str, str]:
    rows = rows.set_index("variant")
    verdict = f"On the {task} task, {rows.iqm.idxmax()} scores highest ({number(rows.iqm.max(), 2)})."
    if "no-aux" not in rows.index:
        return verdict, ""
    plain = rows.loc["no-aux"]
    if plain.seeds < FEWEST_SEEDS:
        return verdict, f"no-aux scores {number(plain.iqm, 2)}. There are too few seeds to tell the variants apart."
    few, rows = rows.index[rows.seeds < FEWEST_SEEDS], rows[rows.seeds >= FEWEST_SEEDS]
    above, below = rows.index[rows.low > plain.high], rows.index[rows.high < plain.low]
    return verdict, (
        f"With intervals that do not overlap, above no-aux ({number(plain.iqm, 2)}): {listed(above, 20) or 'none'}. "
        f"Below it: {listed(below, 20) or 'none'}." + f" Too few seeds to say: {listed(few, 20)}." * bool(len(few))
    )


def _correlation_line(task: str, rows: pd.DataFrame, seeds: int) -> tuple[str, str]:
    if rows.low.isna().all():
        return f"On the {task} task: no verdict.", "An interval needs three or more variants whose scores differ."
    if seeds < FEWEST_SEEDS:
        return f"On the {task} task: no verdict.", "There are too few seeds. The correlations are given below."
    clear = rows[(rows.low > 0) | (rows.high < 0)].sort_values("spearman", key=abs, ascending=False)
    if clear.empty:
        return f"On the {task} task: none clearly.", "Every property's 95% interval holds 0."
    named = "; ".join(f"{words(row.property)} ({row.spearman:+.2f})" for row in clear.itertuples())
    return (
        f"On the {task} task: {named}.",
        "These rank correlations have 95% intervals that exclude 0, before any adjustment.",
    )


def _learning_lines(config: TransferConfig, tables: dict[str, pd.DataFrame]) -> list[tuple[str, str]]:
    lines, half = [], config.world().best_return / 2
    trained = tables["scores"].query("phase == 'train'").groupby("variant", sort=False).learned.agg(["sum", "count"])
    if len(trained):
        behind = [
            f"{name} ({row['sum']} of {row['count']})" for name, row in trained.iterrows() if row["sum"] < row["count"]
        ]
        verdict = f"{trained['sum'].sum()} of {trained['count'].sum()} agents learned the original task."
        text = f"That is a return of {half:g} or more over the last fifth of training."
        lines.append(
            (
                verdict,
                text + (f" Variants in which some did not, with how many did: {listed(behind, 20)}." if behind else ""),
            )
        )
    final = tables["properties"].query("phase == 'train' and snapshot == 'final'")
    if len(runaway := final[final.largest_value > _RUNAWAY * config.world().best_return]):
        counts = [f"{name} ({count})" for name, count in runaway.variant.value_counts(sort=False).items()]
        text = (
            f"For the task or a control task, they end training at over {_RUNAWAY} times the best possible return, in: "
            f"{listed(counts, 20)}. Their features count in every result."
        )
        if steadier := [
            f"{name}-short" for name in runaway.variant.unique() if f"{name}-short" in config.auxiliaries()
        ]:
            text += f" A lower discount may prevent it: see {listed(steadier)}."
        lines.append((f"{len(runaway)} agents' values ran away.", text))
    flagged = tables["properties"].query("complexity_flagged and phase != 'train'")
    if len(flagged):
        text = f"They are high in transfers that failed to learn, in: {listed(flagged.variant.unique(), 20)}."
        lines.append((f"{len(flagged)} complexity scores are flagged.", text))
    return lines
