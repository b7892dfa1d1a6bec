"""Kill a study's processes at seeded moments, and check that it ends as an undisturbed run does.

`make faults` runs every plan. Only processes of a cluster that this script started are touched.
"""

import argparse
import contextlib
import json
import random
import shutil
import signal
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil
import studies
from servers import BIN, RayCluster, family, is_alive, kill, titled, wait_until

from repscope.ray_app.storage.groups import all_finished_groups, run_of, seeds_of
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study.model import STAGES

ACTOR, TASK = "ray::WorkerActor.work", ("ray::_call", "ray::ReadRange", "ray::Map")
STATUS_AFTER = {"SIGKILL": -signal.SIGKILL, "SIGTERM": 130, "SIGINT": 130}
TEAM_EPISODES = 60


def strikes(**victims):
    """Each fault is a stage and its victim: a signal to the driver, a node but the head, a task or a training worker.

    A "holder" is the worker that made the shared memory of its team's parameters.
    """
    return [(stage, victim) for stage, names in victims.items() for victim in names.split()]


def custom(learner, env, steps):
    settings = {"study": "custom", "env": env, "learner": learner, "seeds": 4, "record": {"episodes": 2}}
    return settings | {"train": {"steps": steps}}


# By name, a study and its faults. Each trains for some seconds, as a kill waits for a checkpoint since the last.
PLANS = {
    "a3c": (
        studies.ODOR | {"seeds": 4, "train": {"snapshots": 4, "workers": 1, "episodes": 60}},
        strikes(
            train="holder SIGKILL worker node",
            record="task",
            assemble="task SIGTERM",
            analyse="task node",
            report="SIGKILL",
        ),
    ),
    "a3c-team": (
        studies.ODOR | {"train": {"snapshots": 2, "workers": 2, "episodes": TEAM_EPISODES}},
        strikes(train="holder worker SIGKILL"),
    ),
    "dqn": (
        studies.MAZE
        | {"train": studies.MAZE["train"] | {"steps": 6000}, "transfer": studies.MAZE["transfer"] | {"steps": 3000}},
        strikes(
            train="worker SIGINT worker",
            transfer="worker node SIGKILL",
            record="task",
            assemble="SIGKILL",
            analyse="task SIGTERM",
            report="SIGINT",
        ),
    ),
    "ppo": (custom("ppo", "CartPole-v1", 20_000), strikes(train="worker SIGKILL node")),
    "supervised": (custom("supervised", "PerceptualDecisionMaking-v0", 12_000), strikes(train="worker SIGKILL node")),
}


