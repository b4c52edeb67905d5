from kfp.dsl import HTML, Artifact, ClassificationMetrics, Dataset, Input, Metrics, Model, Output

from components.image import stage_component


@stage_component
def gate(
    dataset: Input[Dataset],
    pseudo_labels: Input[Dataset],
    validation: Input[Artifact],
    model: Input[Model],
    onnx: Input[Model],
    volume: str,
    config: str,
    gpus: int,
    decision: Output[Artifact],
    metrics: Output[Metrics],
    confusion: Output[ClassificationMetrics],
    report: Output[HTML],
) -> bool:
    """Score the ONNX file, and return whether it may be deployed."""
    from pathlib import Path

    from masksift.cluster.steps import step
    from masksift.cluster.volume import publish_run
    from masksift.reporting.decision import REPORT_FILE
    from masksift.run_folder import STAGES, RunFolder
    from masksift.stages.gate import gate

    inputs = Path(dataset.path), Path(pseudo_labels.path), Path(validation.path), Path(model.path), Path(onnx.path)
    with step("gate", config, gpus) as (settings, monitoring):
        verdict = gate(*inputs, RunFolder(Path(volume)).repository, Path(decision.path), settings.gate)
        monitoring.gate(verdict.metrics())
        publish_run(dict(zip(STAGES, [*inputs, Path(decision.path)], strict=False)), Path(volume))
    Path(report.path).write_bytes((Path(decision.path) / REPORT_FILE).read_bytes())
    for name, value in verdict.metrics().items():
        if isinstance(value, float):
            metrics.log_metric(name, value)
    if verdict.confusion:
        confusion.log_confusion_matrix(verdict.candidate.classes, verdict.confusion)
    return verdict.approved
