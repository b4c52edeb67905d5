"""Training on several nodes, as a Kubeflow Trainer TrainJob."""

import os
import time
from http import HTTPStatus
from typing import Any

import kubernetes
from kubeflow.common.utils import get_default_target_namespace
from kubeflow.trainer.constants import constants
from kubeflow_trainer_api import models
from kubernetes.client.exceptions import ApiException

from masksift.cluster.resources import HUB_KEYS, HUB_SECRET, USER, Cluster
from masksift.runtime.errors import MasksiftError
from masksift.runtime.progress import say

_MANAGER = "trainer.kubeflow.org/masksift"  # Trainer's webhook wants a domain in front
_POLL_SECONDS = 2


def train_job(name: str, command: list[str], cluster: Cluster) -> dict[str, Any]:
    """The runtime tells torchrun about the other nodes through its environment."""
    container = {
        "name": constants.NODE,
        "volumeMounts": [
            {"name": "masksift", "mountPath": str(cluster.volume)},
            {"name": "shared-memory", "mountPath": "/dev/shm"},
        ],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    pod = {
        "containers": [container],
        "volumes": [
            {"name": "masksift", "persistentVolumeClaim": {"claimName": cluster.volume_claim}},
            {"name": "shared-memory", "emptyDir": {"medium": "Memory"}},
        ],
        "securityContext": {"runAsNonRoot": True, "runAsUser": USER, "seccompProfile": {"type": "RuntimeDefault"}},
    }
    # A sidecar would stand between the nodes, and keep their pods from finishing.
    template = {"metadata": {"labels": {"sidecar.istio.io/inject": "false"}}, "spec": pod}
    jobs = {"replicatedJobs": [{"name": constants.NODE, "template": {"spec": {"template": template}}}]}
    request = cluster.resources.training_node
    secrets = ({"name": HUB_SECRET, "key": key, "optional": True} for key in HUB_KEYS)
    trainer = {
        "image": cluster.image,
        "command": command,
        "env": [{"name": secret["key"], "valueFrom": {"secretKeyRef": secret}} for secret in secrets],
        "numNodes": cluster.resources.nodes,
        "numProcPerNode": cluster.resources.processes,
        "resourcesPerNode": {
            "requests": {"cpu": request.cores, "memory": request.memory},
            "limits": {constants.GPU_LABEL: request.gpus},
        },
    }
    job = {
        "apiVersion": constants.API_VERSION,
        "kind": constants.TRAINJOB_KIND,
        "metadata": {"name": name, "ownerReferences": _this_pod()},
        "spec": {
            "runtimeRef": {"name": "torch-distributed"},
            "runtimePatches": [{"manager": _MANAGER, "trainingRuntimeSpec": {"template": {"spec": jobs}}}],
            "trainer": trainer,
        },
    }
    return models.TrainerV1alpha1TrainJob.from_dict(job).to_dict()


def run_train_job(name: str, command: list[str], cluster: Cluster) -> None:
    """Replace what an earlier attempt left under that name, and wait."""
    try:
        kubernetes.config.load_config()
        _run(name, train_job(name, command, cluster), get_default_target_namespace())
    except (ApiException, kubernetes.config.ConfigException) as error:
        raise MasksiftError(
            f"The TrainJob {name} cannot be run. Check that Kubeflow Trainer 2.2 or newer is installed, and that the "
            f"run has the service account masksift-pipeline.\n{getattr(error, 'body', None) or error}"
        ) from error


def _this_pod() -> list[dict[str, str]]:
    """Kubeflow names it in the environment. As the owner, it takes the job with it when it is deleted."""
    if "KFP_POD_UID" not in os.environ:
        return []
    return [{"apiVersion": "v1", "kind": "Pod", "name": os.environ["KFP_POD_NAME"], "uid": os.environ["KFP_POD_UID"]}]


def _run(name: str, job: dict[str, Any], namespace: str) -> None:
    api = kubernetes.client.CustomObjectsApi()
    where = constants.GROUP, constants.VERSION, namespace, constants.TRAINJOB_PLURAL

    def conditions() -> dict[str, str]:
        listed = api.get_namespaced_custom_object(*where, name).get("status", {}).get("conditions", [])
        return {one["type"]: one.get("message", "") for one in listed if one["status"] == "True"}

    def remove() -> None:
        """Returns once its pods are gone too."""
        try:
            api.delete_namespaced_custom_object(*where, name, propagation_policy="Foreground")
            while api.get_namespaced_custom_object(*where, name):
                time.sleep(_POLL_SECONDS)
        except ApiException as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise

    remove()
    # A Trainer older than 2.2 would otherwise drop the patches, and with them the volume, without a word.
    api.create_namespaced_custom_object(*where, job, field_validation="Strict")
    say(f"Waiting for the TrainJob {name}.")
    while not (state := conditions()).keys() & {constants.TRAINJOB_COMPLETE, constants.TRAINJOB_FAILED}:
        time.sleep(_POLL_SECONDS)
    if constants.TRAINJOB_FAILED in state:  # it stays until the next attempt, for its logs
        raise MasksiftError(f"The TrainJob {name} failed ({state[constants.TRAINJOB_FAILED]}). See its pods' logs.")
    api.delete_namespaced_custom_object(*where, name)
