"""How the grid trunk takes an image apart. It all follows from the world and the layers' shapes.

A *place* is one output of the first convolution. It depends only on the patch under its window, and what it adds to
the second convolution only on that and on its phase, the parity of the place. Over all arrangements of the items there
are few distinct (phase, patch) pairs, the *entries*. The places that see the same items are a *zone*, and a zone's
*code* is the arrangement of those items. A *piece* is one vector that a zone adds to the second layer under one code.
"""

import itertools
from typing import NamedTuple

import numpy as np

from repscope.agents.networks.architecture import Architecture
from repscope.envs.grid import World
from repscope.simd import LANES

PHASES = 4


class Plan(NamedTuple):
    patches: np.ndarray  # (entries, taps x 3), sorted by phase
    phase_start: np.ndarray  # (phases + 1,): each phase's first entry
    places: np.ndarray  # rows of a phase, a zone, the first index into `entry`, and the start of its 2 x 2 outputs
    entry: np.ndarray  # of each place, under each of its zone's codes
    item_steps: np.ndarray  # rows of an item, a zone that sees it, and the item's weight in that zone's code
    terms: np.ndarray  # rows of a piece, an entry that is part of it, and the column of that entry's part
    fixed_slots: np.ndarray  # rows of a zone, its piece under code 0, and where that goes, for the zone with no item
    slots: np.ndarray  # the same for the other zones
    cell_taps: np.ndarray  # (cells, reach, 2): a place that sees the cell or -1, and the tap that does
    agent_change: np.ndarray  # (cells, 3): the agent's colour less the background's
    offsets: np.ndarray  # of the first weight and bias, and the second's, in the parameters
    row_length: int  # of the second layer's sums


def reached(side: int) -> int:
    """The second layer's outputs that the places reach. On an odd side that is one more than the layer has."""
    return (side - 1) // 2 + 2


_plans: dict[tuple[object, ...], Plan] = {}


def plan_for(world: World, architecture: Architecture, offsets: np.ndarray) -> Plan:
    """Worlds that look alike share the work, as a study may have hundreds that differ in their goal."""
    key = world.walls.shape, world.background.tobytes(), world.item_cells.tobytes(), architecture.convolutions
    if key not in _plans:
        _plans[key] = _new_plan(world, architecture, offsets)
    return _plans[key]._replace(offsets=offsets)


def _new_plan(world: World, architecture: Architecture, offsets: np.ndarray) -> Plan:
    window, second = architecture.convolutions
    height, width, _ = architecture.image_shapes(world.background.shape)[1]
    cells = np.pad(np.arange(world.walls.size).reshape(world.walls.shape), window.padding, constant_values=-1)
    views = np.lib.stride_tricks.sliding_window_view(cells, (window.kernel,) * 2)[:: window.stride, :: window.stride]
    under = views.reshape(height * width, -1)  # the cell under each tap of each place, or -1 for padding
    colours = np.vstack([world.background.reshape(-1, 3), np.zeros((1, 3), np.float32)])
    row_length = reached(width) * second.channels

    cell_taps = np.full((world.walls.size, (-(-window.kernel // window.stride)) ** 2, 2), -1)
    zones: dict[tuple[int, ...], int] = {(): 0}
    arrangements: list[list[float]] = []
    places = []
    for place, seen in enumerate(under):
        for tap in np.flatnonzero(seen >= 0):
            cell_taps[seen[tap], cell_taps[seen[tap], :, 0].argmin()] = place, tap
        (row, column), taps = divmod(place, width), np.flatnonzero(np.isin(seen, world.item_cells))
        phase, zone = row % 2 * 2 + column % 2, zones.setdefault(tuple(world.rules.item_at[seen[taps]]), len(zones))
        places.append((phase, zone, len(arrangements), row // 2 * row_length + column // 2 * second.channels))
        for states in itertools.product(range(3), repeat=len(taps)):
            patch = colours[seen]
            patch[taps] = np.where(np.array(states, int)[:, None] > 0, world.palette[list(states)], patch[taps])
            arrangements.append([phase, *patch.ravel()])
    entries, entry = np.unique(arrangements, axis=0, return_inverse=True)
    item_steps = [(item, zone, 3**power) for items, zone in zones.items() for power, item in enumerate(items[::-1])]
    terms, slots = _pieces(places, [3 ** len(items) for items in zones], entry, 2 * second.channels, row_length)
    return Plan(
        patches=entries[:, 1:].astype(np.float32),
        phase_start=np.searchsorted(entries[:, 0], range(PHASES + 1)),
        places=np.array(places, np.uint32),
        entry=entry.astype(np.uint32),
        item_steps=np.array(item_steps, np.uint32).reshape(-1, 3),
        terms=terms,
        fixed_slots=slots[slots[:, 0] == 0],
        slots=slots[slots[:, 0] > 0],
        cell_taps=cell_taps,
        agent_change=world.palette[0] - colours[:-1],
        offsets=offsets,
        row_length=row_length,
    )


def _pieces(
    places: list[tuple[int, int, int, int]], codes: list[int], entry: np.ndarray, half: int, row_length: int
) -> tuple[np.ndarray, np.ndarray]:
    """The plan's terms and slots. A place adds `half` values to each of two rows of the second layer's sums."""
    first_piece: dict[tuple[int, int], int] = {}
    terms, pieces = [], 0
    for (_, zone, first_entry, corner), row, column in itertools.product(places, range(2), range(0, half, LANES)):
        slot = zone, corner + row * row_length + column
        if slot not in first_piece:
            first_piece[slot], pieces = pieces, pieces + codes[zone]
        terms += [
            (first_piece[slot] + code, entry[first_entry + code], row * half + column) for code in range(codes[zone])
        ]
    slots = sorted((zone, piece, start) for (zone, start), piece in first_piece.items())
    return np.array(terms, np.uint32), np.array(slots, np.uint32)
