"""`masksift export`: one ONNX file, of standard operators, from an image's pixels to its mask.

It holds `imaging`'s resizing, tiling and stitching as nodes. Tests hold the two to the same masks.
"""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper

from masksift.config import PathLike
from masksift.data.records import BACKGROUND
from masksift.exporting.graph import Graph, Value
from masksift.exporting.input_graph import levels_of, takes_floats
from masksift.exporting.standard_operators import add_as_standard
from masksift.imaging import InputSpec, Layout
from masksift.imaging.tiling import EXACT_OVERLAP
from masksift.inference.model_card import ModelCard
from masksift.inference.models import Model
from masksift.runtime.errors import MasksiftError
from masksift.storage.artifacts import write_atomically

_PRODUCER = "masksift"


class _Axis(NamedTuple):
    """How tiles lie along one side of an image."""

    steps: Value  # its length, in the steps at which tiles may start
    starts: Value
    per_tile: int

    def places(self, op: Graph, side: int) -> Value:
        """Tile after tile, where each of its `side` rows or columns lies in the whole."""
        first = op.Min(op.Round(self.starts * (side / self.per_tile)), self.length(op, side) - float(side))
        return op.Reshape(op.Unsqueeze(first.to(np.int64), [1]) + np.arange(side), [-1])

    def length(self, op: Graph, side: int) -> Value:
        return op.Floor(self.steps * (side / self.per_tile))


def export(run: PathLike, *, out: PathLike) -> None:
    """Write a run's model, or `RUN@VERSION`, as a file that needs only an ONNX runtime."""
    model, file = Model.named(run), Path(out)
    card = model.card
    card.require_file(model.file)
    if file.exists() and (file.is_dir() or _PRODUCER.encode() not in file.read_bytes()[:32]):
        raise MasksiftError(
            f"{file}: exists and was not written by `masksift export`, so it is kept. Name another file."
        )
    write_atomically(file, _standalone(onnx.load(model.file), card).SerializeToString())


def _standalone(network: onnx.ModelProto, card: ModelCard) -> onnx.ModelProto:
    op, layout, spec = Graph(), card.layout, card.input or InputSpec()
    image, inner = Value(op, "image"), onnx.compose.add_prefix(network, "network/").graph
    size = op.Shape(image, end=2)
    levels, gaps = levels_of(op, image, spec)
    axes = [_axis(op, size[number].to(np.float32), layout, number) for number in range(2)]
    op.name(_tiles(op, levels, axes, layout), "network/image")
    add_as_standard(op, inner.node)
    logits = _stitched(op, Value(op, "network/logits"), axes, card.output_shape)
    best = op.ArgMax(_resized(op, logits, size), axis=0, keepdims=0)
    mask = op.value(np.array(card.values or range(len(card.classes)), np.int32))[best]
    if gaps and BACKGROUND in card.classes:
        mask = op.Where(gaps, np.int32(card.classes.index(BACKGROUND)), mask)
    op.name(mask.to(np.uint8), "mask")
    kind = TensorProto.FLOAT if takes_floats(spec) else TensorProto.UINT8
    graph = helper.make_graph(
        op.nodes,
        "segment",
        [helper.make_tensor_value_info("image", kind, ["height", "width", spec.bands or "bands"])],
        [helper.make_tensor_value_info("mask", TensorProto.UINT8, ["height", "width"])],
        [*inner.initializer, *op.constants],
    )
    standard = [one for one in network.opset_import if not one.domain]
    result = helper.make_model(graph, opset_imports=standard, ir_version=network.ir_version, producer_name=_PRODUCER)
    helper.set_model_props(result, {"classes": json.dumps(card.classes), "colours": json.dumps(card.colours)})
    return result


def _axis(op: Graph, pixels: Value, layout: Layout, number: int) -> _Axis:
    tile, per_tile = layout.tile[number], layout.tile_steps[number]
    resized = pixels * float(layout.scale) if layout.scale else op.value(float((layout.canvas or layout.tile)[number]))
    steps = op.Max(op.Round(resized * float(per_tile) / float(tile)), float(per_tile))
    room = steps - float(per_tile)
    gaps = op.Ceil(room / (per_tile * (1 - EXACT_OVERLAP) if layout.exact else per_tile - 1.0))
    numbers = op.Range(0.0, gaps + 1.0, 1.0)
    starts = op.Round(numbers * room / op.Max(gaps, 1.0)) if layout.exact else op.Min(numbers * (per_tile - 1.0), room)
    return _Axis(steps, starts, per_tile)


def _resized(op: Graph, planes: Value, size: Value, antialias: int = 0) -> Value:
    sizes = op.Concat([1], op.Shape(planes, end=1), size, axis=0)
    options = {"antialias": 1, "exclude_outside": 1} if antialias else {}
    return op.Squeeze(op.Resize(op.Unsqueeze(planes, [0]), None, None, sizes, mode="linear", **options), [0])


def _tiles(op: Graph, levels: Value, axes: list[_Axis], layout: Layout) -> Value:
    (height, width), channels = layout.tile, layout.channels
    rows, columns = (axis.length(op, side).to(np.int64) for axis, side in zip(axes, layout.tile, strict=True))
    for size in (op.vector(op.Shape(levels)[1], columns), op.vector(rows, columns)):  # Pillow rounds after each pass
        levels = op.Floor(_resized(op, levels, size, antialias=1) + 0.5)
    for number, (axis, side) in enumerate(zip(axes, layout.tile, strict=True), 1):
        levels = op.Gather(levels, axis.places(op, side), axis=number)
    grid = op.Reshape(levels, op.vector(channels, -1, height, op.Size(axes[1].starts), width))
    return op.Reshape(op.Transpose(grid, perm=[1, 3, 2, 4, 0]), [-1, height, width, channels]).to(np.uint8)


def _stitched(op: Graph, logits: Value, axes: list[_Axis], shape: tuple[int, int, int]) -> Value:
    classes, height, width = shape
    down, across = (op.Size(axis.starts) for axis in axes)
    grid = op.Transpose(op.Reshape(logits, op.vector(down, across, *shape)), perm=[0, 3, 1, 4, 2])
    maps = op.Reshape(grid, op.vector(down * height, across * width, classes))
    for axis, side, order in zip(axes, (height, width), ([1, 0, 2], [2, 1, 0]), strict=True):
        places, length = op.Unsqueeze(axis.places(op, side), [1]), op.vector(axis.length(op, side).to(np.int64))
        fade = op.Tile(np.bartlett(side + 2)[1:-1, None, None], op.vector(op.Size(axis.starts), 1, 1))
        total, weight = (
            op.ScatterND(
                op.ConstantOfShape(op.Concat(length, op.Shape(part, start=1), axis=0)), places, part, reduction="add"
            )
            for part in (maps * fade, fade)
        )
        maps = op.Transpose(total / weight, perm=order)
    return maps
