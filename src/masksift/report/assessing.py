"""`masksift evaluate` and `masksift compare`: models on images that none of them has seen, as figures and a page."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from masksift.config import Config, DataConfig, PathLike, Sources, flattened, resolve_config
from masksift.data.dataset import Dataset
from masksift.data.history import read_images, recognised
from masksift.data.pictures import hex_colours
from masksift.data.unseen import UnseenImages, unseen_images
from masksift.evaluation.assessment import Assessment, Examinee, joint_classes
from masksift.inference.models import Model
from masksift.inference.versions import Versions
from masksift.report import charts
from masksift.report.galleries import mask_rows
from masksift.report.pages import render_page, require_replaceable
from masksift.report.tables import comparison_text, evaluation_text, score_rows, setting_rows
from masksift.runtime.choices import SplitChoice
from masksift.runtime.errors import MasksiftError
from masksift.storage.artifacts import write_atomically
from masksift.storage.migrations import stored_settings

_SHOWN_IMAGES = 8
_READING = {"rename", "ignore", "images_without_objects"}  # settings by which labels are read as the model's were


@dataclass(frozen=True)
class Assessed:
    """`metrics` holds what `--json` prints, and `report` is the page that was written."""

    metrics: dict[str, Any]
    report: Path
    text: str

    def __str__(self) -> str:
        return f"{self.text}\nThe report is {self.report}"


def evaluate(
    run: PathLike,
    sources: Sources,
    *,
    split: SplitChoice = "auto",
    report: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Assessed:
    """Score a run's model, or `RUN@VERSION`, on the masked images of `sources` that it was not trained on."""
    model = Model.named(run)
    require_replaceable(file := Path(report or model.run.root / "evaluation.html"))
    dataset, notes = _unseen([model], sources, split, settings)
    classes = joint_classes(dataset, [model])
    assessment = Assessment.of(examinee := Examinee(model, dataset, classes), dataset, classes)
    of_a_run = dict.fromkeys(["masks_only_miou", "stroke_estimate_miou"]) | {"approved": bool(model.version)}
    metrics = (
        assessment.figures()
        | of_a_run
        | {"validation_images": len(dataset.samples), "model": str(model), "notes": notes}
    )
    ious = assessment.evaluation.image_ious()
    worst = sorted((one for one in dataset.samples if one.digest in ious), key=lambda one: ious[one.digest])
    noted = [(one, f"IoU over all its pixels: {ious[one.digest]:.0f}") for one in worst[:_SHOWN_IMAGES]]
    page = render_page(
        "evaluation.html",
        metrics=metrics,
        colours=hex_colours(classes),
        matrix=charts.confusion_matrix(assessment.evaluation.confusion().tolist(), classes),
        worst=mask_rows(dataset, classes, noted, {"Prediction": examinee.mask}),
    )
    write_atomically(file, page.encode())
    return Assessed(metrics, file, evaluation_text(metrics))


def compare(
    *runs: PathLike,
    on: Sources = (),
    split: SplitChoice = "auto",
    report: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Assessed:
    """Set models beside the first, on `on` or the last one's validation images. One run stands for its last two."""
    models = _latest_two(Model.named(runs[0])) if len(runs) == 1 else [Model.named(run) for run in runs]
    if len(models) < 2:
        raise MasksiftError("There is nothing to compare. Name two runs, or a run that has two models.")
    require_replaceable(file := Path(report or models[-1].run.root / "comparison.html"))
    dataset, notes = _unseen(models, on, split, settings) if on else _validation(models)
    classes = joint_classes(dataset, models)
    examinees = [Examinee(model, dataset, classes) for model in models]
    first, *others = assessments = [Assessment.of(one, dataset, classes) for one in examinees]
    before, after = (one.evaluation.image_ious() for one in (first, others[-1]))
    scored = [one for one in dataset.samples if one.digest in before]
    changed = sorted(scored, key=lambda one: -abs(after[one.digest] - before[one.digest]))[:_SHOWN_IMAGES]
    metrics = {
        "models": [
            {"model": str(model)} | own.figures() | ({} if own is first else own.change_from(first))
            for model, own in zip(models, assessments, strict=True)
        ],
        "settings": _differences(models),
        "images": len(dataset.samples),
        "changed_most": [
            {"image": str(dataset.path(one.image)), "iou": [before[one.digest], after[one.digest]]} for one in changed
        ],
        "notes": notes,
    }
    noted = [
        (one, f"IoU over all its pixels: {before[one.digest]:.0f}, then {after[one.digest]:.0f}") for one in changed
    ]
    rows = mask_rows(dataset, classes, noted, {str(models[n]): examinees[n].mask for n in (0, -1)})
    write_atomically(
        file,
        render_page(
            "comparison.html",
            metrics=metrics,
            scores=score_rows(metrics),
            settings=setting_rows(metrics),
            colours=hex_colours(classes),
            rows=rows,
        ).encode(),
    )
    return Assessed(metrics, file, comparison_text(metrics))


def _latest_two(model: Model) -> list[Model]:
    """A candidate that was not deployed is the latest."""
    models = [replace(model, version=version) for version in Versions(model.run.repository).versions()]
    if (candidate := replace(model, version=None)).file.exists() and all(
        one.card.digest != candidate.card.digest for one in models
    ):
        models.append(candidate)
    return models[-2:]


def _unseen(
    models: list[Model], sources: Sources, split: SplitChoice, settings: Mapping[str, Any] | None
) -> UnseenImages:
    if split not in get_args(SplitChoice):
        raise MasksiftError(f"split must be one of {get_args(SplitChoice)}.")
    recorded = {key: value for key, value in models[-1].settings().get("data", {}).items() if key in _READING}
    config = resolve_config(sources, None, Config(data=stored_settings(recorded, DataConfig)), settings)
    if not config.data.sources:
        raise MasksiftError("No source is given. Name a folder or annotation file with masks.")
    return unseen_images(config.data, split, [image for model in models for image in model.trained_on()])


def _validation(models: list[Model]) -> UnseenImages:
    dataset = Dataset.load(ingested := models[-1].run.stage("ingest"))
    trained = [image for model in models for image in model.trained_on()]
    seen = {one.pixels for one in recognised(read_images(ingested), trained) if one.trained}
    if not (samples := [one for one in dataset.validation if one.digest not in seen]):
        raise MasksiftError(
            f"{models[-1].run.root}: has no validation image that is new to every model. Name some with --on."
        )
    notes = [f"These are the validation images of {models[-1].run.root}."]
    if left_out := len(dataset.validation) - len(samples):
        notes.append(f"{left_out} more are left out, since a model was trained on them.")
    return UnseenImages(replace(dataset, samples=samples), notes)


def _differences(models: list[Model]) -> dict[str, list[Any]]:
    """Among the sections that are on record for all."""
    trees = [model.settings() for model in models]
    shared = [
        flattened({key: value for key, value in tree.items() if all(key in one for one in trees)}) for tree in trees
    ]
    rows = {key: [one.get(key) for one in shared] for own in shared for key in own if key != "data.format_version"}
    rows["training images"] = [len(model.trained_on()) for model in models]
    return {key: values for key, values in rows.items() if any(value != values[0] for value in values)}
