"""What a report says of the thesis' own variants and budget, and its maps of the maze."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from repscope.analysis.properties.formulas import activations
from repscope.errors import listed
from repscope.ray_app.papers.thesis.states import GridStates, world_of
from repscope.ray_app.report.page import Section, Table, picture
from repscope.ray_app.report.style import new_figure
from repscope.ray_app.storage.assembly import read_features
from repscope.ray_app.storage.parts import compute_parts, part
from repscope.ray_app.study.analyses import Analysis, Contribution, Tables
from repscope.ray_app.study.learners.stored import stored_weights
from repscope.ray_app.study.model import TRAIN
from repscope.ray_app.study.runs import FINAL, Snapshot

_MOST_VARIANTS, _MOST_TASKS = 14, 6
_VARIANTS = {
    "no-aux": "no auxiliary loss",
    "input-decoder": "also rebuilds the image",
    "next-agent-state": "also predicts how its features will change",
    "next-agent-state-printed": "next-agent-state, with the loss as the thesis prints it",
    "successor-features": "also predicts its discounted future features and the reward",
    "expert-xy": "also predicts its position",
    "expert-xy-colour": "also predicts its position and one fruit's colour",
    "expert-xy-count": "also predicts its position and the fruit left",
    "single-goal": "also learns the way to the centre",
    "all-goals": "also learns the way to the centre and the corners",
    "single-goal-short": "single-goal, always with a discount of 0.9 for that goal",
    "all-goals-short": "all-goals, always with a discount of 0.9 for those goals",
    "pick-red": "also learns to pick red",
    "pick-red-short": "pick-red, always with a discount of 0.9 for that task",
    "random": "an untrained trunk",
    "scratch": "no transfer: trunk and head learn the new task together",
}
_MAPS = (
    "Top: how far each cell's features lie from those of the original goal, as a share of the largest. Below: each "
    "cell's greatest action value after each transfer. Values above 1 show as 1. A star marks the goal, and walls are "
    "grey."
)
Maps = dict[Snapshot, dict[str, Any]]


class Variants(Analysis):
    name, place = "variants", 15

    def report(self, tables: Tables, leads: bool) -> Contribution:
        config, short = self.config, []
        for name in ("train", "transfer"):
            steps, full = getattr(config, name).steps, type(config).model_fields[name].default.steps
            short += [f"{steps:,} steps to {name} (the full study has {full:,})"] * (steps < full)
        rows = [[name, _VARIANTS.get(name, "your own")] for name in config.expanded]
        warnings = [f"The budget is below the thesis': {listed(short)}."] * bool(short)
        return Contribution([Section("The variants", [Table("", ["variant", "what it is"], rows)])], warnings=warnings)


class MazeMaps(Analysis):
    name, place = "maps", 45

    def _snapshots(self) -> list[Snapshot]:
        if not isinstance(self.recordings.states, GridStates):
            return []
        variants, tasks = list(self.config.expanded)[:_MOST_VARIANTS], list(self.config.transfer.tasks)[:_MOST_TASKS]
        last = [
            *self.runs.trained(),
            *(Snapshot(run, FINAL, FINAL) for run in self.runs.transfers if run.phase in tasks),
        ]
        return [snapshot for snapshot in last if snapshot.run.variant.name in variants]

    def compute(self, earlier: Tables) -> Tables:
        calls = {f"maps-{shot.source}": partial(maps_of, self.recordings.states, shot) for shot in self._snapshots()}  # type: ignore[arg-type]
        compute_parts("Mapping the maze", calls, self.store, self.cluster)
        return {}

    def report(self, tables: Tables, leads: bool) -> Contribution:
        if not (maps := {shot: self.store.read_json(part(f"maps-{shot.source}")) for shot in self._snapshots()}):
            return Contribution()
        return Contribution([Section("Maps of the maze", [picture(self.store, "maps", maps_figure(maps), _MAPS)])])


def maps_of(states: GridStates, snapshot: Snapshot) -> dict[str, np.ndarray]:
    """The first seed's value of each cell, and each cell's feature distance from the original goal."""
    run, world = snapshot.run, states.world
    seed, x = next(iter(read_features(states.store, states.file(snapshot, "core")).items()))
    (heads,) = run.learner.value_heads(run, stored_weights(states.store, run.name, FINAL, [seed]))
    maps = np.full((2, world.walls.size), np.nan)
    maps[0, world.open_cells] = activations(heads["value"], x)[-1].max(axis=1)
    maps[0, world_of(run).goal] = np.nan  # no action is ever taken there
    goal = np.searchsorted(world.open_cells, world_of(run).goal)
    maps[1, world.open_cells] = np.linalg.norm(x - x[goal], axis=1)
    return dict(zip(("value", "distance"), maps.reshape(2, *world.walls.shape), strict=True))


def maps_figure(maps: Maps) -> Figure:
    variants = list(dict.fromkeys(shot.run.variant.name for shot in maps))
    phases = list(dict.fromkeys(shot.run.phase for shot in maps))
    figure = new_figure(1.35 * len(variants) + 1.8, 1.45 * len(phases) + 0.7, "Maps of the maze (first seed)")
    grid = figure.subplots(
        len(phases), len(variants), squeeze=False, subplot_kw={"xticks": [], "yticks": [], "frame_on": False}
    )
    images = {}
    for snapshot, by_kind in maps.items():
        run, is_trunk = snapshot.run, snapshot.run.stage == TRAIN
        line, world = grid[phases.index(run.phase)], world_of(run)
        values = np.array(by_kind["distance" if is_trunk else "value"], dtype=float)
        colours = colormaps["magma_r" if is_trunk else "viridis"].with_extremes(bad="#cfd3d8")
        axes, scale = line[variants.index(run.variant.name)], (np.nanmax(values) or 1) if is_trunk else 1
        images[run.phase] = axes.imshow(values / scale, colours, vmin=0, vmax=1)
        axes.plot(*np.unravel_index(world.goal, world.walls.shape)[::-1], "*", color="w", mec="k", mew=0.5, ms=8)
        line[0].set_ylabel("feature distance\nfrom the goal" if is_trunk else f"value,\n{run.phase}")
    for line, phase in zip(grid, phases, strict=True):
        figure.colorbar(images[phase], ax=list(line), shrink=0.85, pad=0.01, aspect=10)
    for axes, variant in zip(grid[0], variants, strict=True):
        axes.set_title(variant, fontsize=8)
    return figure
