"""An `onnxruntime` backend for the Triton wheel, which lacks NVIDIA's native one.

It refuses what the native backend refuses, so that a repository which loads here loads in NVIDIA's container too.
"""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton
from onnx_session import device_of, open_session

_TYPES = {"TYPE_UINT8": "tensor(uint8)", "TYPE_FP16": "tensor(float16)", "TYPE_FP32": "tensor(float)"}


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        config = json.loads(args["model_config"])
        file = Path(args["model_repository"]) / args["model_version"] / "model.onnx"
        gpu = args["model_instance_kind"] == "GPU", int(args["model_instance_device_id"])
        self._session = open_session(file, *gpu, int(os.environ.get("MASKSIFT_CORES", "0")))
        print(f"segnet runs on the {device_of(self._session)}", flush=True)  # `serve` reads this from the log
        self._inputs = _checked_names(config["input"], self._session.get_inputs())
        self._outputs = _checked_names(config["output"], self._session.get_outputs())

    def execute(self, requests: list[Any]) -> list[Any]:
        parts = {
            name: [triton.get_input_tensor_by_name(request, name).as_numpy() for request in requests]
            for name in self._inputs
        }
        results = self._session.run(self._outputs, {name: np.concatenate(arrays) for name, arrays in parts.items()})
        ends = np.cumsum([len(array) for array in parts[self._inputs[0]]])[:-1]
        by_request = zip(*(np.split(result, ends) for result in results), strict=True)
        return [triton.InferenceResponse(list(map(triton.Tensor, self._outputs, arrays))) for arrays in by_request]


def _checked_names(configured: list[dict[str, Any]], in_graph: list[Any]) -> list[str]:
    graph = {
        tensor.name: (tensor.type, [side if isinstance(side, int) else -1 for side in tensor.shape])
        for tensor in in_graph
    }
    for tensor in configured:
        wanted = (_TYPES.get(tensor["data_type"]), [-1, *map(int, tensor["dims"])])
        if graph.get(tensor["name"]) != wanted:
            raise triton.TritonModelException(
                f"the config wants {tensor['name']} as {wanted}, but the graph has {graph}"
            )
    return [tensor["name"] for tensor in configured]
