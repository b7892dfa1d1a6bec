"""Studies from Python: run one, and read what it stored."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from repscope.analysis import Representations
from repscope.analysis.readers.replayed import from_replays
from repscope.errors import InputError, listed
from repscope.ray_app.storage import manifest
from repscope.ray_app.storage.assembly import DATA_SETS, STEPS, read_ensemble, replay_folder
from repscope.ray_app.storage.ledger import LEDGER, Ledger
from repscope.ray_app.storage.store import Store
from repscope.ray_app.storage.yaml_text import from_yaml

_RECORDING = re.compile(
    r"representations/(?P<source>[^/@]+)(@variant)?(?P<states>@states)?/"
    r"(?P<snapshot>[^/_][^/]*?)(-(?P<layer>(core|encoder)(\.[^/]+)?|convolutions|encoder\d+|head\d+))?\.parquet"
)


def run(
    study: str | Path | Mapping[str, Any],
    out: str | Path,
    overrides: Mapping[str, Any] | Sequence[str] = (),
    *,
    until: str | None = None,
    cpus: int | None = None,
    address: str | None = None,
) -> StoredRun:
    """Run or resume a study, as `repscope run` does: a preset, a study file, or its settings as a dict.

    `overrides` change settings by their dotted keys, as in `{"train.steps": 5000}`. If Ray is running in this
    process, the study uses it and leaves it running.
    """
    from repscope.ray_app.study import engine

    engine.run(study, out, overrides, until, cpus, address)
    return open_run(out)


def open_run(out: str | Path) -> StoredRun:
    """Read a run's folder, or its URI. It starts no Ray, runs none of the study's code, and writes nothing."""
    return StoredRun(Store(out))


class StoredRun:
    """`run["transfer"]` is a table of results/, as a DataFrame."""

    def __init__(self, store: Store) -> None:
        manifest.check_readable(store)
        self._store = store

    def __repr__(self) -> str:
        return f"<the run in {self._store.shown('')}, with the tables {listed(self.tables, 30) or 'still to come'}>"

    @property
    def settings(self) -> dict[str, Any]:
        """As the last command resolved them."""
        return from_yaml(self._store.read("config.yaml"), self._store.shown("config.yaml"))

    @property
    def report(self) -> str | None:
        """Where it is, once it is written."""
        return self._store.shown("report.html") if self._store.exists("report.html") else None

    def _files(self, folder: str) -> list[str]:
        """Those of ours. Format 1 kept no list of them."""
        stored = self._store.files_below(folder)
        ours = Ledger(self._store.location).entries if self._store.exists(LEDGER) else stored
        return [name for name in stored if name in ours and name.endswith(".parquet")]

    @property
    def tables(self) -> list[str]:
        return [Path(name).stem for name in self._files("results")]

    def __getitem__(self, table: str) -> pd.DataFrame:
        if table not in (tables := self.tables):
            remedy = f"It has {listed(tables, 30)}." if tables else "Run the study to its stage analyse."
            raise InputError(f"{self._store.location} has no table {table}. {remedy}")
        return self._store.read_frame(f"results/{table}.parquet")

    @property
    def recordings(self) -> pd.DataFrame:
        """A row for each set of stored representations, with the arguments that `representations` takes for it."""
        names = [name for name in self._files("representations") if name.rpartition("/")[0] not in (DATA_SETS, STEPS)]
        rows = [
            (found["source"], found["snapshot"], found["layer"] or "core", bool(found["states"]), name)
            for name in names
            if (found := _RECORDING.fullmatch(name)) and self._store.count_rows(name)
        ]
        return pd.DataFrame(rows, columns=["source", "snapshot", "layer", "shared_states", "file"])

    def representations(
        self, source: str, snapshot: str | None = None, layer: str = "core", shared_states: bool | None = None
    ) -> Representations:
        """Of a variant, or of VARIANT.TASK after a transfer, with the seeds side by side. By default the last snapshot.

        The rows are the visits that the task labelled. With `shared_states`, or where there are none, they are the
        states on which the properties were measured.
        """
        found = self.recordings
        for column, wanted in {
            "source": source,
            "layer": layer,
            "shared_states": shared_states,
            "snapshot": snapshot,
        }.items():
            if wanted is not None:
                if wanted not in set(found[column]):
                    offered = listed(found[column].unique(), 30) or "none. Run the study to its stage assemble"
                    raise InputError(
                        f"{self._store.location} has no {column} {wanted} to go with that. It has {offered}."
                    )
                found = found[found[column] == wanted]
        found = found[found.shared_states == found.shared_states.all()]
        last = found[found.snapshot == "final"] if "final" in set(found.snapshot) else found
        return read_ensemble(self._store, last.file.iloc[-1], f"{source} {last.snapshot.iloc[-1]}")[0]

    def replayed(
        self,
        variant: str,
        snapshot: str = "final",
        layer: str = "core",
        subject: str | None = None,
        session: str | None = None,
    ) -> Representations:
        """A variant's agents on the animals' trials, with a row for each row of `reference.trials`.

        `snapshot` is final or untrained. `subject` and `session` keep only their rows.
        """
        files = self._files(replay_folder(variant)) if self.settings["reference"].get("replay") else []
        if not (files := [name for name in files if Path(name).name.startswith(f"{snapshot}-seed-")]):
            raise InputError(
                f"{self._store.location} has no {snapshot} replay of {variant}. Set reference.replay, run the study to "
                "its stage record, and name one of its variants, as final or untrained."
            )
        return from_replays(map(self._store.read_table, files), layer, subject, session, f"{variant} {snapshot}")
