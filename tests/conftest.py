import json
import os
import shutil
import socket

import pytest
import s3fs
from hypothesis import settings

import masksift
from masksift.data.demo import write_demo
from masksift.storage.cache import cache_root
from tests.runs import QUICK
from tests.servers import eventually, free_port, running

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")

SLOWEST_FIRST = [
    "triton",
    "faults",
    "kubeflow",
    "gpu",
    "networks",
    "run",
    "review",
    "improving",
    "distributed",
    "upgrades",
    "training",
    "export",
    "dvc",
    "docs",
    "deploy",
    "strokes",
    "sensors",
]


def pytest_addoption(parser):
    parser.addoption("--real-gpu", action="store_true", help="Run tests/test_gpu.py on CUDA, not on a simulation.")


def pytest_collection_modifyitems(items):
    """Workers take whole files in this order, so the quick ones fill the end and no worker waits for another."""
    rank = {f"test_{name}": position for position, name in enumerate(SLOWEST_FIRST)}
    items.sort(key=lambda item: rank.get(item.path.stem, len(rank)))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Nothing is reused from earlier runs but the Triton server, which is a large download."""
    triton = cache_root() / "triton"
    triton.mkdir(exist_ok=True)
    cache = tmp_path_factory.mktemp("cache")
    (cache / "triton").symlink_to(triton)
    os.environ.update(MASKSIFT_CACHE=str(cache), DVC_NO_ANALYTICS="1", AWS_EC2_METADATA_DISABLED="true")


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_demo(folder)
    return folder


@pytest.fixture(scope="session")
def finished_run(demo, tmp_path_factory, private_cache):
    """A deployed run on the demo set. Tests that change it take `run_copy`."""
    folder = tmp_path_factory.mktemp("run")
    assert masksift.run(demo, out=folder, settings=QUICK).approved
    return folder


@pytest.fixture
def run_copy(finished_run, tmp_path_factory):
    # At the same depth, so that its relative path to the data still holds.
    folder = tmp_path_factory.mktemp("copy")
    yield shutil.copytree(finished_run, folder, dirs_exist_ok=True)
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def s3_endpoint(tmp_path_factory):
    """A real S3 server, which the environment then points to."""
    folder, port = tmp_path_factory.mktemp("s3"), free_port()
    user = {"name": "test", "credentials": [{"accessKey": "test", "secretKey": "test"}], "actions": ["Admin"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    ports = [f"-{part}.port{kind}={free_port()}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
    options = [f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", *ports]
    options += ["-s3", f"-s3.port={port}", f"-s3.port.grpc={free_port()}", f"-s3.config={folder}/users.json"]
    options += ["-s3.port.iceberg=0", "-master.volumeSizeLimitMB=256", "-volume.max=40"]
    os.environ.pop("AWS_SESSION_TOKEN", None)
    os.environ.update(AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test", AWS_DEFAULT_REGION="us-east-1")
    os.environ.update(AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}")
    with running("weed", "server", *options, log=folder / "log"):
        eventually(lambda: socket.create_connection(("127.0.0.1", port)).close() is None, 120)
        yield f"127.0.0.1:{port}"


@pytest.fixture(scope="session")
def s3(s3_endpoint):
    s3fs.S3FileSystem().mkdir("masksift")
    return "s3://masksift"
