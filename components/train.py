from kfp.dsl import Artifact, Dataset, Input, Model, Output

from components.image import stage_component


@stage_component
def train(
    dataset: Input[Dataset],
    pseudo_labels: Input[Dataset],
    validation: Input[Artifact],
    config: str,
    start: str,
    volume: str,
    volume_claim: str,
    image: str,
    nodes: int,
    gpus: int,
    cores: float,
    memory: float,
    model: Output[Model],
) -> None:
    """Train the network: in this pod, under torchrun if it has several GPUs, or as a TrainJob on several nodes.

    `start` keys the cache of this step by the network that it goes on from.
    """
    from pathlib import Path

    from masksift.cluster.launch import train_on
    from masksift.cluster.resources import Cluster, Resources
    from masksift.cluster.steps import step

    with step("train", config) as (settings, _):
        train_on(
            Cluster(Path(volume), volume_claim, image, Resources(nodes, gpus, cores, memory)),
            (Path(dataset.path), Path(pseudo_labels.path), Path(validation.path)),
            Path(model.path),
            settings,
        )
