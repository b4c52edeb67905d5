"""A page of images with their labels drawn on, to see at a glance whether they line up."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from masksift.data.dataset import Dataset
from masksift.data.masks import resampled
from masksift.data.pictures import overlay, palette, with_strokes
from masksift.data.records import Problem, Sample
from masksift.report.pages import render_page, require_replaceable
from masksift.report.thumbnails import as_jpeg, draw_boxes, thumbnail
from masksift.runtime.parallel import parallel_map
from masksift.storage.artifacts import write_atomically

_MOST_IMAGES = 120


def write_overlays(file: Path, dataset: Dataset, problems: Sequence[Problem]) -> None:
    require_replaceable(file)
    notes = defaultdict(list)
    for problem in problems:
        notes[Path(problem.file)].append(problem.message)

    def notes_on(sample: Sample) -> list[str]:
        files = [sample.image, *([sample.mask.file] if sample.mask else [])]
        return [note for location in files for note in notes.get(dataset.path(location), ())]

    def tile(sample: Sample) -> dict[str, Any]:
        picture = _picture(dataset, sample)
        return {"sample": sample, "file": dataset.path(sample.image), "jpeg": picture, "notes": notes_on(sample)}

    colours = palette(dataset.classes)
    page = render_page(
        "overlays.html",
        tiles=list(parallel_map(tile, _varied(dataset.samples, lambda sample: bool(notes_on(sample))))),
        total=len(dataset.samples),
        legend={name: colours[label].tobytes().hex() for label, name in enumerate(dataset.classes)},
        errors=[problem for problem in problems if problem.severity == "error"][:_MOST_IMAGES],
    )
    write_atomically(file, page.encode())


def _varied(samples: list[Sample], is_suspect: Callable[[Sample], bool]) -> list[Sample]:
    """Take turns among sources, splits and kinds of label, since faults tend to come by the group."""
    groups = defaultdict(list)
    for sample in samples:
        groups[
            not is_suspect(sample), sample.kind == "unlabeled", sample.image.source, sample.split, sample.kind
        ].append(sample)
    in_turn = chain.from_iterable(zip_longest(*(groups[key] for key in sorted(groups))))
    return list(islice(filter(None, in_turn), _MOST_IMAGES))


def _picture(dataset: Dataset, sample: Sample) -> str:
    picture = thumbnail(dataset, sample)
    if sample.strokes:
        picture = with_strokes(picture, dataset.marks(sample), dataset.classes)
    elif sample.mask or sample.outlines:
        picture = overlay(picture, resampled(dataset.true_mask(sample), picture.size[::-1]), dataset.classes)
    return as_jpeg(draw_boxes(picture, sample, sample.boxes, dataset.classes))
