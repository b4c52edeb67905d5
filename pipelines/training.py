"""The pipeline's graph."""

from kfp import dsl, kubernetes

from components.deploy import deploy
from components.export import export
from components.gate import gate
from components.ingest import ingest
from components.pseudo_label import pseudo_label
from components.train import train
from components.validate import validate

VOLUME = "/masksift"


@dsl.pipeline(name="masksift", description="From masks, boxes and unlabeled images to a model that Triton serves.")
def training_pipeline(
    sources: list[str],
    val: str = "",
    config: str = "",
    repository: str = f"{VOLUME}/model_repository",
    volume_claim: str = "masksift",
    gpus: int = 1,
) -> None:
    """`sources`, `val` and `repository` are paths on the volume. `config` is YAML, as in params.yaml."""
    ingested = ingest(sources=sources, val=val, repository=repository, config=config)
    dataset = ingested.outputs["dataset"]
    labelled = pseudo_label(dataset=dataset, config=config)
    validated = validate(dataset=dataset, pseudo_labels=labelled.output, config=config)
    trained = train(dataset=dataset, pseudo_labels=labelled.output, validation=validated.output, config=config)
    exported = export(dataset=dataset, model=trained.output, config=config)
    gated = gate(
        dataset=dataset,
        validation=validated.output,
        model=trained.output,
        onnx=exported.output,
        repository=repository,
        config=config,
    )
    with dsl.If(gated.outputs["Output"] == True, name="approved"):  # noqa: E712 - this builds a condition
        deployed = deploy(
            dataset=dataset, onnx=exported.output, decision=gated.outputs["decision"], repository=repository
        )
    for task in (ingested, labelled, validated, trained, exported, gated, deployed):
        # Kubeflow's cache sees neither the files behind a path nor imported code. Ours, on the volume, sees both.
        task.set_caching_options(False)
        kubernetes.mount_pvc(task, pvc_name=volume_claim, mount_path=VOLUME)
    for task in (labelled, trained):
        task.set_accelerator_type("nvidia.com/gpu").set_accelerator_limit(gpus)
