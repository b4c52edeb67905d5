from kfp.dsl import Artifact, Dataset, Input, Output

from components.image import stage_component


@stage_component
def validate(
    dataset: Input[Dataset], pseudo_labels: Input[Dataset], volume: str, config: str, validation: Output[Artifact]
) -> None:
    """Check the sources and their pseudo-labels with Great Expectations."""
    from masksift.cluster.steps import perform_step, step

    with step("validate", config) as (settings, _):
        perform_step("validate", [dataset, pseudo_labels], validation, volume, settings)
