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

VOLUME = "/masksift"
_S3_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL")


@dsl.pipeline(name="masksift", description="From masks, boxes and unlabeled images to a model that Triton serves.")
def training_pipeline(
    repo: str = "",
    revision: str = "HEAD",
    config: str = "",
    settings: list[str] = [],  # noqa: B006 - kfp only reads it
    shards: list[int] = [0, 1, 2, 3],  # noqa: B006
    gpus: int = 1,
    nodes: int = 1,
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
        volume_claim: The ReadWriteMany claim that holds data, caches and the model repository.
        volume: Where it is mounted. Only a local run changes this.
    """

    def placed(task: Any, cores: int, gigabytes: int, gpus: Any = None) -> Any:
        task.set_cpu_request(str(cores)).set_memory_request(f"{gigabytes}Gi").set_retry(2, "5s")
        kubernetes.mount_pvc(task, pvc_name=volume_claim, mount_path=VOLUME)
        kubernetes.set_security_context(task, run_as_user=10001, run_as_non_root=True)
        return task if gpus is None else task.set_accelerator_type("nvidia.com/gpu").set_accelerator_limit(gpus)

    sizes = {"nodes": nodes, "gpus": gpus}
    fetched = placed(
        fetch(repo=repo, revision=revision, config=config, settings=settings, volume=volume, **sizes), 4, 4
    )
    given, one_gpu = fetched.outputs, fetched.outputs["labeler_gpus"]
    ingested = ingest(
        fingerprint=given["fingerprint"], volume=volume, config=given["ingest"], labelling=given["pseudo_label"]
    )
    dataset = placed(ingested, 1, 4).output
    with dsl.ParallelFor(shards, name="shards") as index:
        shard = placed(label_shard(dataset=dataset, shard=index, shards=shards, gpus=one_gpu), 4, 8, one_gpu)
    labelled = pseudo_label(dataset=dataset, config=given["pseudo_label"], shard_sizes=dsl.Collected(shard.output))
    labels = placed(labelled, 4, 8, one_gpu).output
    validation = placed(validate(dataset=dataset, pseudo_labels=labels, config=given["validate"]), 1, 4).output
    cluster = {"volume": volume, "volume_claim": volume_claim, "image": IMAGE, "nodes": nodes, "gpus": gpus}
    trained = train(dataset=dataset, pseudo_labels=labels, validation=validation, config=given["train"], **cluster)
    model = placed(trained, 8, 16, given["pod_gpus"]).output
    # With a GPU, `export.device: auto` chooses the form for GPUs, and the gate scores it on one.
    onnx = placed(export(dataset=dataset, model=model, config=given["export"]), 2, 8, one_gpu).output
    gated = gate(
        dataset=dataset,
        pseudo_labels=labels,
        validation=validation,
        model=model,
        onnx=onnx,
        volume=volume,
        config=given["gate"],
    )
    decision = placed(gated, 4, 8, one_gpu).outputs["decision"]
    with dsl.If(gated.outputs["Output"] == True, name="approved"):  # noqa: E712 - this builds a condition
        record = {"config": given["deploy"], "origin": given["origin"]}
        deployed = placed(deploy(dataset=dataset, onnx=onnx, decision=decision, volume=volume, **record), 2, 4)

    for task in (fetched, gated, deployed):  # branches move, and so does the live version
        task.set_caching_options(False)
    for task in (fetched, deployed):
        kubernetes.use_secret_as_env(task, "masksift-s3", {key: key for key in _S3_KEYS}, optional=True)
    kubernetes.use_secret_as_volume(fetched, "masksift-git", "/var/run/masksift-git", optional=True)
    kubernetes.empty_dir_mount(trained, "shared-memory", "/dev/shm", medium="Memory")  # for the data loaders
    return decision
