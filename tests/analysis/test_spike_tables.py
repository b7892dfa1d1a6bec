import tracemalloc

import numpy as np
import pandas as pd
import pytest
from commands import command
from spike_data import (
    BINS,
    SIDES,
    SILENT_TRIAL,
    STARTS,
    TRIALS,
    labelled_frame,
    plain_counts,
    spike_frame,
    trial_frame,
)

from repscope.analysis import InputError, import_recordings, load

WITHIN = [0] * TRIALS


@pytest.fixture
def imported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(spikes, table=None, **options):
        spikes.to_csv("spikes.csv", index=False)
        if table is not None:
            table.to_csv("trials.csv", index=False)
            options = {"trial_table": "trials.csv", "align": "cue"} | options
        found = import_recordings("spikes.csv", **BINS | options)
        return found.data, " ".join(found.notes)

    return read


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.parquet", "float32.parquet", "a.xlsx", "german.csv"])
def test_a_row_per_spike_gives_the_plain_count(tmp_path, name):
    frame, path = labelled_frame(), tmp_path / name
    if name == "german.csv":
        path.write_text("Spikes\n\n" + frame.rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False))
    elif path.suffix == ".parquet":
        frame.astype({"spike_time": "float32" if "32" in name else float, "side": "category"}).to_parquet(path)
    elif path.suffix == ".xlsx":
        frame.to_excel(path, index=False)
    else:
        frame.to_csv(path, sep="\t" if path.suffix == ".tsv" else ",")
    data = load(path, **BINS)
    assert data.x.tolist() == plain_counts() and data.condition.tolist() == SIDES
    assert data.units == ["0", "1", "2", "3"] and data.time.tolist() == [step / 10 for step in range(-2, 8)]


def test_the_command_counts_and_stores(tmp_path):
    spike_frame(per_second=1000).drop(columns="trial").to_csv(tmp_path / "a.csv", index=False)
    trial_frame().to_csv(tmp_path / "trials.csv", index=False)
    options = [
        "--condition",
        "side",
        "--align",
        "cue",
        "--window",
        "-0.2",
        "0.8",
        "--bin",
        "0.1",
        "--time-unit",
        "ms",
        "--event-unit",
        "s",
    ]
    out = tmp_path / "a.parquet"
    printed = command("import", tmp_path / "a.csv", "--trial-table", tmp_path / "trials.csv", "--out", out, *options)
    assert load(out).x.tolist() == plain_counts() and "no spike in any window: 2" in printed


@pytest.mark.parametrize(
    ("spikes", "trials", "options"),
    [
        (spike_frame().drop(columns="trial"), trial_frame().drop(columns="trial"), {}),
        (spike_frame(), trial_frame().assign(id=range(TRIALS, 0, -1)), {"trials": "id<13"}),
        (spike_frame(), trial_frame(), {"trial_column": "none"}),
        (spike_frame(WITHIN), trial_frame(WITHIN), {}),
        (spike_frame(WITHIN), trial_frame(WITHIN).assign(start_time=STARTS, stop_time=np.add(STARTS, 2)), {}),
        (spike_frame(WITHIN), trial_frame().assign(onset=np.divide(STARTS, 1000)), {"spikes_from": "onset"}),
        (spike_frame(WITHIN, 1000), trial_frame(WITHIN, 1000), {"time_unit": "ms"}),
        (spike_frame(WITHIN, 1000).rename(columns={"spike_time": "Spike time (ms)"}), trial_frame(WITHIN, 1000), {}),
        (spike_frame(per_second=30_000), trial_frame(per_second=30_000), {"time_unit": "samples", "sample_rate": 3e4}),
        (spike_frame(np.add(STARTS, 1.7e12)).drop(columns="trial"), trial_frame(np.add(STARTS, 1.7e12)), {}),
        (
            spike_frame().drop(columns="trial"),
            trial_frame(WITHIN).assign(onset=np.divide(STARTS, 1000)),
            {"relative_to": "onset"},
        ),
    ],
)
def test_every_clock_gives_the_plain_count(imported, spikes, trials, options):
    assert imported(spikes, trials, **options)[0].x.tolist() == plain_counts()


