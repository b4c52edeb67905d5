"""Run the real Triton server on a model repository, without Docker."""

import ctypes
import http.client
import os
import re
import secrets
import signal
import socket
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from masksift.inference.versions import Versions
from masksift.runtime.errors import MasksiftError
from masksift.runtime.progress import say
from masksift.serving.triton.install import installed_triton

LOOPBACK = "127.0.0.1"
_START_SECONDS, _STOP_SECONDS = 180, 20
_PR_SET_PDEATHSIG = 1
# They would let any client write files, or map the server's shared memory. Polling already rules out model loading.
_CLOSED_APIS = "shared-memory,trace,logging"


@dataclass(frozen=True)
class Tls:
    certificate: Path
    key: Path
    client_ca: Path | None = None  # if given, clients need a certificate that it signed

    def options(self) -> list[str]:
        files = {"server-cert": self.certificate, "server-key": self.key, "root-cert": self.client_ca}
        given = [f"--grpc-{name}={file.resolve(strict=True)}" for name, file in files.items() if file]
        return [*given, "--grpc-use-ssl-mutual=1" if self.client_ca else "--grpc-use-ssl=1"]


class Server:
    def __init__(self, process: subprocess.Popen[str], addresses: list[tuple[str, int]]) -> None:
        self.process, self.device = process, ""
        self.grpc_address, self.http_address, self.metrics_address = (f"{host}:{port}" for host, port in addresses)
        self._log: deque[str] = deque(maxlen=200)
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()

    def _read_log(self) -> None:
        for line in self.process.stdout or ():
            self._log.append(line.rstrip())
            if device := re.search(r"segnet runs on the (\w+)", line):
                self.device = device[1]
            if self.device and (fault := re.search(r"failed to load '.*", line)):
                say(f"warning: Triton {fault[0]}")

    def failure(self, what: str) -> MasksiftError:
        self._reader.join(1)
        lines = list(self._log)
        telling = [line for line in lines if line.startswith(("E", "error")) or "UNAVAILABLE" in line] or lines
        advice = "If the latest version is at fault, `masksift rollback RUN` goes back to the one before."
        return MasksiftError("\n".join([f"Triton {what}. Its log says:", *telling[-6:], advice]))


@contextmanager
def running_triton(
    repository: Path,
    grpc_port: int = 0,
    http_port: int = 0,
    metrics_port: int = 0,
    host: str = LOOPBACK,
    tls: Tls | None = None,
) -> Iterator[Server]:
    """Yield once the models answer. Port 0 picks a free one. Versions deployed meanwhile go live by themselves."""
    if not Versions(repository).live_version():
        raise MasksiftError(f"{repository}: no version has been deployed. Finish a run that the gate approves.")
    # Triton's HTTP port has no TLS, so it would be a way around it.
    addresses = [(host, grpc_port), (LOOPBACK if tls else host, http_port), (host, metrics_port)]
    with triton_process(str(repository.resolve()), addresses, "segment", tls.options() if tls else ()) as server:
        yield server


@contextmanager
def triton_process(
    repository: str, wanted: Sequence[tuple[str, int]], model: str, options: Sequence[str] = ()
) -> Iterator[Server]:
    """`wanted` holds the gRPC, HTTP and metrics addresses. Yields once `model` is ready."""
    triton, addresses, password = installed_triton(), _free_addresses(wanted), secrets.token_hex()
    command = [
        str(triton.home / "bin" / "tritonserver"),
        f"--model-repository={repository}",
        f"--backend-directory={triton.home / 'backends'}",
        "--model-control-mode=poll",
        "--repository-poll-secs=1",
        "--strict-readiness=false",
        "--exit-timeout-secs=10",
        f"--grpc-restricted-protocol={_CLOSED_APIS}:key={password}",
        f"--http-restricted-api={_CLOSED_APIS}:key={password}",
        *options,
    ]
    for name, (host, port) in zip(("grpc", "http", "metrics"), addresses, strict=True):
        command += [f"--{name}-address={host}", f"--{name}-port={port}"]
    prctl = ctypes.CDLL(None).prctl
    process = subprocess.Popen(
        command,
        env=triton.environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,  # Ctrl-C reaches only us, so the server gets one orderly stop
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),  # even if we are killed
    )
    try:
        server = Server(process, addresses)
        _await_ready(server, addresses, model)
        yield server
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_STOP_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # its models' processes too
        process.wait()


def _free_addresses(wanted: Sequence[tuple[str, int]]) -> list[tuple[str, int]]:
    """Also keeps us from mistaking another server on the same port for ours."""
    addresses = []
    with ExitStack() as held:
        for host, port in wanted:
            try:
                addresses.append(held.enter_context(socket.create_server((host, port))).getsockname())
            except OSError as error:
                raise MasksiftError(
                    f"Port {port} cannot be used on {host} ({error.strerror}). "
                    "Set --host, --grpc-port, --http-port or --metrics-port."
                ) from error
    return addresses


def _await_ready(server: Server, addresses: list[tuple[str, int]], model: str) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while server.process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError, http.client.HTTPException), ExitStack() as opened:
            for address in addresses:  # the ports open one after another
                opened.enter_context(socket.create_connection(address, 5))
            connection = http.client.HTTPConnection(*addresses[1], timeout=5)
            opened.callback(connection.close)
            connection.request("GET", f"/v2/models/{model}/ready")
            if connection.getresponse().status == http.HTTPStatus.OK:
                return
        time.sleep(0.1)
    raise server.failure("did not start")
