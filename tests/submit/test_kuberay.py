"""The RayJob, and the calls to kubectl. Set KUBERAY_CRD to the CRD's file for the strict check."""

import base64
import gzip
import io
import json
import os
import zipfile
from pathlib import Path

import jsonschema
import pytest
import yaml

TABLE = '[kuberay]\nimage = "parbo:1"\nvolume = "studies"\n'
EVERY_KEY = """
namespace = "team"
context = "lab"
shared_volume = true
env_vars = { PRICE = "$(five)" }
secrets = ["tracker"]
restarts = 5
head_memory_gb = 2.5
pod = { imagePullSecrets = [{ name = "registry" }], volumes = [{ name = "x", emptyDir = {} }] }
worker_pod = { tolerations = [{ key = "gpu", operator = "Exists" }] }
"""
SHARED_GPUS = "workers = 5\nresources = { cpu = 2, gpu = 0.5, memory_gb = 3, licence = 1 }"


@pytest.fixture
def render(cli, sweep):
    def render(table="", top=""):
        text = cli("submit", "kuberay", sweep(TABLE + table, top), "--dry-run")
        return list(yaml.safe_load_all(text))

    return render


def strict(schema):
    """Kubernetes drops a field that it does not know; here that is an error."""
    if "properties" in schema:
        fields = {name: strict(part) for name, part in schema["properties"].items()}
        return schema | {"properties": fields, "additionalProperties": False}
    return schema | {"items": strict(schema["items"])} if "items" in schema else schema


@pytest.fixture(scope="module")
def validator():
    if not (path := os.environ.get("KUBERAY_CRD")):
        pytest.skip("set KUBERAY_CRD to KubeRay's ray.io_rayjobs.yaml")
    data = Path(path).read_bytes()
    crd = yaml.safe_load(gzip.decompress(data) if path.endswith(".gz") else data)
    (version,) = (version for version in crd["spec"]["versions"] if version["name"] == "v1")
    return jsonschema.Draft4Validator(strict(version["schema"]["openAPIV3Schema"]))


@pytest.mark.slow
@pytest.mark.parametrize(("table", "top"), [("", ""), (EVERY_KEY, SHARED_GPUS)])
def test_the_ray_job_is_strictly_valid(render, validator, table, top):
    validator.validate(render(table, top)[1])


@pytest.mark.slow
def test_the_strict_check_sees_a_misspelt_key(render, validator):
    assert not validator.is_valid(render("pod = { nodeSelecter = {} }")[1])


def test_a_restarted_job_finds_its_study_on_the_volume(render):
    job = render()[1]
    cluster = job["spec"]["rayClusterSpec"]
    head = cluster["headGroupSpec"]["template"]["spec"]
    assert "--path=/mnt/parbo/runs/a" in job["spec"]["entrypoint"]
    assert {"name": "study", "mountPath": "/mnt/parbo"} in head["containers"][0]["volumeMounts"]
    assert {"name": "study", "persistentVolumeClaim": {"claimName": "studies"}} in head["volumes"]
    assert job["spec"]["backoffLimit"] == 3
    assert cluster["authOptions"] == {"mode": "token"}
    assert render()[1]["metadata"]["name"] == job["metadata"]["name"]


def test_pods_are_sized_for_the_trials(render):
    (group,) = render(EVERY_KEY, SHARED_GPUS)[1]["spec"]["rayClusterSpec"]["workerGroupSpecs"]
    pod = group["template"]["spec"]
    (container,) = pod["containers"]
    assert (group["maxReplicas"], group["resources"]) == (3, {"licence": "2"})
    assert container["resources"]["limits"] == {
        "cpu": "4",
        "memory": "7168Mi",
        "nvidia.com/gpu": "1",
    }
    assert container["env"] == [{"name": "PRICE", "value": "$$(five)"}]
    assert [volume["name"] for volume in pod["volumes"]] == ["code", "study", "x"]


def test_the_job_waits_for_no_worker_pod_and_has_one_for_each_node_of_a_trial(render):
    job = render(top="workers = 3\nresources = { nodes = 2, gpu = 4 }")[1]
    cluster = job["spec"]["rayClusterSpec"]
    (group,) = cluster["workerGroupSpecs"]
    assert cluster["enableInTreeAutoscaling"]
    assert (group["replicas"], group["minReplicas"], group["maxReplicas"]) == (0, 0, 6)
    assert "resources" not in group


@pytest.mark.slow
def test_rays_autoscaler_sees_that_a_pod_holds_its_trials(render):
    from ray.autoscaler._private.kuberay.autoscaling_config import _node_type_from_group_spec

    (group,) = render(top=SHARED_GPUS)[1]["spec"]["rayClusterSpec"]["workerGroupSpecs"]
    kind = _node_type_from_group_spec(group, is_head=False)
    assert kind["resources"] == {"CPU": 4, "GPU": 1, "memory": 7 * 2**30, "licence": 2}
    assert (kind["min_workers"], kind["max_workers"]) == (0, 3)


def test_any_folder_gives_a_name_that_the_operator_accepts(cli, sweep):
    text = cli("submit", "kuberay", sweep(TABLE), "--dry-run", "--path", "9 Ünï_" + "x" * 90)
    name = next(yaml.safe_load_all(text))["metadata"]["name"]
    assert len(name) <= 47
    assert name.startswith("parbo-9-n-xxx")


