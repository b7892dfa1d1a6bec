"""Simple Maze (Wang): reach a goal that the image does not show."""

from functools import cache

import numpy as np
from scipy import ndimage

from repscope.envs.goal_order import goals_by_rank
from repscope.envs.grid import GridEnv, World, scaled
from repscope.errors import InputError

# G is the original goal, S the similar one and D the dissimilar one. The control tasks use C and the corners.
MAP = """
...............
...............
######..#######
.....#.........
.....#.........
..#####..######
...............
.......C.......
..#..#..#######
..#..#..#G.....
..#..#..#......
..####..####...
.....#.........
.....#.........
D....#........S
"""
_LARGEST_SIDE = 100
Goal = str | tuple[int, int]


def parse(text: str) -> np.ndarray:
    rows = text.split()
    if not rows or len(set(map(len, rows))) > 1 or max(len(rows), len(rows[0])) > _LARGEST_SIDE:
        raise InputError(
            f"A map has rows of equal length, at most {_LARGEST_SIDE} each way: '#' for a wall, '.' for floor and "
            "letters for goals."
        )
    return np.array([list(row) for row in rows])


def maze(goal: Goal = "G", text: str = MAP, time_limit: int = 100, must_reach: bool = True) -> World:
    """`goal` is a letter on the map, or (row, column). Most starts `must_reach` it; a walled-in few just time out."""
    cells = parse(text)
    walls = cells == "#"
    found = np.argwhere(cells == goal) if isinstance(goal, str) else np.array([goal])
    if found.shape != (1, 2) or (found < 0).any() or (found >= cells.shape).any() or walls[tuple(found[0])]:
        raise InputError(f"The goal {goal} must be exactly one open cell of the map.")
    if (~walls).sum() < 2:
        raise InputError("The map needs an open cell to start from, besides the goal.")
    rooms, _ = ndimage.label(~walls)
    starts, connected = (~walls).sum() - 1, (rooms == rooms[tuple(found[0])]).sum() - 1
    if must_reach and 2 * connected <= starts:
        raise InputError(
            f"Walls cut the goal {goal} off from {starts - connected} of the map's {starts} starts. Open a way to it, "
            "or fill the cells that are cut off with '#'."
        )
    background = scaled(np.where(walls[..., None], (255, 0, 0), (0, 255, 0)))
    cell = int(np.ravel_multi_index(tuple(found[0]), cells.shape))
    return World(walls, background, np.empty(0, np.int64), cell, time_limit, goal_reward=1.0)


def open_corners(text: str = MAP) -> list[tuple[int, int]]:
    cells = parse(text)
    corners = {(row, column) for row in (0, len(cells) - 1) for column in (0, cells.shape[1] - 1)}
    return [corner for corner in sorted(corners) if cells[corner] != "#"]


@cache
def _ranked_goals(text: str) -> list[tuple[int, int]]:
    return goals_by_rank(maze("G", text))


def goal_of_rank(rank: int, text: str = MAP) -> tuple[int, int]:
    goals = _ranked_goals(text)
    if type(rank) is not int or not 0 <= rank < len(goals):
        raise InputError(f"The goals of this map have the ranks 0 to {len(goals) - 1}, and none has {rank}.")
    return goals[rank]


class SimpleMazeEnv(GridEnv):
    """A `rank` takes the place of `goal`. It counts through the open cells, from the goal that is most like G."""

    def __init__(
        self,
        goal: Goal = "G",
        map: str = MAP,
        time_limit: int = 100,
        render_mode: str | None = None,
        rank: int | None = None,
    ) -> None:
        goal = goal if rank is None else goal_of_rank(rank, map)
        super().__init__(maze(goal, map, time_limit), render_mode)
