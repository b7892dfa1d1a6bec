"""The task's values as columns of the recorded steps, and from those steps a row per trial."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from repscope.agents.task_values import Values
from repscope.analysis.labels import as_text
from repscope.envs.actions import Actions

INFO, OUTCOME, SHOWN = "info.", "outcome.", "shown."
TRIAL_COLUMNS = {"seed": int, "episode": int, "trial": int, "steps": int, "reward": float, "value": float}
_TAKEN = {*TRIAL_COLUMNS, "action", "correct", "variant", "stage", "phase"}
_OF_STEPS_ALONE = {"time", "new_trial"}


def is_task_column(name: str) -> bool:
    return name.startswith((INFO, OUTCOME))


def task_columns(infos: Sequence[Values] | np.ndarray, outcomes: Sequence[Values] | np.ndarray) -> dict[str, pa.Array]:
    columns = {}
    for prefix, rows in ((INFO, infos), (OUTCOME, outcomes)):
        for key in sorted(set[str]().union(*rows)):
            cells = [row.get(key) for row in rows]
            kinds = set(map(type, cells)) - {type(None)}
            if len(kinds) > 1:
                cells = [None if cell is None else str(cell) if str in kinds else float(cell) for cell in cells]
            columns[prefix + key] = pa.array(cells)
    return columns


def of_one_type(frame: pd.DataFrame) -> pd.DataFrame:
    """After tables were joined, in which a key may have been absent, or a number in one and a word in another."""
    types = {"boolean": "boolean", "floating": "float", "empty": "float"}
    mixed = [name for name, kind in frame.dtypes.items() if kind == np.dtype(object)]
    return frame.astype({name: types.get(pd.api.types.infer_dtype(frame[name]), "str") for name in mixed})


def trials_of(steps: pd.DataFrame, space: Actions) -> pd.DataFrame:
    """A row for each whole trial in the steps, which are in order within each seed."""
    steps = steps.reset_index(drop=True)
    said = of_one_type(steps[[name for name in steps if is_task_column(name)]])
    is_marked = _column(said, f"{OUTCOME}new_trial").isin([True, 1]).to_numpy()
    starts_episode = (steps.seed.diff().ne(0) | steps.episode.diff().ne(0)).to_numpy()
    is_first = starts_episode | np.roll(is_marked, 1)
    trial, last = np.cumsum(is_first) - 1, np.flatnonzero(np.roll(is_first, -1))

    # Where the task marks its trials, a time limit may cut one short.
    marks_trials = bool(is_marked.any())
    is_whole = (is_marked | steps["terminal" if marks_trials else "ended"].to_numpy())[last]
    has_choice = _column(said, f"{OUTCOME}choice").notna().to_numpy()
    decisive = last.copy()
    np.minimum.at(decisive, trial[has_choice], np.flatnonzero(has_choice))

    trials = steps.loc[last, ["seed", "episode"]].reset_index(drop=True)
    trials["trial"], trials["steps"] = trials.groupby("seed").cumcount(), np.bincount(trial)
    trials["reward"] = np.bincount(trial, steps.reward)
    trials = trials.assign(**_action_and_value(steps.iloc[decisive], space))
    keys = sorted({name.partition(".")[2] for name in said} - _OF_STEPS_ALONE)
    columns = {}
    for key in keys:
        info, outcome = _column(said, INFO + key), _column(said, OUTCOME + key)
        is_verdict = key == "correct" and pd.api.types.is_bool_dtype(outcome)
        name = INFO + key if key in _TAKEN and not is_verdict else key
        if key == "choice" or key.partition("[")[0] == "gt":
            columns[name] = outcome.iloc[decisive].reset_index(drop=True)
        elif is_verdict:
            columns[name] = outcome.groupby(trial).last().astype("boolean")
        else:
            # The info that ends a marked trial comes with the next one's first observation, as that of a reset does.
            opens_trials = info[starts_episode].notna().any()
            shown = info.mask(is_first & ~opens_trials).groupby(trial).last().astype(object)
            at_the_end = outcome.mask(is_marked & opens_trials).iloc[last].reset_index(drop=True).astype(object)
            columns[name] = at_the_end.where(at_the_end.notna(), shown)
            if (is_known := shown.notna() & is_whole).any() and (columns[name][is_known] != shown[is_known]).any():
                columns[SHOWN + key] = shown
    trials = of_one_type(pd.concat([trials, pd.DataFrame(columns)], axis=1))[is_whole].reset_index(drop=True)
    if "choice" in trials:
        trials["choice"] = trials.choice.map(as_text, na_action="ignore").astype("str")
    if "correct" not in trials and (correct := _correct(trials, space, marks_trials)) is not None:
        trials["correct"] = correct
    return trials


def shown_values(trials: pd.DataFrame, key: str) -> pd.Series:
    """What each trial showed, even if the info that ended its episode said something else."""
    values = _column(trials, INFO + key if key in _TAKEN else key)
    return trials[SHOWN + key].fillna(values) if SHOWN + key in trials else values


def _column(frame: pd.DataFrame, name: str) -> pd.Series:
    return frame[name] if name in frame else pd.Series(np.nan, frame.index)


def _action_and_value(steps: pd.DataFrame, space: Actions) -> dict[str, np.ndarray | float]:
    """Where an agent values each action, the value is that of the one taken."""
    actions = np.array(steps.action.tolist())
    values = np.array(steps["values"].tolist(), float) if "values" in steps else np.full((len(steps), 1), np.nan)
    if space.are_continuous:
        return {"value": values[:, 0]} | {f"action[{index}]": part for index, part in enumerate(actions.T)}
    return {"value": values[np.arange(len(steps)), actions if values.shape[1] > 1 else 0], "action": actions}


def _correct(trials: pd.DataFrame, space: Actions, marks_trials: bool) -> pd.Series | None:
    """From NeuroGym's `performance`, which some of its tasks leave at 0, or from `gt` where one step decides."""
    performance = _column(trials, "performance")
    if marks_trials and set(performance) <= {0, 1} and performance.any():
        return performance.astype("boolean")
    if space.are_continuous or "gt" not in trials or not pd.api.types.is_float_dtype(trials["gt"]):
        return None
    if "choice" not in trials and (trials.steps > 1).any():
        return None
    answer = trials["gt"] - space.first
    is_judged = (answer >= 0) & (trials.choice.notna() if "choice" in trials else True)
    return (trials.action == answer).astype("boolean").where(is_judged)
