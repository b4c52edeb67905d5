"""Gate: score the very file that would ship, and decide whether it may."""

import csv
import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from masksift.artifacts import building, is_current, read_manifest, recipe_for
from masksift.config import GateConfig
from masksift.data.dataset import Dataset
from masksift.data.metrics import Evaluation, commonest_class_miou, scores_of
from masksift.data.pseudo_label_store import PseudoLabelStore
from masksift.progress import say
from masksift.reporting.decision import DECISION_FILE, METRICS_FILE, REPORT_FILE, Baseline, Decision, judge
from masksift.reporting.galleries import Galleries
from masksift.reporting.report import render_report
from masksift.reviewing.insights import Insights
from masksift.reviewing.next_masks import most_worth_a_mask
from masksift.serving.model_card import MODEL_FILE, ModelCard
from masksift.serving.predictor import Predictor
from masksift.serving.repository import Repository
from masksift.serving.scoring import evaluate
from masksift.stages.train import BASELINE_FILE, CURVES_FILE
from masksift.stages.validate import problems_in, tables_in

_SUGGESTED_MASKS = 10


def gate(
    dataset_folder: Path,
    pseudo_labels: Path,
    validation: Path,
    model: Path,
    export: Path,
    repository: Path,
    out: Path,
    config: GateConfig,
) -> Decision:
    """A rejection is a result, not an error: the decision is written either way."""
    inputs = {
        "dataset": dataset_folder,
        "pseudo_labels": pseudo_labels,
        "validation": validation,
        "model": model,
        "export": export,
    }
    deployed, candidate = Repository(repository), ModelCard.load(export)
    withdrawn = candidate.digest in deployed.withdrawn()
    recipe, live = recipe_for("gate", inputs, {"gate": config, "withdrawn": withdrawn}), deployed.live_version()
    if is_current(out, recipe):
        earlier = Decision.load(out)
        if earlier.deployed_version == live or (live and earlier.approved and deployed.card(live) == candidate):
            return earlier
    dataset = Dataset.load(dataset_folder)
    decision, evaluation = decide(dataset, export, deployed, live, config)
    if evaluation and BASELINE_FILE in read_manifest(model).files:
        decision.baseline = _compared(evaluation, Evaluation.model_validate_json((model / BASELINE_FILE).read_bytes()))
    if withdrawn:
        decision.approved = False
        decision.reasons.append("This very model was rolled back. `masksift rollback RUN --to VERSION` restores it.")
    insights = Insights.load(model)
    to_mask = most_worth_a_mask(dataset, insights, _SUGGESTED_MASKS)
    if not dataset.training("mask"):
        say(
            "\n  ".join(
                ["No training image has a mask. Mask these first:", *(str(dataset.path(s.image)) for s in to_mask)]
            )
        )
    galleries = Galleries(
        dataset, PseudoLabelStore(pseudo_labels), insights, Predictor.from_file(export / MODEL_FILE, candidate)
    )
    curves = list(csv.DictReader((model / CURVES_FILE).read_text("utf-8").splitlines()))
    report = render_report(
        decision, evaluation, galleries, to_mask, tables_in(validation), curves, problems_in(validation)
    )
    with building(out, recipe, dataset.classes) as draft:
        (draft / DECISION_FILE).write_text(decision.model_dump_json(indent=2), "utf-8")
        (draft / METRICS_FILE).write_text(json.dumps(decision.metrics(), indent=2), "ascii")
        (draft / REPORT_FILE).write_text(report, "utf-8")
    return decision


def decide(
    dataset: Dataset, export: Path, deployed: Repository, live: int | None, config: GateConfig
) -> tuple[Decision, Evaluation | None]:
    # Ingest leaves these out too, but DVC may restore a data set from before the deployment.
    seen, candidate = deployed.trained_on(), ModelCard.load(export)
    samples = [sample for sample in dataset.validation if sample.digest not in seen]
    decision = Decision(candidate=candidate, validation_images=len(samples), deployed_version=live)
    evaluation = evaluate(export / MODEL_FILE, candidate, dataset, samples) if samples else None
    if not evaluation or not (confusion := np.array(evaluation.confusion)).any():
        decision.approved, decision.reasons = judge(None, 0, None, config)
        return decision, None
    decision.scores, decision.profile = scores_of(confusion, dataset.classes), evaluation.profile
    decision.interval = _interval(evaluation.resampled_mious(list(evaluation.counts)))
    decision.confusion = confusion[:, :-1].tolist()
    if live:
        theirs = evaluate(deployed.model_file(live), deployed.card(live), dataset, samples)
        decision.deployed_scores = scores_of(np.array(theirs.confusion), dataset.classes)
    floor = commonest_class_miou(confusion, dataset.classes)
    decision.approved, decision.reasons = judge(decision.scores, floor, decision.deployed_scores, config)
    return decision, evaluation


def _compared(candidate: Evaluation, baseline: Evaluation) -> Baseline:
    images = list(candidate.counts)
    gains = candidate.resampled_mious(images) - baseline.resampled_mious(images)
    return Baseline(miou=baseline.miou(images), gain_interval=_interval(gains))


def _interval(resampled: NDArray[np.float64]) -> tuple[float, float]:
    low, high = np.quantile(resampled, [0.025, 0.975]).tolist()
    return low, high
