"""What `predict` reads and writes. The toy model names a pixel's strongest colour."""

import csv
import json

import cv2
import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from rasterio.features import rasterize

import masksift
from masksift import MasksiftError
from masksift.inference.output_formats import coco_image
from masksift.inference.regions import areas
from tests import toy_models
from tests.runs import cli
from tests.sources import check, messages, named_mask, save

PLACE = rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 4_100_000)


@pytest.fixture
def run(tmp_path):
    toy_models.deploy(tmp_path / "run", scale=1)
    return tmp_path / "run"


def ringed():
    """Green, with a red ring around a blue square, and a second red square."""
    pixels = np.zeros((64, 96, 3), np.uint8)
    pixels[:], pixels[8:40, 8:40], pixels[16:32, 16:32], pixels[50:60, 70:90] = np.eye(3)[[1, 0, 2, 0]] * 200
    return pixels


def names_of(pixels):
    return np.array(["red", "green", "blue"])[pixels.argmax(2)]


@given(arrays(np.uint8, (9, 11), elements=st.integers(0, 2)))
def test_polygons_give_back_every_pixel_of_thin_things_and_holes(mask):
    painted = np.zeros_like(mask)
    for one in coco_image("a", mask, ["background", "b", "c"]).objects:
        painted += one["category_id"] * coco_mask.decode(coco_mask.frPyObjects(one["segmentation"], 9, 11))[..., 0]
    assert np.array_equal(painted, mask)
    for label, pixels, regions in areas(mask):
        assert (pixels, regions) == ((mask == label).sum(), cv2.connectedComponents(np.uint8(mask == label))[0] - 1)


@pytest.mark.parametrize("to", ["coco", "yolo", "labelme"])
def test_polygons_read_back_but_only_as_drafts(run, tmp_path, to):
    image = save(tmp_path / "data/images/a.png", ringed())
    out = tmp_path / "data/labels"
    assert masksift.predict(run, image, out=out, to=to) == 1
    masksift.predict(run, image, out=out, to=to)  # its own files may be replaced
    assert "uncorrected drafts" in messages(check(tmp_path / "data"), "error")
    assert (named_mask(check(tmp_path / "data", allow_drafts=True)) == names_of(ringed())).mean() > 0.99
    if to == "coco":
        coco = COCO(out / "annotations.json")
        red = coco.loadAnns(coco.getAnnIds(catIds=coco.getCatIds(catNms=["red"])))
        assert sorted(coco.annToMask(one).sum() for one in red) == [200, 768]
    else:
        save(next(out.glob("a.*")), "corrected")
        with pytest.raises(MasksiftError, match="is not a prediction"):
            masksift.predict(run, image, out=out, to=to)


def test_a_geotiff_keeps_its_place_on_the_earth(run, tmp_path):
    layout = {"height": 64, "width": 96, "count": 3, "dtype": "uint8", "crs": "EPSG:32633", "transform": PLACE}
    with rasterio.open(image := tmp_path / "=a.tif", "w", **layout) as file:
        file.write(ringed().transpose(2, 0, 1))
    out = tmp_path / "out"
    assert cli("predict", run, image, "--out", out, "--confidence").returncode == 0
    masksift.predict(run, image, out=out, to="geojson")
    classes = np.array((out / "classes.txt").read_text().split())
    for name in ("confidence/=a.tif", "=a.tif"):
        with rasterio.open(out / name) as file:
            assert (file.crs.to_epsg(), file.transform) == (32633, PLACE)
            mask = file.read(1)
    assert np.array_equal(classes[mask], names_of(ringed()))
    document = json.loads((out / "=a.geojson").read_text())
    shapes = [(one["geometry"], one["properties"]["value"]) for one in document["features"]]
    assert np.array_equal(rasterize(shapes, mask.shape, transform=PLACE), mask)
    assert document["crs"]["properties"]["name"].endswith("EPSG::32633")
    rows = {row["class"]: row for row in csv.DictReader((out / "areas.csv").read_text("utf-8-sig").splitlines())}
    assert [rows["red"][key] for key in ("image", "pixels", "regions", "square_metres")] == [
        "'=a.tif",
        "968",
        "2",
        "242.0",
    ]


def test_each_frame_of_a_video_gets_a_mask_and_a_broken_one_is_named(run, tmp_path):
    save(tmp_path / "clips/broken.mp4", "#EXTM3U")
    video = cv2.VideoWriter(str(tmp_path / "clips/a.mp4"), cv2.VideoWriter_fourcc(*"mp4v"), 5, (96, 64))
    for channel in range(3):
        video.write(np.full((64, 96, 3), 200 * np.eye(3)[channel], np.uint8))
    video.release()
    with pytest.raises(MasksiftError, match=r"broken.mp4: cannot be read as a video.*\nThe other 3"):
        masksift.predict(run, tmp_path / "clips", out=(out := tmp_path / "out"), overlays=True)
    classes = (out / "classes.txt").read_text().split()
    assert [classes[np.asarray(Image.open(file)).max()] for file in sorted(out.glob("a.mp4/*"))] == [
        "blue",
        "green",
        "red",
    ]
    assert min(Image.open(out / "overlays/a.mp4/000000.jpg").getpixel((95, 63))) > 230  # the legend's white


def test_arrays_are_images_too(run):
    predictor = masksift.Predictor(run)
    assert np.array_equal(
        np.array(predictor.classes)[predictor.predict(ringed()[:, ::-1])], names_of(ringed())[:, ::-1]
    )
    assert predictor.predict(ringed()[..., 0]).shape == predictor.predict(ringed()[..., :1]).shape == (64, 96)
    for unfit in (ringed().transpose(2, 0, 1), ringed()[None], np.zeros((0, 4)), np.array([["a"]])):
        with pytest.raises(MasksiftError, match="height, width, bands"):
            predictor.predict(unfit)
