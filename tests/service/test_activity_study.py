"""A whole study with time and two task variables."""

import numpy as np
import pandas as pd
import yaml
from cue_study import SETTINGS, TASK

import repscope as api

VARIABLES = ["half", "<b>third</b>"]


def test_a_study_reports_activity_over_time_as_python_does(repscope, tmp_path):
    generator = np.random.default_rng(0)
    cues = generator.permutation(np.repeat(np.arange(6), 12))
    code = np.array([[[np.cos(cue), np.sin(cue), step] for step in range(2)] for cue in range(6)])
    x = generator.normal(code[cues] @ generator.normal(size=(3, 20)))
    neurons = api.Representations(x, [f"{cue // 3}/{cue % 3}" for cue in cues], time=[0, 0.5])
    api.save(neurons, tmp_path / "neurons.parquet")
    (tmp_path / "task.py").write_text(TASK.replace("cue {cue}", "{cue // 3}/{cue % 3}"))
    analysis = SETTINGS["analysis"] | {"variables": VARIABLES, "time_unit": "s"}
    settings = SETTINGS | {"reference": {"recordings": "neurons.parquet"}, "analysis": analysis}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(settings))

    refused = repscope("run", "study.yaml", "--out=out", "--set=analysis.variables=a,b,c", cwd=tmp_path, status=2)
    assert "needs 3 parts" in refused.stderr and not (tmp_path / "out").exists()
    repscope("run", "study.yaml", "--out=out", "--cpus=1", cwd=tmp_path)

    run = api.open_run(tmp_path / "out")
    for source, data in {"the recordings": neurons, "width-16": run.representations("width-16")}.items():
        expected = {
            "decoding_over_time": api.decoding_over_time(data, VARIABLES, permutations=199),
            "generalisation": api.cross_condition_generalisation(data, VARIABLES),
            "variance": api.variance_shares(data, VARIABLES),
            "dimensionality": api.dimensionality(data),
        }
        for name, found in expected.items():
            stored = run[name][run[name].source == source].drop(columns="source").reset_index(drop=True)
            pd.testing.assert_frame_equal(stored, found.table, check_dtype=False)
    assert len(run["similarity_over_time"]) == 2 * 2 and len(run["tuning"]) == 2 * (20 + 3 * 2 + 3 * 16)
    figures = {path.stem for path in (tmp_path / "out/figures").glob("*.pdf")}
    assert figures >= {"similarity-over-time", "task-decoding", "decoding-across-times", "generalisation", "variance"}
    assert figures >= {"dimensionality", "trajectories", "tuning"}
    page = (tmp_path / "out/report.html").read_text()
    assert page.index('id="answer"') < page.index("Similarity over time") and "<b>third" not in page
