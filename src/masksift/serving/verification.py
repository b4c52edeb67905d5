"""Whether a running Triton has taken up a version, and answers with it as the gate's file does."""

import time
from pathlib import Path

from masksift.errors import MasksiftError, ServerError
from masksift.serving.client import Client
from masksift.serving.predictor import Predictor
from masksift.serving.repository import Repository

_LEAST_AGREEMENT = 0.98  # the server may use another device
_POLL_SECONDS = 0.5


def verify(repository: Repository, version: int, image: Path | bytes, address: str, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    with Client(address, seconds, retries=0) as client:
        while fault := _not_serving(client, repository, version):
            if time.monotonic() > deadline:
                raise ServerError(f"Version {version} was not served within {seconds:g} s. {fault}")
            time.sleep(_POLL_SECONDS)
        served = client.predict(image)
    expected = Predictor.from_file(repository.model_file(version), repository.card(version)).predict(image)
    if served.shape != expected.shape or (served == expected).mean() < _LEAST_AGREEMENT:
        raise ServerError(f"Triton at {address} answers with another mask than version {version} gives here.")


def _not_serving(client: Client, repository: Repository, version: int) -> str:
    try:
        card = client.card()
    except MasksiftError as error:
        return str(error)
    if (card["version"], card["digest"]) == (version, repository.card(version).digest):
        return ""
    return f"Triton still serves version {card['version']}. See its log, and check that it reads this repository."
