import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.stats import chisquare

from repscope.envs.eater import eater
from repscope.envs.goal_order import likeness
from repscope.envs.maze import maze
from repscope.errors import InputError

UP, DOWN, RIGHT, LEFT = range(4)


def placed(env, row, column):
    env.reset(seed=0)
    env.unwrapped.state = env.unwrapped.state & ~0xFFFF | row * env.unwrapped.world.walls.shape[1] + column
    return env


@pytest.mark.parametrize("name", ["SimpleMaze", "PickyEater"])
def test_passes_check_env_and_renders(name):
    env = gym.make(f"repscope/{name}-v0", render_mode="rgb_array")
    check_env(env.unwrapped)
    row, column = env.reset(seed=1)[1]["cell"]
    assert env.render()[16 * row, 16 * column].tolist() == [0, 0, 255]


def test_the_maze_has_the_thesis_layout():
    assert len(maze().open_cells) == 173 and len(maze().rules.starts) == 172
    assert [divmod(maze(letter).goal, 15) for letter in "GSDC"] == [(9, 9), (14, 14), (14, 0), (7, 7)]


def test_maze_moves_walls_and_goal():
    env = placed(gym.make("repscope/SimpleMaze-v0"), 9, 10)
    image, reward, terminal, _, info = env.step(UP)
    assert (info["cell"], reward, terminal) == ((9, 10), 0, False)
    assert [image[at].tolist() for at in ((8, 10), (9, 9), (9, 10))] == [[1, -1, -1], [-1, 1, -1], [-1, -1, 1]]
    assert env.step(LEFT)[1:4] == (1, True, False)
    assert placed(env, 0, 14).step(RIGHT)[4]["cell"] == (0, 14)


def test_any_map_and_goal_and_the_time_limit():
    env = gym.make("repscope/SimpleMaze-v0", map="..#.\n..#.", goal=(1, 0), time_limit=3)
    placed(env, 0, 0)
    assert [env.step(RIGHT)[1:4] for _ in range(3)] == [(0, False, False)] * 2 + [(0, False, True)]
    for bad in ({"goal": (0, 2)}, {"goal": "Z"}, {"goal": (5, 0)}, {"map": "..\n."}):
        with pytest.raises(InputError):
            gym.make("repscope/SimpleMaze-v0", **{"map": "..#.\n..#."} | bad)


@pytest.mark.parametrize("text", ["...#G", "....#.\n....#G", "..#\n.#G"])
def test_a_goal_that_walls_cut_off_is_refused(text):
    with pytest.raises(InputError, match="Walls cut the goal G off"):
        gym.make("repscope/SimpleMaze-v0", map=text)


@pytest.mark.parametrize("pick", ["green", "red"])
def test_eating(pick):
    env = placed(gym.make("repscope/PickyEater-v0", pick=pick), 2, 6)
    is_green = env.unwrapped.world.images(np.array(env.unwrapped.state))[2, 7, 1] == 1
    assert env.step(RIGHT)[1] == pytest.approx(0.999 if is_green == (pick == "green") else -1.001)
    image = env.step(RIGHT)[0]
    assert image[2, 7].tolist() == image[0, 0].tolist() == pytest.approx([128 / 127.5 - 1] * 3)
    assert env.step(LEFT)[1] == -0.001 and env.unwrapped.world.counts(np.array(env.unwrapped.state)).sum() == 11
    assert placed(env, 13, 14).step(DOWN)[1:3] == (-0.001, True)


def test_the_eater_starts_uniformly_with_six_fruits_of_each_colour():
    env, world = gym.make("repscope/PickyEater-v0").unwrapped, eater()
    env.reset(seed=0)
    states = np.array([env.reset() and env.state for _ in range(4000)])
    cells = np.unique(states & 0xFFFF, return_counts=True)[1]
    assert len(cells) == 191 and chisquare(cells).pvalue > 0.001 and (world.counts(states) == 6).all()
    greens = (world.images(states).reshape(4000, -1, 3)[:, world.item_cells, 1] == 1).mean(axis=0)
    assert np.abs(greens - 0.5).max() < 0.03


def test_goals_have_the_order_of_the_follow_up_study():
    published = {0: (9, 9), 25: (13, 11), 50: (8, 6), 75: (9, 1), 100: (13, 2), 125: (4, 13), 150: (1, 3), 172: (0, 0)}
    for rank, (row, column) in published.items():
        assert gym.make("repscope/SimpleMaze-v0", rank=rank).unwrapped.world.goal == 15 * row + column
    expected = [2556.44, 1542.54, 960.59, 686.68, 622.93, 569.27, 478.43, 425.38]
    assert np.sort(likeness(maze()))[::-1][list(published)] == pytest.approx(expected, abs=0.005)
    for rank in (173, -1, 0.5):
        with pytest.raises(InputError, match="ranks 0 to 172"):
            gym.make("repscope/SimpleMaze-v0", rank=rank)
