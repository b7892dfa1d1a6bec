"""The right answers of a task: `info["gt"]` from `step` is the action that this step should have taken."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from repscope.envs.external import Environments
from repscope.envs.source import Source
from repscope.errors import InputError
from repscope.seeding import stream

_TRIED_STEPS = 3000


def answers_in(source: Source, given: Sequence[Any]) -> np.ndarray:
    """A row for each `gt`: a choice counted from 0, or a scaled vector. NaN stands where there is no answer."""
    actions = source.action_space
    width = actions.count if actions.are_continuous else 1
    answers, is_given = np.full((len(given), width), np.nan, np.float32), [gt is not None for gt in given]
    present = [np.ravel(gt) for gt in given if gt is not None]
    try:
        answers[is_given] = np.reshape(present, (len(present), width))
    except TypeError, ValueError:
        raise _not_an_action(source, next(gt for gt in given if gt is not None)) from None
    if actions.are_continuous:
        return actions.scaled(answers)
    if actions.first >= 0:
        answers[answers < 0] = np.nan  # as in PyTorch's ignore_index
    answers -= actions.first
    if (is_foreign := (answers < 0) | (answers >= actions.count) | (answers % 1 > 0)).any():
        raise _not_an_action(source, given[int(is_foreign.argmax())])
    return answers


def _not_an_action(source: Source, gt: Any) -> InputError:
    return InputError(
        f'{source.name} gave info["gt"] = {gt!r:.60}, which is not one of its actions, {source.action_space.space}. '
        "Give the right action, or None where there is none."
    )


def gts_of(infos: Sequence[Mapping[str, Any]]) -> list[Any]:
    """Copied, as a task may write its next answer into the same array."""
    return [gt.copy() if isinstance(gt := info.get("gt"), np.ndarray) else gt for info in infos]


def check_answers(source: Source) -> None:
    """By random play: that there are answers, and that they are not those of the following step."""
    generator = stream("answers")
    environments, actions = Environments(source, [generator]), source.action_space.random(generator, _TRIED_STEPS)
    environments.restart([0])
    before, after, rewards = [], [], []
    for action in actions:
        before += gts_of(environments.infos)
        rewards.append(environments.step(action[None]).rewards[0])
        after += gts_of(environments.step_infos)
    answers = answers_in(source, after)
    if np.isnan(answers).all():
        raise InputError(
            f'learner: supervised needs the right action in info["gt"], and {source.name} gave none in '
            f"{_TRIED_STEPS:,} steps. Return it from step, or learn from rewards with ppo."
        )
    if not source.action_space.are_continuous:
        fits_before, fits_after = actions == answers_in(source, before)[:, 0], actions == answers[:, 0]
        if _is_clearly_higher(
            *(np.array(rewards)[fits & (fits_before != fits_after)] for fits in (fits_before, fits_after))
        ):
            raise InputError(
                f'{source.name} rewards the action in the previous info["gt"], so that seems to be the answer to the '
                "observation that comes with it. As in NeuroGym, step must give the answer to the step just taken."
            )


def _is_clearly_higher(first: np.ndarray, second: np.ndarray) -> bool:
    if min(len(first), len(second)) < 10:
        return False
    return bool(
        first.mean() - second.mean() > 5 * np.sqrt(first.var() / len(first) + second.var() / len(second)) + 1e-6
    )
