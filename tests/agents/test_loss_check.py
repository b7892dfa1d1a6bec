"""A plug-in loss works, or is refused before training."""

import pytest
import studies
import torch

from repscope.agents.dqn.grid_task import GridTask, maze_variants
from repscope.agents.dqn.learner import Recipe
from repscope.agents.dqn.loss_check import check_loss
from repscope.agents.networks.architecture import MAZE
from repscope.envs.maze import maze
from repscope.errors import InputError
from repscope.ray_app.study import engine

LOSS = """
import torch
from repscope.agents.dqn.auxiliary import Auxiliary

class Mine(Auxiliary):
    def __init__(self, setting):
        self.head, self.calls = setting.head("mine", 1), 0
        self.linear, self.scale = torch.nn.Linear(32, 1), torch.ones(1, requires_grad=True)
        self.projection = torch.randn(32, 1)

    def loss(self, batch):
        x, self.calls = batch.features, self.calls + 1
        each = lambda error: (error - 1).square().flatten(1).mean(dim=1)
        return {}
"""
STUDIES = {
    "custom": {"study": "custom", "env": "CartPole-v1", "learner": "dqn", "agent": {"loss": "mine:Mine"}},
    "maze": {"study": "maze", "variants": ["mine"], "losses": {"mine": "mine:Mine"}},
}


def plan(folder, study, loss):
    (folder / "mine.py").write_text(LOSS.format(loss))
    return engine.dry_run(str(studies.write_study(folder, STUDIES[study])), folder / "out")


@pytest.mark.parametrize("study", STUDIES)
@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("each(self.linear(x)).sum()", "parameters of its own"),
        ("each(self.scale * x).sum()", "parameters of its own"),
        ("each(self.head(x)).mean()", "in a group than alone"),
        ("1e-7 * each(x).mean()", "in a group than alone"),
        ("each(x - x.mean(dim=(0, 1))).sum()", "in a group than alone"),
        ("each(x @ self.projection).sum()", "other gradients each time"),
        ("each(x + torch.randn_like(x)).sum()", "batch.noise"),
        ("self.calls * each(x).sum()", "batch.step"),
        ("each(x)", "Return the sum over agents"),
        ("(x - x).sqrt().sum()", "not finite"),
    ],
)
def test_a_loss_that_would_give_wrong_results_is_refused(tmp_path, study, loss, message):
    with pytest.raises(InputError, match=f"mine:Mine .*{message}"):
        plan(tmp_path, study, loss)


@pytest.mark.parametrize("study", STUDIES)
def test_noise_and_a_schedule_pass_when_they_come_from_the_batch(tmp_path, study):
    loss = "batch.step * each(self.head(x + batch.noise(x.shape))).sum() if batch.step > 2 else torch.tensor(0.0)"
    assert plan(tmp_path, study, loss)


@pytest.mark.parametrize("name", ["input-decoder", "next-agent-state", "successor-features", "single-goal"])
def test_our_losses_pass_and_leave_torchs_generator_alone(name):
    before = torch.get_rng_state()
    check_loss(Recipe(GridTask(maze()), MAZE, 100, 1e-3, maze_variants()[name]), name)
    assert (torch.get_rng_state() == before).all()
