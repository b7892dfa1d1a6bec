from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pynwb
import pytest
from pynwb.ophys import DfOverF, Fluorescence, ImageSegmentation, OpticalChannel
from spike_data import BINS, CUES, STARTS, TRIALS, trial_frame

from repscope.analysis import InputError, import_recordings, load

BESIDE = {"trial_table": "trials.csv", "align": "cue", **BINS}
F, NEUROPIL, DECONVOLVED = np.random.default_rng(0).uniform(1, 9, (3, 5, 1100)).astype(np.float32)  # 20 frames a second
IS_CELL = np.array([[1, 0.9], [0, 0.1], [1, 0.6], [1, 0.8], [0, 0.4]])
CELLS = [0, 2, 3]


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trial_frame().to_csv("trials.csv", index=False)


def assert_plain_means(data, traces, trials=range(TRIALS), first_ms=0):
    means = np.zeros((len(trials), 10, len(traces)))
    for row, trial in enumerate(trials):
        for step in range(10):
            start = STARTS[trial] + CUES[trial] - 200 + 100 * step
            frames = [frame for frame in range(traces.shape[1]) if start <= first_ms + 50 * frame < start + 100]
            means[row, step] = traces[:, frames].mean(axis=1)
    np.testing.assert_allclose(data.x, means, atol=1e-5)


def write_plane(name, regions=slice(None)):
    (folder := Path("day/suite2p", name)).mkdir(parents=True)
    for file, values in {"F": F, "Fneu": NEUROPIL, "spks": DECONVOLVED, "iscell": IS_CELL}.items():
        np.save(folder / file, values[regions])
    np.save(folder / "ops", {"fs": 20})
    return folder


def test_suite2p_cells_are_averaged_in_bins():
    plane = write_plane("plane0")
    data = load("day", sample_rate=20, **BESIDE)
    assert_plain_means(data, DECONVOLVED[CELLS])
    assert data.units == ["roi_0", "roi_2", "roi_3"]
    data = load(plane, sample_rate=20, variable="corrected", keep_units="iscell=0,1", **BESIDE)
    assert_plain_means(data, F - 0.7 * NEUROPIL)
    np.savetxt("frames.txt", 12 + np.arange(1100) / 20)
    found = import_recordings(plane, frame_times="frames.txt", **BESIDE)
    assert_plain_means(found.data, DECONVOLVED[CELLS], range(1, TRIALS), first_ms=12_000)
    assert "before the first frame or after the last: 1." in " ".join(found.notes)


def test_planes_lie_side_by_side_unless_their_curation_is_in_doubt():
    write_plane("plane0", slice(2)), write_plane("plane1", slice(2, 5)), write_plane("combined")
    data = load("day/suite2p", sample_rate=20, variable="F", **BESIDE)
    assert_plain_means(data, F[CELLS])
    assert data.units == ["roi_plane0_0", "roi_plane1_0", "roi_plane1_1"]
    np.save("day/suite2p/combined/iscell", np.ones((5, 2)))
    with pytest.raises(InputError, match="folders that you curated"):
        load("day", sample_rate=20, **BESIDE)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--sample-rate"),
        ({"sample_rate": 40}, "that the frame rate is one plane's"),
        ({"sample_rate": 20, "bin": 0.02}, "Widen --bin"),
        ({"sample_rate": 20, "variable": "dff"}, "one of spks, F, Fneu, corrected"),
        ({"frame_times": "day/suite2p/plane0/ops.npy"}, "not a plain NumPy array"),
    ],
)
def test_suite2p_faults_come_with_their_remedy(options, message):
    write_plane("plane0")
    with pytest.raises(InputError, match=message):
        load("day", **BESIDE | options)


def test_nwb_traces():
    file = pynwb.NWBFile("a test", "id", datetime(2020, 1, 1, tzinfo=UTC))
    plane = file.create_imaging_plane(
        name="plane",
        optical_channel=OpticalChannel(name="green", description="green", emission_lambda=500.0),
        description="a plane",
        device=file.create_device(name="scope"),
        excitation_lambda=900.0,
        indicator="GCaMP",
        location="V1",
    )
    module = file.create_processing_module("ophys", "ophys")
    module.add([segments := ImageSegmentation(), raw := Fluorescence(), relative := DfOverF()])
    table = segments.create_plane_segmentation("regions", plane, "regions")
    for _ in IS_CELL:
        table.add_roi(pixel_mask=[(0, 0, 1.0)])
    table.add_column("iscell", "iscell", data=IS_CELL)
    for name, rows in (("plane0", [0, 1]), ("plane1", [2, 3, 4])):
        rois = table.create_roi_table_region(name, rows)
        raw.create_roi_response_series(name=name, data=F[rows].T, rois=rois, unit="a", rate=20.0, conversion=2.0)
    rois, times = table.create_roi_table_region("some", [3, 1, 0]), 1 + np.arange(1100) / 20
    relative.create_roi_response_series(name="all", data=NEUROPIL[:3].T, rois=rois, unit="a", timestamps=times)
    file.add_trial_column("side", "side")
    for trial in trial_frame().itertuples():
        file.add_trial(trial.cue, trial.cue + 1, side=trial.side)
    with pynwb.NWBHDF5IO("a.nwb", "w") as io:
        io.write(file)

    with pytest.raises(InputError, match=r"--variable. The traces are ophys/DfOverF/all, ophys/Fluorescence/plane0"):
        load("a.nwb", **BESIDE)
    assert_plain_means(load("a.nwb", variable="fluorescence", **BESIDE), 2 * F[CELLS])
    data = load("a.nwb", variable="DfOverF", align="start_time", beyond_trial=True, keep_units="location=V1", **BINS)
    assert_plain_means(data, NEUROPIL[[0, 2]], first_ms=1000)
    assert data.units == ["roi_3", "roi_0"]
