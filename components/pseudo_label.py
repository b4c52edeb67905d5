from kfp.dsl import Dataset, Input, Output

from components.image import stage_component


@stage_component
def label_shard(dataset: Input[Dataset], shard: str, cores: str, memory: str, gpus: str) -> int:
    """Cut out the boxes of one share of the images, into the cache on the volume. Returns the number of images.

    The last three are inputs only because kfp otherwise fails to pass a resource request into a loop.
    """
    from pathlib import Path

    from masksift.cluster.preparation import Shard
    from masksift.cluster.steps import step
    from masksift.stages.pseudo_label import label_shard

    own = Shard.model_validate_json(shard)
    with step(f"label_shard_{own.index}", own.settings, own.gpus) as (settings, _):
        return label_shard(Path(dataset.path), settings.pseudo_label, own.index, own.count)


@stage_component
def pseudo_label(
    dataset: Input[Dataset], volume: str, config: str, gpus: int, shard_sizes: list[int], pseudo_labels: Output[Dataset]
) -> None:
    """Compose the shards' cut-outs into pseudo-labels, and measure them."""
    from masksift.cluster.steps import perform_step, step

    with step("pseudo_label", config, gpus) as (settings, _):
        perform_step("pseudo_label", [dataset], pseudo_labels, volume, settings)
    pseudo_labels.metadata["shard_sizes"] = shard_sizes
