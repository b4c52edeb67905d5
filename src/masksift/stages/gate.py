"""Gate: score the very file that would ship, and decide whether it may."""

import csv
import json
from pathlib import Path

from masksift.config import GateConfig
from masksift.data.dataset import Dataset
from masksift.data.evidence import PseudoLabelStore
from masksift.evaluation.baselines import evaluate_baselines
from masksift.evaluation.decision import DECISION_FILE, METRICS_FILE, REPORT_FILE, Decision
from masksift.evaluation.forms import forms_of
from masksift.evaluation.gating import best_baseline, decide, evaluate_full, unseen_samples
from masksift.inference.model_card import MODEL_FILE, ModelCard
from masksift.inference.predictor import Predictor
from masksift.report.galleries import Galleries
from masksift.report.run_report import render_report
from masksift.reviewing.insights import Insights
from masksift.reviewing.next_masks import most_worth_a_mask
from masksift.runtime.progress import say
from masksift.serving.repository import Repository, identity_of, served_code
from masksift.stages.pseudo_label import unfinished_sources
from masksift.stages.validate import problems_in, tables_in
from masksift.storage.artifacts import building, is_current, recipe_for, require_undamaged
from masksift.storage.migrations import stored
from masksift.storage.run_folder import CURVES_FILE

REVISION = 3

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
    withdrawn, live = deployed.is_withdrawn(identity := identity_of(candidate)), deployed.live_version()
    recipe = recipe_for("gate", REVISION, inputs, {"gate": config, "withdrawn": withdrawn, "code": served_code()})
    if is_current(out, recipe):
        earlier = Decision.load(out)
        if earlier.deployed_version == live or (live and earlier.approved and deployed.identity(live) == identity):
            return earlier
    require_undamaged(*inputs.values())
    dataset, unfinished = Dataset.load(dataset_folder), unfinished_sources(pseudo_labels)
    labelled = {one.digest for one in dataset.validation if not (one.listed and one.image.source in unfinished)}
    samples = unseen_samples(dataset, dataset_folder, deployed, labelled)
    decision, evaluation = decide(dataset, samples, export, deployed, live, config)
    if evaluation:
        full = evaluate_full(export, dataset, samples)
        decision.baseline = best_baseline(full, evaluate_baselines(model, dataset, samples), dataset.classes)
    decision.forms = forms_of(export, dataset, samples)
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
    with building(out, recipe, dataset.classes) as staging:
        (staging / DECISION_FILE).write_bytes(stored(decision))
        (staging / METRICS_FILE).write_text(json.dumps(decision.metrics(), indent=2), "ascii")
        (staging / REPORT_FILE).write_text(report, "utf-8")
    return decision
