"""`repscope ui`: MLflow's own server, on loopback."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
import webbrowser
from pathlib import Path
from urllib.parse import unquote

import psutil

from repscope.errors import InputError
from repscope.ray_app.storage.derived import EARLIER, JOURNAL
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study.sections import Tracking
from repscope.ray_app.tracking.mlflow_database import (
    DATABASE,
    default_database,
    follow_move,
    spare_database,
    sqlite_uri,
)
from repscope.ray_app.tracking.tracker import COMPARISONS, Journal, Tracker


def serve(location: str, first_port: int) -> None:
    uri = _database_at(location)
    port = next(port for port in range(first_port, 65536) if _is_free(port))
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", uri, "--workers", "1"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}  # it would start idle workers
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,  # Windows keeps it until the server is gone
        tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log,
    ):
        server = psutil.Popen(command, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT)
        try:
            while server.poll() is None and not _answers(port):
                time.sleep(0.2)
            if server.poll() is not None:
                log.seek(0)
                raise InputError(f"{location}: MLflow could not open it. It said: {log.read()[-600:].strip()}")
            with contextlib.chdir(folder):  # MLflow makes ./mlruns as it connects
                url = f"http://127.0.0.1:{port}/#/{_page_of_runs(uri)}?workflowType=machine_learning"  # not for LLMs
            print(f"MLflow is at {url} (Ctrl-C to stop)", flush=True)
            if sys.stdout.isatty():
                webbrowser.open(url)
            server.wait()
        finally:
            for process in [*server.children(recursive=True), server] if server.is_running() else []:
                process.terminate()


def _database_at(location: str) -> str:
    if location.startswith(("postgresql", "mysql", "mssql")):
        return location
    if not location.startswith("sqlite:"):
        return _mirror_of(_latest_run(location))
    database = Path(unquote(location.removeprefix("sqlite:///"))).absolute()  # the server runs in another folder
    if not database.is_file():
        raise InputError(f"{location}: there is no file {database}. Name the database that the run was tracked to.")
    return sqlite_uri(database)


def _page_of_runs(uri: str) -> str:
    """MLflow's list of runs, for the experiment that has the latest one."""
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    latest = client.search_runs(experiments, max_results=1, order_by=["start_time DESC"])
    return f"experiments/{latest[0].info.experiment_id}/runs" if latest else "experiments"


def _latest_run(location: str) -> Store:
    store = Store(location)
    if store.exists(JOURNAL) or store.exists(DATABASE):
        return store
    found = [own for depth in (1, 2) for own in store.folder.glob(f"{'*/' * depth}{JOURNAL}")] if store.folder else []
    if not found:
        raise InputError(f"{store.location}: no run is here. Name the folder given to --out.")
    latest = max(found, key=lambda path: path.stat().st_mtime).parent
    print(f"Opening {latest}", flush=True)
    return Store(latest)


def _mirror_of(store: Store) -> str:
    """The URI of a store on this machine that is up to date with the run, wherever that ran or was copied from."""
    writable = store.folder is None or os.access(store.folder, os.W_OK)
    below = [f"{parent}/{name}" for parent in (EARLIER, COMPARISONS) for name in store.names(parent)]
    runs = [run for run in (*(Store(store.location_of(name)) for name in below), store) if run.exists(JOURNAL)]
    if not runs:  # a store without journals can only be served as it is
        if writable:
            follow_move(Path(store.path(DATABASE)), Tracking().experiment)
        return sqlite_uri(Path(store.path(DATABASE)))
    database = default_database(store) if writable else spare_database(store)
    trackers: dict[str, Tracker] = {}
    for run in runs:
        journal = Journal.read(run)
        if journal.experiment not in trackers:
            trackers[journal.experiment] = Tracker(Tracking(experiment=journal.experiment), run, database)
        tracker = trackers[journal.experiment]
        tracker.store = run
        may_be_behind = run is store and journal.status != "RUNNING"  # a live run writes its own
        if may_be_behind or not tracker.has_run(journal.key):
            tracker.sync(journal.record, journal.key, journal.status)
    return tracker.uri


def _is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return not _answers(port)  # macOS lets us bind beside a server on every interface, as AirPlay's is on port 5000


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
