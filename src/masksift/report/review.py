"""`masksift review`: the images that most need a person's time, with draft masks for an annotation tool."""

import io
import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import get_args

import numpy as np
from PIL import Image

from masksift import imaging
from masksift.config import PathLike, TrainConfig
from masksift.data.checks.problems import stop_on_errors
from masksift.data.dataset import Dataset, image_file
from masksift.data.evidence import PseudoLabelStore
from masksift.data.pictures import hex_colours
from masksift.data.readers.source_file import SOURCE_FILE
from masksift.data.records import IGNORE, Sample
from masksift.data.watermark import watermarked
from masksift.imaging import Logits, Pixels
from masksift.inference.model_card import MODEL_FILE, ModelCard, full_model
from masksift.inference.predictor import Predictor
from masksift.report.check import check
from masksift.report.galleries import Row, draft_row
from masksift.report.pages import render_page
from masksift.reviewing.cleaning import cleaned, without_flagged_errors
from masksift.reviewing.drafts import WRITERS, Draft, write_ranking
from masksift.reviewing.insights import Concern, Insights
from masksift.reviewing.next_masks import most_worth_a_mask, why_worth_a_mask
from masksift.reviewing.places import place_for_a_stroke, preview, request
from masksift.reviewing.steps import steps
from masksift.runtime.choices import Ask, DraftFormat, ReviewKind
from masksift.runtime.errors import MasksiftError
from masksift.runtime.parallel import parallel_map
from masksift.runtime.progress import track
from masksift.runtime.text import CONTROL
from masksift.storage.artifacts import current_manifests, read_manifest, require_undamaged, staged_folder
from masksift.storage.migrations import stored_settings
from masksift.storage.run_folder import RunFolder

_USUAL_COUNT, _MOST_SHOWN = 50, 100


@dataclass(frozen=True)
class Pick:
    """`image` is the file in its source, `name` that of its copy under `images/`, and `reason` why it was picked."""

    image: Path
    name: str
    reason: str


def review(
    run: PathLike,
    *,
    out: PathLike,
    kind: ReviewKind = "next",
    to: DraftFormat = "coco",
    top: int | None = None,
    ask: Ask = "mask",
) -> list[Pick]:
    """Write the images that most need attention, with draft masks, into the new folder `out`. Return them in order.

    To pick the very first images to mask, give a source in place of `run`.
    """
    if kind not in get_args(ReviewKind) or to not in WRITERS or (top is not None and top < 1):
        raise MasksiftError(f"kind must be one of {get_args(ReviewKind)}, to one of {tuple(WRITERS)}, and top above 0.")
    if ask != "mask" and (ask, kind) != ("stroke", "next"):
        raise MasksiftError("ask must be mask or, for the kind next, stroke.")
    folder, target = RunFolder(Path(run)), Path(out).resolve()
    dataset = _dataset_of(folder, kind)
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise MasksiftError(f"{out}: is not empty, and may hold someone's corrections. Name a new folder.")
    if inside := next((root for root in dataset.roots if target.is_relative_to(root)), None):
        raise MasksiftError(f"{out}: lies inside the source {inside}, which is only read. Choose another --out.")
    insights, predictor = _model_of(folder, dataset, kind)
    store = PseudoLabelStore(folder.stage("pseudo_label"))
    ranked = _ranked(kind, dataset, insights, top or (len(dataset.samples) if kind == "cleaned" else _USUAL_COUNT))
    samples, reasons = [sample for sample, _ in ranked], [reason for _, reason in ranked]
    names = _names(dataset, samples)
    trust = {sample.digest: insights.trust.get(sample.digest) for sample in samples}

    concerns = {one.digest: one.concerns for one in insights.images if kind == "suspect"}
    rows: dict[int, Row] = {}

    def drafted(index: int) -> Draft:
        sample, copy = samples[index], staging / "images" / names[index]
        image, file = dataset.image(sample), image_file(dataset.path(sample.image))  # refuses a file that has changed
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(file) if isinstance(file, bytes) else shutil.copyfile(file, copy)
        labels, own = np.full(sample.size, IGNORE, np.uint8), concerns.get(sample.digest, [])
        place = own[0].box if own else None
        if predictor and ask == "stroke":
            place = place_for_a_stroke(predictor.logits(file)[0], dataset.marks(sample))
            reasons[index], shown = request(place, dataset.classes), staging / "previews" / names[index]
            shown.parent.mkdir(parents=True, exist_ok=True)
            preview(image, place).save(shown.with_suffix(".jpg"))
        elif predictor:
            labels = _draft(dataset, sample, predictor.logits(file)[0], store, trust[sample.digest], own)
            labels = watermarked(
                labels if to == "png" else np.where(labels == IGNORE, np.uint8(dataset.background), labels)
            )
        if index < _MOST_SHOWN:
            rows[index] = draft_row(dataset, sample, names[index], f"{index + 1}. {reasons[index]}", labels, place)
        return Draft(names[index], labels)

    with staged_folder(target) as staging:
        WRITERS[to](track(parallel_map(drafted, range(len(samples))), "Drafts", len(samples)), dataset.classes, staging)
        write_ranking(zip(names, reasons, strict=True), staging)
        _write_guides(
            steps(to, target, dataset.classes), [rows[i] for i in sorted(rows)], len(samples), dataset.classes, staging
        )
        if ask == "stroke":
            (staging / SOURCE_FILE).write_text("labels: scribbles\n", "ascii")
    return [
        Pick(dataset.path(sample.image), name, why) for name, sample, why in zip(names, samples, reasons, strict=True)
    ]


