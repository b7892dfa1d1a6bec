"""Train populations of agents, and compare what they represent with neural recordings.

Each name loads its module when it is first used, so that importing this package is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from repscope.errors import InputError

if TYPE_CHECKING:
    from repscope.agents import record_layers
    from repscope.analysis import Rdm, Representations, compare, import_recordings, join, load, measure, rank, save
    from repscope.ray_app.study.api import StoredRun, open_run, run

__version__ = "0.5.0"
__all__ = [
    "InputError",
    "Rdm",
    "Representations",
    "StoredRun",
    "compare",
    "import_recordings",
    "join",
    "load",
    "measure",
    "open_run",
    "rank",
    "record_layers",
    "run",
    "save",
]
_MODULES = {"record_layers": "agents"} | dict.fromkeys(("StoredRun", "open_run", "run"), "ray_app.study.api")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'repscope' has no attribute {name!r}")
    return getattr(import_module(f"repscope.{_MODULES.get(name, 'analysis')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
