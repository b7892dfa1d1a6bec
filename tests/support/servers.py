"""Real servers on loopback, each ended by its own process ids."""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

BIN = Path(sys.executable).parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return found


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def family(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return [process, *process.children(recursive=True)]
    return []


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kill(*processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def titled(process, prefix):
    """The descendants whose title, which Ray sets to what they are running, starts so."""
    found = []
    for own in family(process):
        with contextlib.suppress(psutil.Error):
            found += [own] * " ".join(own.cmdline()).startswith(prefix)
    return found


@contextlib.contextmanager
def server(command, ready, folder, **environment):
    """`ready` is the port on which it will answer, or a function that says when it is up."""
    with open(Path(folder, f"server-{command[0] if callable(ready) else ready}.log"), "a") as log:
        process = psutil.Popen(
            list(map(str, command)), cwd=folder, env=os.environ | environment, stdout=log, stderr=log
        )
    try:
        wait_until(lambda: (ready() if callable(ready) else answers(ready)) or process.poll() is not None)
        assert process.poll() is None, Path(log.name).read_text()
        yield process
    finally:
        kill(*family(process))
        process.wait()


def mlflow_server(folder, port):
    command = [BIN / "mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    return server([*command, "--backend-store-uri=sqlite:///server.db"], port, folder, **quiet)


@contextlib.contextmanager
def s3_server(folder):
    """SeaweedFS. Yields a bucket's URI, to be followed by a prefix and the query, and the query."""
    from pyarrow import fs

    ports = {
        name: free_port()
        for part in ("master", "volume", "filer", "s3")
        for name in (f"{part}.port", f"{part}.port.grpc")
    }
    ports["volume.port.public"] = ports["volume.port"]
    command = ["weed", "server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0"]
    command += [
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=64",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    with server(command, ports["s3.port"], folder, **S3_KEYS):
        query = f"?endpoint_override=127.0.0.1:{ports['s3.port']}&scheme=http&region=us-east-1"
        fs.FileSystem.from_uri(f"s3://runs{query}&allow_bucket_creation=true")[0].create_dir("runs")
        yield "s3://runs/", query


S3_KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test-secret", "AWS_EC2_METADATA_DISABLED": "true"}


class RayCluster:
    """A head and further nodes of one CPU each, with token authentication.

    They use 127.0.0.2, as Ray would swap 127.0.0.1 for the machine's outward address.
    """

    def __init__(self, head_cpus=1):
        self.folder, self.nodes, self.head_cpus = tempfile.mkdtemp(prefix="rs", dir="/tmp"), [], head_cpus
        self.port, self.dashboard = free_port(), free_port()
        self.address, self.url = f"127.0.0.2:{self.port}", f"http://127.0.0.1:{self.dashboard}"
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")} | S3_KEYS
        self.environment |= {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_worker_niceness": "0",  # or they starve beside other tests
        }
        self.environment |= {"PATH": f"{BIN}:{os.environ['PATH']}"}

    def __enter__(self):
        head = ["--head", f"--num-cpus={self.head_cpus}", f"--port={self.port}"]
        head += [f"--ray-client-server-port={free_port()}"]
        try:
            self.add_node(*head, "--dashboard-host=127.0.0.1", f"--dashboard-port={self.dashboard}")
        except BaseException:
            self.__exit__()
            raise
        return self

    def add_node(self, *options, wait=True, **environment):
        command = [BIN / "repscope", "node", "--num-cpus=1", "--node-ip-address=127.0.0.2"]
        command += ["--object-store-memory=200000000", f"--dashboard-agent-listen-port={free_port()}"]
        command += [f"--temp-dir={tempfile.mkdtemp(prefix='', dir=self.folder)}"]  # as on machines of their own
        command += ["--min-worker-port=0", "--max-worker-port=0", *options]
        command += [] if "--head" in options else [f"--address={self.address}"]
        with open(path := Path(self.folder, f"node-{time.monotonic_ns()}.log"), "w") as log:
            settings = self.environment | {"PYTHONUNBUFFERED": "1"} | environment
            self.nodes.append(
                node := psutil.Popen(command, env=settings, cwd=self.folder, stdout=log, stderr=subprocess.STDOUT)
            )
        if wait:
            wait_until(lambda: "Ray runtime started" in path.read_text() or node.poll() is not None)
            assert node.poll() is None, path.read_text()
        return node

    def logs(self, name):
        return list(Path(self.folder).glob(f"*/session_latest/logs/{name}"))

    def remove_node(self, node):
        kill(*family(node))
        node.wait()
        self.nodes.remove(node)

    def __exit__(self, *_):
        for node in self.nodes[::-1]:
            self.remove_node(node)
        shutil.rmtree(self.folder, ignore_errors=True)
