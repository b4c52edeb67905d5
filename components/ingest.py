from kfp.dsl import Dataset, Output

from components.image import stage_component


@stage_component
def ingest(fingerprint: str, volume: str, config: str, dataset: Output[Dataset]) -> None:
    """Read and check the sources. `fingerprint` keys the cache of this step, and through it of the later ones."""
    from pathlib import Path

    from masksift.cluster.steps import step
    from masksift.run_folder import RunFolder
    from masksift.stages.ingest import ingest

    with step("ingest", config) as (settings, _):
        ingest(RunFolder(Path(volume)).repository, Path(dataset.path), settings.data, settings.checks)
    dataset.metadata["fingerprint"] = fingerprint
