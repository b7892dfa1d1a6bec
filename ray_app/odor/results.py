"""The analyse stage: run every piece that is not stored yet, then write the result tables."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import combinations
from typing import Any

import pandas as pd
from scipy.stats import mannwhitneyu

from analysis.answers import ALPHA
from analysis.permutations import holm
from ray_app.cluster import Cluster
from ray_app.groups import gathered
from ray_app.odor.config import REFERENCE
from ray_app.odor.questions import Questions
from ray_app.parts import compute_parts, part
from ray_app.progress import progress
from ray_app.store import Store

TABLES = ("tests", "decoding", "decoding_over_learning", "agents", "direct", "evaluations", "episodes")
_TEST_FIELDS = ["statistic", "p_value", "verdict", "permutations", "exact", "null_mean", "ceiling", "skipped"]
_CONTROLS = ("random_code", "stratum_code", "untrained")


def analyse(questions: Questions, cluster: Cluster) -> None:
    config, store = questions.config, questions.store
    tasks: dict[str, Callable[[], Any]] = {"embedding": questions.embedding}
    for candidate in questions.candidates():
        tasks[f"rdms-{candidate}"] = partial(questions.example_rdms, candidate)
        tasks |= {
            f"day-{candidate}-{day}": partial(questions.decoding_scores, candidate, day) for day in questions.days
        }
    for variant in config.variants:
        tasks |= {f"agents-{variant}-{p}": partial(questions.each_agent, variant, p) for p in config.problems}
    compute_parts("Decoding over learning", tasks, store, cluster)

    for question, title in (("geometry", "Geometry"), ("latent", "Latent factors")):
        tests = {"-".join(key): (partial(questions.test, *key), _cost(*key)) for key in _tests(questions, question)}
        _run_sharded(title, tests, store, cluster)
    decoders = {
        f"decoding-{own}": (partial(questions.decode, own), 1 + (own == REFERENCE)) for own in questions.candidates()
    }
    _run_sharded("Decoding", decoders, store, cluster)

    for name, frame in _tables(questions).items():
        rests_on_reference = name not in ("evaluations", "episodes")
        label = {"reference": "simulated" if config.simulated else "recorded"} if rests_on_reference else {}
        store.write_frame(f"results/{name}.parquet", frame.assign(**label))


def _tests(questions: Questions, question: str) -> list[tuple[str, Any, str, str]]:
    return [
        (question, null, candidate, problem)
        for null in questions.config.analysis.nulls
        for candidate in questions.candidates()
        for problem in questions.problems_of(candidate)
    ]


def _cost(question: str, null: str, candidate: str, _: str) -> float:
    """A test's rough share of the time, for the estimate of the time left."""
    return (8 if candidate == REFERENCE and question == "latent" else 1) * (2 if null == "visits" else 1)


def _run_sharded(title: str, tests: Mapping[str, tuple[Any, float]], store: Store, cluster: Cluster) -> None:
    if missing := {name: test for name, test in tests.items() if not store.exists(part(name))}:
        with progress(title, sum(cost for _, cost in missing.values())) as advance:
            for name, (test, cost) in missing.items():
                runner = partial(cluster.shard, advance=lambda share, cost=cost: advance(share * cost))  # type: ignore[misc]
                store.write_json(part(name), test(runner))


def _tables(questions: Questions) -> dict[str, pd.DataFrame]:
    config, store = questions.config, questions.store
    names = [f"agents-{variant}-{problem}" for variant in config.variants for problem in config.problems]
    agents = pd.DataFrame([row for name in names for row in store.read_json(part(name))])
    agents = agents.astype({"geometry": float, "latent": float})
    days = [
        {"candidate": candidate, "day": day} | _decoding_columns(store.read_json(part(f"day-{candidate}-{day}")))
        for candidate in questions.candidates()
        for day in questions.days
    ]
    return {
        "tests": _test_table(questions),
        "decoding": _decoding_table(questions),
        "decoding_over_learning": pd.DataFrame(days),
        "agents": agents,
        "direct": direct_comparison(agents),
        "evaluations": gathered(store, config.variants, config.seeds, "evaluations.parquet"),
        "episodes": gathered(store, config.variants, config.seeds, "episodes.parquet"),
    }


