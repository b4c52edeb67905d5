"""The exported file gives `predict`'s masks by itself."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import masksift
from masksift import MasksiftError
from masksift.imaging import InputSpec
from tests import toy_models
from tests.runs import cli
from tests.sources import save


def opened(run, file):
    masksift.export(run, out=file)
    onnx.checker.check_model(model := onnx.load(file))
    assert {node.domain for node in model.graph.node} == {one.domain for one in model.opset_import} == {""}
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    return lambda pixels: session.run(["mask"], {"image": pixels})[0]


def clouds(size, bands=3):
    cells = np.random.default_rng(0).random((bands, 7, 9), np.float32)
    return np.dstack([Image.fromarray(one).resize(size[::-1], Image.Resampling.BICUBIC) for one in cells]).clip(0, 1)


def test_a_trained_network_at_any_size_and_in_grey(finished_run, demo, tmp_path):
    file = tmp_path / "model.onnx"
    assert cli("export", finished_run, "--out", file).returncode == 0
    segment, predictor = opened(finished_run, file), masksift.Predictor(finished_run)
    assert json.loads({one.key: one.value for one in onnx.load(file).metadata_props}["classes"]) == predictor.classes
    image = Image.open(demo / "JPEGImages/val_00.jpg")
    for picture in (image, image.resize((601, 333)), image.resize((70, 90)), image.convert("L"), image.convert("RGBA")):
        mask, expected = segment(np.atleast_3d(np.asarray(picture))), predictor.predict(picture)
        assert (mask.dtype, expected.any()) == (np.uint8, True)
        assert (mask == expected).mean() > 0.995


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("layout", [{}, {"canvas": (75, 90)}, {"scale": 0.7}, {"scale": 1}], ids=str)
def test_tiles_are_cut_and_joined_inside(tmp_path, layout, exact):
    for number in (1, 2):  # so that mask values are not the outputs' numbers
        toy_models.deploy(tmp_path, number, input=InputSpec() if exact else None, **layout)
    segment = opened(tmp_path, tmp_path / "model.onnx")
    for size in ((20, 30), (131, 97), (200, 333)):
        pixels = (255 * clouds(size)).astype(np.uint8)
        assert (segment(pixels) == masksift.Predictor(tmp_path).predict(pixels)).mean() > 0.995


@pytest.mark.parametrize("spec", [{"ranges": ((100, 900), (0, 1500), (200, 1000))}, {"relative": True}], ids=str)
def test_a_sensors_values_are_scaled_inside(tmp_path, spec):
    toy_models.deploy(tmp_path, input=InputSpec(3, no_data=-5, **spec))
    values = 1000 * clouds((300, 280))
    values[3, 3], values[:40, :60], values[200:, 250:] = 1e6, -5, np.nan
    expected = masksift.Predictor(tmp_path).predict(values)
    assert len(np.unique(expected)) == 3
    assert (opened(tmp_path, tmp_path / "model.onnx")(values) == expected).mean() > 0.995


def test_it_replaces_only_its_own_files(tmp_path):
    toy_models.deploy(tmp_path)
    for theirs in (save(tmp_path / "notes.onnx", "mine"), tmp_path / "export/model.onnx"):
        with pytest.raises(MasksiftError, match="so it is kept"):
            masksift.export(tmp_path, out=theirs)
    with pytest.raises(MasksiftError, match="write one of 1"):
        masksift.export(f"{tmp_path}@7", out=tmp_path / "model.onnx")
