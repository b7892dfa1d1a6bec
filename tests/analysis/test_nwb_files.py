from datetime import UTC, datetime

import h5py
import numpy as np
import pynwb
import pytest
from hdmf.common import DynamicTable
from hypothesis import given
from hypothesis import strategies as st
from pynwb.epoch import TimeIntervals

from repscope.analysis import InputError, import_recordings

pytestmark = pytest.mark.filterwarnings("ignore:EnumData is experimental")

STARTS = 10.0 + 10 * np.arange(12)
SIDES = list("RLL" * 4)
TRAINS = [np.random.default_rng(unit).uniform(0, 135, 1350) for unit in range(3)]  # 10 Hz, and not sorted


def expected(trials=range(12), trains=TRAINS):
    cues = STARTS[list(trials)] + 2
    return [[sum(cue <= spike < cue + 1 for spike in train) for train in trains] for cue in cues]


def intervals(name="trials", starts=STARTS, scale=1):
    table = TimeIntervals(name=name, description=name)
    table.add_column("cue", "cue")
    table.add_column("side", "side")
    for start, side in zip(starts, SIDES, strict=True):
        table.add_row(start_time=scale * start, stop_time=scale * (start + 6), cue=scale * (start + 2), side=side)
    return table


def session(trains=TRAINS, trials=True, unit_columns=None, **timing):
    file = pynwb.NWBFile("a test", "id", datetime(2020, 1, 1, tzinfo=UTC))
    if trials:
        file.trials = intervals(**timing)
    for unit, train in enumerate(trains):
        file.add_unit(spike_times=train, **{name: values[unit] for name, values in (unit_columns or {}).items()})
    return file


@pytest.fixture
def counted(tmp_path):
    """Imports a file, or without one the last file again. Returns the data and the notes."""

    def count(file=None, **options):
        if file is not None:
            with pynwb.NWBHDF5IO(tmp_path / "a.nwb", "w") as io:
                io.write(file)
        found = import_recordings(
            tmp_path / "a.nwb", **{"condition": "side", "align": "cue", "window": (0, 1)} | options
        )
        return found.data, " ".join(found.notes)

    return count


def test_trials_in_invalid_times_are_left_out_and_named(counted):
    file = session()
    for start, stop in ((42.9, 52.1), (30.0, 32.0), (45.0, 46.0), (115.0, np.nan)):
        file.add_invalid_time_interval(start, stop)
    data, notes = counted(file)
    assert data.x.tolist() == expected([0, 1, 2, 5, 6, 7, 8, 9, 10]) and "invalid_times: 3, 4, 11." in notes


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 8)), max_size=6))
def test_the_time_within_overlapping_intervals_equals_a_count_of_seconds(spans):
    from repscope.analysis.readers.windows import time_within

    seconds = {second for start, length in spans for second in range(start, start + length)}
    windows = np.array([[start, start + 5.0] for start in range(3, 25)])
    within = time_within(np.array([(start, start + length) for start, length in spans], float), windows)
    assert within == pytest.approx([len(seconds & set(range(start, start + 5))) for start in range(3, 25)])


def test_a_trial_that_no_unit_observed_is_left_out(counted):
    gap, short = [[0.0, 40.0], [45.0, 135.0]], [[0.0, 40.0], [45.0, 102.5], [45.0, 102.5]]
    data, notes = counted(session(unit_columns={"obs_intervals": [gap, gap, short]}))
    assert data.x.tolist() == expected([0, 1, 2, *range(4, 12)], TRAINS[:2])
    assert "obs_intervals: 3." in notes and "not observed in every window: 2." in notes


def test_trials_after_the_recording_ended_are_left_out(counted):
    data, notes = counted(session([train[train < 97] for train in TRAINS]))
    assert data.x.tolist() == expected(range(9)) and "after the last: 9, 10, 11." in notes


def test_enum_columns_give_their_values(counted):
    file = session(trials=False)
    file.add_trial_column("side", "side", enum=True)
    file.add_trial_column("cue", "cue")
    for start, side in zip(STARTS, SIDES, strict=True):
        file.add_trial(start, start + 6, cue=start + 2, side=side)
    assert counted(file)[0].condition.tolist() == SIDES
    assert counted(trials="side=R")[0].x.tolist() == expected([0, 3, 6, 9])


