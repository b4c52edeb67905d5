"""The manifests and both images, as pods on a real node. `make test-cluster` runs this."""

import shutil
import subprocess
import threading
from contextlib import contextmanager

import pytest
import yaml

import masksift
from masksift.config import DeployConfig
from masksift.serving.repository import Repository
from masksift.serving.verification import verify
from tests import toy_models
from tests.cluster.images import ARCHIVES
from tests.cluster.node import add_volume, load_image, one_node
from tests.runs import PROJECT
from tests.servers import eventually, self_signed

SERVICE, REPLICAS = "masksift-triton.masksift:8001", "masksift-triton-replicas.masksift:8001"
# So that three replicas fit on two cores.
MODEST = "- {op: replace, path: /spec/template/spec/containers/0/resources/requests, value: {cpu: 100m, memory: 1Gi}}"


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    with one_node(folder := tmp_path_factory.mktemp("node")) as kubectl:
        for archive in ARCHIVES.values():
            load_image(archive)
        add_volume(kubectl, folder / "volume")
        apply(kubectl)
        yield kubectl
    shutil.rmtree(folder / "containerd", ignore_errors=True)


def apply(kubectl, *components):
    (folder := kubectl.folder / "-".join(["overlay", *components])).mkdir()
    (folder / "k8s").symlink_to(PROJECT / "k8s")
    overlay = {
        "resources": ["k8s/overlays/cpu"],
        "components": [f"k8s/components/{name}" for name in components],
        "patches": [{"target": {"kind": "Deployment"}, "patch": MODEST}],
    }
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(overlay))
    kubectl("apply", "-k", folder)


def rolled_out(kubectl):
    kubectl("rollout", "status", "deployment/masksift-triton", "--timeout=300s")
    eventually(lambda: len(kubectl.get("pods", "-l", "app.kubernetes.io/name=masksift-triton")["items"]) == 2, 120)


def verified(repository, **settings):
    config = DeployConfig(triton=REPLICAS, timeout=120, **settings)
    return verify(repository, repository.live_version(), toy_models.red_file(), config)


@pytest.fixture(scope="module")
def repository(kubectl):
    """Triton is started on an empty volume, as it is on a new cluster, and then gets two versions."""
    volume = kubectl.folder / "volume"
    eventually(lambda: [pod["status"]["phase"] for pod in kubectl.get("pods")["items"]] == ["Running"] * 2, 180)
    for number in (1, 0):
        toy_models.deploy(volume, number)
    subprocess.run(["chown", "-R", "10001", volume], check=True)
    rolled_out(kubectl)
    statuses = [status for pod in kubectl.get("pods")["items"] for status in pod["status"]["containerStatuses"]]
    assert [status["restartCount"] for status in statuses] == [0, 0]
    return Repository(volume / "model_repository")


@contextmanager
def steady_requests():
    """Each must be answered rightly, by a client with its default settings."""
    answers, done = [], threading.Event()

    def ask():
        with masksift.Client(SERVICE) as client:
            while not done.wait(0.05) and len(answers) < 20_000:
                try:
                    answer = client.segment(toy_models.red_file())
                    answers.append(answer.classes[answer.mask[0, 0]])
                except masksift.MasksiftError as error:
                    answers.append(str(error))

    threads = [threading.Thread(target=ask) for _ in range(3)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert set(answers) == {"red"}
    assert len(answers) > 50


def test_deploy_finds_every_replica(repository):
    assert verified(repository) == 2


def test_the_rollback_job_goes_back_one_version_under_load(kubectl, repository):
    with steady_requests():
        job = kubectl("create", "-f", PROJECT / "k8s/rollback.yaml", "-o", "name").strip()
        kubectl("wait", "--for=condition=Complete", job, "--timeout=120s")
        assert verified(repository) == 2
    assert (repository.live_version(), repository.card(3)) == (3, repository.card(1))


def test_a_rolling_restart_loses_no_request(kubectl, repository):
    before = set(kubectl("get", "pods", "-l", "app.kubernetes.io/name", "-o", "name").split())
    with steady_requests():
        kubectl("rollout", "restart", "deployment/masksift-triton")
        rolled_out(kubectl)
    assert not before & set(kubectl("get", "pods", "-o", "name").split())


def test_the_workbench_predicts_compiles_and_clones_another_owners_repository(kubectl, repository):
    volume = repository.root.parent
    (volume / "red.jpg").write_bytes(toy_models.red_file())
    subprocess.run(["git", "init", "--quiet", volume / "project"], check=True)
    kubectl("apply", "-f", PROJECT / "k8s/workbench.yaml")
    kubectl("wait", "--for=condition=Ready", "pod/masksift-workbench", "--timeout=120s")
    script = """
        masksift predict /masksift /masksift/red.jpg --out local
        masksift predict --server masksift-triton:8001 /masksift/red.jpg --out served
        cmp local/red.png served/red.png
        echo 'int main() { return 0; }' | cc -x c -o program - && ./program
        git clone /masksift/project
    """
    assert kubectl("exec", "masksift-workbench", "--", "sh", "-ec", script).count("Masks written") == 2


def test_tls(kubectl, repository, tmp_path):
    certificate, key = self_signed(tmp_path, f"DNS:{REPLICAS.partition(':')[0]}")
    kubectl("create", "secret", "tls", "masksift-triton-tls", "--cert", certificate, "--key", key)
    apply(kubectl, "tls")
    rolled_out(kubectl)
    assert verified(repository, tls_ca=certificate) == 2
    with pytest.raises(masksift.MasksiftError, match="UNAVAILABLE"), masksift.Client(SERVICE, retries=0) as client:
        client.card()
