"""`masksift predict`: write predictions for files and folders, and never replace a file that masksift did not write."""

import csv
import io
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, get_args

from PIL import Image

from masksift import imaging
from masksift.config import PathLike, Sources
from masksift.data.dataset import image_file
from masksift.data.ledger import Ledger
from masksift.data.pictures import PREDICTION_MARK, is_predicted_mask, overlay, with_legend
from masksift.imaging import Pixels
from masksift.inference.georeference import Georeference
from masksift.inference.inputs import Input, frame_count, frames, inputs_in
from masksift.inference.output_formats import (
    FILE_FORMATS,
    SUFFIXES,
    CocoImage,
    Prediction,
    coco_document,
    coco_image,
    object_names,
)
from masksift.inference.predictor import Predictor
from masksift.inference.regions import areas
from masksift.inference.segmentation import Segmenter
from masksift.runtime.choices import OutputFormat
from masksift.runtime.errors import MasksiftError, ServerError
from masksift.runtime.parallel import parallel_map
from masksift.runtime.progress import track

_COLUMNS = ("image", "class", "pixels", "share", "regions", "square_metres")


@dataclass
class _Result:
    fault: str = ""
    rows: list[tuple[Any, ...]] = field(default_factory=list)
    coco: CocoImage | None = None


def predict(
    model: PathLike | Segmenter,
    inputs: Sources,
    *,
    out: PathLike,
    to: OutputFormat = "png",
    confidence: bool = False,
    overlays: bool = False,
) -> int:
    """Write a mask or polygons for each image into `out`, and return the number of images.

    `model` is a run, a `Predictor` or a `Client`. Unreadable images are reported together, after the rest are written.
    """
    if to not in get_args(OutputFormat):
        raise MasksiftError(f"to must be one of {get_args(OutputFormat)}.")
    segmenter = Predictor(model) if isinstance(model, str | os.PathLike) else model
    found = inputs_in([Path(one) for one in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)], Path(out))
    writer = _Writer(segmenter, Path(out), to, confidence, overlays)
    writer.begin(found)
    images = chain.from_iterable(frames(one) if one.is_video else [one] for one in found)
    total = sum(frame_count(one.file) if one.is_video else 1 for one in found)
    results = list(track(parallel_map(writer.predicted, images, getattr(model, "concurrency", 0)), "Predicting", total))
    writer.finish(results)
    if faults := [result.fault for result in results if result.fault]:
        raise MasksiftError("\n".join([*faults, f"The other {len(results) - len(faults)} masks are in {out}."]))
    return len(results)


class _Writer:
    def __init__(self, segmenter: Segmenter, out: Path, to: OutputFormat, confidence: bool, overlays: bool) -> None:
        self._segmenter, self._out, self._to, self._confidence, self._overlays = (
            segmenter,
            out,
            to,
            confidence,
            overlays,
        )
        self._classes, self._ledger = segmenter.classes, Ledger(out)

    def begin(self, inputs: Sequence[Input]) -> None:
        """Before anything is written into what may be somebody's labels."""
        for one in inputs if self._to in SUFFIXES else ():
            self._require_free(self._out / f"{one.stem}{SUFFIXES[self._to]}")
        for name in ("areas.csv", *["annotations.json"] * (self._to == "coco")):
            self._require_free(self._out / name)
        names = object_names(self._classes) if self._to == "yolo" else self._classes
        file, lines = self._out / "classes.txt", "".join(f"{name}\n" for name in names).encode()
        if file.exists() and file.read_bytes() != lines:
            raise MasksiftError(f"{file}: names other classes, which files there may rely on. Choose another --out.")
        self._ledger.write(file, lines)

    def predicted(self, one: Input) -> _Result:
        if one.is_video and one.pixels is None:
            return _Result(f"{one.file}: cannot be read as a video. Replace or remove it.")
        try:
            file = image_file(one.file) if one.file.parent.is_file() else one.file
            answer = self._segmenter.segment(file if one.pixels is None else one.pixels, self._confidence)
        except ServerError:
            raise
        except MasksiftError as error:
            return _Result(str(error))
        except imaging.UnreadableImageError as error:
            return _Result(f"{one.file}: cannot be read: {error}. Replace or remove it.")
        if answer.classes != self._classes:
            raise MasksiftError("A version with other classes went live meanwhile. Predict again, into another --out.")
        mask, place = answer.mask, Georeference.of(one.file, answer.mask.shape)
        if self._to in FILE_FORMATS:
            self._write(
                "", one, *FILE_FORMATS[self._to](Prediction(mask, self._classes, place, one.file, self._out / one.stem))
            )
        if answer.confidence is not None:
            self._write("confidence", one, *_confidence_file(answer.confidence, place))
        counts, unit = list(areas(mask)), place and place.pixel_area
        if self._overlays and mask.size <= imaging.MAX_PIXELS:
            image = imaging.decode(file) if one.pixels is None else Image.fromarray(one.pixels)
            drawn = with_legend(overlay(image, mask, self._classes), [label for label, *_ in counts], self._classes)
            drawn.save(buffer := io.BytesIO(), "JPEG", quality=85, comment=PREDICTION_MARK)
            self._write("overlays", one, ".jpg", buffer.getvalue())
        name = one.name.as_posix()
        rows = [
            (
                _as_text(name),
                _as_text(self._classes[label]),
                pixels,
                round(pixels / mask.size, 6),
                regions,
                round(pixels * unit, 4) if unit else None,
            )
            for label, pixels, regions in counts
        ]
        return _Result("", rows, coco_image(name, mask, self._classes) if self._to == "coco" else None)

    def finish(self, results: Sequence[_Result]) -> None:
        csv.writer(table := io.StringIO()).writerows([_COLUMNS, *(row for result in results for row in result.rows)])
        self._ledger.write(self._out / "areas.csv", table.getvalue().encode("utf-8-sig", "backslashreplace"))
        if self._to == "coco":
            images = (result.coco for result in results if result.coco)
            self._ledger.write(self._out / "annotations.json", coco_document(images, self._classes))

    def _write(self, folder: str, one: Input, suffix: str, content: bytes) -> None:
        self._require_free(file := self._out / folder / f"{one.stem}{suffix}")
        self._ledger.write(file, content)

    def _require_free(self, file: Path) -> None:
        if file.exists() and not (self._ledger.holds(file) or _is_marked(file)):
            raise MasksiftError(f"{file}: exists and is not a prediction, so it is kept. Choose another --out.")


def _confidence_file(confidence: Pixels, place: Georeference | None) -> tuple[str, bytes]:
    if place:
        return ".tif", place.geotiff(confidence)
    Image.fromarray(confidence).save(buffer := io.BytesIO(), "PNG", compress_level=1)
    return ".png", buffer.getvalue()


def _as_text(cell: str) -> str:
    """So that no spreadsheet takes it for a formula."""
    return f"'{cell}" if cell.lstrip().startswith(tuple("=+-@")) else cell


def _is_marked(file: Path) -> bool:
    try:
        with imaging.opened_at_any_size(file) as image:
            return is_predicted_mask(image) or image.info.get("comment") == PREDICTION_MARK.encode()
    except (OSError, SyntaxError):
        return False
