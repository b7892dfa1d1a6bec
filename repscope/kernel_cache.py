"""Numba's cache, mended in two ways that could otherwise run the wrong code.

Numba renews a kernel only when its own file changes, though it holds the kernels that it calls. And two processes
that compile at once can leave the index pointing one signature at another's code.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import IndexDataCacheFile

_STAMPS: dict[str, str] = {}  # by module


class _CheckedFile(IndexDataCacheFile):
    """Each entry carries its own key, and counts as missing under any other."""

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (key, self._source_stamp, data))

    def load(self, key: Any) -> Any:
        found = super().load(key)
        return found[2] if found is not None and found[:2] == (key, self._source_stamp) else None

    def _load_index(self) -> dict[Any, str]:
        try:
            return super()._load_index()
        except ModuleNotFoundError, AttributeError:  # that of an earlier release, with a type that has since moved
            return {}


def _stamp(function: Callable) -> str:
    """A digest of the function's file, and of the kernel modules that it imports from."""
    if (module := function.__module__) not in _STAMPS:
        used = {
            getattr(own, "__module__", None) or getattr(own, "__name__", "") for own in function.__globals__.values()
        }
        files = Path(function.__code__.co_filename), Path(__file__).with_name("simd.py")
        parts = [*(file.read_bytes() for file in files), *sorted(_STAMPS[own].encode() for own in used & set(_STAMPS))]
        _STAMPS[module] = hashlib.sha256(b"".join(parts)).hexdigest()
    return _STAMPS[module]


def cached_jit(**options: Any) -> Callable[[Callable], Any]:
    def decorate(function: Callable) -> Any:
        dispatcher = numba.njit(cache=True, **options)(function)
        cache = dispatcher._cache
        # An entry names the modules of its types. Under the package's whole name, it is never read by another.
        name = ".".join([*function.__module__.split(".")[:-1], cache._impl.filename_base])
        cache._cache_file = _CheckedFile(cache._cache_path, name, _stamp(function))
        return dispatcher

    return decorate
