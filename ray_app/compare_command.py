"""`repscope compare`: read two files, ask the questions, and word the answers."""

import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import analysis
from analysis.answers import Answer
from analysis.readers import Columns, load
from ray_app.cluster import Cluster
from ray_app.progress import console, progress
from ray_app.wording import TITLES, number, p_text
from repscope.errors import InputError

_BAR_SECONDS = 3
_RAY_SECONDS = 30  # below this, starting Ray costs about what it saves


def compare_files(
    reference: Path,
    candidate: Path,
    columns: Columns,
    questions: str,
    reduce: str,
    options: dict[str, Any],
    cpus: int | None,
    as_json: bool,
) -> str:
    loaded = [load(path, columns) for path in (reference, candidate)]
    for role in ("stratum", "target"):
        if (name := getattr(columns, role)) and all(getattr(side.data, role, None) is None for side in loaded):
            raise InputError(f"--{role} {name}: neither {reference} nor {candidate} has that column. Check its name.")
    found = "\n".join(note for side in loaded for note in side.notes)
    if as_json:
        console.print(found)
    else:
        print(found, flush=True)
    asked = [question.strip().lower() for question in questions.split(",") if question.strip()]
    with Cluster(cpus) as cluster:
        runner = partial(_run_where_it_pays, cluster)
        comparison = analysis.compare(loaded[0].data, loaded[1].data, asked, _amount(reduce), runner=runner, **options)
    if as_json:
        return json.dumps(comparison.to_dict(), indent=2)
    return "\n".join(_worded(question, answer) for question, answer in comparison.answers.items())


def _amount(reduce: str) -> Any:
    try:
        return {"auto": "auto", "none": None}[reduce.lower()] if reduce.isalpha() else float(reduce)
    except (KeyError, ValueError):
        raise InputError(
            f"--reduce {reduce}: give a share of the variance (0.8), a count (32), none or auto."
        ) from None


def _run_where_it_pays(cluster: Cluster, work: Callable[[int], np.ndarray], count: int) -> list[np.ndarray]:
    blocks, seconds = [], 0.0
    for index in range(min(count, 2)):  # the second is timed, as the first may compile
        started = time.monotonic()
        blocks.append(work(index))
        seconds = (time.monotonic() - started) * (count - len(blocks))
    left = range(len(blocks), count)
    if seconds < _BAR_SECONDS:
        return blocks + [work(index) for index in left]
    with progress("Relabelling", 1) as advance:
        if seconds > _RAY_SECONDS and cluster.local_cpus > 1:
            return blocks + cluster.shard(partial(_later_block, work, left.start), len(left), advance)
        for index in left:
            blocks.append(work(index))
            advance(1 / len(left))
    return blocks


def _later_block(work: Callable[[int], np.ndarray], first: int, index: int) -> np.ndarray:
    return work(first + index)


def _worded(question: str, answer: Answer) -> str:
    rows: dict[str, str] = {}
    name = "unseen accuracy" if question == "decoding" else "Spearman"
    if answer.statistic is not None:
        rows[name] = f"{answer.statistic:.6f}"
    if answer.p_value is not None:
        exact = f"{round(answer.p_value * answer.permutations)}/{answer.permutations}, exact"
        how = exact if answer.exact else f"{answer.permutations:,} relabellings"
        rows["p"] = f"{p_text(answer.p_value)} ({how}); Holm-adjusted {p_text(answer.p_holm)}"
        rows["null mean"] = f"{number(answer.null_mean)} (moving {answer.null})"
    if answer.ceiling is not None:
        rows["ceiling"] = number(answer.ceiling)
    if "seen" in answer.details:
        rows["seen accuracy"] = f"{number(answer.details['seen'])} (chance {number(answer.details['chance'])})"
    if "canonical_correlations" in answer.details:
        rows["held-out CCA"] = " ".join(number(value, 2) for value in answer.details["canonical_correlations"])
    for control, score in answer.controls.items():
        both = isinstance(score, dict)
        rows[control.replace("_", " ")] = (
            ", ".join(f"{k} {number(v)}" for k, v in score.items()) if both else number(score)
        )
    lines = [answer.answer, *(f"{label:<16} {text}" for label, text in rows.items())]
    return f"\n{TITLES[question]}\n" + "\n".join(f"  {line}" for line in [*lines, *answer.notes])
