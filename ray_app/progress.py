"""Progress on standard error: a live bar on a terminal, and a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_LOG_EVERY = 20


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))).removeprefix("0:")


@contextmanager
def progress(title: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the amount of work just done, out of `total`."""
    name, left_column = TextColumn("{task.description}", markup=False), TextColumn("{task.fields[left]}")
    columns = name, BarColumn(), TaskProgressColumn(), left_column
    # The time left follows the last minute's pace, so compiling and a resumed run's head start soon stop counting.
    bar = Progress(*columns, console=console, transient=True, speed_estimate_period=60)
    task = bar.add_task(title, total=total, left="")
    started = logged = time.monotonic()

    def advance(amount: float) -> None:
        nonlocal logged
        bar.advance(task, amount)
        state, now = bar.tasks[0], time.monotonic()
        bar.update(task, left=(left := f"{clock(state.time_remaining)} left" if state.time_remaining else ""))
        if not console.is_terminal and now - logged > _LOG_EVERY:
            console.print(f"{title}: {state.percentage:.0f}%" + f", {left}" * bool(left))
            logged = now

    if console.is_terminal:
        with bar:
            yield advance
    else:
        yield advance
    console.print(f"{title}: done in {clock(time.monotonic() - started)}")
