"""Transfer along one number of a task."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, mannwhitneyu
from task_runs import trained

from repscope.errors import InputError
from repscope.ray_app.report.transfer_figures import series_figure
from repscope.ray_app.study.analyses.transfer import layout_of, transfer_table, with_overall
from repscope.ray_app.study.bundles import load_config
from repscope.ray_app.study.reading import read_study
from repscope.ray_app.study.training import rate_of

SERIES = ["rank-0", "rank-50", "rank-172"]


def config_of(**transfer):
    settings = {"study": "maze", "variants": ["no-aux", "expert-xy"], "analysis": {"bootstrap": 20}}
    return load_config("study", settings | {"transfer": {"along": {"rank": [0, 50, 172]}} | transfer})


def tables_of(scores):
    """From an array (variants, tasks, seeds)."""
    levels = [["no-aux", "expert-xy"], SERIES, range(scores.shape[2])]
    index = pd.MultiIndex.from_product(levels, names=["variant", "phase", "seed"])
    rows = pd.DataFrame({"stage": "transfer", "score": scores.ravel()}, index).reset_index()
    others = rows.assign(at=1, snapshot="final", layer="core")
    return {"scores": rows.assign(learned=rows.score > 0), "curves": others, "properties": others}


def test_each_number_is_a_task_and_the_resolved_settings_give_the_same():
    config = config_of()
    assert list(config.transfer.tasks) == SERIES and config.transfer.tasks["rank-50"] == {"rank": 50}
    assert load_config("again", config.resolved()).transfer == config.transfer
    assert list(config_of(tasks=["same"], along={"a b": [-0.5, 1]}).transfer.tasks) == ["same", "a_b--0_5", "a_b-1"]
    assert len(load_config("preset", read_study("maze-follow-up")).transfer.tasks) == 173


@pytest.mark.parametrize(
    ("transfer", "message"),
    [
        ({"along": [1, 2]}, "an option of the task and a list"),
        ({"along": {"rank": [1, 1.0]}}, "distinct numbers"),
        ({"along": {"goal": ["S", "D"]}}, "distinct numbers"),
        ({"along": {"rank": [1, 2], "time_limit": [3, 4]}}, "at most 1"),
        ({"tasks": {"rank-0": {"goal": "S"}}}, "rank-0, a name that `along` takes"),
        ({"tasks": {"overall": {}}}, "overall, a name that `along` takes"),
        ({"fine_tuned": ["rank-0"]}, "stays frozen"),
    ],
)
def test_a_bad_series_is_refused(transfer, message):
    with pytest.raises(InputError, match=message):
        config_of(**transfer)


def test_the_overall_test_is_of_each_whole_agents_mean():
    scores, config = np.random.default_rng(0).normal(size=(2, 3, 7)), config_of()
    scores[1, 2, 6] = np.nan
    found = with_overall(config, tables_of(scores))["scores"]
    row = transfer_table(config, found).query("task == 'overall'").iloc[1]
    means = scores.mean(axis=1)
    assert row.seeds == 6 and row.p_value == pytest.approx(mannwhitneyu(means[1, :6], means[0]).pvalue)
    assert row.learned == (scores[1] > 0).all(axis=0).sum() and layout_of(config).leading == "overall"
    line = series_figure(layout_of(config), found).axes[0].lines[0]
    assert list(line.get_xdata()) == [0, 50, 172] and line.get_ydata() == pytest.approx(scores[0].mean(axis=1))


@pytest.mark.parametrize("lead", [0, 3])
def test_a_seeds_luck_in_every_task_makes_no_verdict_but_a_true_lead_does(lead):
    generator, config, verdicts = np.random.default_rng(lead), config_of(), 0
    for _ in range(60):
        scores = generator.normal(size=(2, 1, 6)) + 0.2 * generator.normal(size=(2, 3, 6)) + [[[0]], [[lead]]]
        overall = with_overall(config, tables_of(scores))["scores"].query("phase == 'overall'")
        verdicts += transfer_table(config, overall).verdict[1]
    assert verdicts >= 54 if lead else verdicts <= binom.ppf(0.995, 60, 0.05)


def test_one_sweep_can_set_the_rate_of_a_whole_series(tmp_path):
    settings = {"study": "maze", "variants": ["no-aux"], "agent": {}, "train": {"steps": 50}}
    settings |= {"task": {"map": "....\n.##.\n...G", "time_limit": 6}}
    settings |= {"transfer": {"along": {"rank": [1, 5, 8]}, "steps": 1500}}
    study = trained(tmp_path, **settings, sweep={"rates": [1e-9, 0.003], "runs": 2, "task": "rank-5"})
    swept = [name for name in study.store.names("checkpoints") if name.startswith("sweep")]
    assert sorted(swept) == ["sweep.no-aux.rank-5.0.003", "sweep.no-aux.rank-5.1e-09"]
    assert [rate_of(run, study.store) for run in study.runs.transfers] == [0.003] * 3
    for task, message in {None: "task was rank-5 and is now None", "rank-2": "frozen transfers are rank-1"}.items():
        with pytest.raises(InputError, match=message):
            trained(tmp_path, **settings, sweep={"rates": [1e-9, 0.003], "runs": 2, "task": task})
