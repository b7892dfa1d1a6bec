"""`python follow_up_page.py` draws the follow-up's figures, and rewrites its page's tables, from seeds.csv."""

import pandas as pd
from matplotlib.figure import Figure
from page import PAGE, with_tables
from tables import SEEDS, difference, markdown, with_interval

from repscope.ray_app.report.style import house_style
from repscope.ray_app.report.transfer_figures import scatter_figure, series_figure
from repscope.ray_app.report.transfer_words import Layout

FOLLOW_UP_PAGE = PAGE.with_name("follow-up-results.md")
ROWS = SEEDS.query("study == 'follow-up'")
TRAINED, TRANSFERS = ROWS.query("phase == 'train'").set_index(["variant", "seed"]), ROWS.query("phase != 'train'")
SERIES = {task: {"rank": int(task.partition("-")[2])} for task in TRANSFERS.phase.unique()}
LAYOUT = Layout(list(ROWS.variant.unique()), "relu", list(SERIES), "the seven goals", ROWS.seed.nunique(), SERIES)
PROPERTIES = ["sparsity", "orthogonality", "dynamics_awareness", "decorrelation", "non_interference"]
PROPERTIES += ["linear_probing_xy", "complexity_reduction"]
PAIRS = [("fta", "relu"), ("fta", "wide"), ("fta-goals", "relu-goals"), ("fta-goals", "wide-goals")]
PAIRS += [(f"{trunk}-goals", trunk) for trunk in ("relu", "wide", "fta")]
PAIRS += [(name, "scratch") for name in LAYOUT.variants if name not in ("scratch", "random")]


def overall(rows: pd.DataFrame = TRANSFERS) -> pd.Series:
    return rows.groupby(["variant", "seed"], sort=False).score.mean()


def agents() -> pd.DataFrame:
    """Each trunk's properties when its training ends, and its mean score."""
    return TRAINED[PROPERTIES].assign(diversity=1 - TRAINED.specialization, score=overall())


def scores_table() -> str:
    rows = []
    for variant, own in TRANSFERS.groupby("variant", sort=False):
        stops = TRAINED.query("variant == @variant and score.notna()").stopped_at / 1000
        ends = ", ".join("never" if pd.isna(stop) else f"{stop:.0f}" for stop in stops)
        rows.append([variant, ends, f"{own.learning_rate.iloc[0]:g}", with_interval(overall(own))])
    return markdown(["", "stopped after, thousand steps", "transfer rate", "mean score"], rows)


def differences_table() -> str:
    means = overall()
    rows = [[f"{a} less {b}", difference(means[a], means[b])] for a, b in PAIRS]
    return markdown(["", "mean score"], rows)


def all_tables() -> dict[str, str]:
    return {"scores": scores_table(), "differences": differences_table()}


def figures() -> dict[str, Figure]:
    measured = agents()
    scatter = scatter_figure(LAYOUT, measured.reset_index(), list(measured.columns.drop("score")))
    return {"rank": series_figure(LAYOUT, TRANSFERS), "properties": scatter}


if __name__ == "__main__":
    with house_style():
        for name, figure in figures().items():
            figure.savefig(PAGE.parent / "figures" / f"follow-up-{name}.png", dpi=90)
    FOLLOW_UP_PAGE.write_text(with_tables(FOLLOW_UP_PAGE.read_text(), all_tables()))
