"""ONNX Runtime's own operators, which our networks use for speed, in terms of standard ones."""

from collections.abc import Iterable

import numpy as np
import onnx

from masksift.exporting.graph import Graph, Value


def add_as_standard(op: Graph, nodes: Iterable[onnx.NodeProto]) -> None:
    for node in nodes:
        if node.domain != "com.microsoft":
            op.nodes.append(node)
            continue
        inputs = [Value(op, name) for name in node.input]
        if node.op_type == "MultiHeadAttention":
            result = _attention(op, inputs, onnx.helper.get_node_attr_value(node, "num_heads"))
        else:
            result = {"Gelu": _gelu, "MatMulIntegerToFloat": _integer_product}[node.op_type](op, inputs)
        op.name(result, node.output[0])


def _attention(op: Graph, inputs: list[Value], heads: int) -> Value:
    queries, keys, values = (op.Reshape(one, [0, 0, heads, -1]) for one in inputs)
    scaled = queries / op.CastLike(op.Sqrt(op.Shape(queries)[3].to(np.float32)), queries)
    weights = op.Softmax(op.Transpose(scaled, perm=[0, 2, 1, 3]) @ op.Transpose(keys, perm=[0, 2, 3, 1]), axis=-1)
    return op.Reshape(op.Transpose(weights @ op.Transpose(values, perm=[0, 2, 1, 3]), perm=[0, 2, 1, 3]), [0, 0, -1])


def _gelu(op: Graph, inputs: list[Value]) -> Value:
    (values,) = inputs
    root, one, half = (op.CastLike(number, values) for number in (2**0.5, 1.0, 0.5))
    return values * (op.Erf(values / root) + one) * half


def _integer_product(op: Graph, inputs: list[Value]) -> Value:
    levels, weights, scale, weight_scales, zero, weight_zero, bias = inputs
    return op.MatMulInteger(levels, weights, zero, weight_zero).to(np.float32) * (scale * weight_scales) + bias
