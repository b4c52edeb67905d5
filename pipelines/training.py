"""The pipeline's graph, and what each step asks of the cluster."""

from typing import Any

from kfp import dsl, kubernetes

from components.deploy import deploy
from components.export import export
from components.fetch import fetch
from components.gate import gate
from components.image import IMAGE
from components.ingest import ingest
from components.pseudo_label import label_shard, pseudo_label
from components.train import train
from components.validate import validate
from masksift.cluster.resources import HUB_KEYS, HUB_SECRET, USER, Request

VOLUME = "/masksift"
_S3_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL")
# Argo counts this from the first attempt's start, and also kills a retry that outlasts it. The default is an hour.
_RETRY_WINDOW = "90d"
_LIGHT = Request(cores="500m", memory="2Gi", gpus="0")


@dsl.pipeline(name="masksift", description="From masks, boxes and unlabeled images to a model that Triton serves.")
def training_pipeline(
    repo: str = "",
    revision: str = "HEAD",
    config: str = "",
    settings: list[str] = [],  # noqa: B006 - kfp only reads it
    shards: list[int] = [0, 1, 2, 3],  # noqa: B006
    gpus: int = 1,
    nodes: int = 1,
    cores: float = 4,
    memory: float = 12,
    volume_claim: str = "masksift",
    volume: str = VOLUME,
) -> dsl.Artifact:
    """Train, gate and deploy.

    Args:
        repo: The git URL of a DVC repository. Without one, sources are paths on the volume.
        revision: A branch, tag or commit.
        config: YAML to use in place of the revision's params.yaml.
        settings: Changes to it, each as KEY=VALUE.
        shards: A number for each pod that shares the pseudo-labelling.
        gpus: GPUs of each training node.
        nodes: Above 1, training is a Kubeflow Trainer TrainJob.
        cores: What each step that runs a network asks for. Training asks for this much for each GPU.
        memory: Likewise, in GiB.
        volume_claim: The ReadWriteMany claim that holds data, caches and the model repository.
        volume: Where it is mounted. Only a local run changes this.
    """

    def placed(task: Any, request: Request = _LIGHT) -> Any:
        task.set_cpu_request(request.cores).set_memory_request(request.memory)
        task.set_retry(2, "5s", backoff_max_duration=_RETRY_WINDOW)
        kubernetes.mount_pvc(task, pvc_name=volume_claim, mount_path=VOLUME)
        kubernetes.set_security_context(task, run_as_user=USER, run_as_non_root=True)
        if request is not _LIGHT:
            task.set_accelerator_type("nvidia.com/gpu").set_accelerator_limit(request.gpus)
        return task

    sizes = {"nodes": nodes, "gpus": gpus, "cores": cores, "memory": memory}
    source = {"repo": repo, "revision": revision, "config": config, "settings": settings}
    fetched = placed(fetch(**source, volume=volume, shards=shards, **sizes))
    given, needed = fetched.outputs, fetched.outputs["worker_needs_gpus"]
    worker, trainer = (Request(*(given[f"{who}_{part}"] for part in Request._fields)) for who in ("worker", "trainer"))
    dataset = placed(ingest(fingerprint=given["fingerprint"], volume=volume, config=given["ingest"])).output
    with dsl.ParallelFor(given["Output"], name="shards") as item:
        shard = placed(label_shard(dataset=dataset, shard=item, **worker._asdict()), worker)
    counts = dsl.Collected(shard.output)
    common = {"dataset": dataset, "volume": volume}
    labelled = pseudo_label(**common, config=given["pseudo_label"], gpus=needed, shard_sizes=counts)
    labels = placed(labelled, worker).output
    validation = placed(validate(**common, pseudo_labels=labels, config=given["validate"])).output
    checked = common | {"pseudo_labels": labels, "validation": validation}
    own = {"config": given["train"], "start": given["start"]}
    trained = train(**checked, **own, volume_claim=volume_claim, image=IMAGE, **sizes)
    model = placed(trained, trainer).output
    # With a GPU, `export.device: auto` chooses the form for GPUs, and the gate scores it on one.
    exported = export(**common, pseudo_labels=labels, model=model, config=given["export"], gpus=needed)
    onnx = placed(exported, worker).output
    gated = gate(**checked, model=model, onnx=onnx, config=given["gate"], gpus=needed)
    decision = placed(gated, worker).outputs["decision"]
    with dsl.If(gated.outputs["Output"] == True, name="approved"):  # noqa: E712 - this builds a condition
        record = {"config": given["deploy"], "origin": given["origin"]}
        deployed = placed(deploy(**common, onnx=onnx, decision=decision, **record))

    for task in (fetched, gated, deployed):  # branches move, and so does the live version
        task.set_caching_options(False)
    for task in (fetched, deployed):
        kubernetes.use_secret_as_env(task, "masksift-s3", {key: key for key in _S3_KEYS}, optional=True)
    kubernetes.use_secret_as_volume(fetched, "masksift-git", "/var/run/masksift-git", optional=True)
    kubernetes.use_secret_as_volume(deployed, "masksift-client-tls", "/var/run/masksift-tls", optional=True)
    for task in (shard, labelled, trained, exported):  # these load weights, and may train
        kubernetes.use_secret_as_env(task, HUB_SECRET, {key: key for key in HUB_KEYS}, optional=True)
        kubernetes.empty_dir_mount(task, "shared-memory", "/dev/shm", medium="Memory")  # for the data loaders
    return decision