class Run:
    """A study on the cluster, whose driver is started again whenever it is struck."""

    def __init__(self, cluster, study, out):
        self.cluster, self.study, self.out, self.log = cluster, study, Path(out), Path(f"{out}.log")
        self.struck_at = 0.0
        self.start()

    def start(self):
        command = [BIN / "repscope", "run", self.study, f"--out={self.out}", f"--address={self.cluster.address}"]
        with self.log.open("a") as log:
            self.driver = psutil.Popen(
                [*command, "--set=checkpoint_seconds=0"], env=self.cluster.environment, stdout=log, stderr=log
            )

    def place(self):
        journal = self.out / "tracking.json"
        return len(json.loads(journal.read_text())["finished"]) if journal.exists() else -1

    def has_new_checkpoint(self):
        with contextlib.suppress(FileNotFoundError):  # as its group has just finished
            return any(file.stat().st_mtime > self.struck_at for file in self.out.glob("checkpoints/*/*/resume.npz"))

    def at_work(self, stage, victim):
        if stage == "report":
            return [self.driver]
        nodes = self.cluster.nodes[1:] if victim == "node" else self.cluster.nodes
        return [own for node in nodes for own in titled(node, ACTOR if stage in ("train", "transfer") else TASK)]

    def caught(self, stage, victim, generator):
        """A process that is frozen in the middle of this stage's work, so that it cannot finish before it is struck."""
        wait_until(lambda: self.place() >= STAGES.index(stage) or self.driver.poll() is not None, 600)
        time.sleep(generator.uniform(0, 0.1))
        while self.place() == STAGES.index(stage) and self.driver.poll() is None:
            may_strike = stage not in ("train", "transfer") or self.has_new_checkpoint()
            if may_strike and (busy := self.at_work(stage, victim)):
                target = min(busy, key=lambda process: process.pid) if victim == "holder" else generator.choice(busy)
                with contextlib.suppress(psutil.NoSuchProcess):
                    target.suspend()
                    if target in self.at_work(stage, victim) and self.place() == STAGES.index(stage):
                        return target
                    target.resume()
            time.sleep(0.02)
        raise AssertionError(f"no victim for {victim} in {stage}: {self.log.read_text()}")

    def strike(self, victim, target):
        if victim in STATUS_AFTER:
            self.driver.send_signal(getattr(signal, victim))
            with contextlib.suppress(psutil.NoSuchProcess):
                target.resume()
            assert self.driver.wait(60) == STATUS_AFTER[victim], f"{victim} did not stop it: {self.log.read_text()}"
            wait_until(lambda: not any(titled(node, ACTOR) for node in self.cluster.nodes))
            self.start()
        else:
            if victim == "node":
                self.cluster.remove_node(next(node for node in self.cluster.nodes if target in family(node)))
                self.cluster.add_node(wait=False)  # it joins in mid-run
            else:
                target.kill()
            wait_until(lambda: not is_alive(target), 10)
        self.struck_at = time.time()


def disturbed_run(cluster, study, out, faults, seed=0):
    """Run to the end under the faults. Fails if one of them finds no victim at work, or does not end it."""
    generator, run = random.Random(seed), Run(cluster, study, out)
    try:
        for stage, victim in faults:
            run.strike(victim, run.caught(stage, victim, generator))
        assert run.driver.wait(900) == 0, run.log.read_text()
    finally:
        kill(run.driver)


def outcome(out):
    """With each agent's final weights, in whichever group it trained."""
    store, weights = Store(out), {}
    for folder in all_finished_groups(store):
        if not run_of(folder).startswith("sweep."):  # which keeps no weights
            arrays = store.read_arrays(f"{folder}/weights-final.npz")
            for row, seed in enumerate(seeds_of(folder)):
                weights[run_of(folder), seed] = {name: values[row].tobytes() for name, values in arrays.items()}
    assert weights, f"{out} holds no agent"
    return studies.contents(out) | weights


def check_plan(name, cluster, folder, seed):
    settings, faults = PLANS[name]
    study = studies.write_study(folder, settings)
    disturbed_run(cluster, study, folder / "disturbed", faults, seed)
    if name == "a3c-team":  # not reproducible, so count the rows
        episodes = pd.read_parquet(folder / "disturbed/results/episodes.parquet")
        assert not episodes.duplicated(["variant", "seed", "problem", "episode"]).any()
        assert len(episodes) == 2 * 3 * 3 * TEAM_EPISODES and episodes.steps.min() >= 480
    else:
        disturbed_run(cluster, study, folder / "calm", [])
        calm, disturbed = outcome(folder / "calm"), outcome(folder / "disturbed")
        assert not (found := [file for file in calm | disturbed if calm.get(file) != disturbed.get(file)]), (
            folder,
            found,
        )
    print(f"{name}: whole after {len(faults)} kills: {', '.join(map(' '.join, faults))}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plans", nargs="*", choices=PLANS, help="Default: all.")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    # With no work on the head, whichever node is at work can be killed.
    with RayCluster(head_cpus=0) as cluster:
        cluster.add_node()
        cluster.add_node()
        for name in arguments.plans or PLANS:
            check_plan(name, cluster, folder := Path(tempfile.mkdtemp(prefix=f"faults-{name}-")), arguments.seed)
            shutil.rmtree(folder)  # that of a plan that fails is kept


if __name__ == "__main__":
    main()
