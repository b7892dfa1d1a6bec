"""A real Ray cluster of two nodes with token authentication, a real MLflow server and a real S3 server."""

import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import faults
import pytest
import studies
from mlflow import MlflowClient
from servers import BIN, S3_KEYS, RayCluster, free_port, mlflow_server, s3_server, titled, wait_until

from repscope.errors import InputError
from repscope.ray_app.storage import locks
from repscope.ray_app.storage.store import Store


@pytest.fixture(scope="module")
def cluster():
    if sys.platform != "linux":
        pytest.skip("Ray runs several nodes only on Linux")
    with RayCluster() as cluster:
        cluster.add_node()
        yield cluster


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS (weed) is not on the PATH")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in S3_KEYS.items():
            patch.setenv(name, value)
        with s3_server(tmp_path_factory.mktemp("s3")) as (root, query):
            yield lambda prefix: root + prefix + query


def submit_and_watch(repscope, cluster, *arguments):
    """Returns what was printed, and how many nodes did work."""
    with ThreadPoolExecutor(1) as pool:
        done, busy = (
            pool.submit(repscope, "submit", *arguments, "--address", cluster.url, env=cluster.environment),
            set(),
        )
        while not done.done():
            busy |= {node.pid for node in cluster.nodes if titled(node, (faults.ACTOR, *faults.TASK))}
            time.sleep(0.1)
    return done.result().stdout, len(busy)


def test_a_submitted_maze_study_ships_its_code_and_survives_an_mlflow_outage(repscope, cluster, finished, tmp_path):
    port, out = free_port(), tmp_path / "shared folder"
    study = studies.write_study(tmp_path / "laptop", studies.MAZE, tracking={"uri": f"http://127.0.0.1:{port}"})
    with ThreadPoolExecutor(1) as pool:
        with mlflow_server(tmp_path, port):
            job = pool.submit(submit_and_watch, repscope, cluster, study, "--out", out)
            wait_until(lambda: (out / "checkpoints").exists() or job.done())
            shutil.rmtree(study.parent)  # from here on, the nodes have only what was shipped
        wait_until(lambda: (out / "checkpoints/no-aux.same").exists() or job.done())
        with mlflow_server(tmp_path, port):
            printed, nodes = job.result()
            assert nodes == 2 and "MLflow is behind" in printed and f"Report: {out}/report.html" in printed
            client = MlflowClient(f"http://127.0.0.1:{port}")
            runs = client.search_runs([client.get_experiment_by_name("repscope").experiment_id])
            assert len(runs) == 17 and {run.info.status for run in runs} == {"FINISHED"}
            (parent,) = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
            assert "report.html" in [file.path for file in client.list_artifacts(parent.info.run_id)]
    assert studies.differences(finished("maze")[0], out) == []


def test_a_submitted_odor_study_stores_to_s3(repscope, cluster, finished, bucket, tmp_path):
    study = studies.write_study(tmp_path, studies.ODOR, tracking={"uri": f"sqlite:///{tmp_path}/mlflow.db"})
    printed, nodes = submit_and_watch(repscope, cluster, study, "--out", bucket("odor"))
    assert nodes == 2 and "Report: s3://runs/odor/report.html" in printed
    assert studies.differences(finished("odor")[0], bucket("odor")) == []


def test_two_runs_cannot_write_one_prefix(bucket, monkeypatch):
    monkeypatch.setattr(locks, "_RENEW_SECONDS", 0.3)
    store = Store(bucket("locked"))
    store.write(".lock", b"left by a run that was killed")
    with locks.sole_writer(store), pytest.raises(InputError, match="another run is writing"), locks.sole_writer(store):
        pass


def test_a_submission_without_the_token_is_refused(repscope, cluster, tmp_path):
    without = {name: value for name, value in cluster.environment.items() if name != "RAY_AUTH_TOKEN"}
    for environment in (without | {"HOME": str(tmp_path)}, without | {"RAY_AUTH_TOKEN": "wrong"}):
        done = repscope(
            "submit", "odor-quick", "--address", cluster.url, "--out", tmp_path / "out", env=environment, status=2
        )
        assert "refused the token" in done.stderr and not (tmp_path / "out").exists()


def test_the_address_that_is_typed_wins_over_rays_variables(repscope, cluster):
    with socket.socket() as ours:  # bound but not listening, so that nothing else can answer
        ours.bind(("127.0.0.1", 0))
        for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
            elsewhere = cluster.environment | {name: f"http://127.0.0.1:{ours.getsockname()[1]}"}
            assert repscope("status", "--address", cluster.url, env=elsewhere).stdout


def test_detach_status_logs_and_cancel(repscope, cluster, tmp_path):
    def ask(*arguments, status=0):
        return repscope(*arguments, "--address", cluster.url, env=cluster.environment, status=status).stdout

    job = ask("submit", "odor-paper", "--out", tmp_path / "out", "--detach").strip()
    wait_until(lambda: "Joined a cluster of 2 node(s)" in ask("logs", job))
    assert f"{job}  RUNNING" in ask("status")
    assert "another run is writing" in ask("submit", "odor-paper", "--out", tmp_path / "out", status=2)
    ask("cancel", job)
    wait_until(lambda: "STOPPED" in ask("status", job))
    wait_until(lambda: not any(titled(node, "ray::WorkerActor") for node in cluster.nodes))


def test_plain_ray_job_submit_beside_a_users_analysis_py(cluster, tmp_path):
    small = {"variants": ["own"], "seeds": 1, "train": {"steps": 100, "learning_rate": 0.001}}
    studies.write_study(tmp_path / "work", studies.MAZE, **small)
    command = [BIN / "ray", "job", "submit", f"--address={cluster.url}", f"--working-dir={tmp_path / 'work'}", "--"]
    command += ["repscope", "run", "study.yaml", "--until=train", f"--out={tmp_path / 'out'}"]
    done = subprocess.run(command, env=cluster.environment, capture_output=True, text=True)
    assert done.returncode == 0 and "Joined a cluster" in done.stdout, done.stdout
    assert (tmp_path / "out/checkpoints/own/seeds-0000-0000/group.json").exists()


def test_faults_change_no_result(cluster, finished, tmp_path):
    plan = [("train", "holder"), ("train", "SIGKILL"), ("assemble", "task"), ("analyse", "task"), ("analyse", "node")]
    faults.disturbed_run(cluster, studies.write_study(tmp_path, studies.ODOR), tmp_path / "out", plan)
    assert studies.differences(finished("odor")[0], tmp_path / "out") == []
    client = MlflowClient(f"sqlite:///{tmp_path}/out/mlflow/mlflow.db")
    assert len(client.search_runs([client.get_experiment_by_name("repscope").experiment_id])) == 4 + 2 * 3
    with pytest.raises(AssertionError, match="no victim for worker in train"):  # as nothing is left to train
        faults.disturbed_run(cluster, tmp_path / "study.yaml", tmp_path / "out", [("train", "worker")])


def test_a_node_with_another_version_is_found_before_training(repscope, cluster, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import repscope\nrepscope.__version__ = '0.0.1'\n")
    cluster.add_node(PYTHONPATH=str(tmp_path))
    done = repscope(
        "run", "odor-quick", "--out", tmp_path / "out", "--address", cluster.address, env=cluster.environment, status=2
    )
    assert "has repscope 0.0.1" in done.stderr and not (tmp_path / "out/checkpoints").exists()
