"""`python page.py` draws the results page's figures, and rewrites its tables, from the three CSV files here."""

import re

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from tables import HEADINGS, HERE, SEEDS, TASKS, agents, all_tables, printed, reach

from repscope.ray_app.report.style import COLOURS, house_style, new_figure, panels

PAGE = HERE.parents[1] / "docs" / "thesis-results.md"
_VARIANTS = (
    *("no-aux", "input-decoder", "next-agent-state", "successor-features", "expert-xy", "single-goal", "all-goals"),
    *("next-agent-state-printed", "all-goals-short"),
)
COLOUR = dict(zip(_VARIANTS, COLOURS, strict=False)) | {"random": "#999999", "scratch": "#000000"}
COLOUR |= {
    "pick-red": COLOURS[9],
    "pick-red-short": "#F28FB1",
    "expert-xy-colour": "#1B3A57",
    "expert-xy-count": "#7FD1AE",
}


def legend(figure: Figure, variants: list[str]) -> None:
    handles = [Line2D([], [], color=COLOUR[name], lw=3, label=name) for name in dict.fromkeys(variants)]
    figure.legend(handles=handles, loc="outside right center")


def curves_figure(world: str) -> Figure:
    shown = {(world, "train"): "training"} | {(world, task): f"transfer, {task}" for task in TASKS[world]}
    if world == "eater":
        shown[f"{world}-short", "train"] = "training, the other variants"
    curves = pd.read_csv(HERE / "curves.csv", index_col=["study", "phase", "variant", "seed"]).sort_index()
    steps = SEEDS.groupby(["study", "phase", "variant"]).step.first()
    figure, variants = new_figure(11, 6.4, f"The {world}: means, and each seed faintly"), []
    for axes, (key, name) in zip(panels(figure, len(shown), 2, sharey=True), shown.items(), strict=True):
        for variant, own in curves.loc[key].groupby("variant"):
            thousands = own.columns.astype(int) / own.shape[1] * steps[*key, variant] / 1000
            axes.plot(thousands, own.T, color=COLOUR[variant], lw=0.6, alpha=0.2)
            axes.plot(thousands, own.mean(), color=COLOUR[variant], lw=1.6)
            variants.append(variant)
        axes.set(title=name, xlabel="thousand steps", ylabel="return")
    legend(figure, variants)
    return figure


def agreement_figure() -> Figure:
    measures = [name for name in HEADINGS if name not in ("linear_probing_colour", "linear_probing_count")]
    figure, variants = (
        new_figure(12.5, 5.8, "Here against the thesis: the maze (circles, 95% intervals) and the eater (squares)"),
        [],
    )
    grid = dict(zip(measures, panels(figure, len(measures), 4), strict=True))
    for study, marker in zip(TASKS, "os", strict=False):
        table = agents(study)
        for (variant, phase, measure), cell in printed(study).iterrows():
            if measure in grid and variant in table.index and (phase, measure) in table:
                ours, style = table.loc[variant, (phase, measure)], {"color": COLOUR[variant], "ms": 5, "lw": 0.7}
                grid[measure].errorbar(cell["mean"], ours.mean(), reach(ours) * (len(ours) > 2), marker=marker, **style)
                variants.append(variant)
    for measure, axes in grid.items():
        limits = 0.65 if measure.startswith(("non_interference", "linear_probing")) else -0.05, 1.05
        axes.plot(limits, limits, color="#cccccc", lw=1, zorder=0)
        axes.set(title=HEADINGS[measure], xlabel="thesis", ylabel="here", xlim=limits, ylim=limits)
    legend(figure, variants)
    return figure


def orthogonality_figure() -> Figure:
    figure, variants = new_figure(3 + 4 * len(TASKS), 3.9, "Orthogonality and transfer, a dot per seed"), []
    for axes, (study, (*_, task)) in zip(panels(figure, len(TASKS), 2), TASKS.items(), strict=True):
        for variant, own in agents(study).drop(index="scratch", level=0, errors="ignore").groupby("variant"):
            axes.scatter(own["train", "orthogonality"], own[task, "score"], s=22, color=COLOUR[variant], lw=0)
            variants.append(variant)
        axes.set(title=study, xlabel="orthogonality", ylabel=f"transfer score, {task}")
    legend(figure, variants)
    return figure


def with_tables(text: str, tables: dict[str, str]) -> str:
    """Each table stands under a comment that names it."""
    return re.sub(r"<!-- (.+) -->\n(\|.*\n)*", lambda found: f"<!-- {found[1]} -->\n{tables[found[1]]}\n", text)


def main() -> None:
    with house_style():
        figures = {world: curves_figure(world) for world in TASKS}
        figures |= {"agreement": agreement_figure(), "orthogonality": orthogonality_figure()}
        for name, figure in figures.items():
            figure.savefig(PAGE.parent / "figures" / f"thesis-{name}.png", dpi=90)
    PAGE.write_text(with_tables(PAGE.read_text(), all_tables()))


if __name__ == "__main__":
    main()
