"""Train populations of agents, and compare what they represent with neural recordings.

Each name loads its module when it is first used, so that importing this package is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from repscope.errors import InputError

if TYPE_CHECKING:
    from repscope.agents import record_layers
    from repscope.analysis import Rdm, Representations, compare, import_recordings, join, load, measure, rank, save
    from repscope.analysis.choices import ChoiceFit, fit_choices
    from repscope.analysis.dynamics.decoding import cross_condition_generalisation, decoding_over_time
    from repscope.analysis.dynamics.dimensionality import dimensionality
    from repscope.analysis.dynamics.similarity import similarity_over_time
    from repscope.analysis.dynamics.spectra import dsa_distances
    from repscope.analysis.dynamics.trajectories import trajectories
    from repscope.analysis.dynamics.tuning import tuning
    from repscope.analysis.dynamics.variance import variance_shares
    from repscope.ray_app.study.api import StoredRun, open_run, run

__version__ = "0.5.0"
__all__ = [
    "ChoiceFit",
    "InputError",
    "Rdm",
    "Representations",
    "StoredRun",
    "compare",
    "cross_condition_generalisation",
    "decoding_over_time",
    "dimensionality",
    "dsa_distances",
    "fit_choices",
    "import_recordings",
    "join",
    "load",
    "measure",
    "open_run",
    "rank",
    "record_layers",
    "run",
    "save",
    "similarity_over_time",
    "trajectories",
    "tuning",
    "variance_shares",
]
_MODULES = {"record_layers": "agents"} | dict.fromkeys(("StoredRun", "open_run", "run"), "ray_app.study.api")
_MODULES |= dict.fromkeys(("ChoiceFit", "fit_choices"), "analysis.choices")
_MODULES |= {
    "cross_condition_generalisation": "analysis.dynamics.decoding",
    "decoding_over_time": "analysis.dynamics.decoding",
    "dimensionality": "analysis.dynamics.dimensionality",
    "dsa_distances": "analysis.dynamics.spectra",
    "similarity_over_time": "analysis.dynamics.similarity",
    "trajectories": "analysis.dynamics.trajectories",
    "tuning": "analysis.dynamics.tuning",
    "variance_shares": "analysis.dynamics.variance",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'repscope' has no attribute {name!r}")
    return getattr(import_module(f"repscope.{_MODULES.get(name, 'analysis')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
