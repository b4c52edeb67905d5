"""The faster forms of a trained network."""

import numpy as np
import onnx
import pytest

from masksift.config import ExportConfig
from masksift.inference.model_card import ModelCard
from masksift.inference.onnx_session import open_session
from masksift.networks import int8
from masksift.stages.export import export


def exported(run, out, **settings):
    export(run / "stages/ingest", run / "stages/pseudo_label", run / "stages/train", out, ExportConfig(**settings))
    return ModelCard.load(out), {node.op_type for node in onnx.load(out / "model.onnx").graph.node}


@pytest.mark.slow
def test_tensorrt_gets_float16_and_only_what_it_can_parse(finished_run, tmp_path):
    card, _ = exported(finished_run, tmp_path, device="tensorrt")
    assert (card.device, card.precision) == ("tensorrt", "float16")
    assert card.trial["float16"] == pytest.approx(card.trial["float32"], abs=0.1)
    nodes = onnx.load(tmp_path / "model.onnx").graph.node
    assert {node.domain for node in nodes} == {""}
    assert {node.op_type for node in nodes if "image" in node.input} - {"Shape"} == {"Cast"}


@pytest.mark.slow
def test_a_form_that_loses_accuracy_is_not_kept(finished_run, tmp_path, monkeypatch):
    monkeypatch.setattr(int8, "_WEIGHT_LEVELS", 1)
    card, nodes = exported(finished_run, tmp_path)
    assert card.trial["int8"] < card.trial["float32"] - 0.5
    assert (card.precision, "QuantizeLinear" in nodes) == ("float32", False)
    assert [file.name for file in tmp_path.glob("*.onnx")] == ["model.onnx"]


def test_int8_logits_are_the_same_alone_and_in_a_batch(finished_run):
    assert ModelCard.load(finished_run / "stages/export").precision == "int8"
    session = open_session(finished_run / "stages/export/model.onnx", gpu=False)
    images = np.random.default_rng(0).integers(256, size=(3, 112, 112, 3), dtype=np.uint8)
    images[1], images[2] = 255, 0
    alone, together = (session.run(None, {"image": batch})[0][0] for batch in (images[:1], images))
    np.testing.assert_allclose(alone, together, atol=1e-4)
