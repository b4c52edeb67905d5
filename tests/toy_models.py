"""Tiny ONNX models for serving tests: a pixel's class is its strongest colour channel."""

import io

import numpy as np
import onnx
from PIL import Image

from masksift.inference.model_card import ModelCard
from masksift.inference.versions import Provenance
from masksift.serving.repository import Repository
from masksift.storage.artifacts import file_digest


def write_export(folder, number=1, side=32, **card):
    """Each `number` orders its classes differently, and every second one has a class more."""
    folder.mkdir(parents=True, exist_ok=True)
    count = 3 + number // 2
    weights = np.roll(np.eye(count, 3, dtype=np.float32), number, 0)[..., None, None] / 20
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 18]>
        toy (uint8[batch, {side}, {side}, 3] image) => (float[batch, {count}, {side}, {side}] logits) {{
            pixels = Cast<to = 1>(image)
            planes = Transpose<perm = [0, 3, 1, 2]>(pixels)
            logits = Conv(planes, weights)
        }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    onnx.save(model, folder / "model.onnx")
    names = np.roll(["red", "green", "blue", *(f'spare "{n}"\\' for n in range(count - 3))], number).tolist()
    shapes = {"input_shape": (side, side, 3), "output_shape": (count, side, side)}
    made = ModelCard(classes=names, digest=file_digest(folder / "model.onnx"), **shapes, **card)
    (folder / "model.json").write_text(made.model_dump_json())
    return made


def deploy(run, number=1, **options):
    card = write_export(run / "export", number, **options)
    profile = {"class_shares": [float(name == "green") for name in card.classes], "confidence": 0.9}
    return Repository(run / "model_repository").add_version(run / "export", [], Provenance(profile=profile))


def red_file(size=(50, 40)):
    Image.new("RGB", size, "red").save(buffer := io.BytesIO(), "JPEG")
    return buffer.getvalue()
