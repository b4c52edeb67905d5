"""Whether every replica of a running Triton has taken up a version, and answers with it as the gate's file does."""

import socket
import time
from pathlib import Path

from masksift.config import DeployConfig
from masksift.imaging import Pixels
from masksift.inference.predictor import Predictor
from masksift.runtime.errors import MasksiftError, ServerError
from masksift.serving.client import Client
from masksift.serving.repository import Repository

_LEAST_AGREEMENT = 0.98  # the server may use another device
_POLL_SECONDS = 0.5
_REPLICA_SECONDS = 10  # for its card. One that is gone must not use up the time of the others


def verify(repository: Repository, version: int, image: Path | bytes, config: DeployConfig) -> int:
    """Returns the number of replicas: the addresses behind `config.triton`, which may come and go meanwhile."""
    assert config.triton
    card, (host, _, port) = repository.card(version), config.triton.rpartition(":")
    expected = Predictor.from_file(repository.model_file(version), card).predict(image)

    def connected(address: str, seconds: float) -> Client:
        files = {"ca": config.tls_ca, "certificate": config.tls_cert, "key": config.tls_key}
        return Client(address, seconds, retries=0, tls=config.tls, server_name=host, **files)  # type: ignore[arg-type]

    def mask_from(address: str) -> Pixels:
        with connected(address, min(_REPLICA_SECONDS, config.timeout)) as client:
            served = client.card()
        if (served["version"], served["digest"]) != (version, card.digest):
            raise ServerError(
                f"Triton at {address} still serves version {served['version']}. "
                "See its log, and check that it reads this repository."
            )
        with connected(address, config.timeout) as client:
            return client.predict(image)

    masks: dict[str, Pixels] = {}
    deadline = time.monotonic() + config.timeout
    while True:
        try:
            for address in _replicas(host, port):
                if address not in masks:
                    masks[address] = mask_from(address)
            break
        except MasksiftError as fault:
            if time.monotonic() > deadline:
                raise ServerError(f"Version {version} was not served within {config.timeout:g} s. {fault}") from fault
            time.sleep(_POLL_SECONDS)
    for address, mask in masks.items():
        if mask.shape != expected.shape or (mask == expected).mean() < _LEAST_AGREEMENT:
            raise ServerError(f"Triton at {address} answers with another mask than version {version} gives here.")
    return len(masks)


def _replicas(host: str, port: str) -> list[str]:
    """A headless Service has an address for each ready pod. A pod with both kinds of address counts once."""
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    except socket.gaierror as error:
        raise ServerError(
            f"{host} has no address ({error.strerror}). Check the name, and that a pod is ready."
        ) from error
    ipv4 = {f"{where[0]}:{port}" for family, *_, where in found if family == socket.AF_INET}
    return sorted(ipv4 or {f"[{where[0]}]:{port}" for *_, where in found})
