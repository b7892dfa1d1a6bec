"""Start a private Ray, or join the one that the user names, and spread calls over it."""

import contextlib
import json
import logging
import os
import pickle
import secrets
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from repscope.errors import InputError
from repscope.ray_app.cluster.ray_start import leave_shelter, serving_forks, start_private_ray
from repscope.ray_app.cluster.shipping import stage
from repscope.ray_app.progress import progress
from repscope.ray_app.storage.locks import claimed_cpus

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
_SILENT = {"log_to_driver": False, "logging_level": logging.CRITICAL}
_LONGEST_TEMPORARY_PATH = 20  # Ray adds about 80 bytes, and a socket's path holds 103 on macOS
_LARGEST_OBJECT_STORE_ON_MACOS = 2 << 30  # Ray refuses more
_FULL_SIZE = "REPSCOPE_CLUSTER_CPUS"  # Ray does not tell a driver how far its cluster will grow


def granted_cpus() -> int:
    """The CPUs that affinity, a container's quota and SLURM leave to this process."""
    from joblib import cpu_count

    slurm = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return min(cpu_count(), int(slurm)) if slurm else cpu_count()


def _full_size() -> int:
    if not (text := os.environ.get(_FULL_SIZE) or "0").isdecimal():
        raise InputError(f"{_FULL_SIZE} is {text}. Give the number of CPUs that the cluster can grow to.")
    return int(text)


def _temporary_root() -> str:
    """One that is short enough for Ray's sockets. On Windows, those are not files."""
    usual = tempfile.gettempdir()
    return usual if sys.platform == "win32" or len(os.fsencode(usual)) <= _LONGEST_TEMPORARY_PATH else "/tmp"


def in_ray_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


