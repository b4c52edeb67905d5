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
    from pathlib import Path

    from masksift.cluster.steps import step
    from masksift.run_folder import RunFolder
    from masksift.stages.deploy import deploy

    inputs = Path(dataset.path), Path(onnx.path), Path(decision.path), RunFolder(Path(volume)).repository
    with step("deploy", config) as (settings, _):
        receipt.metadata["version"] = deploy(*inputs, Path(receipt.path), settings, origin)
