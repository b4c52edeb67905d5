"""Write a network as one ONNX file, and check that ONNX Runtime computes what torch does."""

import io
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from masksift.inference.model_card import ModelCard
from masksift.inference.onnx_session import open_session
from masksift.networks.segnet import SegNet
from masksift.runtime.errors import MasksiftError, first_line
from masksift.runtime.parallel import core_count
from masksift.storage.artifacts import file_digest

_OPSET = 18
_TOLERANCE = 2e-3  # of the logits' range


class _FromPixels(nn.Module):
    """Takes images as decoders give them: 8-bit, channels last."""

    def __init__(self, network: SegNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Tensor:
        # TensorRT can do nothing with 8-bit integers but cast them.
        return self.network(image.float().permute(0, 3, 1, 2)).float()


def export_checked(network: SegNet, classes: list[str], file: Path, equal_to: SegNet | None = None) -> ModelCard:
    """The file must compute what `equal_to` does in torch. By default that is `network` itself."""
    card = export_graph(network, classes, file)
    images = _noise(network)[:1]  # another batch size than the traced one shows that the batch is dynamic
    (actual,) = open_session(file, gpu=False, threads=core_count()).run(None, {"image": images.numpy()})
    with torch.inference_mode():
        expected = _FromPixels(equal_to or network).eval()(images).numpy()
    difference = np.abs(actual - expected).max()
    if not difference <= _TOLERANCE * max(float(np.ptp(expected)), 1):
        raise MasksiftError(
            f"The ONNX file differs from the network by {difference:.3g}. Choose another train.network."
        )
    return card


def export_graph(network: SegNet, classes: list[str], file: Path) -> ModelCard:
    try:
        _write(_FromPixels(network).eval(), _noise(network), file)
        session = open_session(file, gpu=False)
    except OSError:
        raise
    except Exception as error:  # the exporter and the runtime share no exception type
        raise MasksiftError(
            f"This network cannot be exported to ONNX ({first_line(error)}). Choose another train.network."
        ) from error
    return ModelCard(
        classes=classes,
        digest=file_digest(file),
        input_shape=session.get_inputs()[0].shape[1:],
        output_shape=session.get_outputs()[0].shape[1:],
        canvas=network.spec.layout.canvas,
        scale=network.spec.layout.scale,
        scene_scale=network.spec.scene_scale,
        input=network.spec.input,
    )


def _noise(network: SegNet) -> Tensor:
    shape = (2, *network.spec.size, network.spec.layout.channels)
    return torch.from_numpy(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))


def _write(model: nn.Module, images: Tensor, file: Path) -> None:
    """By tracing, which takes a fraction of the time of the exporter that is built on torch.export."""
    names = {"input_names": ["image"], "output_names": ["logits"], "dynamic_axes": {"image": {0: "batch"}}}
    shapes: list[torch.Size] = []
    model.register_forward_hook(lambda _, __, logits: shapes.append(torch.Size(map(int, logits.shape[1:]))))
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(model, (images,), buffer := io.BytesIO(), dynamo=False, opset_version=_OPSET, **names)  # type: ignore[arg-type]
    written = onnx.load_from_string(buffer.getvalue())
    written.graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch", *shapes[-1]])
    )
    onnx.save(written, file)


def with_half_weights(file: Path, card: ModelCard) -> ModelCard:
    """Halves the file. A runtime widens the weights once, when it loads them."""
    model, casts = onnx.load(file), []
    for tensor in model.graph.initializer:
        values, name = onnx.numpy_helper.to_array(tensor), tensor.name
        if values.dtype == np.float32 and values.ndim == 4 and np.abs(values).max() < np.finfo(np.float16).max:
            tensor.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            casts.append(onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    for cast in casts:
        model.graph.node.insert(0, cast)
    onnx.save(model, file)
    return card.model_copy(update={"digest": file_digest(file)})
