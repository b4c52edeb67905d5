"""Pseudo-label: guess a mask for each weakly labelled training image, and measure the guesses on the masked ones."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from filelock import FileLock

from masksift import training
from masksift.config import PseudoLabelConfig
from masksift.data.dataset import Dataset
from masksift.data.evidence import Certainty, PseudoLabel, PseudoLabelStore, is_guessed
from masksift.data.records import IGNORE, Sample
from masksift.evaluation.metrics import Confusion, confusion_of, scores_of
from masksift.labeling.choice import chosen_labeler, cut_outs_by, poorly_cut_classes
from masksift.labeling.labeler import Job, compose, left_open, prompts
from masksift.runtime.parallel import parallel_map
from masksift.runtime.progress import say, track
from masksift.storage.artifacts import building, is_current, read_manifest, recipe_for
from masksift.storage.cache import cache_root, weights_identity

REVISION = 5
_MOSTLY_OPEN = 0.5  # boxes that leave more of an image open tell so little that it counts as unlabeled
TABLES_FILE, _UNFINISHED_FILE = "tables.json", "unfinished_sources.json"


def pseudo_label_key(config: PseudoLabelConfig) -> dict[str, Any]:
    weights = [weights_identity(config.sam_weights), weights_identity(config.teaching.network.trunk)]
    teacher = training.REVISION if config.labeler == "self-training" else None
    return {"pseudo_label": config, "weights": weights, "teacher_revision": teacher}


def pseudo_label(dataset_folder: Path, out: Path, config: PseudoLabelConfig) -> None:
    recipe = recipe_for("pseudo_labels", REVISION, {"training": dataset_folder}, pseudo_label_key(config))
    if is_current(out, recipe):
        return
    dataset, unfinished = Dataset.load(dataset_folder), set[int]()
    if config.labeler != "none" and any(sample.listed for sample in dataset.training()):
        from masksift.labeling.listed_images import unlabelled_among_listed

        unfinished, images = unlabelled_among_listed(dataset, config.teaching)
        dataset.samples = [replace(s, annotated=False) if s.digest in images else s for s in dataset.samples]
    labeler, trial = chosen_labeler(dataset, config)
    jobs, class_count = _jobs(dataset, labeler), len(dataset.classes)
    from_strokes, stroked = _from_strokes(dataset, config, shares_masks=bool(jobs))
    jobs = [job for job in jobs if job.sample.digest not in stroked]
    unmarked = _unmarked_by_image(dataset) if jobs else {}
    poor = poorly_cut_classes(dataset, labeler, config)
    if poor:
        names = ", ".join(dataset.classes[label] for label in sorted(poor))
        say(f"No labeler cuts out {names} well, so boxes only say where these may be, and the teacher finds them.")
    with building(out, recipe, dataset.classes) as staging:
        store = PseudoLabelStore(staging)

        def measure_and_store(labelled: tuple[PseudoLabel, Job]) -> tuple[float, Confusion | None]:
            pseudo, (sample, boxes) = labelled
            if not poor or np.mean((pseudo.guess == IGNORE) & is_guessed(pseudo.certainty)) <= _MOSTLY_OPEN:
                store.write(sample, _without(pseudo, sample, unmarked.get(sample.digest, set()), dataset.background))
            if sample.kind == "mask":
                truth = np.where((pseudo.guess == IGNORE) & bool(poor), np.uint8(IGNORE), dataset.true_mask(sample))
                return 1, confusion_of(truth, pseudo.guess, class_count)
            return min(
                (float(np.mean(pseudo.guess[box.window] == box.label)) for box in boxes if box.label not in poor),
                default=1,
            ), None

        rows, total = [], np.zeros((class_count, class_count + 1), np.int64)
        results = parallel_map(
            measure_and_store, zip(_guesses(dataset, jobs, labeler, config, poor), jobs, strict=True)
        )
        for (fill, confusion), job in zip(results, track(jobs, "Pseudo-labels", len(jobs)), strict=True):
            rows.append({"digest": job.sample.digest, "least_box_fill": fill})
            total += 0 if confusion is None else confusion
        for sample, pseudo in from_strokes:
            store.write(sample, pseudo)
        known = {name: iou for name, iou in scores_of(total, dataset.classes).class_iou.items() if iou is not None}
        tables = {
            "pseudo_labelled_images": rows,
            "pseudo_labelled_classes": [{"name": name, "iou": iou} for name, iou in known.items()],
            "labelers": [{"name": name, "miou": miou, "chosen": name == labeler} for name, miou in trial.items()],
        }
        (staging / TABLES_FILE).write_text(json.dumps(tables), "ascii")
        (staging / _UNFINISHED_FILE).write_text(json.dumps(sorted(unfinished)), "ascii")
    if known:
        say(f"Pseudo-labels ({labeler}) score {fmean(known.values()):.1f} mIoU on the masked training images.")


def unfinished_sources(pseudo_labels: Path) -> list[int]:
    """Those that list images which nobody has labelled yet."""
    return json.loads(file.read_bytes()) if (file := pseudo_labels / _UNFINISHED_FILE).exists() else []


def label_shard(dataset_folder: Path, config: PseudoLabelConfig, index: int, count: int) -> int:
    """Fill the cache with one share of the cut-outs that `pseudo_label` needs. Returns its number of images."""
    dataset = Dataset.load(dataset_folder)
    with FileLock(cache_root() / f"{read_manifest(dataset_folder).digest[:16]}.lock"):  # one shard holds the trial
        labeler, _ = chosen_labeler(dataset, config)
        poor = poorly_cut_classes(dataset, labeler, config)
    if labeler == "self-training":  # one teacher labels them all
        return 0
    jobs = _worth_cutting(_jobs(dataset, labeler, slice(index, None, count)), poor)
    return sum(1 for _ in cut_outs_by(labeler, dataset, jobs, config))


def _from_strokes(
    dataset: Dataset, config: PseudoLabelConfig, shares_masks: bool
) -> tuple[Iterable[tuple[Sample, PseudoLabel]], set[str]]:
    """Pseudo-labels and their images' digests. To calibrate CAM-Net, masked images get strokes too.

    If boxes need them as well, every second one does.
    """
    if not (sparse := dataset.training("sparse")) or config.labeler == "none":
        return (), set()
    from masksift.labeling.from_strokes import chosen_stroke_labeler, stroke_labels, with_simulated_strokes

    if (name := chosen_stroke_labeler(dataset, config)) == "none":
        return (), set()
    masked = dataset.training("mask")
    samples = with_simulated_strokes(dataset, masked[1::2] if shares_masks else masked) + sparse
    return zip(samples, stroke_labels(name, dataset, samples, config), strict=True), {one.digest for one in samples}


def _worth_cutting(jobs: list[Job], poor: set[int]) -> list[Job]:
    return [
        Job(sample, [box for box in boxes if box.label not in poor]) if poor else Job(sample, boxes)
        for sample, boxes in jobs
    ]


def _jobs(dataset: Dataset, labeler: str, share: slice = slice(None)) -> list[Job]:
    weak = dataset.training("boxes", "mixed", "empty")
    if labeler == "self-training":
        weak += dataset.training("unlabeled", "sparse")
    samples = dataset.training("mask") + weak if weak and labeler != "none" else []
    return list(parallel_map(lambda sample: Job(sample, prompts(dataset, sample)), samples[share]))


def _unmarked_by_image(dataset: Dataset) -> dict[str, set[int]]:
    """Masked images lose the same classes as boxed ones do, so that calibration shows CAM-Net what goes unmarked."""
    for source, labels in dataset.unmarked_classes.items():
        if labels and any(sample.image.source == source for sample in dataset.training("boxes", "mixed")):
            names = ", ".join(dataset.classes[label] for label in sorted(labels))
            say(f"{dataset.roots[source].name} has no box of {names}, so outside its boxes these may still be found.")
    boxed = dataset.training("boxes", "mixed", "empty")
    by_image = {sample.digest: dataset.open_classes(sample) for sample in boxed}
    masked = (sample.digest for sample in dataset.training("mask"))
    return by_image | dict(zip(masked, cycle(by_image.values()), strict=False))


def _without(pseudo: PseudoLabel, sample: Sample, unmarked: set[int], background: int) -> PseudoLabel:
    if not unmarked:
        return pseudo
    if sample.kind == "empty":
        return pseudo._replace(certainty=np.full_like(pseudo.certainty, Certainty.RESTRICTED))
    dropped = np.isin(pseudo.guess, list(unmarked))
    certainty = np.where(dropped | (pseudo.certainty == Certainty.IMPLIED), np.uint8(Certainty.OPEN), pseudo.certainty)
    return PseudoLabel(np.where(dropped, np.uint8(background), pseudo.guess), certainty)


def _guesses(
    dataset: Dataset, jobs: list[Job], labeler: str, config: PseudoLabelConfig, poor: set[int]
) -> Iterator[PseudoLabel]:
    if labeler != "self-training" or not jobs:
        cut = _worth_cutting(jobs, poor)
        return (
            left_open(
                compose(sample, dataset.background, boxes, cut_outs), set(job.boxes) - set(boxes), dataset.background
            )
            for cut_outs, (sample, boxes), job in zip(
                cut_outs_by(labeler, dataset, cut, config), cut, jobs, strict=True
            )
        )
    from masksift.labeling.self_training import from_teacher
    from masksift.training.masks_only import trained_teacher

    teacher = trained_teacher(dataset, [job.sample for job in jobs], config.teaching)
    # Masked images show how the weak ones go wrong, so they are labelled as most of those are.
    mostly_unlabeled = len(dataset.training("unlabeled")) > len(dataset.training("boxes", "mixed"))

    def held_to_boxes(sample: Sample) -> bool:
        return sample.kind not in ("unlabeled", "sparse") and not (sample.kind == "mask" and mostly_unlabeled)

    return (
        from_teacher(teacher.logits(sample), sample, dataset.background, boxes if held_to_boxes(sample) else None)
        for sample, boxes in jobs
    )
