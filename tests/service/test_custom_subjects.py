"""A custom study against several subjects and a control. One run serves every test."""

import shutil

import numpy as np
import pandas as pd
import pytest
import studies
from cue_study import RATS, SETTINGS, TIMES, run_cue_study
from scipy import stats
from simulated import angles

from repscope import analysis
from repscope.errors import InputError
from repscope.ray_app.study import engine

VARIANTS = ("width-2", "width-16")


@pytest.fixture(scope="module")
def study(repscope, tmp_path_factory):
    return run_cue_study(repscope, tmp_path_factory.mktemp("cues"))


def table(out, name):
    return pd.read_parquet(out / f"results/{name}.parquet")


def agents(out, snapshot):
    return {name: analysis.load(out / f"representations/{name}/{snapshot}-core.parquet") for name in VARIANTS}


def plain_score(a, b):
    """Spearman's correlation of two RDMs over every cue at every time."""
    rdms = []
    for data in (a, b):
        means = np.vstack([data.x[data.condition == cue].mean(axis=0, dtype=float) for cue in sorted(set(a.condition))])
        rdms.append(angles(means - means.mean(axis=0)))
    return stats.spearmanr(*rdms).statistic


def test_each_subject_is_scored_against_each_agent_and_the_control(study):
    out, recordings = study
    trained = agents(out, "final")["width-16"]
    assert trained.time.tolist() == list(TIMES)
    by_rat = [np.mean([plain_score(recordings[rat], seed) for seed in trained.by_seed().values()]) for rat in RATS]
    subjects = table(out, "subjects").query("candidate == 'width-16'")
    assert subjects.subject.tolist() == list(RATS) and subjects.score.tolist() == pytest.approx(by_rat)
    ranked = table(out, "ranking").set_index("candidate").loc["width-16"]
    assert ranked.score == pytest.approx(np.mean(by_rat)) and {"subjects", "seeds"} <= set(ranked.over.split(", "))
    ramp = np.mean([plain_score(recordings[rat], recordings["ramp"]) for rat in RATS])
    controls = table(out, "controls").query("candidate == 'width-16'").set_index("control")
    assert set(controls.index) == {"relabelled", "untrained", "stratum_only", "ramp"}
    assert controls.loc["ramp", ["control_score", "gap"]].tolist() == pytest.approx([ramp, ranked.score - ramp])


def assert_tables_are_pythons(out, reference, ramp, **options):
    expected = analysis.compare_candidates(
        reference,
        agents(out, "final"),
        SETTINGS["analysis"]["questions"],
        untrained=agents(out, "untrained"),
        controls={"ramp": ramp},
        settings=analysis.Settings(permutations=SETTINGS["analysis"]["permutations"], **options),
    )
    ranked, controls = expected["ranking"]["candidates"], table(out, "controls").set_index(["candidate", "control"])
    for row, candidate in zip(table(out, "ranking").itertuples(), ranked, strict=True):
        assert row.candidate == candidate["name"] and row.winner == (row.candidate == expected["ranking"]["winner"])
        assert [row.score, row.low, row.high] == pytest.approx([candidate["score"], *candidate["interval"]])
        for control, test in candidate["against"].items():
            assert controls.p_holm[row.candidate, control] == pytest.approx(test["p_holm"])
    tests = table(out, "tests")
    assert len(tests) == 4
    for row in tests.itertuples():
        answer = expected["candidates"][row.candidate][row.question]
        numbers = [answer[key] for key in ("statistic", "p_holm", "ceiling")]
        assert [row.statistic, row.p_holm, row.ceiling] == pytest.approx(numbers)


def test_the_tables_are_what_python_gives(study):
    out, recordings = study
    assert_tables_are_pythons(out, [recordings[rat] for rat in RATS], recordings["ramp"])
    assert len(table(out, "subject_tests")) == 2 * 2 * 3 and len(table(out, "prediction")) == 2 * 3 * 20


def test_a_subject_column_with_the_papers_procedure_over_conditions(repscope, study, tmp_path):
    first, recordings = study
    out = shutil.copytree(first, tmp_path / "out")
    # Unequal counts, on which the two procedures differ.
    rats = {rat: recordings[rat].take(np.delete(np.arange(48), [0, 6, 12, 18, 1, 7])) for rat in RATS}
    pd.concat(data.to_pandas().assign(rat=rat) for rat, data in rats.items()).to_csv(tmp_path / "rats.csv", index=False)
    changes = [f"reference.recordings={tmp_path / 'rats.csv'}", "reference.subject=rat"]
    changes += ["analysis.procedure=paper", "analysis.over_conditions=true"]
    study_file = first.parent / "study.yaml"
    printed = repscope("run", study_file, "--out", out, "--cpus=1", *(f"--set={change}" for change in changes)).stderr
    assert "Training" not in printed and table(out, "subjects").subject.unique().tolist() == list(RATS)
    assert table(out, "ranking").over.str.contains("conditions").all()
    assert_tables_are_pythons(out, list(rats.values()), recordings["ramp"], procedure="paper", over_conditions=True)
    default = analysis.rank(list(rats.values()), agents(out, "final"), permutations=19)
    assert table(out, "ranking").score[0] != pytest.approx(default["candidates"][0]["score"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reference": {"controls": {"ramp": "ramp.parquet"}}}, "Set reference.recordings too"),
        ({"reference": {"recordings": ["ann.parquet", "bob.parquet", "./ann.parquet"]}}, "twice"),
        ({"reference": {"recordings": "ann.parquet", "controls": {"width-2": "ramp.parquet"}}}, "names a variant too"),
        ({"reference": {"recordings": "ann.parquet", "controls": {"untrained": "ramp.parquet"}}}, "Rename it"),
        ({"reference": {"recordings": "ann.parquet", "controls": {"ramp": "none.parquet"}}}, "no such file"),
        ({"reference": {"recordings": "ann.parquet", "controls": {"ramp": "other.csv"}}}, "share no condition"),
        ({"analysis": {"procedure": "thesis"}}, "'default' or 'paper'"),
    ],
)
def test_a_bad_reference_fails_before_training(study, tmp_path, changes, message):
    home = shutil.copytree(study[0].parent, tmp_path / "home", ignore=shutil.ignore_patterns("out"))
    (home / "other.csv").write_text("condition,u1,u2\nup,1,2\ndown,3,4\n")
    with pytest.raises(InputError, match=message):
        engine.run(str(studies.write_study(home, SETTINGS | changes)), home / "out", until="train", cpus=1)
    assert not (home / "out").exists()
