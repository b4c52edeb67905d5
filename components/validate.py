from kfp.dsl import Artifact, Dataset, Input, Output

from components.image import stage_component


@stage_component
def validate(dataset: Input[Dataset], pseudo_labels: Input[Dataset], config: str, validation: Output[Artifact]) -> None:
    """Check the sources and their pseudo-labels with Great Expectations."""
    from pathlib import Path

    from masksift.cluster.steps import step
    from masksift.stages.validate import validate

    with step("validate", config) as (settings, _):
        validate(Path(dataset.path), Path(pseudo_labels.path), Path(validation.path), settings.checks)
