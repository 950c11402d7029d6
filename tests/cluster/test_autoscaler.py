"""Ray's real autoscaler, with its provider of make-believe machines."""

import json

from tests.cluster.support import Project

HEAD_ID = "f" * 51 + "00000"
PROVIDER = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
WORKER = {"CPU": 1, "object_store_memory": 10**8}
STAGES = (
    "initialization",
    "setup",
    "head_setup",
    "worker_setup",
    "head_start_ray",
    "worker_start_ray",
)
CONFIG = {
    "cluster_name": "test",
    "max_workers": 2,
    "provider": {
        "type": "external",
        "module": PROVIDER,
        "head_node_id": HEAD_ID,
        "launch_multiple": True,
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
    },
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": {"resources": {}, "node_config": {}, "max_workers": 0},
        "worker": {"resources": WORKER, "node_config": {}, "min_workers": 0, "max_workers": 2},
    },
    # An external provider has no defaults.
    **{key: {} for key in ("auth", "docker", "file_mounts")},
    **{f"{stage}_commands": [] for stage in STAGES},
    "cluster_synced_files": [],
}


def test_an_empty_cluster_grows_to_the_sweeps_workers(tmp_path, start_ray, drive, monkeypatch):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    with monkeypatch.context() as patch:
        for name in (
            "RAY_FAKE_CLUSTER",
            "RAY_enable_autoscaler_v2",
            "AUTOSCALER_UPDATE_INTERVAL_S",
        ):
            patch.setenv(name, "1")
        for name in ("RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"):
            patch.setenv(name, HEAD_ID)
        config = f"--autoscaling-config={tmp_path}/config.json"
        start_ray("node1", "--num-cpus=0", "--include-dashboard=false", config)
    project = Project.create(tmp_path / "a", "trials = 3\nworkers = 2", held_from=0)
    driver = drive(project)
    project.await_running_on("node1", "node1")
    project.release()
    assert driver.wait() == 0
    project.assert_complete(3)
