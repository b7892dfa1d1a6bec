"""The examples' studies, on a small budget."""

import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from repscope import open_run

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_mouse_tutorial(repscope, real_data, tmp_path):
    home = shutil.copytree(EXAMPLES / "alm", tmp_path / "alm", ignore=shutil.ignore_patterns("*.parquet"))
    shutil.copy(real_data / "alm-nwb/sub-anm372904_ses-20170619.nwb", home)
    text = (home / "README.md").read_text()
    command = text[text.index("repscope import") :].partition("```")[0]  # as the tutorial prints it
    subprocess.run(command.replace("repscope", repscope.path, 1), shell=True, cwd=home, check=True)
    changes = [
        "seeds=3",
        "grid.agent.core=[gru,feed-forward]",
        "record.layers=core,encoder0",
        "analysis.questions=geometry",
    ]
    repscope("run", "study.yaml", "--out=out", *(f"--set={change}" for change in changes), cwd=home)
    returns = pd.read_parquet(home / "out/results/agents.parquet").groupby("variant").greedy_return.mean()
    assert returns["gru"] > 0.9 and returns["feed-forward"] < 0.6
    ranking = pd.read_parquet(home / "out/results/ranking.parquet")
    assert len(ranking) == 4 and (ranking.low < ranking.score).all() and ranking.untrained.notna().all()
    controls = pd.read_parquet(home / "out/results/controls.parquet").groupby("control").verdict.count()
    assert controls["relabelled"] == 0 and controls["scrambled"] >= 2  # two courses cannot be shuffled
    assert controls["stratum_only"] == controls["untrained"] == 4
    assert f"{ranking.candidate[0]} scores {ranking.score[0]:.3f}" in (home / "out/report.html").read_text()

    (home / "task.py").write_text((home / "task.py").read_text().replace("0.1 *", "0.2 *"))
    assert "the code in task.py has changed" in repscope("run", "study.yaml", "--out=out", cwd=home, status=2).stderr


def test_cartpole_learns_with_both_learners(repscope, tmp_path):
    changes = ["seeds=2", "train.workers=1", "train.episodes=700", "train.steps=14000"]
    repscope("run", EXAMPLES / "cartpole/study.yaml", "--out", tmp_path, *(f"--set={change}" for change in changes))
    best = (
        pd.read_parquet(tmp_path / "results/curves.parquet")
        .groupby(["variant", "at"])["return"]
        .mean()
        .groupby("variant")
        .max()
    )
    assert list(best.index) == ["a3c", "dqn"] and (best > 80).all()  # random play earns about 22


def test_the_frozen_lake_asks_which_properties_go_with_transfer(repscope, tmp_path):
    changes = ["seeds=2", "train.steps=1500", "transfer.steps=500", "grid.agent.width=[16]", "analysis.bootstrap=20"]
    repscope("run", EXAMPLES / "frozen-lake/study.yaml", "--out", tmp_path, *(f"--set={change}" for change in changes))
    correlations = pd.read_parquet(tmp_path / "results/correlations.parquet").query("property == 'orthogonality'")
    assert correlations.task.tolist() == ["near", "far"] and correlations[["low", "high"]].notna().all(axis=None)
    assert "Properties that go with that transfer" in (tmp_path / "report.html").read_text()


def test_rewards_and_answers_both_teach_the_decision(repscope, tmp_path):
    pytest.importorskip("neurogym")
    changes = ["seeds=2", "train.steps=20000", "record.states=200"]
    repscope("run", EXAMPLES / "decision/study.yaml", "--out", tmp_path, *(f"--set={change}" for change in changes))
    returns = pd.read_parquet(tmp_path / "results/agents.parquet").groupby("variant").greedy_return.mean()
    assert len(returns) == 2 and (returns > 14).all()  # guessing earns 10
    valued = pd.read_parquet(tmp_path / "results/properties.parquet").groupby("variant").diversity.count()
    assert valued.to_dict() == {"reinforced": 4, "supervised": 0}
    steps = next((tmp_path / "representations/steps/supervised").glob("*final.parquet"))
    assert "orthogonality" in repscope("measure", steps).stdout


def test_only_feedback_lets_an_agent_follow_the_bandit(repscope, tmp_path):
    changes = ["seeds=2", "train.steps=12000", "record.states=200", "record.episodes=20"]
    repscope(
        "run", EXAMPLES / "reversal-bandit/study.yaml", "--out", tmp_path, *(f"--set={change}" for change in changes)
    )
    returns = pd.read_parquet(tmp_path / "results/agents.parquet").groupby("variant").greedy_return.mean()
    assert returns["memory"] > 62 and returns["last-trial-only"] > 62 and returns["no-feedback"] < 58


def test_the_manuals_modules_train_on_box_actions_and_transfer(repscope, tmp_path):
    manual = (EXAMPLES.parent / "docs/learners.md").read_text().partition("### Your own modules")[2]
    code, settings = re.findall(r"```\w+\n(.*?)```", manual, re.S)
    (tmp_path / "mine.py").write_text(code)
    (tmp_path / "study.yaml").write_text(f"study: custom\nenv: Pendulum-v1\nlearner: ppo\n{settings}")
    changes = ["seeds=2", "train={steps: 256, rollout: 128, epochs: 1}", "record.episodes=1", "record.states=50"]
    changes.append("transfer={tasks: {moon: {g: 1.6}}, steps: 256, baselines: [scratch]}")
    repscope("run", "study.yaml", "--out=out", *(f"--set={change}" for change in changes), cwd=tmp_path)
    measured = pd.read_parquet(tmp_path / "out/results/properties.parquet")
    assert set(measured.layer) == {"core", "encoder", "encoder.hidden", "core.drive"} and "moon" in set(measured.phase)
    assert measured[["orthogonality", "non_interference", "diversity"]].notna().all(axis=None)
    run = open_run(tmp_path / "out")
    assert [run.representations("agent", layer=name).x.shape[1] for name in ("encoder.hidden", "core.drive")] == [
        200,
        64,
    ]
    steps = next((tmp_path / "out/representations/steps/agent").glob("*final.parquet"))
    assert "orthogonality" in repscope("measure", steps, "--layer=encoder.hidden").stdout