def test_only_code_and_what_is_included_is_shipped(render, write):
    for name in [
        "model/net.py",
        "data/a.csv",
        ".env",
        "token",
        "env/pyvenv.cfg",
        "env/x.py",
        ".git/y.py",
    ]:
        write(name, "")
    code = base64.b64decode(render('include = ["data/*"]')[0]["binaryData"]["code.zip"])
    names = [name.removeprefix("code/") for name in zipfile.ZipFile(io.BytesIO(code)).namelist()]
    assert names == ["data/a.csv", "model/net.py", "sweep.toml", "train.py"]


def test_a_warm_starts_file_is_shipped(render, write):
    write("old.csv", "x,value\n0.5,1\n")
    code = base64.b64decode(render(top='warm_start = "old.csv"')[0]["binaryData"]["code.zip"])
    assert "code/old.csv" in zipfile.ZipFile(io.BytesIO(code)).namelist()


def test_earlier_studies_are_shipped_and_found_again(cli, sweep, write, monkeypatch, tmp_path):
    for name in ("march.csv", "data/april.csv"):
        write(f"project/{name}", "x,value\n0.5,1\n0.7,2\n0.1,3\n")
    file = sweep(TABLE, 'learn_from = ["march.csv"]', folder="project")

    def shipped(*flags):
        config_map, job = yaml.safe_load_all(cli("submit", "kuberay", file, "--dry-run", *flags))
        code = io.BytesIO(base64.b64decode(config_map["binaryData"]["code.zip"]))
        return zipfile.ZipFile(code).namelist(), job["spec"]["entrypoint"].split()

    assert "code/march.csv" in shipped()[0]
    names, words = shipped("--learn-from", "project/data/april.csv")
    assert "code/data/april.csv" in names
    assert "--learn-from=data/april.csv" in words


def test_a_commands_program_is_shipped(cli, sweep, write):
    write("simulate", "#!/bin/sh").chmod(0o755)
    file = sweep(TABLE)
    file.write_text('command = ["./simulate"]\n' + file.read_text().partition("\n")[2])
    config_map = next(yaml.safe_load_all(cli("submit", "kuberay", file, "--dry-run")))
    code = zipfile.ZipFile(io.BytesIO(base64.b64decode(config_map["binaryData"]["code.zip"])))
    assert code.getinfo("code/simulate").external_attr >> 16 & 0o100


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('[kuberay]\nimage = "parbo"', "'volume' is missing; name a PersistentVolumeClaim"),
        (TABLE + 'namespace = "My Team"', "namespace"),
        (TABLE + "restart = 1", "did you mean 'restarts'"),
        (TABLE + 'include = ["../*"]', "matches no file"),
        (TABLE + 'include = ["big.bin"]', "its largest file is"),
    ],
)
def test_mistakes_are_refused(cli, sweep, tmp_path, table, words):
    (tmp_path / "big.bin").write_bytes(os.urandom(2**20))
    assert words in cli("submit", "kuberay", sweep(table), "--dry-run", expect=2)


KUBECTL = """
job, words = pathlib.Path("rayjob"), [word for word in sys.argv[1:] if word[0] != "-"]
with open("calls", "a") as calls:
    print(*sys.argv[1:], file=calls)
if words[0] == "config":
    print(json.dumps({"contexts": [{"name": "lab", "context": {"namespace": "team"}}]}))
elif words[:2] == ["get", "pods"]:
    why = {"reason": "Unschedulable", "message": "0/3 nodes: Insufficient nvidia.com/gpu"}
    stuck = {"conditions": [{"type": "PodScheduled", "status": "False", **why}]}
    starting = {"containerStatuses": [{"state": {"waiting": {"reason": "ContainerCreating"}}}]}
    print(json.dumps({"items": [{"status": status} for status in ({}, starting, stuck)]}))
elif words[0] == "get" and job.exists():
    print(json.dumps({"status": {"jobDeploymentStatus": job.read_text(), "rayClusterName": "c"}}))
elif words[0] == "apply" and "--dry-run=server" not in sys.argv:
    assert "kind: RayJob" in sys.stdin.read() and not job.exists()
    job.write_text("Running")
elif words[0] == "delete":
    job.unlink(missing_ok=True)
elif words[0] == "patch":
    job.write_text("Suspended")
elif words[0] == "logs":
    print("trial 0: 0.5 | 1 done")
"""


@pytest.mark.slow
def test_a_job_is_applied_watched_stopped_and_replaced(cli, sweep, program, tmp_path):
    program("kubectl", KUBECTL)
    file = sweep(TABLE)
    cli("run", file, "--workers", 0)  # its trials are not the job's
    cli("submit", "kuberay", file)
    assert json.loads(cli("status", "runs/a", "--json"))["job"]["state"] == "Running"
    status = cli("status", "runs/a")
    assert "Latest  trial 0: 0.5 | 1 done" in status
    assert "1 of 3 pods cannot start: Unschedulable: 0/3 nodes: Insufficient nvidia" in status
    assert "4 done" not in status
    assert "already" in cli("submit", "kuberay", file, expect=2)
    assert "Stopped kuberay job parbo-a-" in cli("stop", "runs/a")
    cli("submit", "kuberay", file)
    assert (tmp_path / "rayjob").read_text() == "Running"
    calls = [call for call in (tmp_path / "calls").read_text().splitlines() if "config" not in call]
    assert all(call.startswith("--context=lab --namespace=team ") for call in calls)
