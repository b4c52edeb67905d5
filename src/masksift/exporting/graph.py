"""Write an ONNX graph as one would write arithmetic: `op.Sqrt(x * 2)`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


def _operator(name: str) -> Callable[["Value", Any], "Value"]:
    return lambda first, second: getattr(first.graph, name)(first, second)


@dataclass(frozen=True)
class Value:
    graph: "Graph"
    name: str

    __add__, __sub__, __mul__, __truediv__ = map(_operator, ("Add", "Sub", "Mul", "Div"))
    __gt__, __lt__, __and__, __matmul__ = map(_operator, ("Greater", "Less", "And", "MatMul"))

    def __getitem__(self, index: Any) -> "Value":
        return self.graph.Gather(self, index)

    def to(self, dtype: type) -> "Value":
        return self.graph.Cast(self, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Graph:
    """Python's floats become float32 constants, and its integers int64 ones."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __getattr__(self, operator: str) -> Callable[..., Value]:
        def add(*inputs: Any, outputs: int = 1, **attributes: Any) -> Value:
            given = ["" if one is None else self.value(one).name for one in inputs]
            names = [f"masksift/{operator}{len(self.nodes)}.{number}" for number in range(outputs)]
            self.nodes.append(helper.make_node(operator, given, names, **attributes))
            return Value(self, names[0])

        return add

    def value(self, given: Any) -> Value:
        if isinstance(given, Value):
            return given
        array = np.asarray(given)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(numpy_helper.from_array(array, f"masksift/constant{len(self.constants)}"))
        return Value(self, self.constants[-1].name)

    def vector(self, *numbers: Any) -> Value:
        return self.Concat(*(self.Reshape(number, [1]) for number in numbers), axis=0)

    def name(self, value: Value, name: str) -> None:
        self.nodes.append(helper.make_node("Identity", [value.name], [name]))
