"""Training on several nodes, as a Kubeflow Trainer TrainJob."""

import time
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

import kubernetes
from kubeflow.common.utils import get_default_target_namespace
from kubeflow.trainer.constants import constants
from kubeflow_trainer_api import models
from kubernetes.client.exceptions import ApiException

from masksift.errors import MasksiftError
from masksift.progress import say

if TYPE_CHECKING:
    from masksift.cluster.launch import Cluster

_USER = 10001  # the Dockerfile's
_POLL_SECONDS = 2


def train_job(name: str, command: list[str], cluster: "Cluster") -> Any:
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
        "securityContext": {"runAsNonRoot": True, "runAsUser": _USER, "seccompProfile": {"type": "RuntimeDefault"}},
    }
    node = {"name": constants.NODE, "template": {"spec": {"template": {"spec": pod}}}}
    patch = {"manager": "masksift", "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [node]}}}}
    processes = max(cluster.gpus, 1)
    resources = {
        "requests": {"cpu": str(4 * processes), "memory": f"{12 * processes}Gi"},
        "limits": {constants.GPU_LABEL: str(cluster.gpus)},
    }
    return models.TrainerV1alpha1TrainJob(
        apiVersion=constants.API_VERSION,
        kind=constants.TRAINJOB_KIND,
        metadata=models.IoK8sApimachineryPkgApisMetaV1ObjectMeta(name=name),
        spec=models.TrainerV1alpha1TrainJobSpec(
            runtimeRef=models.TrainerV1alpha1RuntimeRef(name="torch-distributed"),
            runtimePatches=[models.TrainerV1alpha1RuntimePatch.from_dict(patch)],
            trainer=models.TrainerV1alpha1Trainer(
                image=cluster.image,
                command=command,
                numNodes=cluster.nodes,
                numProcPerNode=processes,
                resourcesPerNode=models.IoK8sApiCoreV1ResourceRequirements.from_dict(resources),
            ),
        ),
    )


def run_train_job(name: str, command: list[str], cluster: "Cluster") -> None:
    """Wait for the job of that name, which a killed attempt may have left running, or else start it."""
    try:
        kubernetes.config.load_config()
        _run(name, train_job(name, command, cluster).to_dict(), get_default_target_namespace())
    except (ApiException, kubernetes.config.ConfigException) as error:
        raise MasksiftError(
            f"The TrainJob {name} cannot be run ({getattr(error, 'reason', error)}). "
            "Check that Kubeflow Trainer is installed, and that the run has the service account masksift-pipeline."
        ) from error


def _run(name: str, job: dict[str, Any], namespace: str) -> None:
    api = kubernetes.client.CustomObjectsApi()
    where = constants.GROUP, constants.VERSION, namespace, constants.TRAINJOB_PLURAL

    def conditions() -> dict[str, str]:
        listed = api.get_namespaced_custom_object(*where, name).get("status", {}).get("conditions", [])
        return {one["type"]: one.get("message", "") for one in listed if one["status"] == "True"}

    try:
        api.create_namespaced_custom_object(*where, job)
    except ApiException as error:
        if error.status != HTTPStatus.CONFLICT:
            raise
        if constants.TRAINJOB_FAILED in conditions():
            api.delete_namespaced_custom_object(*where, name)
            api.create_namespaced_custom_object(*where, job)
    say(f"Waiting for the TrainJob {name}.")
    try:
        while not (state := conditions()).keys() & {constants.TRAINJOB_COMPLETE, constants.TRAINJOB_FAILED}:
            time.sleep(_POLL_SECONDS)
    except SystemExit:  # the run was stopped, and its GPUs should be free
        api.delete_namespaced_custom_object(*where, name)
        raise
    if constants.TRAINJOB_FAILED in state:  # it stays until the next attempt, for its logs
        raise MasksiftError(f"The TrainJob {name} failed ({state[constants.TRAINJOB_FAILED]}). See its pods' logs.")
    api.delete_namespaced_custom_object(*where, name)
