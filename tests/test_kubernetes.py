"""The manifests, the pipeline's rights and its TrainJob, against a real API server with no nodes."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kubernetes
import pytest
import yaml

from masksift import MasksiftError
from masksift.cluster.resources import Cluster, Resources
from masksift.cluster.train_job import run_train_job
from tests.runs import PROJECT
from tests.servers import Kubectl, api_server, eventually, free_port

DRY_RUN = ["--dry-run=server"]
# Kubeflow Trainer is not installed. This only lets the server store its jobs.
TRAIN_JOBS = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: trainjobs.trainer.kubeflow.org}
spec:
  group: trainer.kubeflow.org
  scope: Namespaced
  names: {plural: trainjobs, kind: TrainJob}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
"""


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    kubectl = Kubectl(tmp_path_factory.mktemp("kubernetes"), "127.0.0.1", free_port(), secret="")
    with api_server(kubectl, "--endpoint-reconciler-type=none", "--disable-admission-plugins=ServiceAccount"):
        kubectl("apply", "-k", PROJECT / "k8s/overlays/cpu")
        kubectl("create", "namespace", "kubeflow")
        kubectl("label", "namespace", "kubeflow", "pod-security.kubernetes.io/warn=restricted")
        kubectl("apply", "-f", "-", given=TRAIN_JOBS)
        yield kubectl


def accepted(kubectl, folder, overlay, *components):
    (folder / "k8s").symlink_to(PROJECT / "k8s")
    mine = {"resources": [f"k8s/overlays/{overlay}"], "components": [f"k8s/components/{one}" for one in components]}
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(mine))
    items = json.loads(kubectl("apply", "-k", folder, "--dry-run=server", "-o", "json"))["items"]
    return {f"{item['kind']}{item['metadata']['name'].removeprefix('masksift-triton')}": item for item in items}


@pytest.mark.parametrize("overlay", sorted(folder.name for folder in (PROJECT / "k8s/overlays").iterdir()))
@pytest.mark.parametrize("components", [[], ["s3", "tls"]])
def test_the_server_accepts_each_overlay_at_the_restricted_level(kubectl, tmp_path, overlay, components):
    made = accepted(kubectl, tmp_path, overlay, *components)
    assert {"Service", "HorizontalPodAutoscaler", "PodDisruptionBudget", "NetworkPolicy"} < set(made)
    assert made["Service-replicas"]["spec"]["clusterIP"] == "None"
    assert not any(name.startswith("Secret") for name in made)
    pod = made["Deployment"]["spec"]["template"]["spec"]
    assert ("nvidia.com/gpu" in pod["containers"][0]["resources"]["limits"]) == (overlay == "gpu")
    assert any("persistentVolumeClaim" in volume for volume in pod["volumes"]) != bool(components)
    assert any(port["name"] == "http" for port in made["Service"]["spec"]["ports"]) != bool(components)


@pytest.mark.parametrize(("overlay", "namespace"), [("standalone", "kubeflow"), ("multi-user", "masksift")])
def test_each_kubeflow_gets_everything_in_the_namespace_where_it_runs_pipelines(kubectl, tmp_path, overlay, namespace):
    made = accepted(kubectl, tmp_path, overlay, "gpu")
    assert {item["metadata"].get("namespace") for item in made.values()} == {namespace}  # and leaves that as it is
    assert made["RoleBindingmasksift-pipeline"]["subjects"][0]["namespace"] == namespace
    labels = made["Deployment"]["spec"]["template"]["metadata"]["labels"]
    assert (labels.get("sidecar.istio.io/inject") == "false") == (overlay == "multi-user")


def test_a_triton_on_s3_waits_for_the_prefix_and_may_reach_any_store_in_the_cluster(kubectl, tmp_path):
    made = accepted(kubectl, tmp_path, "standalone", "s3")
    pod = made["Deployment"]["spec"]["template"]["spec"]
    assert pod["initContainers"][0]["command"] == ["masksift-await-repository"]
    assert pod["initContainers"][0]["envFrom"] == pod["containers"][0]["envFrom"]
    assert {"to": [{"namespaceSelector": {}}]} in made["NetworkPolicy"]["spec"]["egress"]


def test_every_connection_has_ended_before_a_triton_stops(kubectl, tmp_path):
    age = re.search(r"--grpc-max-connection-age=(\d+)", (PROJECT / "serving/start.sh").read_text())
    pod = accepted(kubectl, tmp_path, "cpu")["Deployment"]["spec"]["template"]["spec"]
    wait = int(pod["containers"][0]["lifecycle"]["preStop"]["exec"]["command"][1])
    assert int(age[1]) / 1000 + 5 < wait < pod["terminationGracePeriodSeconds"] - 30