@pytest.mark.parametrize(
    ("spikes", "trials", "options", "message"),
    [
        (spike_frame(WITHIN, 1000), trial_frame(WITHIN), {}, "whole numbers.*--time-unit"),
        (spike_frame(WITHIN, 1000.1), trial_frame(WITHIN), {}, "long for seconds"),
        (spike_frame(WITHIN, 1000), trial_frame(WITHIN), {"time_unit": "ms"}, "--event-unit"),
        (spike_frame(WITHIN), trial_frame(WITHIN, 1000), {}, "--align"),
        (spike_frame(WITHIN), trial_frame(), {}, "--spikes-from"),
        (spike_frame(), trial_frame(), {"align": []}, "on the session's clock"),
        (spike_frame(WITHIN), trial_frame(WITHIN), {"window": (0, 5)}, "Shorten --window"),
        (spike_frame(WITHIN), trial_frame(WITHIN).assign(stop_time=1.3), {}, "does not fit 4 of 12 trials"),
        (spike_frame(WITHIN), trial_frame(WITHIN).drop(columns="trial"), {}, "no column is named trial"),
        (spike_frame(WITHIN), trial_frame(WITHIN).assign(trial=range(TRIALS)), {}, "Number the trials alike"),
        (spike_frame(WITHIN), trial_frame(WITHIN).assign(trial=[1, 2] * 6), {}, "trial 1 has 6 rows"),
        (spike_frame(WITHIN).rename(columns={"unit": "who"}), trial_frame(WITHIN), {}, "who could tell units apart"),
        (spike_frame().drop(columns="trial"), None, {}, "--trial-table"),
        (spike_frame().drop(columns="trial"), trial_frame(np.arange(TRIALS)), {}, "--relative-to"),
        (spike_frame().drop(columns="trial"), trial_frame(per_second=1000), {}, "--event-unit"),
        (spike_frame(per_second=1000).drop(columns="trial"), trial_frame(), {"time_unit": "ms"}, "--event-unit"),
        (labelled_frame(), None, {"window": None, "bin": None}, "row per spike.*--window"),
        (spike_frame(), trial_frame().astype(str).replace("10.5", "x"), {}, "trials.csv: column cue holds 'x'"),
        (labelled_frame(), None, {"time_unit": "samples"}, "--sample-rate"),
        (labelled_frame().rename(columns={"spike_time": "time"}).assign(count=1), None, {}, "leave --window out"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_remedy(imported, spikes, trials, options, message):
    with pytest.raises(InputError, match=message):
        imported(spikes, trials, **options)


def test_events_come_from_a_table_of_codes(imported):
    events = pd.DataFrame({"trial": range(1, 13), "code": "cue", "time": trial_frame(WITHIN).cue})
    licks = events.assign(code="lick")
    pd.concat([events[1:], licks, licks]).to_csv("events.csv", index=False)
    tables = spike_frame(WITHIN), trial_frame().drop(columns="cue")
    data, notes = imported(*tables, event_table="events.csv")
    assert data.x.tolist() == plain_counts(trials=range(1, 12)) and "lack an event or a label: 1." in notes
    with pytest.raises(InputError, match="has the event lick 2 times"):
        imported(*tables, event_table="events.csv", align="lick")


def test_columns_label_units_and_trials(imported):
    frame = labelled_frame()
    frame = frame.assign(area=np.where(frame.unit < 2, "V1", "MT"), offer=frame.trial - 7, size=range(len(frame)))
    data, _ = imported(frame, keep_units="area=v1", trials="abs(offer)<3", target="abs(offer)")
    assert data.x.tolist() == plain_counts([0, 1], range(4, 9)) and data.target.tolist() == list("21012")
    with pytest.raises(InputError, match="size does not hold one number or text per trial"):
        imported(frame, trials="size<3")


def test_units_that_are_numbered_within_channels(imported):
    frame = labelled_frame()
    frame = frame.assign(channel=frame.unit // 2, unit=frame.unit % 2)
    with pytest.raises(InputError, match="--unit-column channel,unit"):
        imported(frame)
    data, _ = imported(frame, unit_column="channel,unit")
    assert data.x.tolist() == plain_counts() and data.units == ["0/0", "0/1", "1/0", "1/1"]


def test_trials_may_be_numbered_within_conditions_but_not_have_two(imported):
    frame = labelled_frame()
    data, _ = imported(frame.assign(side=np.where(frame.trial > 6, "b", "a"), trial=(frame.trial - 1) % 6))
    assert data.x.tolist() == plain_counts() and data.condition.tolist() == list("aaaaaabbbbbb")
    frame.loc[200, "side"] = "up"
    with pytest.raises(InputError, match="and 201 give one trial two conditions"):
        imported(frame)


def test_trials_without_any_spike(imported):
    others = [trial for trial in range(TRIALS) if trial != SILENT_TRIAL]
    data, notes = imported(labelled_frame().dropna())
    assert data.x.tolist() == plain_counts([0, 1, 3], others) and "1 trial numbers from 1 to 12 have no row" in notes
    data, notes = imported(pd.concat([spike_frame(WITHIN)] * 2), trial_frame(WITHIN))
    assert (data.x / 2).tolist() == plain_counts(trials=others) and "too many for that to be chance: 6" in notes
    sparse = pd.DataFrame({"unit": 1, "trial": range(0, 60, 2), "spike_time": np.linspace(-0.2, 0.8, 30), "side": "a"})
    with pytest.raises(InputError, match="may have been silent"):
        imported(sparse)


def test_each_session_has_its_units_and_trials(imported):
    first, second = spike_frame().assign(session="mon"), spike_frame(np.add(STARTS, 900)).assign(session="tue")
    spikes = pd.concat([first, second[second.unit == 3]]).drop(columns="trial").sample(frac=1, random_state=0)
    trials = [trial_frame().assign(session="mon", subject="ann")]
    trials.append(trial_frame(np.add(STARTS, 900)).assign(session="tue", subject="bob"))
    data, _ = imported(spikes, pd.concat(trials))
    by_side = np.argsort(SIDES, kind="stable").tolist()
    assert data.x.tolist() == np.array(plain_counts(trials=by_side))[..., [0, 1, 2, 3, 3]].tolist()
    assert data.subject.tolist() == ["ann"] * 4 + ["bob"] and data.session.tolist() == ["mon"] * 4 + ["tue"]
    with pytest.raises(InputError, match="the same rows would serve"):
        imported(spikes, trial_frame())


def test_sessions_that_go_on_with_the_same_units_are_one(imported):
    frame = labelled_frame().query("unit != 2")
    frame = frame.assign(session=frame.trial > 6)
    assert imported(frame)[0].x.tolist() == plain_counts([0, 1, 3])
    assert imported(frame, session="session")[0].x.shape[-1] == 6


def test_a_workbook_holds_spikes_and_trials(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        spike_frame().to_excel(book, sheet_name="spikes", index=False)
        trial_frame().to_excel(book, sheet_name="trials", index=False)
    data = load(tmp_path / "a.xlsx", sheet="spikes", trial_table="trials", align="cue", **BINS)
    assert data.x.tolist() == plain_counts()


def test_counts_without_their_zero_rows(tmp_path):
    frame = pd.DataFrame(
        {"trial": [1, 1, 2, 3], "condition": list("aabb"), "unit": [1, 2, 2, 1], "count": [3, 1, 2, 5]}
    )
    frame.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match="add --fill-zeros"):
        load(tmp_path / "a.csv")
    assert load(tmp_path / "a.csv", fill_zeros=True).x.tolist() == [[3, 1], [0, 2], [5, 0]]
    frame.assign(condition=list("aAbb")).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match="trial 1 has rows in 2 conditions"):
        load(tmp_path / "a.csv", fill_zeros=True)


def test_a_long_table_of_many_blocks_is_read_whole_in_little_memory(tmp_path):
    values = np.random.default_rng(0).poisson(3, (600, 20, 25))
    trial, step, unit = (index.ravel() for index in np.indices(values.shape))
    columns = {"condition": trial // 200, "trial": trial, "time": step, "unit": unit, "count": values.ravel()}
    pd.DataFrame(columns).sample(frac=1, random_state=0).to_csv(path := tmp_path / "a.csv", index=False)
    tracemalloc.start()
    data, peak = load(path), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (data.x == values).all() and peak < 3 * path.stat().st_size
