"""The error for faults that the user can mend."""

from collections.abc import Iterable


class InputError(ValueError):
    """A bad file, setting or argument. The message names the place and the remedy; the CLI prints it alone."""


def listed(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, cut short where there are many."""
    texts = [str(name) for name in names]
    if len(texts) <= most:
        return ", ".join(texts)
    return f"{', '.join(texts[: most - 1])}, ... {texts[-1]} ({len(texts)} in all)"
