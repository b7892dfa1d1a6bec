"""The orbitofrontal study, from the published files to its report."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ofc_counts import imported, simulated_counts

import repscope as api

EXAMPLE = Path(__file__).parents[2] / "examples/ofc"


def copy_of_example(folder):
    return shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns("prepared", "celldata", "runs", "*.parquet"))


def prepare(home, file):
    subprocess.run([sys.executable, "prepare.py", file], cwd=home, check=True)
    return home / "prepared"


@pytest.mark.parametrize("monkey", ["G", "J"])
def test_the_raw_files_prepare_as_the_table_of_counts_does(repscope, real_data, tmp_path, monkey):
    home = copy_of_example(tmp_path / "raw")
    (home / "celldata").symlink_to(real_data / "ofc-choice/raw")
    text = (home / "README.md").read_text()
    command = text[text.index("repscope import") : text.index("python prepare.py")]  # as the README prints it
    command = command.replace("celldata/G", f"celldata/{monkey}").replace("repscope", repscope.path, 1)
    subprocess.run(command, shell=True, cwd=home, check=True)
    found = prepare(home, "G.parquet")

    neurons = [file.name.removesuffix("_data.mat") for file in (home / "celldata").glob(f"{monkey}*")]
    counts = pd.read_parquet(real_data / "ofc-choice/counts.parquet", filters=[("neuron", "in", neurons)])
    api.save(imported(counts), tmp_path / "counts.parquet")
    expected = prepare(copy_of_example(tmp_path / "table"), tmp_path / "counts.parquet")

    assert api.load(found / "neurons.parquet").units == sorted(neurons)
    pd.testing.assert_frame_equal(*(pd.read_parquet(folder / "trials.parquet") for folder in (found, expected)))
    for name in ("neurons", "offers", "chosen-value", "choice"):
        np.testing.assert_equal(*(api.load(folder / f"{name}.parquet").to_numpy() for folder in (found, expected)))


@pytest.fixture
def counts(request):
    """Twelve sessions of monkey G, or where the data are absent, simulated ones."""
    try:
        file = request.getfixturevalue("real_data") / "ofc-choice/counts.parquet"
    except pytest.skip.Exception:
        return simulated_counts()
    rows = pd.read_parquet(file, filters=[("monkey", "=", "G")])
    return rows[rows.session.isin(rows.session.unique()[::16])]


def test_a_small_study_reaches_its_report(repscope, counts, tmp_path):
    home = copy_of_example(tmp_path / "ofc")
    api.save(imported(counts), home / "G.parquet")
    prepare(home, "G.parquet")
    changes = ["seeds=2", "train.steps=10000", "record.episodes=200"]
    changes += ["record.states=100", "analysis.permutations=499", "analysis.decoding_permutations=39"]
    repscope("run", "study.yaml", "--out=out", *(f"--set={change}" for change in changes), cwd=home)

    run = api.open_run(home / "out")
    assert len(run["ranking"]) == 4 and (run["ranking"].low < run["ranking"].score).all()
    assert set(run["controls"].dropna(subset="verdict").control) >= {"untrained", "offers", "chosen value", "choice"}
    worth = np.exp(run["behaviour"].query("measure == 'indifference'").value)
    assert len(worth) == 5 and worth.between(1.3, 3).all()
    assert (run["likelihoods"].trials == len(counts.drop_duplicates(["session", "trial"]))).all()
    offers = run["similarity_over_time"].query("candidate == 'offers (control)'")
    assert offers.time.tolist() == [0.2, 0.4, 0.6, 0.8, 1.0] and offers.score.mean() > 0.2
    decoded = run["decoding_over_time"].query("source == 'the recordings'").groupby("time").accuracy.mean()
    assert abs(decoded[-0.2] - 0.5) < 0.08 and decoded[0.4] > 0.55
    assert set(run["trajectories"].condition) <= set(api.load(home / "prepared/neurons.parquet").condition)
    assert f"{run['ranking'].candidate[0]} scores {run['ranking'].score[0]:.3f}" in Path(run.report).read_text()
