from kfp.dsl import HTML, Artifact, Dataset, Input, Metrics, Model, Output

from components.image import stage_component


@stage_component
def gate(
    dataset: Input[Dataset],
    validation: Input[Artifact],
    model: Input[Model],
    onnx: Input[Model],
    repository: str,
    config: str,
    decision: Output[Artifact],
    metrics: Output[Metrics],
    report: Output[HTML],
) -> bool:
    """Score the ONNX file, and return whether it may be deployed."""
    from pathlib import Path

    from masksift.config import parse_config
    from masksift.reporting.decision import REPORT_FILE
    from masksift.stages.gate import gate

    inputs = Path(dataset.path), Path(validation.path), Path(model.path), Path(onnx.path), Path(repository)
    verdict = gate(*inputs, Path(decision.path), parse_config(config, "config").gate)
    Path(report.path).write_bytes((Path(decision.path) / REPORT_FILE).read_bytes())
    if verdict.scores:
        metrics.log_metric("miou", verdict.scores.miou)
        metrics.log_metric("dice", verdict.scores.dice)
    return verdict.approved
