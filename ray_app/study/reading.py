"""Study files: finding one, reading it, and applying `--set`."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from importlib.resources import files
from pathlib import Path
from typing import Any

from repscope.errors import InputError, listed
from repscope.ray_app.storage.yaml_text import from_yaml
from repscope.ray_app.study.fields import assign

_MOST_BYTES = 1 << 20
_DATA_KEYS = ("recordings", "controls", "trials")  # of the section `reference`
Overrides = Sequence[str] | Mapping[str, Any]  # KEY=VALUE as after --set, or values by their dotted keys


def with_data_paths(settings: dict[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """The settings, with `change` applied to the path of each file of the reference."""
    if not isinstance(reference := settings.get("reference"), dict):
        return settings
    changed = {key: _each_text(reference[key], change) for key in _DATA_KEYS if key in reference}
    return settings | {"reference": reference | changed}


def data_paths(settings: dict[str, Any]) -> list[str]:
    """Those of the recordings, the controls and the animals' trials."""
    reference = settings.get("reference") or {}
    recordings = reference.get("recordings") or []
    others = [*reference.get("controls", {}).values(), *filter(None, [reference.get("trials")])]
    return [*([recordings] if isinstance(recordings, str) else recordings), *others]


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _each_text(entry, change) for key, entry in value.items()}
    if isinstance(value, list):
        return [_each_text(entry, change) for entry in value]
    return change(str(value)) if isinstance(value, str | Path) else value


def presets() -> dict[str, str]:
    """The text of each preset, by name."""
    entries = sorted((files("repscope.ray_app.papers") / "presets").iterdir(), key=lambda entry: entry.name)
    return {entry.name.removesuffix(".yaml"): entry.read_text("utf-8") for entry in entries}


def read_study(study: str, overrides: Overrides = ()) -> dict[str, Any]:
    """The settings in a preset or YAML file, with the overrides applied."""
    path = Path(study)
    if not path.is_file() and study not in presets():
        raise InputError(f"{study}: no such file or preset. The presets are {listed(presets(), 20)}.")
    if path.is_file() and path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{study}: past the limit of 1 MB for a study file. Is it the right file?")
    settings = from_yaml(
        path.read_bytes().replace("\N{NO-BREAK SPACE}".encode(), b" ") if path.is_file() else presets()[study], study
    )
    if not isinstance(settings, dict):
        raise InputError(f"{study}: a study file holds `key: value` lines. Start from `repscope preset odor-quick`.")
    return overridden(settings, overrides)


def overridden(settings: Mapping[str, Any], overrides: Overrides) -> dict[str, Any]:
    changed = {key: deepcopy(value) for key, value in settings.items() if value is not None}  # as an empty section is
    for key, value in overrides.items() if isinstance(overrides, Mapping) else map(_key_and_value, overrides):
        if key.split(".")[:2] in (["reference", name] for name in _DATA_KEYS):
            # A path typed here counts from the current folder, and one in the file from the file's.
            value = _each_text(value, _absolute)
        assign(changed, key, value)
    return changed


def _key_and_value(override: str) -> tuple[str, Any]:
    key, equals, text = override.partition("=")
    if not equals:
        raise InputError(f"--set {override}: write KEY=VALUE with a key of the study, as in train.episodes=50.")
    return key.strip(), from_yaml(text, f"--set {override}")


def folder_of(study: str) -> Path:
    """Where a study's relative paths and code count from."""
    return (Path(study).parent if Path(study).is_file() else Path()).absolute()


def _absolute(path: str) -> str:
    """A cluster's path stays as it is, though Windows would give it a drive."""
    return path if path.startswith("/") else str(Path(path).expanduser().absolute())
