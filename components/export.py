from kfp.dsl import Dataset, Input, Model, Output

from components.image import stage_component


@stage_component
def export(dataset: Input[Dataset], model: Input[Model], config: str, gpus: int, onnx: Output[Model]) -> None:
    """Write the network as ONNX."""
    from pathlib import Path

    from masksift.cluster.steps import step
    from masksift.stages.export import export

    with step("export", config, gpus) as (settings, _):
        export(Path(dataset.path), Path(model.path), Path(onnx.path), settings.export)