def test_argo_is_told_to_retry_failed_containers_of_our_runs():
    patch = yaml.safe_load((PROJECT / "k8s/argo-retries.yaml").read_text())
    retries = yaml.safe_load(patch["data"]["workflowDefaults"])["spec"]["templateDefaults"]["retryStrategy"]
    assert retries["retryPolicy"] == "Always"
    assert f'"{Kubectl.PIPELINE.rpartition(":")[2]}"' in retries["expression"]


def test_the_namespace_takes_our_pods_and_refuses_an_unrestricted_one(kubectl):
    for name in ("rollback", "workbench"):
        assert "sidecar.istio.io/inject" in kubectl(
            "create", "-f", PROJECT / f"k8s/{name}.yaml", *DRY_RUN, "-o", "json"
        )
    assert "violates PodSecurity" in kubectl.attempt("run", "root", "--image=any", *DRY_RUN).stderr


@pytest.mark.parametrize(
    ("action", "answer"),
    [
        ("create trainjobs.trainer.kubeflow.org", "yes"),
        ("delete trainjobs.trainer.kubeflow.org", "yes"),
        ("get configmaps/kfp-launcher", "yes"),
        ("create trainjobs.trainer.kubeflow.org --namespace default", "no"),
        ("get secrets/masksift-s3", "no"),
        ("list secrets", "no"),
        ("create pods", "no"),
        ("create pods --subresource exec", "no"),
        ("patch deployments", "no"),
        ("delete persistentvolumeclaims", "no"),
        ("create rolebindings", "no"),
    ],
)
def test_what_the_pipeline_may_do(kubectl, action, answer):
    assert kubectl.attempt("auth", "can-i", "--as", Kubectl.PIPELINE, *action.split()).stdout.strip() == answer


def test_a_train_job_is_submitted_awaited_and_replaced_once_it_has_failed(kubectl, monkeypatch):
    monkeypatch.setattr(kubernetes.config, "load_config", lambda: as_pipeline(str(kubectl.folder / "pipeline")))
    monkeypatch.setattr("masksift.cluster.train_job.get_default_target_namespace", lambda: "masksift")
    monkeypatch.setenv("KFP_POD_NAME", "step")
    monkeypatch.setenv("KFP_POD_UID", "its-uid")
    as_pipeline = kubernetes.config.load_kube_config
    cluster = Cluster(Path("/masksift"), "masksift", "image:1", Resources(3, 2, 4, 12))

    def fresh_job():
        found = json.loads(kubectl.attempt("get", "trainjob", "job", "-o", "json").stdout or '{"status": 0}')
        if "deletionTimestamp" in found.get("metadata", {}):  # there is no garbage collector to do this
            kubectl("patch", "trainjob", "job", "--type=merge", "-p", '{"metadata": {"finalizers": null}}')
        return "status" not in found and found

    def ended(condition):
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(run_train_job, "job", ["torchrun", "-m", "masksift"], cluster)
            job = eventually(lambda: waiting.done() or fresh_job())
            status = {"status": {"conditions": [{"type": condition, "status": "True", "message": "a node was lost"}]}}
            kubectl("patch", "trainjob", "job", "--type=merge", "-p", json.dumps(status))
            waiting.result()
        return job

    with pytest.raises(MasksiftError, match="a node was lost"):
        ended("Failed")
    spec = (job := ended("Complete"))["spec"]
    assert job["metadata"]["ownerReferences"] == [{"apiVersion": "v1", "kind": "Pod", "name": "step", "uid": "its-uid"}]
    assert re.fullmatch(r"[a-z]+(\.[a-z]+)+/[a-z]+", spec["runtimePatches"][0]["manager"])
    assert "HF_TOKEN" in [variable["name"] for variable in spec["trainer"]["env"]]
    assert not kubectl("get", "trainjobs", "-o", "name")
    assert (spec["trainer"]["numNodes"], spec["trainer"]["resourcesPerNode"]["limits"]) == (3, {"nvidia.com/gpu": "2"})
    (node,) = spec["runtimePatches"][0]["trainingRuntimeSpec"]["template"]["spec"]["replicatedJobs"]
    pod = node["template"]["spec"]["template"]["spec"]
    pod["containers"][0]["image"] = spec["trainer"]["image"]
    kubectl.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "node"}, "spec": pod}, *DRY_RUN)
