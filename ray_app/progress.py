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
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    bar = Progress(*columns, TextColumn("{task.fields[left]}"), console=console, transient=True)
    task = bar.add_task(title, total=total, left="")
    started = logged = time.monotonic()
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done, logged
        done, now = done + amount, time.monotonic()
        left = f"{clock((now - started) * max(total - done, 0) / done)} left" if done > total / 200 else ""
        bar.update(task, completed=done, left=left)
        if not console.is_terminal and left and now - logged > _LOG_EVERY:
            console.print(f"{title}: {done / total:.0%}, {left}")
            logged = now

    if console.is_terminal:
        with bar:
            yield advance
    else:
        yield advance
    console.print(f"{title}: done in {clock(time.monotonic() - started)}")
