"""Start Ray so that it sends nothing off the machine, and so that a busy machine does not defeat it.

Whatever the telemetry setting, a head's API server asks the clouds' metadata addresses where it is, and under
`ray start` it also reports that telemetry is off. Ray has no setting against either.
"""

import os
import signal
import site
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil

from repscope.ray_app.cluster import fork_server

_ATTEMPTS = 3
_FORK_SOCKET = "forks"
_PATIENT = {
    "RAY_worker_niceness": "0",  # at Ray's 15, any other busy program starves the workers
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_gcs_server_port_wait_time_s": "120",
    "RAY_worker_register_timeout_seconds": "300",
}


@contextmanager
def no_usage_probe(home: Path) -> Iterator[None]:
    """For a head that starts in here. `home` is a scratch folder, which must last as long as the head."""
    from ray._private.node import Node

    start_api_server = Node.start_api_server

    def start_quietly(node: Node, *, include_dashboard: bool | None, **options: Any) -> None:
        if include_dashboard is not False:  # without a dashboard, the server does nothing but probe and report
            with patch.dict(os.environ, _quiet_environment(home)):
                start_api_server(node, include_dashboard=include_dashboard, **options)

    with patch.object(Node, "start_api_server", start_quietly):
        yield


def _quiet_environment(home: Path) -> dict[str, str]:
    """The server asks no cloud if its home holds a launcher's file. So it gets a home of its own."""
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    environment = {"HOME": str(home), "USERPROFILE": str(home), "RAY_USAGE_STATS_REPORT_URL": ""}
    environment["PYTHONUSERBASE"] = site.getuserbase()  # what it needs from the real home, it still finds
    if (token := Path.home() / ".ray" / "auth_token").exists():
        environment["RAY_AUTH_TOKEN_PATH"] = os.environ.get("RAY_AUTH_TOKEN_PATH", str(token))
    return environment


class _ShelteredProcess(subprocess.Popen[bytes]):
    """A process of Ray's that no signal to stop the run reaches, so that it is up until the run has stopped in order.

    SLURM and systemd send SIGTERM to every process. A driver whose Ray ends first is ended by Ray, on the spot.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options["process_group"] = 0
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})  # which the child inherits
        try:
            super().__init__(*arguments, **options)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def terminate(self) -> None:
        with suppress(psutil.NoSuchProcess):
            _end({psutil.Process(self.pid)})


def _sheltered() -> AbstractContextManager[object]:
    """Only on Linux, which ends Ray with us. Elsewhere, Ray's clean-up after a kill relies on signals to the group."""
    from ray._private import services

    return patch.object(services, "ConsolePopen", _ShelteredProcess) if sys.platform == "linux" else nullcontext()


def leave_shelter() -> None:
    """For a worker, before it runs a user's code: a simulator that the task starts must be able to get SIGTERM."""
    if sys.platform == "linux":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})


@contextmanager
def serving_forks(folder: Path, modules: Sequence[str]) -> Iterator[None]:
    """A fork server that imports these, for the private Ray that will start in `folder`."""
    if sys.platform != "linux":
        yield
        return
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / _FORK_SOCKET))
        listener.listen()
        line = [sys.executable, "-P", fork_server.__file__, "serve", str(listener.fileno()), *modules]
        silent: dict[str, Any] = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        server = _ShelteredProcess(line, stdin=subprocess.PIPE, pass_fds=[listener.fileno()], cwd=folder, **silent)
    with server:
        try:
            yield
        finally:
            server.terminate()


@contextmanager
def _lean(folder: Path) -> Iterator[None]:
    """Without the processes that scale a cluster and relay logs, and with the workers of any fork server there."""
    from ray._private.node import Node

    start_raylet = Node.start_raylet

    def start_with_stand_ins(node: Node, *arguments: Any, **options: Any) -> None:
        settings, address = node._ray_params, folder / _FORK_SOCKET
        places = {fork_server.SOCKET: str(address), fork_server.RAYS_LAUNCHER: settings.setup_worker_path}
        if address.exists():
            settings.setup_worker_path = fork_server.__file__
        with patch.dict(os.environ, places):
            start_raylet(node, *arguments, **options)

    left_out: dict[str, Any] = dict.fromkeys(("start_monitor", "start_log_monitor"), lambda node: None)
    with patch.multiple(Node, start_raylet=start_with_stand_ins, **left_out):
        yield


def start_private_ray(folder: Path, **options: Any) -> None:
    """`ray.init` of a new Ray. Some of its time limits are fixed, so a start that misses one is made again."""
    import ray
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False  # read at Ray's import, which the caller's own code may have done already
    for name, value in _PATIENT.items():
        os.environ.setdefault(name, value)
    for attempt in range(1, _ATTEMPTS + 1):
        earlier_children = set(psutil.Process().children())
        try:
            with no_usage_probe(folder), _sheltered(), _lean(folder):
                ray.init(address="local", include_dashboard=False, _temp_dir=str(folder), **options)
            return
        except BaseException as error:  # on a time-out, Ray raises a bare Exception
            _end(set(psutil.Process().children()) - earlier_children)
            ray.shutdown()
            if not isinstance(error, Exception):
                raise
            if attempt == _ATTEMPTS:
                raise OSError(f"Ray could not start: {str(error).rstrip('.')}") from error


def _end(started: set[psutil.Process]) -> None:
    """Ray does not clean up after a start that failed or was stopped."""
    for process in started:
        with suppress(psutil.NoSuchProcess):
            descendants = process.children(recursive=True)
            process.kill()
            for descendant in descendants:
                with suppress(psutil.NoSuchProcess):
                    descendant.kill()


def start_node(arguments: Sequence[str]) -> None:
    """Run `ray start` with these arguments, and block until the node is stopped."""
    from ray.scripts.scripts import cli

    with tempfile.TemporaryDirectory(prefix="repscope-") as home, no_usage_probe(Path(home)):
        cli(["start", "--block", "--disable-usage-stats", *arguments], prog_name="ray")
