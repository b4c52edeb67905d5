"""Triton's `segment` model: an image file in, its mask out. Deploy copies this file into each version.

Triton loads new versions of `segment` and `segnet` side by side, and either may be first or fail. So each request is
answered wholly by one version whose network is loaded: this one, else an older one, else the one that replaces it.
"""

import hashlib
import importlib.util
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

_MAX_BYTES = 256 * 2**20
_MOST_LOGITS = 2**23  # in one call. They pass through shared memory, and may be one for each pixel
_OUTPUTS = {"MASK", "MASK_RUNS", "CONFIDENCE", "CARD"}
_SWAP_SECONDS = 60
_FOLDER = Path(__file__).parent


class RefusalError(Exception):
    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


def _module(file: Path) -> Any:
    """By path, so that each version runs the code that it was gated with."""
    spec = importlib.util.spec_from_file_location(f"masksift_{file.stem}", file)
    assert spec and spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def _call(model: str, version: int, inputs: list[Any], outputs: list[str]) -> list[Any]:
    memory = triton.PreferredMemory(triton.TRITONSERVER_MEMORY_CPU, 0)
    response = triton.InferenceRequest(
        model_name=model, model_version=version, inputs=inputs, requested_output_names=outputs, preferred_memory=memory
    ).exec()
    if response.has_error():
        raise triton.TritonModelException(response.error().message())
    return response.output_tensors()


def _file(image: Any) -> bytes:
    if image is None:
        raise RefusalError("missing", "IMAGE is missing. Send one encoded image file.")
    if not (file := image.as_numpy()[0]):
        raise RefusalError("empty", "IMAGE is empty. Send one encoded image file.")
    if len(file) > _MAX_BYTES:
        raise RefusalError("too_large", f"IMAGE is larger than {_MAX_BYTES // 2**20} MiB. Reduce or compress it.")
    return file


class Version:
    """A stand-in of any release is this class in its own model.py, so its arguments, `answer` and `metrics` stay."""

    def __init__(self, number: int, tiles_per_call: int) -> None:
        folder = _FOLDER.with_name(str(number))
        self.number, self._tiles_per_call = number, tiles_per_call
        self.card = json.loads((folder / "model.json").read_bytes()) | {"version": number}
        self._imaging = _module(folder / "imaging.py")
        reference = json.loads((folder / "provenance.json").read_bytes())["profile"]
        values = self.card.get("values") or range(len(self.card["classes"]))
        outputs = self.card | {"classes": [self.card["classes"][value] for value in values]}
        self.metrics = _module(folder / "metrics.py").Metrics(number, outputs, reference)

    def answer(self, image: Any, wanted: set[str]) -> list[Any]:
        outputs = {"CARD": np.array([json.dumps(self.card).encode()], object)}
        if wanted != {"CARD"}:
            outputs |= self._segment(image, wanted)
        return [triton.Tensor(name, outputs[name]) for name in wanted]

    def _segment(self, image: Any, wanted: set[str]) -> dict[str, Any]:
        imaging, confidence = self._imaging, "CONFIDENCE" in wanted
        with self._refusing():
            result = imaging.segmented(_file(image), self._logits, self.card, confidence, imaging.MAX_PIXELS)
        outputs = {"MASK": result.mask, "CONFIDENCE": result.confidence}
        if "MASK_RUNS" in wanted:
            outputs["MASK_RUNS"] = imaging.to_runs(result.mask)
        self.metrics.segmented(result.seconds, result.profile)
        return outputs

    def require_readable(self, image: Any) -> None:
        with self._refusing():
            self._imaging.load(_file(image))

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except self._imaging.OtherBandsError as error:
            raise RefusalError("other_bands", f"IMAGE does not fit this model: {error}.") from error
        except self._imaging.UnreadableImageError as error:
            cause = "too_large" if isinstance(error, self._imaging.TooLargeError) else "unreadable"
            raise RefusalError(cause, f"IMAGE cannot be read: {error}.") from error

    def _logits(self, tiles: Iterator[Any]) -> Iterator[Any]:
        fitting = max(1, _MOST_LOGITS // int(np.prod(self.card["output_shape"])))
        while batch := list(islice(tiles, min(self._tiles_per_call, fitting))):
            (logits,) = _call("segnet", self.number, [triton.Tensor("image", np.stack(batch))], ["logits"])
            yield from logits.as_numpy().copy()


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        self._tiles_per_call = int(json.loads(args["model_config"])["parameters"]["tiles_per_call"]["string_value"])
        network = _FOLDER.parents[1] / "segnet" / _FOLDER.name / "model.onnx"
        if network.exists():  # from S3, Triton fetches each model to a place of its own
            with network.open("rb") as stream:
                if (
                    hashlib.file_digest(stream, "sha256").hexdigest()
                    != json.loads((_FOLDER / "model.json").read_bytes())["digest"]
                ):
                    raise triton.TritonModelException(f"{network} is not the file that the gate approved")
        self._number = int(args["model_version"])
        self._own = Version(self._number, self._tiles_per_call)
        self._versions = {self._number: self._own}

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self._response(request) for request in requests]

    def finalize(self) -> None:
        for version in self._versions.values():
            version.metrics.close()

    def _version(self, number: int) -> Version | None:
        """A stand-in's series last only while it answers: its drift must not hold an alert up after a rollback."""
        for stand_in in self._versions.keys() - {number, self._number}:
            self._versions.pop(stand_in).metrics.close()
        if number not in self._versions:
            with suppress(Exception):  # a damaged version may be why this one was deployed
                kind = _module(_FOLDER.with_name(str(number)) / "model.py").Version
                self._versions[number] = kind(number, self._tiles_per_call)
        return self._versions.get(number)

    def _response(self, request: Any) -> Any:
        wanted = set(request.requested_output_names())
        if wanted == _OUTPUTS:  # which is how Triton passes on a request that names none
            wanted = {"MASK"}
        try:
            return triton.InferenceResponse(self._answer(triton.get_input_tensor_by_name(request, "IMAGE"), wanted))
        except TimeoutError as fault:
            self._own.metrics.failed()
            error = triton.TritonError(str(fault), triton.TritonError.UNAVAILABLE)
        except Exception as fault:  # whatever one image does to a decoder, the others are still answered
            if cause := getattr(fault, "cause", None):  # each version has a RefusalError of its own
                self._own.metrics.refused(cause)
                error = triton.TritonError(str(fault), triton.TritonError.INVALID_ARG)
            else:
                self._own.metrics.failed()
                error = triton.TritonError(f"{type(fault).__name__}: {fault}", triton.TritonError.INTERNAL)
        return triton.InferenceResponse(error=error)

    def _answer(self, image: Any, wanted: set[str]) -> list[Any]:
        deadline = time.monotonic() + _SWAP_SECONDS
        while time.monotonic() < deadline:
            for number in range(self._number, 0, -1):
                if triton.is_model_ready("segnet", str(number)) and (version := self._version(number)):
                    try:
                        return version.answer(image, wanted)
                    except triton.TritonModelException:
                        if triton.is_model_ready("segnet", str(number)):
                            raise
            if not triton.is_model_ready("segment", str(self._number)):
                if wanted != {"CARD"}:
                    self._own.require_readable(image)  # a refusal would lose its status on the way back
                return _call("segment", -1, [] if image is None else [image], sorted(wanted))
            time.sleep(0.02)
        raise TimeoutError("No version of segnet is loaded. See the server's log, and roll back.")
