"""Masks as pictures: indexed PNGs and overlays."""

import colorsys
import io
import zlib

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont, PngImagePlugin

from masksift.data.records import BACKGROUND, IGNORE
from masksift.imaging import Pixels

PREDICTION_MARK = "masksift prediction"
# Each is the colour that lies farthest from all before it, in CIELAB.
_COLOURS = bytes.fromhex(
    "2277ee ee2222 22cc44 ffdd00 ff00bb 337766 0000ff 883355 dd9977 eeaaff 00ccff 00ffdd "
    "775500 8800aa ccdd88 007700 ff8800 aaff00 999900 005588 dd6699 cc00ff 66bb99 8888bb"
)
_GOLDEN_RATIO = 0.618034  # steps of this size keep any number of hues apart


def palette(classes: list[str]) -> Pixels:
    """One RGB row for each of the 256 labels. Background is black and ignored pixels are white."""
    colours = np.zeros((256, 3), np.uint8)
    for index, name in enumerate(classes):
        if name != BACKGROUND:
            colour = colorsys.hsv_to_rgb(index * _GOLDEN_RATIO % 1, 0.85, 1 - 0.15 * (index % 3))
            colours[index] = list(_COLOURS[3 * index : 3 * index + 3]) or np.multiply(colour, 255)
    colours[IGNORE] = 255
    return colours


def hex_colours(classes: list[str]) -> dict[str, str]:
    return {name: f"#{colour.tobytes().hex()}" for name, colour in zip(classes, palette(classes), strict=False)}


def indexed_image(mask: Pixels, classes: list[str]) -> Image.Image:
    image = Image.fromarray(mask)
    image.putpalette(palette(classes).tobytes())
    return image


def overlay(image: Image.Image, mask: Pixels, classes: list[str]) -> Image.Image:
    colours = indexed_image(mask, classes).convert("RGB")
    opacity = np.where(palette(classes).any(1), 140, 0).astype(np.uint8)[mask]
    return Image.composite(colours, image, Image.fromarray(opacity))


def with_legend(picture: Image.Image, labels: list[int], classes: list[str]) -> Image.Image:
    """Along its bottom, unless that would hide more than a third of the picture."""
    size, colours = max(9, picture.width // 50), palette(classes)
    places: list[tuple[int, int, str, tuple[int, ...]]] = []
    font, x, y = ImageFont.load_default(size), size // 2, size // 2
    for label in (label for label in labels if classes[label] != BACKGROUND):
        width = round(font.getlength(name := _short(classes[label]))) + 5 * size // 2
        if x + width > picture.width and places:
            x, y = size // 2, y + 3 * size // 2
        places.append((x, y, name, tuple(colours[label].tolist())))
        x += width
    legend, drawn = Image.new("RGB", (picture.width, y + 3 * size // 2), "white"), picture.copy()
    for x, y, name, colour in places:
        ImageDraw.Draw(legend).rectangle((x, y, x + size, y + size), colour)
        ImageDraw.Draw(legend).text((x + 4 * size // 3, y), name, "black", font)
    if places and 3 * legend.height <= picture.height:
        drawn.paste(legend, (0, picture.height - legend.height))
    return drawn


def draw_name(picture: Image.Image, corner: tuple[float, float], name: str, colour: tuple[int, ...]) -> None:
    draw, font, text = ImageDraw.Draw(picture), ImageFont.load_default(16), _short(name)
    x, y = max(0, min(corner[0], picture.width - font.getlength(text) - 6)), max(0, corner[1] - 20)
    draw.rectangle((x, y, x + font.getlength(text) + 6, y + 20), colour)
    draw.text((x + 3, y), text, "black" if np.dot(colour, (0.3, 0.59, 0.11)) > 140 else "white", font)


def _short(name: str) -> str:
    return name if len(name) <= 30 else f"{name[:27]}..."


def with_strokes(image: Image.Image, marks: Pixels, classes: list[str]) -> Image.Image:
    """`marks` may have another size. Strokes are thickened, so that they still show."""
    drawn = image.copy()
    for label in np.setdiff1d(marks, IGNORE).tolist():
        shrunk = Image.fromarray(np.float32(marks == label)).resize(image.size, Image.Resampling.BOX)
        stroke = Image.fromarray(np.uint8(255) * (np.asarray(shrunk) > 0)).filter(ImageFilter.MaxFilter(3))
        drawn.paste(tuple(palette(classes)[label].tolist()), mask=stroke)
    return drawn


def marked_png(mask: Pixels, classes: list[str]) -> bytes:
    mark = PngImagePlugin.PngInfo()
    mark.add_text("Software", _mark(image := indexed_image(mask, classes)))
    image.save(buffer := io.BytesIO(), "PNG", pnginfo=mark, compress_level=1)
    return buffer.getvalue()


def is_predicted_mask(image: Image.Image) -> bool:
    """False once someone has painted on it, even if their editor kept the mark."""
    return str(image.info.get("Software")).startswith(PREDICTION_MARK) and image.info["Software"] == _mark(image)


def _mark(image: Image.Image) -> str:
    return f"{PREDICTION_MARK} {zlib.crc32(image.tobytes()):08x}"
