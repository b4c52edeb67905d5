from typing import NamedTuple

from components.image import stage_component


@stage_component
def fetch(
    repo: str,
    revision: str,
    config: str,
    settings: list[str],
    volume: str,
    shards: list[int],
    nodes: int,
    gpus: int,
    cores: float,
    memory: float,
) -> NamedTuple(  # type: ignore[valid-type]
    "Outputs",
    fingerprint=str,
    start=str,
    origin=dict[str, str],
    Output=list[str],  # the shards. kfp's local runner loops over no output of another name
    worker_needs_gpus=int,
    worker_cores=str,
    worker_memory=str,
    worker_gpus=str,
    trainer_cores=str,
    trainer_memory=str,
    trainer_gpus=str,
    ingest=str,
    pseudo_label=str,
    validate=str,
    train=str,
    export=str,
    gate=str,
    deploy=str,
):
    """Pull a revision's data, and give each later step its settings and its share of the cluster."""
    from pathlib import Path

    from masksift.cluster.preparation import prepare
    from masksift.cluster.resources import Resources
    from masksift.cluster.steps import step
    from masksift.storage.run_folder import STAGES

    with step("fetch", ""):
        resources = Resources(nodes, gpus, cores, memory)
        prepared = prepare(repo, revision, Path(volume), config, settings, gpus)
    return (
        prepared.fingerprint,
        prepared.start,
        prepared.origin,
        prepared.shards(len(shards)),
        prepared.worker_needs_gpus,
        *resources.worker,
        *resources.training_step,
        *map(prepared.settings_of, STAGES[:-1]),
        prepared.config.model_dump_json(),  # deploy records all of it
    )
