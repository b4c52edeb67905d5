"""`imaging.bands` as ONNX nodes: from an image's values to the 8-bit levels that its network takes."""

import numpy as np

from masksift.exporting.graph import Graph, Value
from masksift.imaging import InputSpec
from masksift.imaging.bands import HUGE, LOOKED_AT, REACH, TAIL


def takes_floats(spec: InputSpec) -> bool:
    return bool(spec.bands) and (spec.relative or set(map(tuple, spec.ranges)) != {(0, 255)})


def levels_of(op: Graph, image: Value, spec: InputSpec) -> tuple[Value, Value | None]:
    """As floats of the shape (channels, height, width), and for a sensor where the image holds no data."""
    bands = op.Transpose(image.to(np.float32), perm=[2, 0, 1])
    if not spec.bands:  # grey is repeated, and an alpha channel dropped
        return bands[(op.Shape(image)[2] > 2).to(np.int64) * [0, 1, 2]], None
    bands = bands[list(range(spec.bands))]
    known = op.Abs(bands) < HUGE
    if spec.no_data is not None:
        known &= op.Not(op.Equal(bands, float(spec.no_data)))
    anywhere = op.ReduceMax(known.to(np.int32), [0], keepdims=0) > np.int32(0)
    relative, absolute = [], []
    for number in range(spec.bands):
        own = known[number] if takes_floats(spec) else anywhere
        ordered, count = _sample(op, bands[number], own)
        filled = op.Where(own, bands[number], _quantile(op, ordered, 0.0, count, 0.5))
        relative += [_levels(op, filled, *_range_of(op, ordered, count))] if spec.relative else []
        absolute += [_levels(op, filled, *(op.value(float(end)) for end in spec.ranges[number]))] if spec.ranges else []
    planes = relative + absolute
    return op.Concat(*planes[:1] * 2 * (spec.bands < 3), *planes, axis=0), op.Not(anywhere)


def _levels(op: Graph, values: Value, low: Value, high: Value) -> Value:
    return op.Unsqueeze(op.Round(op.Clip((values - low) * 255.0 / (high - low), 0.0, 255.0)), [0])


def _sample(op: Graph, values: Value, known: Value) -> tuple[Value, Value]:
    """An even sample in rising order, and how many at its start are known."""
    step = op.Sqrt(op.Size(values).to(np.float32) / float(LOOKED_AT)).to(np.int64) / 2 * 2 + 1
    thinned = op.Reshape(
        op.Slice(op.Where(known, values, HUGE), [0, 0], op.Shape(values), [0, 1], op.vector(step, step)), [-1]
    )
    return op.TopK(thinned, op.Shape(thinned), largest=0, outputs=2), op.Max(_count(op, thinned < HUGE), 1.0)


def _count(op: Graph, flags: Value) -> Value:
    return op.ReduceSum(flags.to(np.float32), keepdims=0)


def _quantile(op: Graph, ordered: Value, start: Value | float, count: Value, share: float) -> Value:
    last = op.Size(ordered).to(np.float32) - 1.0
    place = op.Clip((count - 1.0) * share + start, 0.0, last)
    below, above = (ordered[rounded.to(np.int64)] for rounded in (op.Floor(place), op.Ceil(place)))
    return below + (above - below) * (place - op.Floor(place))


def _range_of(op: Graph, ordered: Value, count: Value) -> tuple[Value, Value]:
    least, most = (_quantile(op, ordered, 0.0, count, share) for share in (0.0, 1.0))
    start, inner = _count(op, op.Equal(ordered, least)), _count(op, (ordered > least) & (ordered < most))
    low, high = (_quantile(op, ordered, start, inner, share) for share in (TAIL, 1 - TAIL))
    is_spread, reach, is_flat = (inner > 0.0) & (high > low), (high - low) * REACH, op.Equal(least, most)
    low, high = (
        op.Where(is_spread, op.Max(least, low - reach), least),
        op.Where(is_spread, op.Min(most, high + reach), most),
    )
    return op.Where(is_flat, 0.0, low), op.Where(is_flat, op.Max(op.Abs(most) * 2.0, 1.0), high)
