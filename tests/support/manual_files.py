"""The files and variables that each page of the manual takes for granted. A function writes into the current folder."""

import shutil
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pandas as pd
import pynwb
import scipy.io
import torch
import yaml
from scipy.spatial.distance import pdist

import repscope

EXAMPLES = Path(__file__).parents[2] / "examples"
RANDOM = np.random.default_rng(0)
CONDITIONS = np.tile(np.arange(8), 10)
MEANS = RANDOM.normal(size=(8, 6))
SIDES, CUES = np.array(["left", "right"] * 10), 5.0 + 6 * np.arange(20)


def visits(*times):
    means = MEANS[CONDITIONS].reshape(80, *[1] * len(times), 6)
    return means + RANDOM.normal(0, 0.5, (80, *times, 6))


def write_visits(*names):
    labels = {"condition": CONDITIONS, "position": CONDITIONS // 4, "reward": CONDITIONS % 2}
    for name in names:
        if name.endswith(".csv"):
            pd.DataFrame(visits()).add_prefix("unit_").assign(**labels).to_csv(name, index=False)
        else:
            repscope.save(repscope.Representations(visits(), CONDITIONS), name)


def write_small_maze():
    """A file takes the place of a preset of its name."""
    settings = {"study": "maze", "seeds": 2, "variants": ["no-aux"], "task": {"map": "D.S\n.G.", "time_limit": 10}}
    settings |= {"train": {"steps": 100, "snapshots": 1}, "analysis": {"bootstrap": 20}}
    settings["transfer"] = {"tasks": ["similar"], "steps": 100, "learning_rate": 0.001}
    Path("maze-quick").write_text(yaml.safe_dump(settings))


def write_nwb():
    file = pynwb.NWBFile("a mouse", "id", datetime(2020, 1, 1, tzinfo=UTC))
    for name in ("side", "type", "response", "go", "go_time"):
        file.add_trial_column(name, name)
    for side, cue in zip(SIDES, CUES, strict=True):
        file.add_trial(cue - 2, cue + 2, side=side, type=side, response="correct", go=cue, go_time=cue)
    file.add_unit_column("location", "area")
    for area in ("CA1", "CA1", "CA3"):
        file.add_unit(spike_times=RANDOM.uniform(0, 125, 900), location=area)
    with pynwb.NWBHDF5IO("mouse.nwb", "w") as io:
        io.write(file)


def cells(items):
    made = np.empty(len(items), object)
    made[:] = list(items)
    return made


def readme():
    write_visits("neurons.csv", "model.csv", "features.csv")
    write_small_maze()


def studies():
    write_small_maze()
    folder = Path("runs/odor-quick/representations")
    shutil.copytree(Path(__file__).parents[1] / "stored/format-1/odor/representations", folder)
    Path("task.py").write_text(
        "import gymnasium\n\ndef make(rule=None):\n    return gymnasium.make('FrozenLake-v1', is_slippery=bool(rule))\n"
    )


def properties():
    x = visits()
    names = {"x": x, "x_next": visits(), "q": x[:, :2], "xy": x[:, 2:4], "a": CONDITIONS % 2, "r": x[:, 0]}
    write_visits("features.csv")
    return names


def arrays_and_nwb():
    trials = np.array([(RANDOM.poisson(0.02, (4, 400)), side) for side in SIDES], [("data", "O"), ("condition", "O")])
    scipy.io.savemat("ex1_spikecounts.mat", {"D": trials})
    np.save("rates.npy", RANDOM.random((3, 5, 4)))
    labels = {"stimulus": [10, 14, 18], "decision": cells(["left", "right"])}
    scipy.io.savemat("rates.mat", {"rates": RANDOM.random((4, 3, 2, 6, 5)), **labels})
    scipy.io.savemat("study.mat", {"Y": cells([visits(), visits()]), "labels": cells([CONDITIONS] * 2)})
    write_nwb()


def compare():
    write_visits("rat.csv", "gru.csv", "gru-0.csv", "lstm.csv", "ramp.csv", "ann.parquet", "bob.parquet")
    models = {name: repscope.Representations(visits(), CONDITIONS) for name in ("seed_0", "seed_1", "ramp")}
    return models | {"x": visits(), "c": CONDITIONS, "s": CONDITIONS // 4}


def custom_study():
    shutil.copy(EXAMPLES / "alm/task.py", "task.py")
    courses = [f"lick {side}" for side in SIDES]
    for name in ("alm", "ann", "bob", "cy", "ramp"):
        data = repscope.Representations(RANDOM.random((20, 8, 5)), courses, time=np.arange(-2.5, 1.5, 0.5))
        repscope.save(data, f"{name}.parquet")
    layers = torch.nn.Sequential()
    layers.mlp_extractor = torch.nn.Sequential()
    layers.mlp_extractor.policy_net = torch.nn.Linear(6, 4)
    names = {"model": SimpleNamespace(policy=layers), "observations": np.float32(visits()), "gym": gym}
    return names | {"observation": 0, "reward": 0, "terminated": False, "GO_STEP": 5}


def behaviour():
    shutil.copy(EXAMPLES / "ofc/task.py", "task.py")
    a, b = RANDOM.integers(1, 4, 80), RANDOM.integers(1, 9, 80)
    chosen = np.where(b / a + RANDOM.normal(0, 0.7, 80) > 2, "B", "A")
    trials = pd.DataFrame({"offer_a": a, "offer_b": b, "choice": chosen, "log_ratio": np.log(b / a)})
    trials = trials.assign(subject="G", session="G180910a", trial=np.arange(80))
    trials.to_csv("trials.csv", index=False)
    settings = {
        "study": "custom",
        "env": "task:JuiceChoice",
        "seeds": 2,
        "variants": {"gru": {"learner": "supervised"}},
    }
    settings |= {"train": {"steps": 1000}, "record": {"episodes": 20, "states": 50}}
    repscope.run(settings | {"reference": {"trials": "trials.csv", "replay": ["offer_a", "offer_b"]}}, "runs/juice")
    agents = repscope.open_run("runs/juice").replayed("gru")
    neurons = repscope.Representations(agents.x[..., :5] + 1, agents.condition, visit=agents.visit, time=agents.time)
    return {"trials": trials.assign(chosen=chosen), "neurons": neurons, "np": np}


def import_():
    write_nwb()
    pd.DataFrame(visits()).add_prefix("unit_").to_csv("neurons.csv", index=False)
    pd.DataFrame(visits()[:, :2], columns=["x1", "x2"]).to_csv("regressors.csv", index=False)
    rdms = np.array([[scipy.spatial.distance.squareform(pdist(visits()[:8])) for _ in range(2)] for _ in range(3)])
    scipy.io.savemat("92_brainRDMs.mat", {"RDMs": rdms})
    for name, matrix in zip(("ann", "bob"), rdms[0], strict=True):
        np.save(name, matrix)
    for name in ("ann-1", "ann-2", "bob-1"):
        scipy.io.savemat(f"{name}.mat", {"rates": visits(), "condition": CONDITIONS})
    index = pd.MultiIndex.from_product([["G1", "G2", "J1", "J2"], range(80)], names=["neuron", "trial"])
    counts = pd.DataFrame({"count": RANDOM.poisson(5, 320)}, index).reset_index()
    offers = {"offer_a": counts.trial % 2, "offer_b": counts.trial % 8 // 2}
    counts.assign(monkey=counts.neuron.str[0], **offers).to_parquet("counts.parquet")


def spikes():
    trial, time = RANDOM.integers(20, size=600), RANDOM.uniform(-0.5, 1.5, 600)
    table = {"unit": trial * 0 + RANDOM.integers(3, size=600), "trial": trial, "spike_time": time, "side": SIDES[trial]}
    pd.DataFrame(table).to_csv("spikes.csv", index=False)
    pd.DataFrame({"side": SIDES, "condition": SIDES, "cue": CUES}).to_csv("trials.csv", index=False)
    for folder in ("kilosort4", "suite2p/plane0", "celldata"):
        Path(folder).mkdir(parents=True)
    np.save("kilosort4/spike_times", RANDOM.integers(125 * 30_000, size=2000))
    np.save("kilosort4/spike_clusters", RANDOM.integers(3, size=2000))
    Path("kilosort4/params.py").write_text("sample_rate = 30000.\n")
    for name in ("F", "Fneu", "spks"):
        np.save(f"suite2p/plane0/{name}", RANDOM.random((3, 125 * 30)))
    np.save("suite2p/plane0/iscell", np.ones((3, 2)))
    trains = cells([RANDOM.uniform(0, 125, 700 + unit) for unit in range(3)])
    scipy.io.savemat("session.mat", {"spikes": trains, "side": cells(SIDES), "cue": CUES})
    numbers = np.arange(1, 21)
    for unit in (11, 12):
        matrices = {"celldata": np.column_stack([RANDOM.integers(4000, size=600), trial + 1])}
        matrices["goodTrials_JC"] = np.column_stack([numbers, numbers % 2, -1 - numbers % 2, numbers % 2])
        matrices["psyphydata"] = np.column_stack([numbers * 0 + 1500, numbers, numbers * 0 + 30])
        scipy.io.savemat(f"celldata/G180910a{unit}_data.mat", matrices)


def dynamics():
    condition = [f"{side}/{outcome}" for side, outcome in zip(CONDITIONS % 2, CONDITIONS // 2, strict=True)]
    names = {"x": visits(10), "condition": condition, "trial_number": np.arange(80), "seconds": np.arange(10) / 10}
    for name in ("rat", "other_rat", "gru", "lstm"):
        names[name] = repscope.Representations(visits(10), condition, time=names["seconds"])
        repscope.save(names[name], f"{name}.parquet")
    return names


def thesis_results():
    shutil.copytree(EXAMPLES / "thesis", ".", dirs_exist_ok=True)


follow_up_results = thesis_results
