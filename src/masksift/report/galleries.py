"""The report's pictures. Their number and size are fixed, so the page stays small for any data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from masksift import imaging
from masksift.data.dataset import Dataset, image_file
from masksift.data.evidence import PseudoLabelStore, is_guessed
from masksift.data.masks import resampled
from masksift.data.pictures import overlay, with_strokes
from masksift.data.records import IGNORE, Box, Sample
from masksift.evaluation.metrics import Evaluation
from masksift.imaging import Pixels
from masksift.inference.predictor import Predictor
from masksift.report.thumbnails import as_jpeg, draw_boxes, thumbnail, thumbnail_size
from masksift.reviewing.insights import Insights
from masksift.reviewing.next_masks import why_worth_a_mask
from masksift.runtime.parallel import parallel_map

_ROWS, _SUSPECTS = 6, 8
_SAMPLED = 200  # images among which to look for weights worth showing

Notes = Sequence[tuple[Sample, str]]


class Row(NamedTuple):
    file: str
    note: str
    pictures: dict[str, str]  # base64 JPEG by caption


@dataclass
class Galleries:
    dataset: Dataset
    store: PseudoLabelStore
    insights: Insights
    predictor: Predictor

    def weights(self) -> list[Row]:
        """From the least trusted pseudo-labels to typical ones."""

        def pictures(sample: Sample, picture: Image.Image) -> dict[str, Image.Image]:
            pseudo = self.store.read(sample)
            guessed = is_guessed(resampled(pseudo.certainty, picture.size[::-1]))
            weights = np.where(guessed, cv2.resize(trust[sample.digest], picture.size), np.uint8(255))
            return {
                "Image and boxes": draw_boxes(picture, sample, sample.boxes, self.dataset.classes),
                "Pseudo-label": self._tinted(picture, pseudo.guess),
                "CAM-Net's weights": Image.composite(
                    picture, Image.new("RGB", picture.size, "#e0102f"), Image.fromarray(weights)
                ),
                "Prediction": self._predicted(sample, picture),
            }

        weak = [
            s for s in self.dataset.training("boxes", "mixed", "sparse", "unlabeled") if s.digest in self.insights.trust
        ]
        trust = {sample.digest: self.insights.trust[sample.digest] for sample in weak[:_SAMPLED]}
        ordered = sorted(weak[:_SAMPLED], key=lambda sample: trust[sample.digest].mean())
        chosen = ordered[:: max(1, len(ordered) // (2 * _ROWS))][:_ROWS]
        return _rows(self.dataset, [(sample, "") for sample in chosen], pictures)

    def worst(self, evaluation: Evaluation | None) -> list[Row]:
        ious = evaluation.image_ious() if evaluation else {}
        scored = sorted(
            (one for one in self.dataset.validation if one.digest in ious), key=lambda one: ious[one.digest]
        )
        notes = [(sample, f"IoU over all its pixels: {ious[sample.digest]:.0f}") for sample in scored[:_ROWS]]
        return mask_rows(self.dataset, self.dataset.classes, notes, {"Prediction": self._mask})

    def suspects(self) -> list[Row]:
        def pictures(sample: Sample, picture: Image.Image) -> dict[str, Image.Image]:
            marked = _labelled(self.dataset, sample, picture, gravest[sample.digest].box)
            return {"Labels": marked, "Prediction": self._predicted(sample, picture)}

        gravest = {one.digest: one.concerns[0] for one in self.insights.suspects()[:_SUSPECTS]}
        samples = {sample.digest: sample for sample in self.dataset.training()}
        notes = [(samples[digest], concern.reason(self.dataset.classes)) for digest, concern in gravest.items()]
        return _rows(self.dataset, notes, pictures)

    def next_masks(self, samples: list[Sample]) -> list[Row]:
        notes = zip(samples, why_worth_a_mask(self.dataset, self.insights, samples), strict=True)
        return _rows(self.dataset, list(notes), lambda _, picture: {"": picture})

    def _tinted(self, picture: Image.Image, mask: Pixels) -> Image.Image:
        return _tinted(picture, mask, self.dataset.classes)

    def _predicted(self, sample: Sample, picture: Image.Image) -> Image.Image:
        return self._tinted(picture, self._mask(sample))

    def _mask(self, sample: Sample) -> Pixels:
        logits, _ = self.predictor.logits(image_file(self.dataset.path(sample.image)))
        return imaging.full_size_mask(logits, *thumbnail_size(sample))


def mask_rows(
    dataset: Dataset, classes: list[str], notes: Notes, masks: Mapping[str, Callable[[Sample], Pixels]]
) -> list[Row]:
    """Each image, its true mask, and `masks` under their captions."""

    def pictures(sample: Sample, picture: Image.Image) -> dict[str, Image.Image]:
        shown = {"True mask": dataset.true_mask, **masks}
        return {"Image": picture} | {
            caption: _tinted(picture, mask(sample), classes) for caption, mask in shown.items()
        }

    return _rows(dataset, notes, pictures)


def _rows(
    dataset: Dataset, notes: Notes, pictures: Callable[[Sample, Image.Image], dict[str, Image.Image]]
) -> list[Row]:
    def row(pair: tuple[Sample, str]) -> Row:
        sample, note = pair
        drawn = pictures(sample, thumbnail(dataset, sample))
        return Row(sample.image.path, note, {caption: as_jpeg(picture) for caption, picture in drawn.items()})

    return list(parallel_map(row, notes))


def draft_row(dataset: Dataset, sample: Sample, name: str, note: str, draft: Pixels, place: Box | None) -> Row:
    """`place` is framed."""
    labelled = _labelled(dataset, sample, picture := thumbnail(dataset, sample), place)
    pictures = {"Labels": labelled} | (
        {"Draft": _tinted(picture, draft, dataset.classes)} if draft.min() != IGNORE else {}
    )
    return Row(name, note, {caption: as_jpeg(one) for caption, one in pictures.items()})


def _labelled(dataset: Dataset, sample: Sample, picture: Image.Image, stressed: Box | None) -> Image.Image:
    if sample.kind == "mask":
        picture = _tinted(picture, dataset.true_mask(sample), dataset.classes)
    elif sample.strokes:
        picture = with_strokes(picture, dataset.marks(sample), dataset.classes)
    picture = draw_boxes(picture, sample, sample.boxes, dataset.classes)
    return draw_boxes(picture, sample, [stressed] if stressed else [], dataset.classes, stressed=True)


def _tinted(picture: Image.Image, mask: Pixels, classes: list[str]) -> Image.Image:
    return overlay(picture, resampled(mask, picture.size[::-1]), classes)
