"""Time every job through every interface, on generated sets: few and many images, tiny and huge ones, many classes.

    python -m benchmarks.timing [--only SET]... [--no-tools]

Training is held to 100 steps, so that what grows with the data shows. SAM's time for each image is constant, and is
measured by `benchmarks.labelling`; the sets of thousands use rectangles.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import typer
import yaml
from PIL import Image, ImageDraw

from benchmarks.processes import timed
from masksift import Client, Predictor
from masksift.config import Config
from masksift.data.pictures import palette
from masksift.serving.triton.server import running_triton

PROJECT = Path(__file__).parents[1]


class Shape(NamedTuple):
    images: int
    masks: int
    size: tuple[int, int]
    classes: int
    labeler: str = "auto"


SETS = {
    "20": Shape(20, 12, (64, 64), 2),
    "2,000": Shape(2_000, 100, (64, 64), 2, "rectangle"),
    "20,000": Shape(20_000, 1_000, (64, 64), 2, "rectangle"),
    "24 MP": Shape(20, 12, (6000, 4000), 2),
    "150 classes": Shape(400, 300, (64, 64), 150),
}


def write_set(root: Path, shape: Shape) -> None:
    """Two ellipses an image, coloured by class. Masks are PNG files, and boxes a COCO file."""
    random, names = np.random.default_rng(0), ["background", *(f"class {n}" for n in range(1, shape.classes))]
    colours, images = palette(names), []
    boxes: list[object] = []
    for folder in ("masked/images", "masked/masks", "boxed/images"):
        (root / folder).mkdir(parents=True)
    for number in range(shape.images):
        image = Image.fromarray(random.integers(60, 160, (16, 16, 3), np.uint8)).resize(shape.size)
        mask, masked = Image.new("L", shape.size), number < shape.masks
        for label in random.integers(1, shape.classes, 2).tolist():
            corner, sides = random.uniform([[0.0], [0.15]], [[0.6], [0.4]], (2, 2)) * shape.size
            ImageDraw.Draw(image).ellipse([*corner, *corner + sides], tuple(colours[label].tolist()))
            ImageDraw.Draw(mask).ellipse([*corner, *corner + sides], label)
            if not masked:
                boxes.append({"id": len(boxes), "image_id": number, "category_id": label, "bbox": [*corner, *sides]})
        image.save(root / ("masked" if masked else "boxed") / f"images/{number}.jpg")
        if masked:
            mask.save(root / f"masked/masks/{number}.png")
        else:
            images.append({"id": number, "file_name": f"{number}.jpg", "width": image.width, "height": image.height})
    categories = [{"id": label, "name": name} for label, name in enumerate(names) if label]
    (root / "masked/classes.txt").write_text("\n".join(names), "ascii")
    document = {"images": images, "annotations": boxes, "categories": categories}
    (root / "boxed/annotations.json").write_text(json.dumps(document), "ascii")


def each(job: Callable[[Path], object], image: Path) -> str:
    job(image)
    start = time.perf_counter()
    for _ in range(10):
        job(image)
    return f"{100 * (time.perf_counter() - start):.0f} ms"


def measurements(work: Path, shape: Shape, tools: bool) -> Iterator[tuple[str, str]]:
    def python(*arguments: object) -> str:
        return timed(work / "cache", *arguments, folder=work)

    write_set(work / "data", shape)
    settings = {"data.sources": ["data/masked", "data/boxed"], "train.steps": 100, "gate.min_miou": 0}
    config = Config().with_settings(settings | {"pseudo_label.labeler": shape.labeler})
    (work / "params.yaml").write_text(yaml.safe_dump(config.model_dump(mode="json")), "ascii")
    for name in ("pipelines", "components"):
        (work / name).symlink_to(PROJECT / name)
    shutil.copy(PROJECT / "dvc.yaml", work)
    subprocess.run([sys.executable, "-m", "dvc", "init", "--no-scm", "--quiet"], cwd=work, check=True)
    image, cli, params = work / "data/masked/images/0.jpg", ("-m", "masksift"), ("--config", "params.yaml")
    time.sleep(2)  # files that have only just been written are not trusted to be unchanged
    repeated = {
        "`check`": (*cli, "check", *params),
        "`run`": (*cli, "run", *params, "--out", "cli"),
        "`dvc repro`, cache warm": ("-m", "dvc", "repro"),
        "Local Kubeflow, cache warm": ("-m", "pipelines", "local", *params, "--out", "kubeflow"),
    }
    for name, arguments in list(repeated.items())[: None if tools else 2]:
        yield name, python(*arguments)
        yield f"{name}, again", python(*arguments)
    yield "`masksift.run`, again", python("-c", "import masksift; masksift.run(config='params.yaml', out='cli')")
    yield "`predict`, one image", python(*cli, "predict", "cli", image, "--out", "one")
    yield "`predict`, the boxed images", python(*cli, "predict", "cli", "data/boxed", "--out", "all")
    yield "`predict --to coco`, the same", python(*cli, "predict", "cli", "data/boxed", "--to", "coco", "--out", "coco")
    yield "`evaluate`", python(*cli, "evaluate", "cli", "data/masked")
    yield "`compare`", python(*cli, "compare", "cli", "cli@candidate")
    yield "`export`", python(*cli, "export", "cli", "--out", "model.onnx")
    yield "`cache`", python(*cli, "cache")
    yield "`review`", python(*cli, "review", "cli", "--out", "next")
    yield "`Predictor`, each image", each(Predictor(work / "cli").predict, image)
    with running_triton(work / "cli/model_repository") as server, Client(server.grpc_address) as client:
        yield "gRPC, each image", each(client.predict, image)


def main(only: list[str] | None = None, tools: bool = True) -> None:
    """--no-tools leaves out DVC and Kubeflow."""
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for name in only or SETS:
        with tempfile.TemporaryDirectory() as work:
            for job, figure in measurements(Path(work), SETS[name], tools):
                print(f"| {name} | {job} | {figure} |", flush=True)
    with tempfile.TemporaryDirectory() as work:
        print("`masksift --help`:", timed(Path(work), "-m", "masksift", "--help"))


if __name__ == "__main__":
    typer.run(main)