def test_ragged_and_referring_columns(counted):
    file, stimuli = session(), DynamicTable(name="stimuli", description="stimuli")
    stimuli.add_column("colour", "colour")
    for colour in ("red", "blue"):
        stimuli.add_row(colour=colour)
    file.add_analysis(stimuli)
    file.trials.add_column("stimulus", "stimulus", data=[1, 0] * 6, table=stimuli)
    file.trials.add_column("go", "go", data=[[start + 2] for start in STARTS[:-1]] + [[]], index=True)
    file.trials.add_column("licks", "licks", data=[[start + 1, start + 2] for start in STARTS], index=True)
    file.trials.add_column("marks", "marks", data=[["b", "a"], ["a"]] * 6, index=True)
    data, notes = counted(file, condition="stimulus.colour,marks", align="go")
    assert data.condition[:2].tolist() == ["blue/a+b", "red/a"]
    assert data.x.tolist() == expected(range(11)) and "lack an event or a label: 11." in notes
    for options in ({"condition": "stimulus"}, {"align": "licks"}):
        with pytest.raises(InputError, match=r"does not hold one number or text per trial.*stimulus.colour"):
            counted(**options)


def test_filters_keep_apart_the_labels_that_conditions_do(counted):
    file = session()
    file.trials.add_column("odor", "odor", data=["01", "001", "2"] * 4)
    assert counted(file, trials="odor=001")[0].x.tolist() == expected([1, 4, 7, 10])
    assert counted(trials="odor!=01, 2.0")[0].x.tolist() == expected([1, 4, 7, 10])


def test_text_stored_as_bytes(counted, tmp_path):
    counted(session())
    with h5py.File(tmp_path / "a.nwb", "a") as file:
        attributes = dict(file["intervals/trials/side"].attrs)
        del file["intervals/trials/side"]
        file["intervals/trials/side"] = np.array(["süß".encode(), b"sour"] * 6)
        file["intervals/trials/side"].attrs.update(attributes)
    assert counted()[0].condition.tolist() == ["süß", "sour"] * 6


def test_trials_in_another_table(counted):
    file = session(trials=False)
    file.add_time_intervals(intervals("flashes"))
    data, notes = counted(file)
    assert data.x.tolist() == expected() and "from the table flashes" in notes

    file = session(trials=False)
    file.add_time_intervals(intervals("flashes", STARTS + 1))
    file.create_processing_module("behavior", "behavior").add(intervals("reaches"))
    with pytest.raises(InputError, match="Name one with --intervals: flashes, behavior/reaches"):
        counted(file)
    assert counted(intervals="behavior/reaches")[0].x.tolist() == expected()


@pytest.mark.parametrize("link", ["electrodes", "electrode_group"])
def test_units_are_picked_by_their_electrodes_location(counted, link):
    file, areas = session([]), ["CA1", "Visual area, layer 5"]
    probe = file.create_device(name="probe")
    groups = [file.create_electrode_group(f"shank{at}", "shank", area, probe) for at, area in enumerate(areas)]
    for group in (groups[1], groups[0], groups[0]):
        file.add_electrode(location=group.location, group=group)
    links = [[1, 2], [0], [2]] if link == "electrodes" else [groups[0], groups[1], groups[0]]
    for train, linked in zip(TRAINS, links, strict=True):
        file.add_unit(spike_times=train, **{link: linked})
    data, _ = counted(file, keep_units="location=ca1")
    assert data.x.tolist() == expected(trains=TRAINS[::2]) and data.units == ["unit_0", "unit_2"]
    assert counted(keep_units=f"location={areas[1]}")[0].units == ["unit_1"]


def test_spikes_without_a_time_are_left_out_and_counted(counted):
    data, notes = counted(session([np.r_[np.nan, train, np.inf] for train in TRAINS]))
    assert data.x.tolist() == expected() and "left out 6 spike times" in notes


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"trains": [np.round(1000 * train) for train in TRAINS]}, "clock seems to count milliseconds or samples"),
        ({"trains": [30_000 * train for train in TRAINS]}, "clock seems to count milliseconds or samples"),
        ({"trains": [TRAINS[0], 1000 * TRAINS[1]]}, "spikes of unit 1 run to"),
        ({"trains": [1000 * train for train in TRAINS], "scale": 1000}, "file's clock seems to count milliseconds"),
        ({"scale": 1000}, "different clocks"),
        ({"trains": [train % 10 for train in TRAINS], "starts": 0 * STARTS}, "start at 0 s.*a clock of its own"),
        ({"starts": np.tile(STARTS[:6], 2)}, "the clock starts anew"),
        ({"trains": [np.r_[train % 10, np.nan] for train in TRAINS]}, "different clocks"),
    ],
)
def test_a_wrong_clock_is_named(counted, contents, message):
    with pytest.raises(InputError, match=message):
        counted(session(**contents))


def test_a_long_recording_with_slow_units_is_no_wrong_clock(counted):
    rng = np.random.default_rng(0)
    trains = [rng.uniform(0, 20_000, count) for count in (20_000, 300, 1, 0)]
    assert counted(session(trains))[0].x.tolist() == expected(trains=trains)


def test_a_column_that_is_merely_named_target_costs_no_trial(counted):
    file = session()
    file.trials.add_column("target", "target", data=[np.nan, 1.0] * 6)
    assert counted(file)[0].x.tolist() == expected()
