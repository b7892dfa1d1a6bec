"""What runs must not share: a folder, and CPUs while there are enough."""

import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from repscope.errors import InputError
from repscope.ray_app.storage.store import Store

_LOCK, _RENEW_SECONDS = ".lock", 4.0


@contextmanager
def claimed_cpus(preferred: list[int], count: int) -> Iterator[list[int]]:
    """Those that no other run holds come first. Load alone would give runs that start together the same ones."""
    with ExitStack() as stack:
        free: list[int] = []
        for cpu in preferred:
            if len(free) < count:
                with suppress(OSError):  # which a Timeout is
                    lock = FileLock(Path(tempfile.gettempdir(), f"repscope-cpu-{cpu}.lock"))
                    stack.enter_context(lock.acquire(blocking=False))
                    free.append(cpu)
        yield (free + [cpu for cpu in preferred if cpu not in free])[:count]


def sole_writer(store: Store) -> AbstractContextManager[None]:
    return _leased(store) if store.folder is None else _locked(store, store.folder)


def _busy(location: object) -> InputError:
    return InputError(f"{location}: another run is writing here. Wait for it, or use another --out.")


@contextmanager
def _locked(store: Store, folder: Path) -> Iterator[None]:
    """The system drops the lock when its holder dies."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout:
        raise _busy(folder) from None
    except OSError as error:
        raise InputError(f"{folder}: cannot write here ({error.strerror}). Use another --out.") from None
    with lock:
        store.remove_drafts()
        yield


@contextmanager
def _leased(store: Store) -> Iterator[None]:
    """An object store has no locks. The holder keeps rewriting a lease, and one that stands still is taken over.

    A holder that had only stalled, as a laptop asleep does, finds its lease gone and writes no more.
    """
    owner, stop = uuid.uuid4().hex.encode(), threading.Event()

    def current() -> bytes:
        return store.read(_LOCK) if store.exists(_LOCK) else b""

    def is_held() -> bool:
        return current().startswith(owner)

    def renew() -> None:
        while not stop.wait(_RENEW_SECONDS):
            with suppress(OSError):
                if not is_held():
                    store.is_taken_over = True
                    return
                store.write(_LOCK, owner + uuid.uuid4().hex.encode())

    try:
        found, deadline = current(), time.monotonic() + 4 * _RENEW_SECONDS
        while found and time.monotonic() < deadline:
            time.sleep(0.5)
            if (now := current()) and now != found:
                raise _busy(store.location)
            found = now
        store.write(_LOCK, owner)
        time.sleep(1)  # of two that start together, the later write wins
        if not is_held():
            raise _busy(store.location)
    except OSError as error:
        raise InputError(
            f"{store.location}: cannot write here ({error}). Check the bucket and the credentials."
        ) from None
    (thread := threading.Thread(target=renew, daemon=True)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        with suppress(OSError):
            if is_held():
                store.remove(_LOCK)
