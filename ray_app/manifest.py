"""Binds a run's folder to one training configuration, and to one writer at a time."""

import platform
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

import yaml
from filelock import FileLock, Timeout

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
    "config.yaml",
    "versions.json",
    "report.html",
}
_LIBRARIES = ("repscope", "ray", "mlflow", "torch", "numpy", "scipy", "numba", "pyarrow", "gymnasium", "scikit-learn")


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


@contextmanager
def sole_writer(store: Store) -> Iterator[None]:
    try:
        store.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(store.folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"{store.root}: another run is writing here. Wait for it, or use another --out.") from None
    except OSError as error:
        raise InputError(f"{store.root}: cannot write here ({error.strerror}). Use another --out.") from None
    with lock:
        yield


def check(store: Store, config: StudyConfig) -> None:
    """Refuse a folder whose files are someone else's, or were trained with other settings."""
    manifest = store.read_json(MANIFEST) if store.exists(MANIFEST) else {}
    if "training" not in manifest:
        if taken := (_OUR_NAMES | {MANIFEST}).intersection(store.names("")):
            raise InputError(
                f"{store.root} is not a run's folder, but holds {listed(sorted(taken))}. Use another --out."
            )
        return
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(f"{store.root}: written in format {manifest['format_version']} by a newer repscope. Upgrade.")
    before, now = flattened(manifest["training"]), flattened(config.training())
    changes = [f"{key} was {before[key]} and is now {now.get(key)}" for key in before if before[key] != now.get(key)]
    if changes and store.names("checkpoints"):
        raise InputError(
            f"{store.root} holds agents trained with other settings: {listed(changes)}. "
            "Restore those settings, or use another --out."
        )


def bind(store: Store, config: StudyConfig) -> str:
    """Write the resolved settings and versions. Returns the folder's identity."""
    identity = store.read_json(MANIFEST)["id"] if store.exists(MANIFEST) else uuid.uuid4().hex
    store.write_json(MANIFEST, {"format_version": FORMAT_VERSION, "id": identity, "training": config.training()})
    resolved = yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False).encode()
    if not store.exists("config.yaml") or store.read("config.yaml") != resolved:
        store.remove("report.html")  # it describes the earlier settings
        store.write("config.yaml", resolved)
    earlier = store.read_json("versions.json") if store.exists("versions.json") else []
    if versions() not in earlier:
        store.write_json("versions.json", [*earlier, versions()])
    return identity
