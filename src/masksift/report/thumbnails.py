"""Small pictures to embed in a page."""

import base64
import io
from collections.abc import Iterable

from PIL import Image, ImageDraw

from masksift.data.dataset import Dataset
from masksift.data.pictures import palette
from masksift.data.records import Box, Sample

_SIDE = 360


def thumbnail(dataset: Dataset, sample: Sample) -> Image.Image:
    scale = _SIDE / max(sample.size)
    size = (max(1, round(sample.width * scale)), max(1, round(sample.height * scale)))
    return dataset.image(sample).resize(size, reducing_gap=2)


def draw_boxes(
    picture: Image.Image, sample: Sample, boxes: Iterable[Box], classes: list[str], stressed: bool = False
) -> Image.Image:
    draw, colours = ImageDraw.Draw(drawn := picture.copy()), palette(classes)
    for box in boxes:
        edges = [edge * _SIDE / max(sample.size) for edge in box.edges]
        if stressed:
            draw.rectangle(edges, outline="white", width=7)
        draw.rectangle(
            edges, outline="#e0102f" if stressed else tuple(colours[box.label].tolist()), width=2 + 2 * stressed
        )
    return drawn


def as_jpeg(picture: Image.Image) -> str:
    picture.save(buffer := io.BytesIO(), "JPEG", quality=80)
    return base64.b64encode(buffer.getvalue()).decode()
