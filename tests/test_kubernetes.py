"""The manifests, the pipeline's rights and its TrainJob, against a real API server with no nodes."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kubernetes
import pytest
import yaml

from masksift import MasksiftError
from masksift.cluster.launch import Cluster
from masksift.cluster.train_job import run_train_job
from tests.runs import PROJECT
from tests.servers import eventually, free_port, program, running

PIPELINE = "system:serviceaccount:masksift:masksift-pipeline"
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


class Kubectl:
    def __init__(self, folder, port):
        self.folder = folder
        for user in ("admin", "pipeline"):
            server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "apiserver.crt")}
            config = {
                "current-context": "test",
                "clusters": [{"name": "test", "cluster": server}],
                "users": [{"name": user, "user": {"token": user}}],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": user, "namespace": "masksift"}}],
            }
            (folder / user).write_text(yaml.safe_dump(config))

    def attempt(self, *arguments, given=None):
        command = [program("kubectl"), "--kubeconfig", self.folder / "admin", "--cache-dir", self.folder, *arguments]
        return subprocess.run(command, input=given, capture_output=True, text=True, check=False)

    def __call__(self, *arguments, given=None):
        done = self.attempt("--warnings-as-errors", *arguments, given=given)
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("kubernetes"), free_port()
    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    (folder / "tokens").write_text(f"admin,admin,1,system:masters\npipeline,{PIPELINE},2\n")
    subprocess.run([program("openssl"), "genrsa", "-out", key := folder / "key"], check=True, capture_output=True)
    store = {"data-dir": folder / "etcd", "listen-client-urls": etcd, "advertise-client-urls": etcd}
    server = {
        "etcd-servers": etcd,
        "cert-dir": folder,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": port,
        "token-auth-file": folder / "tokens",
        "authorization-mode": "RBAC",
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
        "service-account-issuer": "test",
        "service-cluster-ip-range": "10.0.0.0/24",
        "endpoint-reconciler-type": "none",
        "disable-admission-plugins": "ServiceAccount",
    }
    store, server = ([f"--{name}={value}" for name, value in options.items()] for options in (store, server))
    with (
        running("etcd", *store, f"--listen-peer-urls={peer}", log=folder / "etcd.log"),
        running("kube-apiserver", *server, log=folder / "server.log"),
    ):
        kubectl = Kubectl(folder, port)
        eventually(lambda: kubectl.attempt("get", "--raw", "/readyz").returncode == 0, 180)
        kubectl("apply", "-k", PROJECT / "k8s/base")
        kubectl("apply", "-f", "-", given=TRAIN_JOBS)
        yield kubectl


@pytest.mark.parametrize("overlay", sorted(folder.name for folder in (PROJECT / "k8s/overlays").iterdir()))
@pytest.mark.parametrize("components", [[], ["s3"]])
def test_the_server_accepts_each_overlay_at_the_restricted_level(kubectl, tmp_path, overlay, components):
    (tmp_path / "k8s").symlink_to(PROJECT / "k8s")
    mine = {"resources": [f"k8s/overlays/{overlay}"], "components": [f"k8s/components/{one}" for one in components]}
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(mine))
    accepted = json.loads(kubectl("apply", "-k", tmp_path, "--dry-run=server", "-o", "json"))["items"]
    by_kind = {item["kind"]: item for item in accepted}
    assert {"Service", "HorizontalPodAutoscaler", "PodDisruptionBudget", "NetworkPolicy"} < set(by_kind)
    assert "Secret" not in by_kind
    pod = by_kind["Deployment"]["spec"]["template"]["spec"]
    assert ("nvidia.com/gpu" in pod["containers"][0]["resources"]["limits"]) == (overlay == "gpu")
    assert any("persistentVolumeClaim" in volume for volume in pod["volumes"]) != bool(components)


def test_the_namespace_takes_the_rollback_job_and_refuses_an_unrestricted_pod(kubectl):
    kubectl("create", "-f", PROJECT / "k8s/rollback.yaml", "--dry-run=server")
    assert "violates PodSecurity" in kubectl.attempt("run", "root", "--image=any", "--dry-run=server").stderr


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
    assert kubectl.attempt("auth", "can-i", "--as", PIPELINE, *action.split()).stdout.strip() == answer


def test_a_train_job_is_submitted_awaited_and_replaced_once_it_has_failed(kubectl, monkeypatch):
    monkeypatch.setattr(kubernetes.config, "load_config", lambda: as_pipeline(str(kubectl.folder / "pipeline")))
    monkeypatch.setattr("masksift.cluster.train_job.get_default_target_namespace", lambda: "masksift")
    as_pipeline, cluster = kubernetes.config.load_kube_config, Cluster(Path("/masksift"), "masksift", "image:1", 3, 2)

    def fresh_job():
        found = json.loads(kubectl.attempt("get", "trainjob", "job", "-o", "json").stdout or '{"status": 0}')
        return "status" not in found and found

    def ended(condition):
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(run_train_job, "job", ["torchrun", "-m", "masksift"], cluster)
            spec = eventually(lambda: waiting.done() or fresh_job())["spec"]
            status = {"status": {"conditions": [{"type": condition, "status": "True", "message": "a node was lost"}]}}
            kubectl("patch", "trainjob", "job", "--type=merge", "-p", json.dumps(status))
            waiting.result()
        return spec

    with pytest.raises(MasksiftError, match="a node was lost"):
        ended("Failed")
    spec = ended("Complete")
    assert not kubectl("get", "trainjobs", "-o", "name")
    assert (spec["trainer"]["numNodes"], spec["trainer"]["resourcesPerNode"]["limits"]) == (3, {"nvidia.com/gpu": "2"})
    (node,) = spec["runtimePatches"][0]["trainingRuntimeSpec"]["template"]["spec"]["replicatedJobs"]
    pod = node["template"]["spec"]["template"]["spec"]
    pod["containers"][0]["image"] = spec["trainer"]["image"]
    restricted = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "node"}, "spec": pod}
    kubectl("create", "--dry-run=server", "-f", "-", given=json.dumps(restricted))
