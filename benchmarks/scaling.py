"""`python -m benchmarks.scaling [NAME...]`: cores, overhead and growth, through the command that users type."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil


def run(study: str, *options: str) -> tuple[float, float]:
    """Seconds, and the peak in GB of all processes' proportional memory."""
    with tempfile.TemporaryDirectory() as out:
        command = [Path(sys.executable).with_name("repscope"), "run", study, f"--out={out}"]
        command += [own if own.startswith("--") else f"--set={own}" for own in options]
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while not psutil.wait_procs([process], 3)[0]:
            with suppress(psutil.Error):
                peak = max(
                    peak, sum(own.memory_full_info().pss for own in [process, *process.children(recursive=True)])
                )
        if process.returncode:
            raise RuntimeError(f"{command} failed")
        return time.perf_counter() - started, peak / 1e9


def train_maze(steps: int, cpus: int) -> float:
    """Two groups of 20 seeds."""
    options = "variants=no-aux", "seeds=40", f"train.steps={steps}", "transfer.learning_rate=0.001"
    return run("maze-thesis", *options, "--until=train", f"--cpus={cpus}")[0]


def cores() -> None:
    one, two = train_maze(120_000, 1), train_maze(120_000, 2)
    print(f"one core {one:.0f} s, two cores {two:.0f} s: {one / two:.2f}x", flush=True)


def overhead() -> None:
    """The whole command on one core, beside the learner's bare loop, which is timed before and after."""
    import torch

    from agents.dqn.learner import Learner
    from ray_app.transfer.config import MazeConfig
    from ray_app.transfer.runs import Run

    torch.set_flush_denormal(True)
    steps, sample = 240_000, 20_000
    learner = Learner(Run(MazeConfig(study="maze"), "no-aux").recipe(1e-4), [(seed,) for seed in range(20)])
    learner.run(10_000)

    def bare() -> float:
        started = time.perf_counter()
        learner.run(sample)
        return (time.perf_counter() - started) * 2 * steps / sample

    before, whole, after = bare(), train_maze(steps, 1), bare()
    share = 1 - (before + after) / 2 / whole
    print(f"bare loop {before:.0f} s and {after:.0f} s, the command {whole:.0f} s: overhead {share:.1%}", flush=True)


def grow(title: str, key: str, sizes: tuple[int, int], *options: str) -> None:
    (short, small), (long, large) = (run("odor-paper", f"{key}={size}", *options) for size in sizes)
    print(f"{title}: {short:.0f} s and {small:.2f} GB, then {long:.0f} s and {large:.2f} GB", flush=True)


def agents() -> None:
    quick = "task.problems=2", "train.episodes=30", "analysis.permutations=1000", "analysis.decoding_permutations=19"
    grow("100, then 1,000 agents", "seeds", (50, 500), *quick)


def permutations() -> None:
    quick = "task.problems=1", "seeds=8", "variants=rnn", "analysis.nulls=conditions"
    grow("100,000, then 1,000,000 permutations", "analysis.permutations", (100_000, 1_000_000), *quick)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("cores", "overhead", "agents", "permutations"):
        globals()[name]()
