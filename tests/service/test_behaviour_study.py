"""A study of behaviour, from the command line to its report."""

import shutil

import choice_tasks
import numpy as np
import pandas as pd
import studies

from repscope import open_run

STUDY = {
    "study": "custom",
    "env": "task:Bandit",
    "seeds": 3,
    "variants": {"a3c": {"train.workers": 1}, "supervised": {"learner": "supervised", "train.rollout": 64}},
    "agent": {"width": 4, "feedback": True},
    "train": {"steps": 128},
    "record": {"episodes": 10, "states": 20, "actions": "sampled"},
    "reference": {"trials": "trials.csv", "replay": ["pays"], "wait": 1},
}


def test_other_trials_are_replayed_by_the_same_agents(repscope, tmp_path):
    shutil.copy(choice_tasks.__file__, tmp_path / "task.py")
    file, generator = studies.write_study(tmp_path, STUDY), np.random.default_rng(0)
    for count in (30, 40):
        choice, pays = generator.choice(["left", "right"], (2, count))
        table = pd.DataFrame({"subject": "<i>ann", "choice": choice, "pays": pays, "correct": choice == pays})
        table.to_csv(tmp_path / "trials.csv", index=False)
        done = repscope("run", file, "--out", tmp_path / "out", "--cpus=1")
        run = open_run(tmp_path / "out")
        assert ("Training" in done.stderr) == (count == 30)
        assert run["replay"].choice.tolist() == table.choice.tolist() * 6
        assert run.replayed("supervised").x.shape == (count, 3 * 4)
        assert run["behaviour"].query("kind == 'animal'").value.item() == table.correct.mean()
    assert run["trials"].groupby("variant").value.count().to_dict() == {"a3c": 180, "supervised": 0}
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;i&gt;ann" in page and "<i>ann" not in page
