"""The demo set: textured, irregular objects on mottled ground, generated as one Pascal VOC source."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from masksift.data.masks import boxes_around
from masksift.data.pictures import indexed_image
from masksift.data.records import BACKGROUND
from masksift.imaging import Pixels
from masksift.runtime.errors import MasksiftError
from masksift.storage.artifacts import staged_folder

CLASSES = [BACKGROUND, "leaf", "pebble", "coral"]
COUNTS = {"masked": 10, "boxed": 60, "unlabeled": 12, "val": 16}

_PHOTOS, _BOXED, _MISTAKE_EVERY = 100, 60, 20  # of the tutorial
_WIDTH, _HEIGHT = 160, 128
_COLOURS = {"leaf": (70, 140, 60), "pebble": (120, 125, 150), "coral": (205, 95, 85)}
_Y, _X = np.mgrid[:_HEIGHT, :_WIDTH]


@contextmanager
def _new_folder(folder: Path) -> Iterator[Path]:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise MasksiftError(f"{folder}: is not empty, and nothing in it is replaced. Name a new folder.")
    with staged_folder(folder.resolve()) as root:
        yield root


def write_tutorial(folder: Path) -> None:
    """Bare photos, and apart from them the labels that the reader would draw. A few boxes have the wrong class."""
    random = np.random.default_rng(1)
    with _new_folder(folder) as root:
        for name in ("photos", "answers/masks", "answers/boxed"):
            (root / name).mkdir(parents=True)
        (root / "answers/classes.txt").write_text("\n".join(CLASSES) + "\n", "ascii")
        for number in range(_PHOTOS):
            name, (image, mask) = f"photo_{number:02}", _scene(random, first_label=1 + number % 3)
            Image.fromarray(image).save(photo := root / "photos" / f"{name}.jpg", quality=92)
            indexed_image(mask, CLASSES).save(root / "answers/masks" / f"{name}.png")
            if number < _BOXED:
                if (number + 1) % _MISTAKE_EVERY == 0:
                    mask = np.where(mask > 0, 1 + mask % 3, mask)
                (root / "answers/boxed" / photo.name).write_bytes(photo.read_bytes())
                _boxes_xml(name, mask).write(root / "answers/boxed" / f"{name}.xml")


def write_demo(folder: Path) -> None:
    random = np.random.default_rng(0)
    with _new_folder(folder) as root:
        for name in ("JPEGImages", "SegmentationClass", "Annotations", "ImageSets/Segmentation"):
            (root / name).mkdir(parents=True)
        (root / "classes.txt").write_text("\n".join(CLASSES) + "\n", "ascii")
        ids = {role: [f"{role}_{number:02}" for number in range(count)] for role, count in COUNTS.items()}
        (root / "ImageSets/Segmentation/val.txt").write_text("\n".join(ids["val"]) + "\n", "ascii")
        for role, names in ids.items():
            for number, name in enumerate(names):
                image, mask = _scene(random, first_label=1 + number % 3)
                Image.fromarray(image).save(root / "JPEGImages" / f"{name}.jpg", quality=92)
                if role == "boxed":
                    _boxes_xml(name, mask).write(root / "Annotations" / f"{name}.xml")
                elif role != "unlabeled":
                    indexed_image(mask, CLASSES).save(root / "SegmentationClass" / f"{name}.png")


def _scene(random: np.random.Generator, first_label: int) -> tuple[Pixels, Pixels]:
    ground = random.integers((130, 110, 70), (190, 170, 130))
    image = ground + (50 * _noise(random, 32) + 25 * _noise(random, 6))[..., None]
    mask = np.zeros((_HEIGHT, _WIDTH), np.uint8)
    for label in [*random.integers(1, len(CLASSES), random.integers(3)), first_label]:
        inside = _blob(random)
        colour = _COLOURS[CLASSES[label]] + random.integers(-25, 26, 3)
        image[inside] = (colour + _texture(random, CLASSES[label])[..., None])[inside]
        mask[inside] = label
    return (image + random.normal(0, 4, image.shape)).clip(0, 255).astype(np.uint8), mask


def _noise(random: np.random.Generator, grain: int) -> NDArray[np.floating]:
    coarse = Image.fromarray(random.integers(256, size=(_HEIGHT // grain, _WIDTH // grain), dtype=np.uint8))
    return np.asarray(coarse.resize((_WIDTH, _HEIGHT), Image.Resampling.BICUBIC)) / 255 - 0.5


def _blob(random: np.random.Generator) -> NDArray[np.bool_]:
    x, y = _X - random.uniform(25, _WIDTH - 25), _Y - random.uniform(25, _HEIGHT - 25)
    angle = np.arctan2(y, x)
    lobes = sum(random.uniform(0.1, 0.5) / count * np.sin(count * angle + random.uniform(0, 7)) for count in (2, 3, 5))
    return np.hypot(x, y) < random.uniform(16, 32) * (1 + lobes)


def _texture(random: np.random.Generator, name: str) -> NDArray[np.floating]:
    if name == "leaf":
        turn = random.uniform(0, np.pi)
        return 30 * np.sin(_X * np.cos(turn) + _Y * np.sin(turn) + 4 * _noise(random, 16))
    return 90 * _noise(random, 2) if name == "pebble" else 70.0 * (_noise(random, 4) > 0.2)


def _boxes_xml(name: str, mask: Pixels) -> ElementTree.ElementTree:
    def add(parent: ElementTree.Element, **children: object) -> None:
        for tag, text in children.items():
            ElementTree.SubElement(parent, tag).text = str(text)

    root = ElementTree.Element("annotation")
    add(root, filename=f"{name}.jpg")
    add(ElementTree.SubElement(root, "size"), width=_WIDTH, height=_HEIGHT)
    for box in boxes_around(mask, background=0):
        add(item := ElementTree.SubElement(root, "object"), name=CLASSES[box.label])
        add(ElementTree.SubElement(item, "bndbox"), xmin=box.x0 + 1, ymin=box.y0 + 1, xmax=box.x1, ymax=box.y1)
    return ElementTree.ElementTree(root)
