"""Score a candidate and the deployed model on images that neither has seen, and put the gate's rule to them."""

from collections.abc import Collection
from pathlib import Path

from masksift.config import GateConfig
from masksift.data.dataset import Dataset
from masksift.data.history import read_images, recognised
from masksift.data.records import Sample
from masksift.evaluation.class_matching import match_classes, same_outputs
from masksift.evaluation.comparison import Comparison, compare
from masksift.evaluation.decision import Baseline, Decision, Estimate, judge
from masksift.evaluation.metrics import (
    Evaluation,
    commonest_class_miou,
    interval,
    mean_of_present,
    miou_of_true_classes,
    scores_of,
)
from masksift.evaluation.scoring import evaluate
from masksift.evaluation.unlearned import unlearned_classes
from masksift.inference.model_card import MODEL_FILE, ModelCard, full_model
from masksift.inference.predictor import UnfitImageError
from masksift.inference.versions import Versions

_NOTABLE_LOSS = 1.5  # of a compact model, in mIoU


def unseen_samples(dataset: Dataset, ingested: Path, deployed: Versions, among: Collection[str]) -> list[Sample]:
    """Ingest leaves out what a deployed version has seen too, but DVC may restore a data set from before it."""
    seen = {one.pixels for one in recognised(read_images(ingested), deployed.images()) if one.trained}
    return [sample for sample in dataset.validation if sample.digest not in seen and sample.digest in among]


def decide(
    dataset: Dataset, samples: list[Sample], export: Path, deployed: Versions, live: int | None, config: GateConfig
) -> tuple[Decision, Evaluation | None]:
    candidate = ModelCard.load(export)
    decision = Decision(candidate=candidate, validation_images=len(samples), deployed_version=live)
    evaluation = evaluate(export / MODEL_FILE, candidate, dataset, samples) if samples else None
    if not evaluation or not (confusion := evaluation.confusion()).any():
        decision.approved, decision.reasons = judge(None, 0, None, config)
        if strokes := dataset.held_out_strokes:
            marked = evaluate(export / MODEL_FILE, candidate, dataset, strokes).confusion()
            decision.estimate = Estimate(miou=miou_of_true_classes(marked), images=len(strokes))
            decision.reasons.append(str(decision.estimate))
        return decision, None
    decision.scores, decision.profile = scores_of(confusion, dataset.classes), evaluation.profile
    decision.interval = interval(mean_of_present(evaluation.resampled_ious()))
    decision.confusion, decision.scored = confusion.tolist(), [sample.digest for sample in samples]
    full = scores_of(evaluate_full(export, dataset, samples).confusion(), dataset.classes)
    decision.unlearned = unlearned_classes(dataset, samples, decision.scores, full, candidate)
    obstacle = ""
    if live:
        try:
            decision.comparison = _compared(evaluation, candidate, dataset, samples, deployed, live, config.max_drop)
        except UnfitImageError:  # its clients would be refused by the candidate, too
            obstacle = "it takes images with other bands"
    floor = commonest_class_miou(confusion, dataset.classes)
    decision.approved, decision.reasons = judge(decision.scores, floor, decision.comparison, config, obstacle)
    if (loss := full.miou - decision.scores.miou) > _NOTABLE_LOSS:
        decision.reasons.append(
            f"This compact model scores {loss:.2f} less than the full one. "
            "Unless you need its speed, set export.compact=false."
        )
    return decision, evaluation


def evaluate_full(export: Path, dataset: Dataset, samples: list[Sample]) -> Evaluation:
    """The network that was trained. Unless the candidate is compact, that is the candidate's own, cached score."""
    folder = full_model(export)
    return evaluate(folder / MODEL_FILE, ModelCard.load(folder), dataset, samples)


def _compared(
    ours: Evaluation,
    candidate: ModelCard,
    dataset: Dataset,
    samples: list[Sample],
    deployed: Versions,
    live: int,
    max_drop: float,
) -> Comparison:
    card = deployed.card(live)
    theirs = evaluate(deployed.model_file(live), card, dataset, samples)
    if card.digest == candidate.digest:
        matching = same_outputs(dataset.classes, card.outputs)
    else:
        matching = match_classes(dataset.classes, card.outputs, theirs.confusion(), deployed.class_iou(live))
    return compare(ours, theirs, dataset.classes, matching, max_drop)


def best_baseline(candidate: Evaluation, baselines: list[Evaluation], classes: list[str]) -> Baseline | None:
    """Choosing it on the validation images can only understate what the other images add."""
    if not baselines:
        return None
    mious = [scores_of(baseline.confusion(), classes).miou for baseline in baselines]
    best = baselines[mious.index(max(mious))]
    gains = mean_of_present(candidate.resampled_ious()) - mean_of_present(best.resampled_ious())
    return Baseline(miou=max(mious), gain_interval=interval(gains))