def _dataset_of(run: RunFolder, kind: ReviewKind) -> Dataset:
    if run.stage("ingest").exists():
        return Dataset.load(run.stage("ingest"))
    if kind != "next" or not run.root.exists() or run.stage("ingest").parent.exists():
        raise MasksiftError(f"{run.root}: holds no run. Give the --out folder of `masksift run`.")
    stop_on_errors((result := check(run.root)).problems)
    return result.dataset


def _draft(
    dataset: Dataset,
    sample: Sample,
    logits: Logits,
    store: PseudoLabelStore,
    trust: Pixels | None,
    concerns: list[Concern],
) -> Pixels:
    if concerns or sample not in store or sample.kind == "sparse":  # a suspect's boxes are in doubt
        labels = without_flagged_errors(imaging.full_size_mask(logits, *sample.size), sample, concerns)
    else:
        labels = cleaned(dataset, sample, store.read(sample), logits, trust).labels
    return np.where((marks := dataset.marks(sample)) == IGNORE, labels, marks) if sample.strokes else labels


def _write_guides(to_do: list[str], rows: list[Row], total: int, classes: list[str], out: Path) -> None:
    lines = (f"{number}. {step}\n" for number, step in enumerate(to_do, 1))
    (out / "README.md").write_text("".join(["# How to label these images\n\n", *lines]), "utf-8")
    page = render_page("review.html", steps=to_do, rows=rows, total=total, colours=hex_colours(classes))
    (out / "index.html").write_text(page, "utf-8")


def _model_of(run: RunFolder, dataset: Dataset, kind: ReviewKind) -> tuple[Insights, Predictor | None]:
    """The latest candidate, whatever the gate said: it alone has seen today's labels."""
    at = run.stage
    if kind == "next" and not at("train").exists():
        from masksift.reviewing.inspection import inspect_untrained

        settings = (
            read_manifest(at("pseudo_label")).recipe.config["pseudo_label"] if at("pseudo_label").exists() else {}
        )
        return inspect_untrained(dataset, stored_settings(settings.get("teacher", {}), TrainConfig)), None
    stages = at("ingest"), at("pseudo_label"), at("train"), at("export")
    require_undamaged(*current_manifests(stages))  # refuses a run that stopped half way
    best = full_model(at("export"))
    return Insights.load(at("train")), Predictor.from_file(best / MODEL_FILE, ModelCard.load(best))


def _ranked(kind: ReviewKind, dataset: Dataset, insights: Insights, count: int) -> list[tuple[Sample, str]]:
    if kind == "next":
        samples = most_worth_a_mask(dataset, insights, count)
        ranked = list(zip(samples, why_worth_a_mask(dataset, insights, samples), strict=True))
    elif kind == "suspect":
        by_digest = {sample.digest: sample for sample in dataset.training()}
        ranked = [
            (by_digest[one.digest], " ".join(concern.reason(dataset.classes) for concern in one.concerns))
            for one in insights.suspects()[:count]
        ]
    else:
        ranked = [
            (one, f"Cleaned from its {'boxes' if one.boxes else 'strokes'}.")
            for one in dataset.training("boxes", "mixed", "sparse")[:count]
        ]
    if not ranked:
        lack = {
            "next": "has a mask already",
            "suspect": "agrees with the model",
            "cleaned": "has a mask or no labels",
        }
        raise MasksiftError(f"There is nothing to review: every training image {lack[kind]}. Try another --kind.")
    return ranked


def _names(dataset: Dataset, samples: list[Sample]) -> list[str]:
    """Their own file names. Namesakes each get a folder."""
    names = []
    for sample in samples:
        name, content = PurePosixPath(sample.image.path), image_file(dataset.path(sample.image))
        suffix = name.suffix
        if isinstance(content, bytes) and suffix.lower() == ".json":
            suffix = f".{Image.open(io.BytesIO(content)).format}".lower()
        stack = f"{name.parent.stem}_" if dataset.path(sample.image).parent.is_file() else ""
        names.append(PurePosixPath(CONTROL.sub("_", stack + name.stem + suffix)))
    stems = Counter(name.stem.casefold() for name in names)
    return [str(name if stems[name.stem.casefold()] == 1 else f"{rank}" / name) for rank, name in enumerate(names, 1)]
