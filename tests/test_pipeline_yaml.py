"""What Kubeflow's real backend needs of the compiled pipeline and the image. The local runner asks for none of it."""

import re

import pytest
import yaml

from masksift import MasksiftError
from masksift.cluster.resources import Request, Resources
from pipelines.__main__ import COMPILED, compile_yaml
from tests.runs import PROJECT

PIPELINE, PLATFORM = yaml.safe_load_all(COMPILED.read_text())
COMPONENTS = {"root": PIPELINE["root"], **PIPELINE["components"]}
TASKS = {name: task for one in COMPONENTS.values() for name, task in one.get("dag", {}).get("tasks", {}).items()}
PODS = {name[5:]: pod for name, pod in PLATFORM["platforms"]["kubernetes"]["deploymentSpec"]["executors"].items()}
RESOURCES = {name[5:]: one["container"]["resources"] for name, one in PIPELINE["deploymentSpec"]["executors"].items()}


def with_secret(secret):
    return {name for name, pod in PODS.items() if f"'{secret}'" in str(pod)}


def test_the_committed_yaml_is_current(tmp_path):
    compile_yaml(tmp_path / "pipeline.yaml")
    assert list(yaml.safe_load_all((tmp_path / "pipeline.yaml").read_text())) == [PIPELINE, PLATFORM]


def test_no_loop_body_reads_the_list_that_it_runs_over():
    (loop,) = (task for task in TASKS.values() if "parameterIterator" in task)
    body = COMPONENTS[loop["componentRef"]["name"]]["dag"]["tasks"].values()
    read = {given.get("componentInputParameter") for task in body for given in task["inputs"]["parameters"].values()}
    assert loop["parameterIterator"]["itemInput"] in read
    assert loop["parameterIterator"]["items"]["inputParameter"] not in read


def test_every_request_that_is_decided_at_run_time_is_text():
    asked = {name: re.findall(r"pipelinechannel--([\w-]+)", str(wanted)) for name, wanted in RESOURCES.items()}
    outputs = COMPONENTS["comp-fetch"]["outputDefinitions"]["parameters"]
    types = {outputs[key.removeprefix("fetch-")]["parameterType"] for keys in asked.values() for key in keys}
    assert types == {"STRING"}
    with_gpus = {name for name, wanted in RESOURCES.items() if "accelerator" in wanted}
    assert with_gpus == {"label-shard", "pseudo-label", "train", "export", "gate"}
    assert all(len(asked[name]) == 3 for name in with_gpus)


def test_requests_follow_the_gpus_and_a_waiting_step_holds_none():
    assert Resources(1, 0, 0.5, 2).training_step == Request("500m", "2048Mi", "0")
    assert Resources(1, 4, 4, 12).training_step == Request("16000m", "49152Mi", "4")
    several = Resources(2, 4, 4, 12)
    assert (several.worker.gpus, several.training_step.gpus, several.training_node.gpus) == ("1", "0", "4")
    with pytest.raises(MasksiftError, match="above 0"):
        Resources(1, 1, 0, 12)


def test_every_step_has_the_volume_and_retries_that_outlast_a_long_training():
    for name, wanted in RESOURCES.items():
        assert PODS[name]["pvcMount"][0]["mountPath"] == "/masksift"
        assert {"resourceCpuRequest", "resourceMemoryRequest"} <= set(wanted)
        retries = TASKS[name]["retryPolicy"]
        assert retries["maxRetryCount"] == 2
        assert int(retries["backoffMaxDuration"].removesuffix("s")) > 30 * 24 * 3600


def test_steps_get_only_the_secrets_and_shared_memory_that_they_need():
    may_train = {"label-shard", "pseudo-label", "train", "export"}
    assert {name for name, pod in PODS.items() if "/dev/shm" in str(pod)} == may_train
    assert with_secret("masksift-huggingface") == may_train
    assert with_secret("masksift-s3") == {"fetch", "deploy"}
    assert (with_secret("masksift-git"), with_secret("masksift-client-tls")) == ({"fetch"}, {"deploy"})
    secrets = [one for pod in PODS.values() for kind in ("secretAsEnv", "secretAsVolume") for one in pod.get(kind, ())]
    assert all(secret["optional"] for secret in secrets)


def test_the_image_can_compile_find_gkes_driver_and_use_a_volume_of_another_owner():
    dockerfile = (PROJECT / "Dockerfile").read_text()
    for needed in (" g++ ", "LD_LIBRARY_PATH=/usr/local/nvidia/lib64", "git config --system safe.directory '*'"):
        assert needed in dockerfile
