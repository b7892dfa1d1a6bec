"""The figures of a ranking."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from repscope.analysis.ranking import Ranking
from repscope.ray_app.report.compare_words import is_tested
from repscope.ray_app.report.style import COLOURS, new_figure
from repscope.ray_app.report.wording import control_name, with_range
from repscope.ray_app.storage.file_names import distinct_tails

MOST_ROWS = 10
_GREY = "#6b7480"
# The controls that are made of the candidate, and their marks.
_SELVES = {"relabelled": "|", "scrambled": "+", "untrained": "o", "stratum_only": "x"}
_CODES = ("random_code", "stratum_code")


def scored(ranking: Ranking) -> list[dict[str, Any]]:
    return [candidate for candidate in ranking["candidates"] if candidate["score"] is not None]


def labels_of(names: Sequence[str]) -> list[str]:
    """Short enough for a figure. Paths lose the folders that they do not need, and no name is cut."""
    tails = distinct_tails([Path(name) for name in names])
    are_paths = any(len(Path(name).parts) > 1 for name in names) and len(set(tails)) == len(tails)
    return [textwrap.fill(label, 26) for label in (tails if are_paths else names)]


def ranking_figure(ranking: Ranking, title: str) -> Figure:
    candidates = scored(ranking)[:MOST_ROWS]
    controls = {name: score for name, score in ranking["controls"].items() if name not in _CODES and score is not None}
    rows = len(candidates) + len(controls)
    figure = new_figure(7, max(1.5 + 0.3 * rows, 2.4), title)
    axes = figure.subplots()
    _draw_ceiling(axes, ranking)
    for place, candidate in enumerate(candidates):
        _draw_candidate(axes, place, candidate)
    if controls:
        axes.plot(list(controls.values()), range(len(candidates), rows), "s", color=_GREY, ms=5, label="your control")
    intervals = [ranking.get("control_intervals", {}).get(name) for name in controls]
    for place, interval in enumerate(intervals, len(candidates)):
        if interval:
            axes.hlines(place, *interval, color=_GREY, lw=2)
    axes.set_yticks(range(rows), labels_of([candidate["name"] for candidate in candidates]) + labels_of(list(controls)))
    for label, candidate in zip(axes.get_yticklabels(), candidates, strict=False):
        label.set_fontweight("bold" if candidate["name"] == ranking["winner"] else "normal")
    axes.set(ylim=(rows - 0.4, -0.6), xlabel=_measure_label(ranking))

    numbers = [with_range(candidate["score"], *candidate["interval"] or (None, None)) for candidate in candidates]
    numbers += [
        with_range(score, *ends or (None, None)) for score, ends in zip(controls.values(), intervals, strict=True)
    ]
    beside = axes.secondary_yaxis("right")
    beside.set_yticks(range(rows), numbers)
    beside.tick_params(length=0)
    beside.spines["right"].set_visible(False)
    handles = dict(zip(*reversed(axes.get_legend_handles_labels()), strict=True))
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=4)
    return figure


def _measure_label(ranking: Ranking) -> str:
    return f"{ranking['measure']} ({'more' if ranking['larger_is_closer'] else 'less'} is closer)"


def _draw_ceiling(axes: Axes, ranking: Ranking) -> None:
    if ranking["ceiling_band"]:
        axes.axvspan(*ranking["ceiling_band"], color="k", alpha=0.12, lw=0, label="ceiling between subjects")
    if ranking["ceiling"] is not None:
        axes.axvline(ranking["ceiling"], color="k", lw=1.1, label="ceiling")


def _draw_candidate(axes: Axes, place: int, candidate: dict[str, Any]) -> None:
    colour = COLOURS[0]
    axes.plot(candidate["score"], place, "o", color=colour, zorder=3, label="score")
    if candidate["interval"]:
        axes.hlines(place, *candidate["interval"], color=colour, lw=2)
    if candidate["seeds"] > 1:
        scores = np.array(candidate["scores"], float)
        axes.plot(scores, np.full_like(scores, place + 0.27), ".", ms=5, mew=0, color=colour, alpha=0.5, label="agent")
    if len(candidate["by_subject"]) > 1:
        scores = np.array(list(candidate["by_subject"].values()), float)
        axes.plot(scores, np.full_like(scores, place - 0.27), "v", ms=3.5, color=COLOURS[1], label="subject")
    for control, mark in _SELVES.items():
        test = candidate["against"].get(control)
        if test and test["score"] is not None and (control != "relabelled" or is_tested(test)):
            axes.plot(test["score"], place, mark, color=_GREY, mfc="none", zorder=4, label=control_name(control))


def subjects_figure(ranking: Ranking, title: str) -> Figure:
    """A row per subject, with a mark for each candidate."""
    candidates, subjects = scored(ranking)[:MOST_ROWS], [subject["name"] for subject in ranking["subjects"]]
    figure = new_figure(8.5, min(1.6 + 0.4 * len(subjects), 40), title)
    axes, places = figure.subplots(), np.arange(len(subjects))
    offsets = 0.5 * (np.arange(len(candidates)) + 0.5) / len(candidates) - 0.25  # so that equal scores all show
    marks = []
    for candidate, colour, offset in zip(candidates, COLOURS, offsets, strict=False):
        scores = np.array([candidate["by_subject"].get(subject) for subject in subjects], float)
        marks += axes.plot(scores, places + offset, "o", color=colour)
    labels = labels_of([candidate["name"] for candidate in candidates])
    ceilings = np.array([subject["ceiling"] for subject in ranking["subjects"]], float)
    if np.isfinite(ceilings).any():
        marks += axes.plot(ceilings, places, "k|", ms=14)
        labels.append("ceiling")
    axes.set_yticks(places, labels_of(subjects))
    axes.set_yticks(places[1:] - 0.5, minor=True)
    axes.tick_params(which="minor", length=0)
    axes.grid(axis="y", which="minor", color="#e3e7ec")
    axes.set(ylim=(len(subjects) - 0.5, -0.5), xlabel=_measure_label(ranking))
    figure.legend(marks, labels, loc="outside right center")
    return figure
