"""What `study:` names. A bundle is a set of defaults, and whatever a paper records or analyses beyond any study."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from repscope.analysis.readers.parquet import FORMAT_VERSION
from repscope.errors import InputError, listed
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study.analyses import Analysis
from repscope.ray_app.study.config import StudyConfig
from repscope.ray_app.study.fields import explain
from repscope.ray_app.study.reading import folder_of
from repscope.ray_app.study.recordings import Recordings
from repscope.ray_app.study.recordings.episodes import Episodes
from repscope.ray_app.study.recordings.walks import Walks
from repscope.ray_app.study.runs import Run, Runs

BUNDLES = {
    "custom": "repscope.ray_app.study.bundles:CUSTOM",
    "odor": "repscope.ray_app.papers.odor.bundle:ODOR",
    "maze": "repscope.ray_app.papers.thesis.bundle:MAZE",
    "eater": "repscope.ray_app.papers.thesis.bundle:EATER",
}


def usual_recordings(runs: Runs, store: Store) -> Recordings:
    episodes = Episodes(runs, store)
    return Recordings(episodes, Walks(runs, store), episodes)


@dataclass(frozen=True)
class Bundle:
    config: type[StudyConfig] = StudyConfig
    recordings: Callable[[Runs, Store], Recordings] = usual_recordings
    analyses: Sequence[type[Analysis]] = ()  # one with the name of a usual one takes its place
    helpers: Callable[[Runs], list[Run]] = lambda runs: []  # further runs, of one seed, that the recordings need


CUSTOM = Bundle()


def bundle_named(study: str) -> Bundle:
    return resolve_name(BUNDLES[study])


def load_config(name: str, settings: Mapping[str, Any], trained_in_format: int = FORMAT_VERSION) -> StudyConfig:
    """`name` is the preset or file that the settings came from."""
    if (study := str(settings.get("study")).lower()) not in BUNDLES:
        raise InputError(f"{name}: `study` must be one of {listed(BUNDLES)}, not {settings.get('study')}.")
    schema = bundle_named(study).config
    context = {"folder": folder_of(name), "trained_in_format": trained_in_format}
    with explain(schema, name):
        return schema.model_validate({**settings, "study": study}, context=context)
