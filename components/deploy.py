from kfp.dsl import Artifact, Dataset, Input, Model, Output

from components.image import stage_component


@stage_component
def deploy(
    dataset: Input[Dataset],
    onnx: Input[Model],
    decision: Input[Artifact],
    volume: str,
    config: str,
    origin: dict[str, str],
    receipt: Output[Artifact],
) -> None:
    """Add the approved file to the Triton model repository, and see that it is served."""
    from masksift.cluster.steps import perform_step, step

    with step("deploy", config) as (settings, _):
        version = perform_step("deploy", [dataset, onnx, decision], receipt, volume, settings, origin=origin)
    receipt.metadata["version"] = version
