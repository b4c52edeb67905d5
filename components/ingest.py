from kfp.dsl import Dataset, Output

from components.image import stage_component


@stage_component
def ingest(fingerprint: str, volume: str, config: str, dataset: Output[Dataset]) -> None:
    """Read and check the sources. `fingerprint` keys the cache of this step, and through it of the later ones."""
    from masksift.cluster.steps import perform_step, step

    with step("ingest", config) as (settings, _):
        perform_step("ingest", [], dataset, volume, settings)
    dataset.metadata["fingerprint"] = fingerprint