class Cluster:
    """Ray starts at the first `start`, so a run with nothing left to do starts none.

    A private Ray's workers start with the `preloaded` modules.
    """

    def __init__(
        self, cpus: int | None = None, address: str | None = None, preloaded: Sequence[str] = ("repscope.analysis",)
    ) -> None:
        self.preloaded = preloaded
        if address and "://" in address:
            raise InputError(
                f"--address {address}: `run` joins HOST:PORT or auto, from a node. For a URL, use `repscope submit`."
            )
        self.address = None if address == "local" else address or ("auto" if in_ray_job() else None)
        self.local_cpus = min(cpus or granted_cpus(), granted_cpus())
        self.full_size = _full_size() if self.address else 0  # in CPUs, with the nodes that have yet to join
        self.shipped: dict[str, Path] = {}  # the user's files, by their place on the nodes
        self.check_node: Callable[[dict[str, Any]], None] | None = None
        self.is_private = False  # whether `start` started a Ray of its own
        self._folder: Path | None = None
        self._checked: set[str] = set()
        self._has_cuda: bool | None = None
        self._cleanup, self._started = contextlib.ExitStack(), False

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def prepare(self) -> Path:
        """Make Ray's folder, and have a private Ray's imports begin, so that the caller may do other work meanwhile."""
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix="rs", dir=_temporary_root()))
            self._cleanup.callback(shutil.rmtree, self._folder, ignore_errors=True)
            if self.address is None and not ("ray" in sys.modules and sys.modules["ray"].is_initialized()):
                self._keep_to_cpus()
                self._cleanup.enter_context(serving_forks(self._folder, self.preloaded))
        return self._folder

    def start(self) -> None:
        if self._started:
            return
        if self.address is None:
            os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on every system, this keeps Ray on loopback
            if not {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & set(os.environ):
                os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)  # so none is written to the home folder
        import ray

        if ray.is_initialized():  # the caller's own Ray, which is theirs to end
            self._started = True
            return
        folder = self.prepare()
        self._cleanup.callback(ray.shutdown)
        on_terminate = signal.getsignal(signal.SIGTERM)
        # Ray puts the current folder first on the workers' path, where a user's analysis.py would shadow ours.
        with contextlib.chdir(folder):
            if self.address is None:
                self.is_private = True
                memory = (200 + 50 * self.local_cpus) << 20
                if sys.platform == "darwin":
                    memory = min(memory, _LARGEST_OBJECT_STORE_ON_MACOS)
                start_private_ray(folder, num_cpus=self.local_cpus, object_store_memory=memory, **_SILENT)
            else:
                self._join(folder)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)  # Ray's own handler prints a stack dump
        self._started = True

    def _join(self, folder: Path) -> None:
        import ray

        runtime: dict[str, Any] = {"env_vars": _ONE_THREAD}
        if in_ray_job():  # which may set these itself, and Ray refuses to merge two values
            given = json.loads(os.environ["RAY_JOB_CONFIG_JSON_ENV_VAR"]).get("runtime_env", {}).get("env_vars") or {}
            runtime["env_vars"] = {name: value for name, value in _ONE_THREAD.items() if name not in given}
        elif self.shipped:
            runtime["working_dir"] = str(stage(self.shipped, folder / "shipped"))
        try:
            ray.init(address=self.address, runtime_env=runtime, **_SILENT)
        except Exception as error:  # Ray raises many kinds
            raise InputError(f"--address {self.address}: cannot join that Ray cluster. {error}") from None

    def _keep_to_cpus(self) -> None:
        """Ray's CPUs are only bookkeeping. Its processes inherit this process's affinity and thread counts."""
        os.environ.update(_ONE_THREAD)
        process = psutil.Process()
        if hasattr(process, "cpu_affinity") and self.local_cpus < len(allowed := process.cpu_affinity()):
            load = psutil.cpu_percent(0.1, percpu=True)
            idlest = sorted(allowed, key=lambda cpu: load[cpu % len(load)])
            process.cpu_affinity(self._cleanup.enter_context(claimed_cpus(idlest, self.local_cpus)))
            self._cleanup.callback(process.cpu_affinity, allowed)

    def node_cpus(self) -> list[int]:
        import ray

        self.start()
        nodes = [node for node in ray.nodes() if node["Alive"]]
        for node in nodes if self.check_node else []:  # those that join during a run too
            if node["NodeID"] not in self._checked:
                self.check_node(node)  # type: ignore[misc]
                self._checked.add(node["NodeID"])
        return [int(node["Resources"].get("CPU", 0)) for node in nodes]

    @property
    def cpus(self) -> int:
        """Those to divide work for."""
        return max(sum(self.node_cpus()), self.full_size, 1) if self.address or self._started else self.local_cpus

    def has_cuda(self) -> bool:
        """Ray also counts Apple's GPU, and one beside a CPU build of PyTorch. So a worker that has one is asked."""
        import ray

        if self._has_cuda is None and ray.cluster_resources().get("GPU"):
            self._has_cuda = result_of(ray.remote(num_cpus=0, num_gpus=0.01)(_sees_cuda).remote())
        return bool(self._has_cuda)

    def each(self, calls: Sequence[Callable[[], Any]]) -> Iterator[tuple[int, Any]]:
        """Run each call as a task, and yield its place and result as it ends."""
        if calls:
            yield from self._gather(len(calls), lambda task, index: task.remote(pickle.dumps(calls[index])))

    def run_all(self, title: str, calls: Sequence[Callable[[], None]]) -> None:
        """Run calls that store their own results, and show the progress."""
        if calls:
            with progress(title, len(calls)) as advance:
                for _ in self.each(calls):
                    advance(1)

    def shard(
        self, work: Callable[[int], np.ndarray], count: int, advance: Callable[[float], None] | None = None
    ) -> list[np.ndarray]:
        """An `analysis.permutations.Runner`. `advance` is told each finished share of the whole."""
        import ray

        self.start()
        shards = np.array_split(np.arange(count), min(count, 6 * self.cpus))
        shipped = ray.put(pickle.dumps(work))
        results = {}
        for index, blocks in self._gather(len(shards), lambda task, at: task.remote(shipped, shards[at].tolist())):
            results[index] = blocks
            if advance:
                advance(len(blocks) / count)
        return [block for index in range(len(shards)) for block in results[index]]

    def _gather(self, count: int, submit: Callable[[Any, int], Any]) -> Iterator[tuple[int, Any]]:
        import ray

        self.node_cpus()
        task = ray.remote(max_retries=10)(_call)
        pending = {submit(task, index): index for index in range(count)}
        while pending:
            for reference in ray.wait(list(pending), timeout=1)[0]:
                yield pending.pop(reference), result_of(reference)


def result_of(reference: Any) -> Any:
    """A task's result. A fault that the user can mend is raised as itself, without Ray's traceback in its text."""
    import ray

    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, InputError | OSError):
            raise error.cause from None
        raise


def node_scratch() -> str:
    """A folder on this node's own disk. That of a private Ray is removed when the run ends, with what is left in it."""
    ray = sys.modules.get("ray")
    return ray.get_runtime_context().get_temp_dir() if ray and ray.is_initialized() else tempfile.gettempdir()


def _sees_cuda() -> bool:
    import torch

    return torch.cuda.is_available()


def _call(pickled: bytes, indices: list[int] | None = None) -> Any:
    leave_shelter()
    # Plain pickle, as Ray's own would hand over read-only arrays, for which Numba compiles every kernel again.
    function = pickle.loads(pickled)
    return function() if indices is None else [function(index) for index in indices]
