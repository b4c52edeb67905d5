"""A gRPC client for the `segment` model. One client may be shared by many threads."""

import json
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
from prometheus_client import Counter, Histogram
from tritonclient import grpc
from tritonclient.utils import InferenceServerException

from masksift import imaging
from masksift.imaging import Pixels
from masksift.inference.segmentation import ImageLike, Segmentation, encoded
from masksift.runtime.errors import MasksiftError, ServerError
from masksift.runtime.parallel import parallel_map

_MODEL = "segment"
_MOST_RETRIES = 4  # gRPC's own limit

_seconds = Histogram("masksift_client_request_seconds", "Time from sending a request to its answer, with retries")
_errors = Counter("masksift_client_errors", "Requests that failed, by gRPC status", ["status"])


class Client:
    """Asks a Triton server for masks over gRPC. Use it in a `with` block, or call `close`.

    `timeout` is each request's deadline in seconds, retries included. Any of the PEM files implies `tls`.
    `server_name` is the name in the server's certificate, if that is not the one in `address`.
    """

    def __init__(
        self,
        address: str = "127.0.0.1:8001",
        timeout: float = 60,
        *,
        retries: int = _MOST_RETRIES,
        concurrency: int = 4,
        tls: bool = False,
        ca: str | Path | None = None,
        certificate: str | Path | None = None,
        key: str | Path | None = None,
        server_name: str | None = None,
    ) -> None:
        if not 0 <= retries <= _MOST_RETRIES or concurrency < 1 or not timeout > 0:
            raise MasksiftError(f"retries must be 0 to {_MOST_RETRIES}, and concurrency and timeout above 0.")
        if bool(certificate) != bool(key):
            raise MasksiftError("A client certificate and its key go together. Give both.")
        if "://" in address:
            raise MasksiftError(f"{address}: give Triton's gRPC address as HOST:PORT.")
        self._address, self._timeout, self.concurrency = address, timeout, concurrency
        # A server that is shutting down answers NOT_FOUND.
        policy = {
            "maxAttempts": retries + 1,
            "initialBackoff": "0.25s",
            "maxBackoff": "4s",
            "backoffMultiplier": 2,
            "retryableStatusCodes": ["UNAVAILABLE", "NOT_FOUND"],
        }
        service = {"methodConfig": [{"name": [{}], "retryPolicy": policy}] if retries else []}
        self._triton = grpc.InferenceServerClient(
            address,
            ssl=tls or bool(ca or certificate),
            root_certificates=ca,
            certificate_chain=certificate,
            private_key=key,
            channel_args=[
                ("grpc.service_config", json.dumps(service)),
                ("grpc.max_receive_message_length", -1),
                ("grpc.per_rpc_retry_buffer_size", 2**28),
                ("grpc.initial_reconnect_backoff_ms", 100),
                ("grpc.max_reconnect_backoff_ms", 1000),
                *([("grpc.default_authority", server_name)] if server_name else []),
            ],
        )

    def card(self) -> dict[str, Any]:
        """The live model's `version`, `digest`, `classes` and `colours`."""
        return json.loads(self._infer(None, ["CARD"]).as_numpy("CARD")[0])

    @property
    def classes(self) -> list[str]:
        return self.card()["classes"]

    def predict(self, image: ImageLike) -> Pixels:
        """Class indices at the size of the upright image. `image` is a file, its bytes or its pixels."""
        return imaging.from_runs(self._infer(image, ["MASK_RUNS"]).as_numpy("MASK_RUNS"))

    def predict_all(self, images: Iterable[ImageLike]) -> Iterator[Pixels]:
        """In order, with `concurrency` requests under way."""
        return parallel_map(self.predict, images, self.concurrency)

    def segment(self, image: ImageLike, confidence: bool = False) -> Segmentation:
        """The mask, with the classes of the very version that made it."""
        result = self._infer(image, ["MASK_RUNS", "CARD"] + ["CONFIDENCE"] * confidence)
        card, mask = json.loads(result.as_numpy("CARD")[0]), imaging.from_runs(result.as_numpy("MASK_RUNS"))
        return Segmentation(mask, card["classes"], card["digest"], result.as_numpy("CONFIDENCE"))

    def _infer(self, image: ImageLike | None, outputs: list[str]) -> Any:
        name, inputs = image if isinstance(image, str | Path) else "The image", []
        if image is not None:
            try:
                content = Path(image).read_bytes() if isinstance(image, str | Path) else encoded(image)
            except OSError as error:
                raise MasksiftError(f"{name}: cannot be read ({error.strerror}). Check the path.") from error
            inputs.append(grpc.InferInput("IMAGE", [1], "BYTES").set_data_from_numpy(np.array([content], object)))
        start, wanted = time.perf_counter(), list(map(grpc.InferRequestedOutput, outputs))
        try:
            return self._triton.infer(_MODEL, inputs, outputs=wanted, client_timeout=self._timeout)
        except InferenceServerException as error:
            _errors.labels(status := str(error.status()).removeprefix("StatusCode.")).inc()
            if status == "INVALID_ARGUMENT":
                raise MasksiftError(f"{name}: refused as INVALID_ARGUMENT. {error.message()}") from error
            raise ServerError(
                f"Triton at {self._address} answered {status}: {error.message()}. "
                "Check the address, TLS, the timeout, and that the server is running."
            ) from error
        finally:
            _seconds.observe(time.perf_counter() - start)

    def close(self) -> None:
        self._triton.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
