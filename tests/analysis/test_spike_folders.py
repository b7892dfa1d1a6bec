from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
from commands import command
from spike_data import BINS, CUES, SIDES, SPIKES, STARTS, TRIALS, UNITS, plain_counts, spike_frame, trial_frame

from repscope.analysis import InputError, import_recordings, load

BESIDE = {"trial_table": "trials.csv", "align": "cue", **BINS}
FIRING = [0, 1, 3]
BY_SIDE = np.argsort(SIDES, kind="stable").tolist()


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trial_frame().to_csv("trials.csv", index=False)


def write_phy(name="phy", clusters="spike_clusters"):
    (folder := Path(name)).mkdir(parents=True)
    np.save(folder / "spike_times", np.array([[30 * (STARTS[trial] + time)] for _, trial, time in SPIKES], np.uint64))
    np.save(folder / clusters, np.array([unit for unit, _, _ in SPIKES], np.int32))
    (folder / "params.py").write_text("dat_path = 'C:\\Users\\a.bin'\nopen('ran', 'w')\nsample_rate = 30000.\n")
    return folder


def test_a_phy_folder_with_its_labels():
    folder = write_phy()
    np.save(folder / "spike_templates", np.zeros(len(SPIKES), np.uint32))
    (folder / "cluster_group.tsv").write_text("cluster_id\tgroup\n0\tgood\n1\tnoise\n")
    (folder / "cluster_info.tsv").write_text("id\tdepth\tgroup\n3\t80.0\t\n1\t20.0\tgood\n0\t900.0\tgood\n7\t1\tgood\n")
    found = import_recordings(folder, **BESIDE)
    assert found.data.x.tolist() == plain_counts([0, 3]) and found.data.units == ["unit_0", "unit_3"]
    assert "1 good, 1 noise, 1 unsorted" in " ".join(found.notes) and not Path("ran").exists()
    assert load(folder, keep_units="group=good,noise", **BESIDE).x.tolist() == plain_counts([0, 1])
    assert load(folder, keep_units="depth<100", **BESIDE).units == ["unit_3"]


def test_a_kilosort_folder_that_phy_has_not_opened():
    folder = write_phy(clusters="spike_templates")
    (folder / "cluster_group.tsv").write_text("cluster_id\tKSLabel\r\n0\tgood\r\n1\tmua\r\n2\tmua\r\n3\tgood\r\n")
    (folder / "cluster_note.tsv").write_text("cluster_id\tnote\n")
    assert load(folder, **BESIDE).x.tolist() == plain_counts(FIRING)
    trial_frame(per_second=30_000).to_csv(folder / "trials.csv")
    with pytest.raises(InputError, match="Give the whole path"):
        load(folder, **BESIDE)
    Path("trials.csv").unlink()
    assert load(folder, keep_units="group=good", event_unit="samples", **BESIDE).x.tolist() == plain_counts([0, 3])
    (folder / "params.py").write_text("sample_rate = 15000 * 2\n")
    with pytest.raises(InputError, match="Give --sample-rate"):
        load(folder, **BESIDE)


def test_a_folder_of_phy_folders_and_the_files_of_one():
    Path("trials.csv").unlink()
    for name in ("ann_1", "bob_1"):
        trial_frame().to_csv(write_phy(f"all/{name}") / "trials.csv")
    data = load("all", file_names="{subject}_{session}", **BESIDE)
    assert data.by_subject()["bob"].x.tolist() == plain_counts(FIRING, BY_SIDE)
    files = ["all/ann_1/spike_times.npy", "all/ann_1/spike_clusters.npy"]
    assert import_recordings(files, **BESIDE).data.x.tolist() == plain_counts(FIRING)


def cells_of(items):
    cells = np.empty(len(items), object)
    for place, item in enumerate(items):
        cells[place] = item
    return cells


def train(unit, trial):
    return np.array([time / 1000 for spike in SPIKES if spike[:2] == (unit, trial) for time in spike[2:]])


@pytest.mark.parametrize("layout", ["grid", "transposed", "nested", "structs", "units", "vectors"])
def test_matlab_spike_times(layout):
    by_trial = [cells_of([train(unit, trial) for unit in range(UNITS)]) for trial in range(TRIALS)]
    variables, units = {"side": cells_of(SIDES), "cue": np.divide(CUES, 1000)}, range(UNITS)
    if layout == "structs":
        fields = [(name, object) for name in ("spikes", "side", "cue")]
        variables = {"D": np.array(list(zip(by_trial, *variables.values(), strict=True)), fields)}
    elif layout == "units":
        frame = spike_frame().dropna()
        variables["cue"] = trial_frame().cue.to_numpy()
        variables["spikes"] = cells_of([frame.spike_time[frame.unit == unit].to_numpy() for unit in units])
    elif layout == "vectors":
        unit, trial, time = np.transpose(SPIKES)
        variables, units = variables | {"neurons": unit, "trials": trial + 1.0, "times": time / 1000}, FIRING
    else:
        grid = np.stack(by_trial)
        variables["spikes"] = {"grid": grid, "transposed": grid.T, "nested": cells_of(by_trial)}[layout]
    scipy.io.savemat("a.mat", variables)
    data = load("a.mat", align="cue", **BINS)
    assert data.x.tolist() == plain_counts(units) and data.condition.tolist() == SIDES
    with pytest.raises(InputError, match="To count spike times, give"):
        load("a.mat")