def _with_holm(frame: pd.DataFrame, family: list[str]) -> pd.DataFrame:
    def adjust(p_values: pd.Series) -> pd.Series:
        return pd.Series(holm([None if pd.isna(p) else p for p in p_values]), p_values.index, dtype=float)

    frame = frame.astype({"p_value": float})
    adjusted = frame.groupby(family).p_value.transform(adjust) if family else adjust(frame.p_value)
    frame.insert(frame.columns.get_loc("p_value") + 1, "p_holm", adjusted)
    return frame


def _test_table(questions: Questions) -> pd.DataFrame:
    rows = []
    for key in _tests(questions, "geometry") + _tests(questions, "latent"):
        answer = questions.store.read_json(part("-".join(key)))
        row = dict(zip(("question", "null", "candidate", "problem"), key, strict=True))
        row |= {name: answer[name] for name in _TEST_FIELDS} | {
            name: answer["controls"].get(name) for name in _CONTROLS
        }
        row["null_low"], row["null_high"] = answer["null_interval"] or (None, None)
        rows.append(
            row | {"notes": " ".join(answer["notes"] + ([answer["answer"]] if answer["verdict"] is None else []))}
        )
    numbers = dict.fromkeys(("statistic", "null_mean", "null_low", "null_high", "ceiling", *_CONTROLS), float)
    family = ["question", "null", "candidate"]
    tests = _with_holm(pd.DataFrame(rows).astype(numbers | {"skipped": "string"}), family)
    # No verdict where even the smallest possible p-value would not survive the adjustment.
    reachable = tests.groupby(family).p_value.transform("count") / (tests.permutations + ~tests.exact) <= ALPHA
    decides = tests.verdict.notna() & reachable & (tests["null"] == "conditions")
    tests["verdict"] = (tests.p_holm <= ALPHA).astype("boolean").where(decides)
    return tests


def _decoding_columns(scores: dict[str, Any]) -> dict[str, float]:
    columns: dict[str, float] = {}
    for score in ("unseen", "seen"):
        low, high = scores[f"{score}_interval"] or (float("nan"),) * 2
        columns |= {score: scores[score], f"{score}_low": low, f"{score}_high": high}
    return columns


def _decoding_table(questions: Questions) -> pd.DataFrame:
    rows = []
    for candidate in questions.candidates():
        answer = questions.store.read_json(part(f"decoding-{candidate}"))
        row = {"candidate": candidate} | _decoding_columns(answer)
        row |= {name: answer[name] for name in ("p_value", "verdict", "permutations", "null_mean", "chance")}
        for name in _CONTROLS:
            row |= {f"{name}_{s}": answer["controls"].get(name, {}).get(s, float("nan")) for s in ("unseen", "seen")}
        rows.append(row)
    return _with_holm(pd.DataFrame(rows).astype({"verdict": "boolean"}), [])


def direct_comparison(agents: pd.DataFrame) -> pd.DataFrame:
    """Two-sided Mann-Whitney tests between variants, with each agent's own statistic as one observation."""
    rows = []
    for question in ("geometry", "latent"):
        for first, second in combinations(agents.variant.unique(), 2):
            for problem, own in agents.groupby("problem"):
                a, b = (own[own.variant == variant][question].dropna() for variant in (first, second))
                u, p_value = mannwhitneyu(a, b) if len(a) and len(b) else (float("nan"),) * 2
                rows.append(
                    (question, first, second, problem, a.median(), b.median(), u / max(len(a) * len(b), 1), p_value)
                )
    columns = ["question", "first", "second", "problem", "first_median", "second_median", "first_wins", "p_value"]
    return _with_holm(pd.DataFrame(rows, columns=columns), ["question", "first", "second"] if rows else [])
