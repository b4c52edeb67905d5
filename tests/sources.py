"""Write small sources, and read them back."""

import json
import zlib

import numpy as np
from PIL import Image

import masksift

WIDTH, HEIGHT = 40, 30


def photo(file, size=(WIDTH, HEIGHT), seed=None, **options):
    """Noise that differs from file to file, unless they share a seed."""
    file.parent.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(zlib.crc32("/".join(file.parts[-3:]).encode()) if seed is None else seed)
    Image.fromarray(random.integers(256, size=(size[1], size[0], 3), dtype=np.uint8)).save(file, **options)
    return file


def blob(value=1, size=(WIDTH, HEIGHT)):
    """An L of 175 pixels."""
    mask = np.zeros(size[::-1], np.uint8)
    mask[5:15, 10:30] = value
    mask[5:10, 10:15] = 0
    return mask


def save(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(file)
    elif isinstance(content, bytes):
        file.write_bytes(content)
    else:
        file.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return file


def mask_folder(root, masks, classes=None):
    for name, mask in masks.items():
        photo(root / "images" / f"{name}.png", mask.shape[1::-1])
        save(root / "masks" / f"{name}.png", mask)
    if classes:
        save(root / "classes.txt", "\n".join(classes))
    return root


def coco(root, objects, size=(WIDTH, HEIGHT), name="a.png", **photo_options):
    """One image. `objects` pairs a class name with the rest of its annotation."""
    photo(root / "images" / name, **photo_options)
    names = list(dict.fromkeys(name for name, _ in objects))
    document = {
        "images": [{"id": 7, "file_name": name, "width": size[0], "height": size[1]}],
        "categories": [{"id": 3 * index, "name": name} for index, name in enumerate(names)],
        "annotations": [{"image_id": "7", "category_id": 3 * names.index(name)} | rest for name, rest in objects],
    }
    save(root / "annotations.json", document)
    return root


def check(*sources, val=None, **settings):
    """Nothing is held out unless a test asks for it."""
    data = {f"data.{key}": value for key, value in ({"val_share": 0} | settings).items()}
    return masksift.check(sources, val=val, settings=data)


def named_mask(result, index=0):
    """A sample's true mask as class names, with an empty name for ignored pixels."""
    dataset = result.dataset
    names = np.array(dataset.classes + [""] * (256 - len(dataset.classes)))
    return names[dataset.true_mask(dataset.samples[index])]


def named_boxes(result, index=0):
    dataset = result.dataset
    return [(dataset.classes[b.label], b.x0, b.y0, b.x1, b.y1) for b in dataset.samples[index].boxes]


def messages(result, severity):
    return "\n".join(str(problem) for problem in result.problems if problem.severity == severity)
