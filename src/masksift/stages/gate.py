"""Gate: score the very file that would ship, and decide whether it may."""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from masksift.artifacts import building, is_current, read_manifest, recipe_for
from masksift.config import GateConfig
from masksift.data.dataset import Dataset
from masksift.data.metrics import Evaluation, commonest_class_miou, scores_of
from masksift.progress import say
from masksift.reporting.decision import DECISION_FILE, METRICS_FILE, REPORT_FILE, Baseline, Decision, judge
from masksift.reporting.report import render_report
from masksift.review.insights import Insights
from masksift.review.next_masks import most_worth_a_mask
from masksift.serving.model_card import MODEL_FILE, ModelCard
from masksift.serving.repository import Repository
from masksift.serving.scoring import evaluate
from masksift.stages.train import BASELINE_FILE
from masksift.stages.validate import problems_in

_SUGGESTED_MASKS = 10


def gate(
    dataset_folder: Path, validation: Path, model: Path, export: Path, repository: Path, out: Path, config: GateConfig
) -> Decision:
    """A rejection is a result, not an error: the decision is written either way."""
    inputs = {"dataset": dataset_folder, "validation": validation, "model": model, "export": export}
    deployed, candidate = Repository(repository), ModelCard.load(export)
    withdrawn = candidate.digest in deployed.withdrawn()
    recipe, live = recipe_for("gate", inputs, {"gate": config, "withdrawn": withdrawn}), deployed.live_version()
    if is_current(out, recipe):
        earlier = Decision.load(out)
        if earlier.deployed_version == live or (live and earlier.approved and deployed.card(live) == candidate):
            return earlier
    dataset = Dataset.load(dataset_folder)
    decision, _ = _decide(dataset, model, export, deployed, live, config)
    if withdrawn:
        decision.approved = False
        decision.reasons.append("This very model was rolled back. `masksift rollback RUN --to VERSION` restores it.")
    to_mask = most_worth_a_mask(dataset, Insights.load(model), _SUGGESTED_MASKS)
    if not dataset.training("mask"):
        say(
            "\n  ".join(
                ["No training image has a mask. Mask these first:", *(str(dataset.path(s.image)) for s in to_mask)]
            )
        )
    with building(out, recipe, dataset.classes) as draft:
        (draft / DECISION_FILE).write_text(decision.model_dump_json(indent=2), "utf-8")
        (draft / METRICS_FILE).write_text(json.dumps(decision.metrics(), indent=2), "ascii")
        (draft / REPORT_FILE).write_text(render_report(decision, dataset, problems_in(validation)), "utf-8")
    return decision


def _decide(
    dataset: Dataset, model: Path, export: Path, deployed: Repository, live: int | None, config: GateConfig
) -> tuple[Decision, Evaluation | None]:
    # Ingest leaves these out too, but DVC may restore a data set from before the deployment.
    seen, candidate = deployed.trained_on(), ModelCard.load(export)
    samples = [sample for sample in dataset.validation if sample.digest not in seen]
    decision = Decision(candidate=candidate, validation_images=len(samples), deployed_version=live)
    evaluation = evaluate(export / MODEL_FILE, candidate, dataset, samples) if samples else None
    if not evaluation or not (confusion := np.array(evaluation.confusion)).any():
        decision.approved, decision.reasons = judge(None, 0, None, config)
        return decision, None
    images = [sample.digest for sample in samples]
    resampled = evaluation.resampled_mious(images)
    decision.scores, decision.profile = scores_of(confusion, dataset.classes), evaluation.profile
    decision.interval = _interval(resampled)
    if BASELINE_FILE in read_manifest(model).files:
        baseline = Evaluation.model_validate_json((model / BASELINE_FILE).read_bytes())
        gain = _interval(resampled - baseline.resampled_mious(images))
        decision.baseline = Baseline(miou=baseline.miou(images), gain_interval=gain)
    if live:
        theirs = evaluate(deployed.model_file(live), deployed.card(live), dataset, samples)
        decision.deployed_scores = scores_of(np.array(theirs.confusion), dataset.classes)
    floor = commonest_class_miou(confusion, dataset.classes)
    decision.approved, decision.reasons = judge(decision.scores, floor, decision.deployed_scores, config)
    return decision, evaluation


def _interval(resampled: NDArray[np.float64]) -> tuple[float, float]:
    low, high = np.quantile(resampled, [0.025, 0.975]).tolist()
    return low, high
