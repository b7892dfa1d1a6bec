import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import kuberay
import psutil
import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from repscope.errors import InputError
from repscope.ray_app.cluster import connection as cluster
from repscope.ray_app.cluster import preflight
from repscope.ray_app.storage.store import Store
from repscope.ray_app.tracking import mlflow_database

ROOT = Path(__file__).parents[2]


def test_cluster_yaml_fits_rays_schema_and_opens_nothing():
    config = prepare_config(yaml.safe_load((ROOT / "cluster.yaml").read_text()))
    validate_config(config)
    commands = " ".join(command for name, own in config.items() if name.endswith("commands") for command in own)
    assert config["auth_mode"] == "token" and "0.0.0.0" not in commands and "dev0" not in commands
    assert commands.count("--disable-usage-stats") == 2 and "--dashboard-host=127.0.0.1" in commands


def test_cluster_yaml_names_its_full_size_and_caches_no_missing_file():
    config = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    assert config["available_node_types"]["spot"]["node_config"]["InstanceType"] == "c7a.16xlarge"  # 64 CPUs
    assert f"REPSCOPE_CLUSTER_CPUS={64 * config['max_workers']} ray start" in config["head_start_ray_commands"][-1]
    assert "lookupcache=positive" in next(line for line in config["setup_commands"] if "mount -t nfs4" in line)


def test_the_slurm_script_needs_a_token_and_ends_no_other_ray():
    script = ROOT / "examples/cluster/slurm.sbatch"
    subprocess.run(["bash", "-n", script], check=True)
    assert "RAY_AUTH_MODE=token" in script.read_text() and not re.search("ray (stop|symmetric)", script.read_text())


@pytest.fixture
def rayjob():
    return yaml.safe_load((ROOT / "examples/cluster/rayjob.yaml").read_text())


def pods_of(rayjob):
    spec = rayjob["spec"]["rayClusterSpec"]
    groups = spec["headGroupSpec"], *spec["workerGroupSpecs"]
    return [rayjob["spec"]["submitterPodTemplate"], *(group["template"] for group in groups)]


def test_the_rayjob_fits_kuberays_schema_and_leaves_the_token_to_the_operator(rayjob):
    jsonschema.validate(rayjob, kuberay.RAY_JOB)
    spec = rayjob["spec"]["rayClusterSpec"]
    assert spec["authOptions"] == {"mode": "token"}
    assert f"ray=={spec['rayVersion']}" in (ROOT / "requirements.lock").read_text().split()
    # A token set here would win in the pods, and the operator would poll with another.
    assert "RAY_AUTH" not in str(pods_of(rayjob))


def test_the_rayjobs_pods_fit_the_schema_of_kubernetes(rayjob):
    validate = pytest.importorskip("kubernetes_validate").validate
    for pod in pods_of(rayjob):
        validate({"apiVersion": "v1", "kind": "PodTemplate", "template": pod}, "1.37", strict=True)


def test_sqlite_stays_off_network_file_systems(tmp_path, monkeypatch):
    assert mlflow_database.default_database(Store(tmp_path)) == tmp_path / "mlflow/mlflow.db"
    mounts = [SimpleNamespace(mountpoint="/", fstype="ext4"), SimpleNamespace(mountpoint=str(tmp_path), fstype="nfs4")]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    assert not mlflow_database.default_database(Store(tmp_path / "run")).is_relative_to(tmp_path)


def test_a_local_run_keeps_to_what_slurm_grants(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert cluster.Cluster(cpus=64).local_cpus == 1


def test_outputs_that_would_be_lost_or_leak_are_refused(monkeypatch):
    with pytest.raises(InputError, match="credentials"):
        Store("s3://key:secret@bucket/run")
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    with pytest.raises(InputError, match="deleted when the job ends"):
        preflight.check_driver(Store("/tmp/ray/session/runtime_resources/working_dir_files/_ray_pkg_1/runs/odor"))
