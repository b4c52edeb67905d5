"""Time `masksift check`: indexing a large COCO file, a first and a repeated check, and growth with the data.

    python -m benchmarks.check_speed [--source FOLDER]

The generated sets have 7 polygons of 24 vertices an image, as COCO has, and small JPEG images.
"""

import io
import json
import tempfile
from pathlib import Path

import numpy as np
import typer
from PIL import Image

from benchmarks.processes import timed

WIDTH, HEIGHT, OBJECTS, VERTICES = 160, 120, 7, 24
INDEX = (
    "from masksift.data.readers.detect import *; import sys, pathlib; read_source(Listing(pathlib.Path(sys.argv[1])))"
)


def write_coco(root: Path, count: int, real_images: bool) -> Path:
    """Indexing opens no image, so for it they can be empty files."""
    random = np.random.default_rng(0)
    (root / "images").mkdir(parents=True)
    angles = np.linspace(0, 2 * np.pi, VERTICES, endpoint=False)
    ring = np.column_stack([np.cos(angles), np.sin(angles)]) * 15
    outlines = [json.dumps((ring + random.uniform(15, 100, 2)).round(2).ravel().tolist()) for _ in range(997)]
    images = [{"id": i, "file_name": f"{i:06}.jpg", "width": WIDTH, "height": HEIGHT} for i in range(count)]
    with (root / "annotations.json").open("w", encoding="ascii") as stream:
        categories = [{"id": i, "name": f"class {i}"} for i in range(80)]
        stream.write(f'{{"images": {json.dumps(images)}, "categories": {json.dumps(categories)}, "annotations": [')
        for i in range(count * OBJECTS):
            fields = f'"id": {i}, "image_id": {i // OBJECTS}, "category_id": {i % 80}, "bbox": [1.5, 2.5, 30, 30]'
            stream.write(f'{"," * bool(i)}{{{fields}, "iscrowd": 0, "segmentation": [{outlines[i % 997]}]}}')
        stream.write("]}")
    for image in images:
        encoded = io.BytesIO()
        if real_images:
            Image.fromarray(random.integers(256, size=(15, 20, 3), dtype=np.uint8)).resize((WIDTH, HEIGHT)).save(
                encoded, "JPEG"
            )
        (root / "images" / str(image["file_name"])).write_bytes(encoded.getvalue())
    return root


def main(source: Path | None = None, indexed: int = 100_000, checked: int = 20_000) -> None:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        sources = {
            f"{count:,} images": write_coco(work / str(count), count, True) for count in (checked // 10, checked)
        }
        large = write_coco(work / "large", indexed, False)
        megabytes = (large / "annotations.json").stat().st_size / 1e6
        print(f"index {indexed:,} images ({megabytes:.0f} MB):", timed(work / "cache", "-c", INDEX, large))
        for name, root in (sources | ({source.name: source} if source else {})).items():
            for attempt in ("first", "second"):
                print(f"{attempt} check of {name}:", timed(work / "cache", "-m", "masksift", "check", root), flush=True)


if __name__ == "__main__":
    typer.run(main)
