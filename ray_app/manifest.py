"""Binds a run's folder to one training configuration."""

import platform
import uuid
from importlib.metadata import version
from typing import Any

import yaml

from analysis.readers.parquet import FORMAT_VERSION
from ray_app.config import StudyConfig, flattened
from ray_app.store import Store
from repscope.errors import InputError, listed

MANIFEST = "run.json"
_OUR_NAMES = {
    "checkpoints",
    "representations",
    "results",
    "figures",
    "mlflow",
    "tracking.json",
    "config.yaml",
    "versions.json",
    "report.html",
}
_LIBRARIES = ("repscope", "ray", "mlflow", "torch", "numpy", "scipy", "numba", "pyarrow", "gymnasium", "scikit-learn")


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def check(store: Store, config: StudyConfig) -> None:
    """Refuse a folder whose files are someone else's, or were trained with other settings."""
    manifest = store.read_json(MANIFEST) if store.exists(MANIFEST) else {}
    if "training" not in manifest:
        if taken := (_OUR_NAMES | {MANIFEST}).intersection(store.names("")):
            raise InputError(
                f"{store.location} is not a run's folder, but holds {listed(sorted(taken))}. Use another --out."
            )
        return
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{store.location}: written in format {manifest['format_version']} by a newer repscope. Upgrade."
        )
    before, now = manifest["training"], flattened(config.training())
    runs = store.names("checkpoints") and store.names("checkpoints") + store.names("representations")
    changes = [
        f"{key[key.index('the code') :]} has changed"
        if "the code in " in key
        else f"{key} was {before[key]} and is now {now[key]}"
        for key in now
        if before.get(key, now[key]) != now[key] and config.has_shaped(key, runs)
    ]
    if changes:
        raise InputError(
            f"{store.location} holds agents trained with other settings: {listed(dict.fromkeys(changes))}. "
            "Restore those settings, or use another --out."
        )


def bind(store: Store, config: StudyConfig) -> str:
    """Write the resolved settings and versions. Returns the folder's identity."""
    before: dict[str, Any] = store.read_json(MANIFEST) if store.exists(MANIFEST) else {"id": uuid.uuid4().hex}
    # What bound a variant that this run leaves out still binds its stored agents.
    training = (before.get("training", {}) if store.names("checkpoints") else {}) | flattened(config.training())
    store.write_json(
        MANIFEST, {"format_version": FORMAT_VERSION, "id": (identity := before["id"]), "training": training}
    )
    resolved = yaml.safe_dump(config.resolved(), sort_keys=False).encode()
    if not store.exists("config.yaml") or store.read("config.yaml") != resolved:
        store.remove("report.html")  # it describes the earlier settings
        store.write("config.yaml", resolved)
    earlier = store.read_json("versions.json") if store.exists("versions.json") else []
    if versions() not in earlier:
        store.write_json("versions.json", [*earlier, versions()])
    return identity
