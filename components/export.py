from kfp.dsl import Dataset, Input, Model, Output

from components.image import stage_component


@stage_component
def export(
    dataset: Input[Dataset],
    pseudo_labels: Input[Dataset],
    model: Input[Model],
    volume: str,
    config: str,
    gpus: int,
    onnx: Output[Model],
) -> None:
    """Write the network as ONNX."""
    from masksift.cluster.steps import perform_step, step

    with step("export", config, gpus) as (settings, _):
        perform_step("export", [dataset, pseudo_labels, model], onnx, volume, settings)
