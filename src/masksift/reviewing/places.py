"""Where in an image one stroke would teach the most."""

import cv2
import numpy as np
from PIL import Image, ImageDraw

from masksift import imaging
from masksift.data.masks import resampled
from masksift.data.records import IGNORE, Box
from masksift.imaging import Logits, Pixels

_CELLS, _PLACE_CELLS = 48, 7  # across the image, and across the place
_PREVIEW_SIDE = 1024


def place_for_a_stroke(logits: Logits, marks: Pixels) -> Box:
    """The part of which the network is least sure, away from what is marked. Its label is the network's guess there."""
    grid = (_CELLS, _CELLS)
    doubt = cv2.resize(1 - imaging.confidence(logits), grid, interpolation=cv2.INTER_AREA)
    marked = cv2.resize((marks != IGNORE).astype(np.float32), grid, interpolation=cv2.INTER_AREA) > 0
    doubt[cv2.dilate(marked.view(np.uint8), np.ones((3, 3), np.uint8)) > 0] = 0
    # Squared, so that a region in doubt outweighs the line of doubt along every outline.
    sums = np.lib.stride_tricks.sliding_window_view(doubt**2, (_PLACE_CELLS,) * 2).sum((2, 3))
    row, column = map(int, np.unravel_index(sums.argmax(), sums.shape))
    guesses = resampled(imaging.best_class(logits), grid)[row:, column:][:_PLACE_CELLS, :_PLACE_CELLS]
    (top, bottom), (left, right) = (
        (start * side // _CELLS, -(-(start + _PLACE_CELLS) * side // _CELLS))
        for start, side in zip((row, column), marks.shape, strict=True)
    )
    return Box(int(np.bincount(guesses.ravel()).argmax()), left, top, right, bottom)


def request(place: Box, classes: list[str]) -> str:
    return (
        f"Draw a stroke on each class between ({place.x0}, {place.y0}) and ({place.x1}, {place.y1}). "
        f"The model leans to {classes[place.label]} there."
    )


def preview(image: Image.Image, place: Box) -> Image.Image:
    shown = image.copy()
    shown.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE))
    edges = [edge * shown.width / image.width for edge in place.edges]
    for colour, width in (("white", 4), ("#e0102f", 2)):
        ImageDraw.Draw(shown).rectangle(edges, outline=colour, width=width)
    return shown
