from kfp.dsl import Dataset, Input, Model, Output

from components.image import stage_component


@stage_component
def export(dataset: Input[Dataset], model: Input[Model], config: str, onnx: Output[Model]) -> None:
    """Write the network as ONNX."""
    from pathlib import Path

    from masksift.config import parse_config
    from masksift.stages.export import export

    export(Path(dataset.path), Path(model.path), Path(onnx.path), parse_config(config, "config").export)
