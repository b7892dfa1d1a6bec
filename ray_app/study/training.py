"""Train whatever is missing of some runs, after any sweep of their learning rates."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np
import pandas as pd

from repscope.errors import InputError
from repscope.ray_app.cluster.connection import Cluster
from repscope.ray_app.cluster.jobs import Curves, Job
from repscope.ray_app.cluster.messages import relaying
from repscope.ray_app.progress import progress
from repscope.ray_app.storage.groups import finished_groups, missing_seeds
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study.learners import Need
from repscope.ray_app.study.learners.stored import state_file
from repscope.ray_app.study.model import TRAIN
from repscope.ray_app.study.runs import Run

Wanted = Sequence[tuple[Run, int]]  # each run, and how many of its seeds


class Watcher(Protocol):
    def curves(self, curves: Curves) -> None: ...

    def progress(self, name: str, share: float) -> None: ...


def areas(curves: pd.DataFrame, by: list[str]) -> pd.Series:
    """The area under each return curve, divided by its steps.

    A stretch in which no episode ended lies within a long one. It counts with the return of the next that ends, as
    leaving it out would favour short episodes.
    """
    keys = [curves[name] for name in by]
    returns = curves["return"].groupby(keys, sort=False).bfill()
    weights = curves.steps.where(returns.notna(), 0)
    return (returns * weights).groupby(keys, sort=False).sum() / weights.groupby(keys, sort=False).sum()


def sweep_scores(run: Run, store: Store) -> pd.DataFrame:
    """A rate under which any run diverged is not picked, unless all are like that."""
    rows, count = [], run.config.sweep.runs
    for swept in run.first.sweep():
        scores = areas(swept.learner.curves(swept, store, count), ["seed"])
        rows.append((swept.swept_rate, scores.mean() if scores.count() == count else -np.inf))
    return pd.DataFrame(rows, columns=["learning_rate", "score"])


def rate_of(run: Run, store: Store) -> float:
    """The rate that is set, or the swept one with the best mean score."""
    if run.swept_rate or not isinstance(run.rate_setting, str):
        return run.swept_rate or float(run.rate_setting)
    return float(sweep_scores(run, store).set_index("learning_rate").score.idxmax())


def waves(wanted: Wanted) -> Iterator[tuple[str, Wanted]]:
    """Runs that can train at once, with what they are called: the sweeps, and then each link of the chains."""
    sweeps = {swept.name: swept for run, _ in wanted for swept in run.sweep()}
    yield "sweep", [(swept, swept.config.sweep.runs) for swept in sweeps.values()]
    by_depth = defaultdict(list)
    for run, seeds in wanted:
        by_depth[run.depth].append((run, seeds))
    for _, wave in sorted(by_depth.items()):
        yield wave[0][0].stage, wave


def jobs_by_team(
    wave: Wanted, store: Store, cpus: int, rate: Callable[[Run], float]
) -> dict[tuple[int, bool], list[Job]]:
    """By the number of workers in a team, and whether it should have a GPU."""
    needs = defaultdict(list)
    for run, seeds in wave:
        if missing_seeds(store, run.name, seeds):
            needs[run.learner, run.learner.workers(run), run.learner.wants_gpu(run)].append(Need(run, seeds, rate(run)))
    jobs: dict[tuple[int, bool], list[Job]] = defaultdict(list)
    for (learner, workers, gpu), alike in needs.items():
        sharing = sum(len(others) for key, others in needs.items() if key[1:] == (workers, gpu))
        jobs[workers, gpu] += learner.jobs(alike, store, cpus // workers * len(alike) // sharing)
    return jobs


def check_states(wanted: Wanted, store: Store) -> None:
    """Agents can go on learning only from the state that they ended in."""
    for run, seeds in wanted:
        missing = missing_seeds(store, run.name, seeds)
        for group in finished_groups(store, run.after.name, seeds) if run.after else []:
            if group.seeds[0] in missing and not store.exists(state_file(group.folder)):
                raise InputError(
                    f"{store.shown(group.folder)} has no state.npz, so its agents cannot learn on. Those of repscope "
                    "0.3.0 kept none. Restore the earlier budget and tasks, or use another --out."
                )


def train(wanted: Wanted, store: Store, cluster: Cluster, watcher: Watcher) -> None:
    for kind, wave in waves(wanted):
        for (workers, gpu), jobs in jobs_by_team(wave, store, cluster.cpus, lambda run: rate_of(run, store)).items():
            agents = sum(job.agents for job in jobs)
            verb = (
                "Sweeping learning rates with" if kind == "sweep" else "Training" if kind == TRAIN else "Transferring"
            )
            with relaying(store):
                _run_jobs(f"{verb} {agents} agents", kind, jobs, workers, gpu, store, cluster, watcher)


def _run_jobs(
    title: str, kind: str, jobs: list[Job], workers: int, gpu: bool, store: Store, cluster: Cluster, watcher: Watcher
) -> None:
    cluster.start()
    from repscope.ray_app.cluster.teams import Trainer

    total, done = sum(job.cost for job in jobs), 0.0
    with progress(title, total) as show:

        def advance(cost: float) -> None:
            nonlocal done
            store.check_held()  # the workers' copies of it cannot know
            show(cost)
            watcher.progress(kind, (done := done + cost) / total)

        Trainer(cluster, jobs, workers, advance, gpu, watcher.curves).run()
