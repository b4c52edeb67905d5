"""Small pictures to embed in a page."""

import base64
import io
from collections.abc import Iterable

from PIL import Image, ImageDraw

from masksift.data.dataset import Dataset
from masksift.data.pictures import draw_name, palette
from masksift.data.records import IGNORE, Box, Sample
from masksift.imaging import Size

_SIDE = 560  # shown smaller, until it is clicked
_MOST_NAMES = 20  # more would hide the picture


def thumbnail_size(sample: Sample) -> Size:
    height, width = (max(1, round(side * _SIDE / max(sample.size))) for side in sample.size)
    return height, width


def thumbnail(dataset: Dataset, sample: Sample) -> Image.Image:
    return dataset.image(sample).resize(thumbnail_size(sample)[::-1], reducing_gap=2)


def draw_boxes(
    picture: Image.Image, sample: Sample, boxes: Iterable[Box], classes: list[str], stressed: bool = False
) -> Image.Image:
    draw, colours = ImageDraw.Draw(drawn := picture.copy()), palette(classes)
    for number, box in enumerate(boxes):
        edges = [edge * _SIDE / max(sample.size) for edge in box.edges]
        if stressed:
            draw.rectangle(edges, outline="white", width=7)
        draw.rectangle(
            edges, outline="#e0102f" if stressed else tuple(colours[box.label].tolist()), width=2 + 2 * stressed
        )
        if box.label != IGNORE and number < _MOST_NAMES:
            draw_name(drawn, (edges[0], edges[1]), classes[box.label], tuple(colours[box.label].tolist()))
    return drawn


def as_jpeg(picture: Image.Image) -> str:
    picture.save(buffer := io.BytesIO(), "JPEG", quality=70)
    return base64.b64encode(buffer.getvalue()).decode()
