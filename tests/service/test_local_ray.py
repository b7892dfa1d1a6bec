"""A private Ray on a machine that is busy, or that stops the run."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
import studies
from mlflow import MlflowClient
from servers import family, is_alive, kill, titled, wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and process groups")


@pytest.mark.parametrize("receivers", ["the process group", "every process"])
def test_sigterm_stops_the_run_in_order(repscope, tmp_path, receivers):
    study = studies.write_study(tmp_path, studies.ODOR, train={"episodes": 100_000, "workers": 1, "snapshots": 1})
    command = [repscope.path, "run", study, "--out", tmp_path / "out", "--cpus=1"]
    run = psutil.Popen(command, start_new_session=True, stderr=subprocess.PIPE, text=True)
    try:
        (worker,) = wait_until(lambda: titled(run, "ray::WorkerActor.work"))
        assert worker.nice() == run.nice()  # so that other programs do not starve it
        processes = family(run)
        if receivers == "the process group":
            os.killpg(run.pid, signal.SIGTERM)
        else:  # as SLURM and systemd do, in no set order
            for process in processes[1:]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.terminate()
            time.sleep(3)
            processes += family(run)
            run.terminate()
        assert run.wait() == 130 and "The same command resumes" in run.stderr.read()
    finally:
        kill(*family(run))
    assert json.loads((tmp_path / "out/tracking.json").read_text())["status"] == "KILLED"
    wait_until(lambda: not any(map(is_alive, processes)))


def test_a_program_that_a_task_starts_can_be_terminated():
    script = """
import functools, subprocess
from repscope.ray_app.cluster.connection import Cluster

with Cluster(1) as cluster:
    call = functools.partial(subprocess.call, ["timeout", "0.1", "sleep", "60"], timeout=30)
    assert list(cluster.each([call])) == [(0, 124)]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.parametrize(("module", "is_preloaded"), [("colorsys", True), ("no_such_module", False)])
def test_workers_start_with_the_preloaded_modules_and_also_if_those_fail(module, is_preloaded):
    script = f"""
import functools
from repscope.ray_app.cluster.connection import Cluster

with Cluster(1, preloaded=["this", "{module}"]) as cluster:
    call = functools.partial(eval, "'this' in __import__('sys').modules", {{}})
    assert list(cluster.each([call])) == [(0, {is_preloaded})]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_start_that_times_out_is_made_again():
    script = """
import psutil, ray
from ray._private import services
from repscope.ray_app.cluster.connection import Cluster

def time_out_once(*arguments, get_node=services.get_node):
    services.get_node = get_node
    raise Exception("The current node timed out during startup.")

services.get_node = time_out_once
with Cluster(1) as cluster:
    cluster.start()
    assert ray.get(ray.remote(lambda: 7).remote()) == 7
    alive = [child for child in psutil.Process().children() if child.status() != "zombie"]
    assert [child.name() for child in alive].count("gcs_server") == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs CPU affinity")
def test_two_runs_at_once_each_keep_four_workers_to_a_cpu_of_their_own(repscope, tmp_path):
    tracking = {"uri": f"sqlite:///{tmp_path}/both.db"}
    study = studies.write_study(
        tmp_path, studies.ODOR, variants=["rnn"], train={"workers": 4, "episodes": 20}, tracking=tracking
    )
    command, environment = (
        [repscope.path, "run", study, "--cpus=1", "--until=train"],
        os.environ | {"OMP_NUM_THREADS": "64"},
    )
    runs = [
        psutil.Popen([*command, "--out", tmp_path / name], env=environment, stderr=subprocess.PIPE) for name in "ab"
    ]
    workers, hosts = {}, set()
    while any(run.poll() is None for run in runs):
        for child in (own for run in runs for own in family(run)):
            with contextlib.suppress(psutil.Error):
                hosts |= {own.laddr.ip for own in child.net_connections() if own.status == "LISTEN"}
                if "WorkerActor" in " ".join(child.cmdline()):
                    workers[child.pid] = tuple(child.cpu_affinity())
        time.sleep(1)
    assert [run.returncode for run in runs] == [0, 0], [run.stderr.read() for run in runs]
    assert [len(cpus) for cpus in workers.values()] == [1] * 8
    assert len(set(workers.values())) == min(2, len(os.sched_getaffinity(0)))
    assert hosts and hosts <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    client = MlflowClient(tracking["uri"])
    found = client.search_runs([client.get_experiment_by_name("repscope").experiment_id])
    assert [run.info.status for run in found] == ["FINISHED"] * 2 * (2 + 3)
