from typing import NamedTuple

from components.image import stage_component


@stage_component
def fetch(repo: str, revision: str, config: str, settings: list[str], volume: str, nodes: int, gpus: int) -> NamedTuple(  # type: ignore[valid-type]
    "Outputs",
    fingerprint=str,
    origin=dict[str, str],
    pod_gpus=int,
    labeler_gpus=int,
    ingest=str,
    pseudo_label=str,
    validate=str,
    train=str,
    export=str,
    gate=str,
    deploy=str,
):
    """Pull a revision's data, and give each later step its settings."""
    from pathlib import Path

    from masksift.cluster.preparation import prepare
    from masksift.cluster.steps import step
    from masksift.run_folder import STAGES

    with step("fetch", ""):
        prepared = prepare(repo, revision, Path(volume), config, settings)
    resources = gpus if nodes == 1 else 0, min(gpus, 1)  # a TrainJob brings its own GPUs
    whole = prepared.config.model_dump_json()  # deploy records all of it
    return prepared.fingerprint, prepared.origin, *resources, *map(prepared.settings_of, STAGES[:-1]), whole
