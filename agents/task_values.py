"""What a task says in its `info`, as plain values that a table can hold."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from repscope.envs.actions import Actions

type Value = bool | float | str
type Values = dict[str, Value]
_LONGEST_VECTOR = 16
_NUMBERS = (int, float, np.integer, np.floating)


def plain_values(info: Mapping[Any, Any]) -> Values:
    """Its truth values, numbers and words. A short vector gives KEY[0], KEY[1] and so on. All else is left out."""
    values: Values = {}
    for key, given in info.items():
        if isinstance(given, np.ndarray) and given.size <= _LONGEST_VECTOR:
            given = given.flat[0] if given.size == 1 else list(given.flat)
        if isinstance(given, list | tuple) and len(given) <= _LONGEST_VECTOR:
            values |= plain_values({f"{key}[{index}]": entry for index, entry in enumerate(given)})
        elif isinstance(given, bool | np.bool_):
            values[str(key)] = bool(given)
        elif isinstance(given, _NUMBERS):  # a float32 goes by way of text, to keep its short digits
            values[str(key)] = float(str(given) if isinstance(given, np.float32) else given)
        elif isinstance(given, str):
            values[str(key)] = str(given)
    return values


def offered_choices(info: Mapping[Any, Any], space: Actions) -> dict[str, int]:
    """The actions, counted from 0, that `info["choices"]` names for the observation that it comes with."""
    choices = info.get("choices")
    if not isinstance(choices, Mapping) or space.are_continuous:
        return {}
    return {str(name): int(action) - space.first for name, action in choices.items() if isinstance(action, Integral)}


def choice_made(info: Mapping[Any, Any], action: Any, space: Actions) -> str | None:
    if "choices" not in info:
        return None
    return next((name for name, offered in offered_choices(info, space).items() if offered == action), None)


def outcome_values(info: Mapping[Any, Any], choice: str | None) -> Values:
    """Of the info that a step returned, with the choice that the step made."""
    values = plain_values(info)
    return values if choice is None else values | {"choice": choice}
