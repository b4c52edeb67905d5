from kfp.dsl import Dataset, Input, Output

from components.image import stage_component


@stage_component
def label_shard(dataset: Input[Dataset], shard: int, shards: list[int], gpus: int) -> int:
    """Cut out the boxes of one share of the images, into the cache on the volume. Returns the number of images.

    `gpus` is an input only because kfp otherwise fails to pass a resource request into a loop.
    """
    from pathlib import Path

    from masksift.cluster.steps import step
    from masksift.stages.pseudo_label import label_shard

    with step(f"label_shard_{shard}", dataset.metadata["labelling"]) as (settings, _):
        return label_shard(Path(dataset.path), settings.pseudo_label, shards.index(shard), len(shards))


@stage_component
def pseudo_label(dataset: Input[Dataset], config: str, shard_sizes: list[int], pseudo_labels: Output[Dataset]) -> None:
    """Compose the shards' cut-outs into pseudo-labels, and measure them."""
    from pathlib import Path

    from masksift.cluster.steps import step
    from masksift.stages.pseudo_label import pseudo_label

    with step("pseudo_label", config) as (settings, _):
        pseudo_label(Path(dataset.path), Path(pseudo_labels.path), settings.pseudo_label)
    pseudo_labels.metadata["shard_sizes"] = shard_sizes