def test_cells_that_could_be_units_or_trials_need_their_axis_named():
    trains = cells_of([train(3, trial) for trial in range(TRIALS)])
    scipy.io.savemat("a.mat", {"spikes": trains, "side": cells_of(SIDES), "cue": np.divide(CUES, 1000)})
    with pytest.raises(InputError, match="Name the cells' axes"):
        load("a.mat", align="cue", **BINS)
    assert load("a.mat", align="cue", axes="trial", **BINS).x.tolist() == plain_counts([3])


@pytest.mark.parametrize("suffix", [".txt", ".csv", ".npy"])
def test_a_file_per_neuron_beside_one_table_of_trials(suffix):
    Path("cells").mkdir()
    Path("trials.csv").rename("cells/trials.csv")
    Path("cells/README.txt").write_text("Four neurons.")
    for unit, rows in spike_frame().groupby("unit"):
        path, times = f"cells/n{unit}{suffix}", rows.spike_time.dropna()
        if suffix == ".csv":
            times.to_csv(path, index=False)
        else:
            (np.save if suffix == ".npy" else np.savetxt)(path, times)
    data = load("cells", **BESIDE)
    assert data.x.tolist() == plain_counts() and data.units == ["n0", "n1", "n2", "n3"]


def test_matrices_without_names_in_a_file_per_neuron():
    Path("raw").mkdir()
    trials = np.column_stack([np.arange(TRIALS) + 1, [-1, 2, -2] * 4])
    events = [(time, trial + 1, code) for trial, cue in enumerate(CUES) for time, code in ((0, 9), (cue, 30))]
    for name, unit in (("A01x", 0), ("A01y", 2), ("A01z", 3), ("B07x", 1)):
        spikes = np.array([(time, trial + 1) for owner, trial, time in SPIKES if owner == unit], np.uint16)
        scipy.io.savemat(f"raw/{name}.mat", {"s": spikes, "e": events, "t": trials})
    options = {"columns": ["s=spike_time,trial", "e=time,trial,code", "t=trial,offer"], "time_unit": "ms"}
    options |= {"trial_table": "t", "event_table": "e", "align": "30", "file_names": "{subject:1}{session:2}*"}
    data = load("raw", **BINS | options | {"condition": "abs(offer)"})
    assert data.x.tolist() == plain_counts([0, 2, 3, 1], BY_SIDE) and data.units == ["A01x", "A01y", "A01z", "B07x"]
    assert data.subject.tolist() == list("AAAB") and data.session.tolist() == ["01", "01", "01", "07"]


def test_a_folder_of_counts_is_joined_without_the_last_result():
    Path("days").mkdir()
    for day in (1, 2):
        pd.DataFrame({"condition": list("abab"), "n1": np.arange(4) * day}).to_csv(f"days/{day}.csv", index=False)
    for _ in range(2):
        data = import_recordings("days", "days/all.parquet", subjects="ann").data
    assert data.x.tolist() == [[0, 0], [2, 4], [1, 2], [3, 6]] and set(data.subject) == {"ann"}


def test_the_orbitofrontal_files_give_the_published_counts(real_data):
    options = """--columns celldata=spike_time,trial --columns psyphydata=time,trial,code --time-unit ms
        --columns goodTrials_JC=trial,a,b,chosen --trial-table goodTrials_JC --event-table psyphydata --align 30
        --window -0.3 1.2 --bin 0.1 --condition abs(a),abs(b) --file-names {subject:1}* --file-names {session:8}*
        --file-names {unit}_data --out ofc.parquet"""
    command("import", real_data / "ofc-choice/raw", *options.split())
    data = load("ofc.parquet")
    counts = pd.read_parquet(real_data / "ofc-choice/counts.parquet", filters=[("neuron", "in", data.units)])
    assert len(data.units) == counts.neuron.nunique() == 4
    for neuron, rows in counts.groupby("neuron"):
        found = data.take_units(np.array(data.units) == neuron)
        found = found.take(found.trial[:, 0].argsort())
        assert found.trial[:, 0].tolist() == rows.trial.tolist() and (found.x[..., 0] == np.stack(rows.counts)).all()
        assert found.condition.tolist() == [f"{a}/{b}" for a, b in zip(rows.offer_a, rows.offer_b, strict=True)]
        assert (found.subject[0], found.session[0]) == (rows.monkey.iloc[0], rows.session.iloc[0])
