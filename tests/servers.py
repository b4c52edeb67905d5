"""Real servers on free loopback ports."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from urllib.request import urlopen

import pytest
import yaml

from tests.runs import PROJECT


def program(name):
    found = shutil.which(name, path=os.pathsep.join([str(PROJECT / ".servers/bin"), os.environ["PATH"]]))
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed; .ci/run installs it")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while True:
        with suppress(OSError):
            if result := condition():
                return result
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)


def fetch(address, path="/metrics"):
    with urlopen(f"http://{address}{path}", timeout=30) as response:
        return response.read().decode()


@contextmanager
def running(name, *arguments, log):
    with (
        log.open("w") as stream,
        subprocess.Popen([program(name), *arguments], stdout=stream, stderr=stream, process_group=0) as process,
    ):
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # its workers too


class Kubectl:
    """The administrator of one API server. `folder` also gets a kubeconfig for the pipeline's service account."""

    PIPELINE = "system:serviceaccount:masksift:masksift-pipeline"

    def __init__(self, folder, host, port, secret):
        self.folder, self.host, self.port = folder, host, port
        (folder / "tokens").write_text(f"admin{secret},admin,1,system:masters\npipeline{secret},{self.PIPELINE},2\n")
        server = {"server": f"https://{host}:{port}", "certificate-authority": str(folder / "apiserver.crt")}
        for user in ("admin", "pipeline"):
            config = {
                "current-context": "test",
                "clusters": [{"name": "test", "cluster": server}],
                "users": [{"name": user, "user": {"token": user + secret}}],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": user, "namespace": "masksift"}}],
            }
            (folder / user).write_text(yaml.safe_dump(config))

    def attempt(self, *arguments, given=None):
        command = [program("kubectl"), "--kubeconfig", self.folder / "admin", "--cache-dir", self.folder, *arguments]
        return subprocess.run(command, input=given, capture_output=True, text=True, check=False)

    def __call__(self, *arguments, given=None):
        done = self.attempt("--warnings-as-errors", *arguments, given=given)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def create(self, manifest, *options):
        return json.loads(self("create", "-f", "-", "-o", "json", *options, given=json.dumps(manifest)))

    def get(self, *arguments):
        return json.loads(self("get", *arguments, "-o", "json"))


@contextmanager
def api_server(kubectl, *options):
    folder, (etcd, peer) = kubectl.folder, (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    subprocess.run([program("openssl"), "genrsa", "-out", key := folder / "key"], check=True, capture_output=True)
    store = {"data-dir": folder / "etcd", "listen-client-urls": etcd, "advertise-client-urls": etcd}
    server = {
        "etcd-servers": etcd,
        "cert-dir": folder,
        "bind-address": kubectl.host,
        "advertise-address": kubectl.host,
        "secure-port": kubectl.port,
        "token-auth-file": folder / "tokens",
        "authorization-mode": "RBAC",
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
        "service-account-issuer": "https://kubernetes.default.svc",
        "service-cluster-ip-range": "10.96.0.0/16",
        "feature-gates": "WatchList=false",  # the packaged etcd is too old for it, and watches would break off
    }
    store, server = ([f"--{name}={value}" for name, value in given.items()] for given in (store, server))
    with (
        running("etcd", *store, f"--listen-peer-urls={peer}", "--unsafe-no-fsync", log=folder / "etcd.log"),
        running("kube-apiserver", *server, *options, log=folder / "server.log"),
    ):
        eventually(lambda: kubectl.attempt("get", "--raw", "/readyz").returncode == 0, 180)
        yield


def self_signed(folder, name):
    """A certificate and its key. `name` is such as IP:127.0.0.1 or DNS:triton."""
    certificate, key = folder / "cert.pem", folder / "key.pem"
    request = f"req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName={name}"
    subprocess.run([program("openssl"), *request.split(), "-keyout", key, "-out", certificate], check=True)
    return certificate, key
