"""`repscope ui`: MLflow's own server, on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
import webbrowser
from pathlib import Path

import psutil

from ray_app.tracking import DATABASE, sqlite_uri
from repscope.errors import InputError


def serve(location: str, first_port: int) -> None:
    uri = location if "://" in location else sqlite_uri(_latest_database(Path(location).absolute()))
    port = next(port for port in range(first_port, 65536) if _is_free(port))
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", uri, "--workers", "1"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}  # it would start idle workers
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        server = psutil.Popen(command, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT)
        try:
            while server.poll() is None and not _answers(port):
                time.sleep(0.2)
            if server.poll() is not None:
                log.seek(0)
                raise InputError(f"{location}: MLflow could not open it. It said: {log.read()[-600:].strip()}")
            print(f"MLflow is at http://127.0.0.1:{port} (Ctrl-C to stop)", flush=True)
            if sys.stdout.isatty():
                webbrowser.open(f"http://127.0.0.1:{port}")
            server.wait()
        finally:
            for process in [*server.children(recursive=True), server] if server.is_running() else []:
                process.terminate()


def _latest_database(folder: Path) -> Path:
    found = [*folder.glob(DATABASE)] or [*folder.glob(f"*/{DATABASE}"), *folder.glob(f"*/*/{DATABASE}")]
    if not found:
        raise InputError(f"{folder}: no run with its own MLflow store is here. Name the folder given to --out.")
    latest = max(found, key=lambda path: path.stat().st_mtime)
    print(f"Opening {latest.parent.parent}", flush=True)
    return latest


def _is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
