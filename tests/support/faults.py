"""Kill a study's processes at seeded moments, and check that it ends as an undisturbed run does.

`make faults` runs the long version. Only processes of a cluster that this script started are touched.
"""

import contextlib
import json
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil
import studies
from servers import BIN, RayCluster, family, kill, titled, wait_until

from repscope.ray_app.study.model import STAGES

ACTOR, TASK = "ray::WorkerActor.work", ("ray::_call", "ray::ReadRange", "ray::Map")
# Each fault is the stage in which it strikes, and its victim. A "holder" is the worker that made the shared memory
# of its team's parameters; a "worker" is any training actor.
LONG = {
    "odor": [
        *(("train", victim) for victim in ("holder", "SIGKILL", "worker", "node")),
        *(("record", "task"), ("assemble", "task"), ("assemble", "SIGTERM")),
        *(("analyse", "task"), ("analyse", "node"), ("report", "SIGKILL")),
    ],
    "maze": [
        *(("train", victim) for victim in ("worker", "SIGINT", "worker")),
        *(("transfer", victim) for victim in ("worker", "node", "SIGKILL")),
        *(
            ("record", "task"),
            ("assemble", "SIGKILL"),
            ("analyse", "task"),
            ("analyse", "SIGTERM"),
            ("report", "SIGINT"),
        ),
    ],
    "odor, two workers": [("train", victim) for victim in ("holder", "worker", "SIGKILL")],
    **{name: [("train", victim) for victim in ("worker", "SIGKILL", "node")] for name in ("ppo", "supervised")},
}


def disturbed_run(cluster, study, out, faults, seed=0):
    """Run to the end under the faults, restarting a killed driver. Fails if one of them finds no victim at work."""
    generator, log = random.Random(seed), Path(f"{out}.log")

    def start():
        command = [
            BIN / "repscope",
            "run",
            study,
            "--out",
            out,
            "--address",
            cluster.address,
            "--set=checkpoint_seconds=0",
        ]
        with log.open("a") as file:
            return psutil.Popen(command, env=cluster.environment, stdout=file, stderr=subprocess.STDOUT)

    def place():
        journal = Path(out, "tracking.json")
        return len(json.loads(journal.read_text())["finished"]) if journal.exists() else -1

    def working(stage):
        """The cluster's processes at work in this stage, once a training stage has a checkpoint to go back to."""
        if stage in ("train", "transfer") and not any(Path(out).glob("checkpoints/*/*/resume.npz")):
            return []
        return [
            own for node in cluster.nodes for own in titled(node, ACTOR if stage in ("train", "transfer") else TASK)
        ]

    def caught(stage, victim):
        """A process that is frozen in the middle of this stage's work, so that it cannot finish before it is struck."""
        while place() == STAGES.index(stage) and driver.poll() is None:
            if stage == "report":
                return driver
            busy = [process for process in working(stage) if victim != "node" or process in family(cluster.nodes[-1])]
            if busy:
                target = min(busy, key=lambda process: process.pid) if victim == "holder" else generator.choice(busy)
                with contextlib.suppress(psutil.NoSuchProcess):
                    target.suspend()
                    if target in working(stage):
                        return target
                    target.resume()
            time.sleep(0.005)
        raise AssertionError(f"no victim for {victim} in {stage}: {log.read_text()}")

    driver = start()
    try:
        for stage, victim in faults:
            wait_until(lambda s=stage, d=driver: place() >= STAGES.index(s) or d.poll() is not None, 600)
            time.sleep(generator.uniform(0, 0.1))
            target = caught(stage, victim)
            if victim.startswith("SIG"):
                driver.send_signal(getattr(signal, victim))
                with contextlib.suppress(psutil.NoSuchProcess):
                    target.resume()
                driver.wait(60)
                wait_until(lambda: not any(titled(node, ACTOR) for node in cluster.nodes))
                driver = start()
            elif victim == "node":
                cluster.remove_node(cluster.nodes[-1])
                cluster.add_node(wait=False)  # it joins in mid-run
            else:
                kill(target)
                psutil.wait_procs([target], 5)
        assert driver.wait(900) == 0, log.read_text()
    finally:
        kill(driver)


def main(seed):
    plans = {
        "odor": studies.ODOR | {"seeds": 10, "train": {"snapshots": 6, "workers": 1, "episodes": 300}},
        "maze": studies.MAZE
        | {"train": studies.MAZE["train"] | {"steps": 12000}, "transfer": studies.MAZE["transfer"] | {"steps": 6000}},
        "odor, two workers": studies.ODOR | {"train": {"snapshots": 2, "workers": 2, "episodes": 600}},
        **{
            learner: {"study": "custom", "env": env, "learner": learner, "seeds": 4, "train": {"steps": 60_000}}
            for learner, env in (("ppo", "CartPole-v1"), ("supervised", "PerceptualDecisionMaking-v0"))
        },
    }
    with RayCluster() as cluster, tempfile.TemporaryDirectory() as root:
        cluster.add_node()
        for name, settings in plans.items():
            study = studies.write_study(folder := Path(root, name), settings)
            disturbed_run(cluster, study, folder / "disturbed", LONG[name], seed)
            if name == "odor, two workers":  # not reproducible, so count the rows
                episodes = pd.read_parquet(folder / "disturbed/results/episodes.parquet")
                assert (
                    len(episodes.drop_duplicates(["variant", "seed", "problem", "episode"]))
                    == len(episodes)
                    == 2 * 3 * 3 * 600
                )
                assert episodes.steps.min() >= 480
            else:
                disturbed_run(cluster, study, folder / "calm", [])
                assert not (found := studies.differences(folder / "calm", folder / "disturbed")), found
            print(f"{name}: whole after {len(LONG[name])} kills: {', '.join(map(' '.join, LONG[name]))}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 0)
