"""The reference's RDM beside the candidates'."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from repscope.analysis.time_courses import course_and_step
from repscope.ray_app.report.ranking_figures import labels_of
from repscope.ray_app.report.style import draw_rdm, new_figure, panels

_MOST_TICKS, _LONGEST_LABEL = 24, 24
_PANEL_WIDTH, _PANEL_HEIGHT, _LETTER_WIDTH = 3.9, 2.7, 0.055  # inches, with width to spare for the colour bars' numbers


def rdm_figure(rdms: dict[str, dict[str, Any]]) -> Figure:
    """`rdms` are by candidate, as `geometry.pictures` gives them."""
    first = next(iter(rdms.values()))
    shown = [("the reference", first["reference"], first["conditions"])]
    for label, pair in zip(labels_of(list(rdms)), rdms.values(), strict=True):
        shown.append((label, pair["candidate"], pair["conditions"]))
    across = 4 if len(shown) > 6 else 2 if len(shown) == 4 else min(len(shown), 3)
    share_labels = all(conditions == first["conditions"] for *_, conditions in shown)
    label_width = _LETTER_WIDTH * max(len(label) for *_, conditions in shown for label in _ticks(conditions).values())
    width = _PANEL_WIDTH * across + label_width * (1 if share_labels else across)
    figure = new_figure(width, _PANEL_HEIGHT * -(-len(shown) // across) + 0.4, "RDMs")
    figure.set_layout_engine("compressed")  # the default misjudges the margins of square panels
    for place, (axes, (title, matrix, conditions)) in enumerate(
        zip(panels(figure, len(shown), across), shown, strict=True)
    ):
        draw_rdm(axes, matrix, "distance")
        ticks = _ticks(conditions)
        axes.set_yticks(list(ticks), list(ticks.values()), fontsize=6.5)
        axes.tick_params(labelleft=not share_labels or place % across == 0)
        axes.set(title=title, xticks=[])
    return figure


def _ticks(conditions: list[str]) -> dict[float, str]:
    """Where rows are too many to name and come in blocks by time step, the blocks are named."""
    steps = course_and_step(np.array(conditions))[1]
    ticks = {float(row): _shortened(label) for row, label in enumerate(conditions)}
    if len(conditions) > _MOST_TICKS and steps.any() and (np.diff(steps) >= 0).all():
        ticks = {float(np.flatnonzero(steps == step).mean()): f"time step {step}" for step in np.unique(steps)}
    return dict(list(ticks.items())[:: -(-len(ticks) // _MOST_TICKS)])


def _shortened(label: str) -> str:
    """Cut in the middle, as labels often differ only at their end, where a time step stands."""
    half = _LONGEST_LABEL // 2
    return label if len(label) <= _LONGEST_LABEL else f"{label[: half - 1]}\N{HORIZONTAL ELLIPSIS}{label[-half:]}"
