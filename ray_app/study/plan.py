"""The estimates that `run --dry-run` prints. They rest on costs measured on the machine in docs/benchmarks.md."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from repscope.ray_app.progress import clock
from repscope.ray_app.study.model import STAGES, TRAIN, TRANSFER
from repscope.ray_app.study.training import jobs_by_team, waves

if TYPE_CHECKING:
    from repscope.ray_app.study.study import Study

_DRIVER_BYTES, _WORKER_BYTES, _START_SECONDS = 1.2e9, 0.45e9, 15


@dataclass(frozen=True)
class Step:
    stage: str
    work: str
    core_seconds: float
    longest: float = 0.0  # the seconds that no number of cores can shorten
    disk: float = 0.0  # bytes
    memory: float = 0.0  # bytes per core, besides the libraries

    def order(self) -> int:
        return STAGES.index(self.stage)

    def seconds(self, cpus: int) -> float:
        return max(self.core_seconds / cpus, self.longest)


def steps_of(study: Study, cpus: int) -> list[Step]:
    """What each stage would cost. Training counts only the seeds that are missing."""
    steps = [*_training(study, TRAIN, cpus), *_training(study, TRANSFER, cpus), *_recording(study)]
    steps += [step for analysis in study.analyses for step in analysis.plan()]
    seconds = 6 + len(study.runs.snapshots()) * study.config.seeds / 200
    return sorted([*steps, Step("report", "figures and tables", seconds, seconds)], key=lambda step: step.order())


def _training(study: Study, stage: str, cpus: int) -> Iterator[Step]:
    for kind, wave in waves(study.wanted(stage)):
        for (workers, _), jobs in jobs_by_team(wave, study.store, cpus, lambda run: run.swept_rate or 0.0).items():
            one_each = {run.variant.name: run for run, _ in wave}  # a variant's tasks hardly differ in this
            sizes = {run: run.learner.bytes_per_agent(run) for run in one_each.values()}
            kept = [weights * len(run.snapshots) + rest * run.may_go_on for run, (weights, rest) in sizes.items()]
            agents, costs = sum(job.agents for job in jobs), [job.cost for job in jobs]
            memory = 1e8 + max(job.agents for job in jobs) * max(rest for _, rest in sizes.values())
            work = f"{agents} agents" + " of the sweep" * (kind == "sweep")
            yield Step(stage, work, sum(costs), max(costs) / workers, agents * sum(kept) / len(kept), memory)


def _recording(study: Study) -> list[Step]:
    config, record = study.config, study.config.record
    played = [
        min(record.most_steps, record.episodes * shot.run.task.episode_steps)
        for shot in study.recordings.episodes.snapshots()
    ]
    steps, snapshots = config.seeds * sum(played), config.seeds * len(study.runs.snapshots())
    row_bytes, states = 4 * config.agent.width * len(record.layers), 2 * record.states * snapshots
    return [
        Step(
            "record", f"{steps:,.0f} steps, if episodes stay as in random play", 4 + 4e-5 * steps, 4, steps * row_bytes
        ),
        Step("assemble", f"{snapshots:,} snapshots", 4 + 1e-5 * (steps + states), 3, states * row_bytes),
    ]


def plan_lines(steps: Sequence[Step], cpus: int) -> list[str]:
    if not steps:
        return ["Nothing is left to do. Nothing was run or written."]
    width = max(len(step.work) for step in steps)
    rows = [f"{'stage':<9} {'work':<{width}} {'core-hours':>10} {'time':>16}"]
    rows += [
        f"{s.stage:<9} {s.work:<{width}} {s.core_seconds / 3600:>10.2f} {clock(s.seconds(cpus)):>16}" for s in steps
    ]
    seconds, per_core = (
        _START_SECONDS + sum(step.seconds(cpus) for step in steps),
        _WORKER_BYTES + max(s.memory for s in steps),
    )
    return [
        *rows,
        f"On {cpus} CPUs: about {clock(seconds)}, {(_DRIVER_BYTES + cpus * per_core) / 1e9:.1f} GB of memory "
        f"({per_core / 1e9:.1f} per CPU) and {sum(step.disk for step in steps) / 1e9:.2f} GB of disk.",
        "These are projections from another machine's costs. Nothing was run or written.",
    ]
