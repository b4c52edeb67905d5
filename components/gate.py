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

    from masksift.cluster.steps import perform_step, step
    from masksift.cluster.volume import publish_run
    from masksift.evaluation.decision import REPORT_FILE
    from masksift.storage.run_folder import STAGES

    inputs = [dataset, pseudo_labels, validation, model, onnx]
    with step("gate", config, gpus) as (settings, monitoring):
        print(verdict := perform_step("gate", inputs, decision, volume, settings))
        monitoring.gate(Path(model.path), Path(decision.path))
        artifacts = zip(STAGES, [*inputs, decision], strict=False)
        publish_run({stage: Path(artifact.path) for stage, artifact in artifacts}, Path(volume))
    Path(report.path).write_bytes((Path(decision.path) / REPORT_FILE).read_bytes())
    for name, value in verdict.metrics().items():
        if isinstance(value, float):
            metrics.log_metric(name, value)
    if verdict.confusion:
        confusion.log_confusion_matrix(verdict.candidate.classes, verdict.confusion)
    return verdict.approved
