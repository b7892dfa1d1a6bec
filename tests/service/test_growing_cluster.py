"""A real cluster that has no workers when the study starts, as an autoscaler's has none."""

import subprocess
import sys

import pytest
import studies
from servers import RayCluster, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Ray runs several nodes only on Linux")


@pytest.fixture(scope="module")
def cluster():
    cluster = RayCluster(head_cpus=0)
    cluster.environment["REPSCOPE_CLUSTER_CPUS"] = "100"
    with cluster:
        yield cluster


def test_groups_are_sized_for_the_nodes_that_have_yet_to_join(repscope, cluster, tmp_path):
    def ask(*arguments):
        laptop = {name: value for name, value in cluster.environment.items() if name != "REPSCOPE_CLUSTER_CPUS"}
        return repscope(*arguments, "--address", cluster.url, env=laptop).stdout

    study = studies.write_study(tmp_path, studies.ODOR, variants=["rnn"], train={"workers": 1, "episodes": 20})
    job = ask("submit", study, "--out", tmp_path / "out", "--until=train", "--detach").strip()
    wait_until(lambda: "1 node(s) and 0 CPUs" in ask("logs", job))
    cluster.add_node("--num-gpus=1")
    ask("logs", job, "--follow")
    assert len(list(tmp_path.glob("out/checkpoints/rnn/*/group.json"))) == 3


def test_the_autoscaler_sees_the_whole_demand_and_none_for_a_gpu_that_pytorch_cannot_use(cluster):
    if len(cluster.nodes) == 1:
        cluster.add_node("--num-gpus=1")
    script = f"""
from types import SimpleNamespace
import ray
from repscope.ray_app.cluster.connection import Cluster
from repscope.ray_app.cluster.teams import Trainer

with Cluster(address="{cluster.address}") as cluster:
    trainer = Trainer(cluster, [SimpleNamespace(cost=1, checkpoint_seconds=1)] * 120, 1, print, gpu=True)
    trainer._muster()
    assert ray.cluster_resources()["GPU"] == 1
    asked = [(own["CPU"], own.get("GPU", 0)) for team in trainer.teams for own in team.bundles.bundle_specs]
    assert asked == [(1, 0)] * 100, asked
"""
    subprocess.run([sys.executable, "-c", script], env=cluster.environment, check=True, timeout=120)
