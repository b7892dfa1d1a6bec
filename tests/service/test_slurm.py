"""The example's script on a real SLURM."""

import json
import shutil
import socket
from pathlib import Path

import pandas as pd
import pytest
import studies
from servers import wait_until
from slurm import PATH, running_slurm

SCRIPT = Path(__file__).parents[2] / "examples/cluster/slurm.sbatch"
EPISODES = 100


@pytest.fixture
def slurm():
    if not all(shutil.which(name, path=PATH) for name in ("munged", "slurmctld", "slurmd", "sbatch")):
        pytest.skip("SLURM and MUNGE are not installed")
    if socket.gethostbyname(socket.gethostname()) != "127.0.0.1":
        pytest.skip("SLURM would listen beyond 127.0.0.1, on the address of this machine's name")
    with running_slurm() as slurm:
        yield slurm


def test_a_cancelled_job_stops_in_order_and_resumes_when_submitted_again(slurm, tmp_path):
    train = {"workers": 1, "snapshots": 1, "episodes": EPISODES}
    study, out = studies.write_study(tmp_path, studies.ODOR, train=train), tmp_path / "shared folder"

    def submit():
        options = "--parsable", "--nodes=1", "--cpus-per-task=1"
        return slurm("sbatch", *options, SCRIPT, study, out, "--set", "checkpoint_seconds=0")

    def has_ended(job):
        return slurm.field(job, "State") not in ("PENDING", "RUNNING", "COMPLETING")

    def groups(file):
        return {path.parent: path.stat().st_mtime_ns for path in out.glob(f"checkpoints/*/*/{file}")}

    first = submit()
    wait_until(lambda: (groups("group.json") and any(out.glob("checkpoints/*/*/resume.npz"))) or has_ended(first), 300)
    slurm("scancel", first)
    wait_until(lambda: has_ended(first))
    assert slurm.field(first, "State") == "CANCELLED" and "The same command resumes" in slurm.output(first)
    assert json.loads((out / "tracking.json").read_text())["status"] == "KILLED"
    finished = groups("group.json")
    assert len(finished) == 1 and len(groups("resume.npz")) == 1

    second = submit()
    wait_until(lambda: has_ended(second), 300)
    assert slurm.field(second, "State") == "COMPLETED", slurm.output(second)
    assert "Training 3 agents" in slurm.output(second) and finished.items() < groups("group.json").items()
    assert len(pd.read_parquet(out / "results/episodes.parquet")) == 2 * 3 * 3 * EPISODES
    assert (out / "report.html").exists()
