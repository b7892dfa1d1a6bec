"""A maze's cells as goals, ordered by how like the way to them is to the way to another."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path
from threadpoolctl import threadpool_limits

from repscope.envs.grid import World
from repscope.errors import InputError

_DISCOUNT, _MOST_CELLS = 0.99, 500  # the work grows with the fourth power of the cells


def likeness(world: World) -> np.ndarray:
    """For each open cell, the inner product of its optimal policy's successor matrix with that of the world's goal."""
    cells = world.open_cells
    if len(cells) > _MOST_CELLS:
        raise InputError(f"Goals are ranked in up to {_MOST_CELLS} open cells, and this map has {len(cells)}.")
    reached = np.searchsorted(cells, world.rules.moves[cells])
    starts = np.broadcast_to(np.arange(len(cells))[:, None], reached.shape)
    distances = shortest_path(csr_array((np.ones(reached.size), (starts.ravel(), reached.ravel()))), unweighted=True)

    def successors(goal: int) -> np.ndarray:
        left = distances[reached, goal]
        is_best = left == left.min(axis=1, keepdims=True)
        transitions = np.zeros_like(distances)
        np.add.at(transitions, (starts, reached), is_best / is_best.sum(axis=1, keepdims=True))
        transitions[goal] = 0
        return np.linalg.inv(np.eye(len(cells)) - _DISCOUNT * transitions)

    original = successors(int(np.searchsorted(cells, world.goal)))
    with threadpool_limits(1):  # on matrices so small, threads only wait for each other
        return np.array([np.vdot(original, successors(goal)) for goal in range(len(cells))])


def goals_by_rank(world: World) -> list[tuple[int, int]]:
    """As (row, column), from the most alike. Rounding keeps ties in one order on every machine."""
    order = np.argsort(-likeness(world).round(6), kind="stable")
    return [divmod(int(cell), world.walls.shape[1]) for cell in world.open_cells[order]]
