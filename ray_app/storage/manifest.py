"""Binds a run's folder to one training configuration."""

import platform
import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from repscope.analysis.answers import plain
from repscope.analysis.readers.parquet import FORMAT_VERSION
from repscope.errors import InputError, listed
from repscope.ray_app.storage.groups import all_finished_groups
from repscope.ray_app.storage.ledger import LEDGER, Ledger
from repscope.ray_app.storage.store import DamagedFile, Store
from repscope.ray_app.storage.yaml_text import to_yaml

MANIFEST = "run.json"
_OUR_NAMES = {
    *("checkpoints", "representations", "results", "figures", "mlflow"),
    *(MANIFEST, "tracking.json", "config.yaml", "versions.json", "report.html"),
}
_KEYS_OF_FORMAT_1 = {"agent.width": "agent.features"}
# Settings that format 3 added, as the agents of earlier formats had them.
_BEFORE_FORMAT_3 = {
    "agent.activation": None,
    "agent.layer_norm": False,
    "agent.feedback": False,
    "agent.loss_weight": 1.0,
    "agent.control_discount": None,
    "train.epsilon_steps": 0,
    "train.stop_at": None,
    "sweep.task": None,
}
_LIBRARIES = ("repscope", "ray", "mlflow", "torch", "numpy", "scipy", "numba", "pyarrow", "gymnasium", "scikit-learn")


@dataclass(frozen=True)
class Binding:
    """The settings that shape a study's agents, by their dotted keys."""

    shared: dict[str, Any]
    by_run: dict[str, dict[str, Any]]

    def flat(self) -> dict[str, Any]:
        of_runs = {f"{run}.{key}": value for run, settings in self.by_run.items() for key, value in settings.items()}
        return self.shared | of_runs


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def _read(store: Store) -> dict[str, Any]:
    try:
        manifest = store.read_json(MANIFEST) if store.exists(MANIFEST) else {}
    except DamagedFile:
        raise InputError(
            f"{store.shown(MANIFEST)} is damaged, and it alone says what the stored agents were trained with. "
            "Put a good copy there, or use another --out."
        ) from None
    return manifest if isinstance(manifest, dict) and "training" in manifest else {}


def _stored_runs(store: Store) -> list[str]:
    """Those of which anything is stored."""
    names = store.files_below("checkpoints") + store.files_below("representations")
    return sorted({name.split("/")[1] for name in names if name.endswith((".npz", ".parquet"))})


def _is_stored(run: str, stored: list[str]) -> bool:
    return any(name == run or re.fullmatch(rf"sweep\.{re.escape(run)}\.[\d.e+-]+", name) for name in stored)


def _bound(training: dict[str, Any], run: str, key: str, default: Any = None) -> Any:
    """The papers' studies of format 1 bound all their runs at once, by keys without a run's name."""
    if f"{run}.{key}" in training or "@" in run:
        return training.get(f"{run}.{key}", default)
    return training.get(key, training.get(_KEYS_OF_FORMAT_1.get(key, key), default))


def bound_value(store: Store, run: str, key: str) -> Any:
    """A setting that the stored agents of a run were trained with. None if there are none."""
    manifest = _read(store)
    is_stored = manifest and any(store.files_below(f"{folder}/{run}") for folder in ("checkpoints", "representations"))
    return _bound(manifest["training"], run, key) if is_stored else None


def trained_in_format(store: Store) -> int:
    """The format in which this folder's first agents were trained. Any more must be trained as they were."""
    manifest = _read(store)
    if not (manifest and _stored_runs(store)):
        return FORMAT_VERSION
    return manifest.get("trained_in_format", manifest["format_version"])


def check_readable(store: Store) -> None:
    if not (manifest := _read(store)):
        raise InputError(f"{store.location}: no run is here. Name the folder that a study was run into.")
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{store.location}: written in format {manifest['format_version']} by a newer repscope. Upgrade."
        )


def check(store: Store, binding: Binding) -> None:
    """Refuse a folder whose files are someone else's, or were trained with other settings."""
    if not (manifest := _read(store)):
        if taken := _OUR_NAMES.intersection(store.names("")):
            raise InputError(
                f"{store.location} is not a run's folder, but holds {listed(sorted(taken))}. Use another --out."
            )
        return
    check_readable(store)
    before, stored = manifest["training"], _stored_runs(store)
    pairs = [(key, before.get(key, now), now) for key, now in binding.shared.items() if stored]
    for run, settings in binding.by_run.items():
        if _is_stored(run, stored):
            pairs += [
                (key, _bound(before, run, key, _BEFORE_FORMAT_3.get(key, now)), now) for key, now in settings.items()
            ]
    if changes := [_describe_change(key, then, now) for key, then, now in plain(pairs) if then != now]:
        raise InputError(
            f"{store.location} holds agents trained with other settings: {listed(dict.fromkeys(changes))}. "
            "Restore those settings, or use another --out."
        )


def _describe_change(key: str, before: Any, now: Any) -> str:
    if key.startswith(("the code in ", "the data in ")):
        return f"{key} has changed"
    return f"{key} was {before} and is now {now}"


def check_inputs(store: Store, paths: Sequence[str]) -> None:
    """Refuse to read, as the user's recordings or controls, files that this run may write anew."""
    if paths and store.folder and store.exists(LEDGER):
        files = [(store.folder / name).resolve() for name in Ledger(store.location).entries]
        ours = {*files, *(path.parent for path in files if path.suffix == ".parquet")}
        for path in paths:
            if Path(path).resolve() in ours:
                raise InputError(f"The reference names {path}, which this run writes. Copy it elsewhere first.")


def bind(store: Store, binding: Binding, settings: dict[str, Any]) -> None:
    """Write the resolved settings and versions."""
    before = _read(store)
    # What bound a variant that this run leaves out still binds its stored agents.
    training = (before["training"] if before and _stored_runs(store) else {}) | plain(binding.flat())
    manifest = {
        "format_version": FORMAT_VERSION,
        "trained_in_format": trained_in_format(store),
        "id": before.get("id") or uuid.uuid4().hex,
        "training": training,
        "finished_groups": before.get("finished_groups", []),
    }
    store.write_json(MANIFEST, manifest)
    store.write("config.yaml", to_yaml(settings))
    earlier = store.read_json("versions.json") if store.exists("versions.json") else []
    if versions() not in earlier:
        store.write_json("versions.json", [*earlier, versions()])


def identity(store: Store) -> str | None:
    """Names the folder's agents. It changes when any are lost and trained again."""
    return _read(store).get("id")


def renew_identity(store: Store) -> None:
    store.write_json(MANIFEST, _read(store) | {"id": uuid.uuid4().hex, "finished_groups": all_finished_groups(store)})


def finished_groups(store: Store) -> list[str]:
    """The folders of the groups that were finished when a stage last ended."""
    return _read(store).get("finished_groups", [])


def note_finished_groups(store: Store) -> None:
    manifest = _read(store)
    groups = sorted({*manifest.get("finished_groups", []), *all_finished_groups(store)})
    if groups != manifest.get("finished_groups"):
        store.write_json(MANIFEST, manifest | {"finished_groups": groups})
