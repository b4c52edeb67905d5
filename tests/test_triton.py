"""Against the real Triton server."""

import io
import json
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from google.protobuf import text_format
from PIL import Image
from tritonclient import grpc
from tritonclient.grpc.model_config_pb2 import ModelConfig
from tritonclient.utils import InferenceServerException

import masksift
from masksift import MasksiftError
from masksift.serving.repository import Repository
from masksift.serving.triton.configs import segnet_config
from masksift.serving.triton.server import Tls, running_triton
from tests import toy_models
from tests.runs import cli
from tests.servers import eventually, fetch, free_port, self_signed
from tests.sources import save
from tests.toy_models import red_file

RED = red_file()


@contextmanager
def serving(run, **options):
    with running_triton(run / "model_repository", **options) as server:
        with masksift.Client(server.grpc_address, retries=0) as client:
            yield server, client


@pytest.fixture(scope="module")
def trained(finished_run):
    with serving(finished_run) as both:
        yield both


@pytest.fixture(scope="module")
def tiled_run(tmp_path_factory):
    toy_models.deploy(run := tmp_path_factory.mktemp("tiled"), scale=0.25)
    return run


@pytest.fixture(scope="module")
def toy(tiled_run):
    with serving(tiled_run) as both:
        yield both


def infer(server, value, datatype="BYTES", outputs=None):
    given = grpc.InferInput("IMAGE", list(value.shape), datatype).set_data_from_numpy(value)
    with grpc.InferenceServerClient(server.grpc_address) as plain:
        return plain.infer("segment", [given], outputs=outputs and list(map(grpc.InferRequestedOutput, outputs)))


def is_red(answer):
    return {answer.classes[label] for label in np.unique(answer.mask)} == {"red"}


@pytest.mark.parametrize(("size", "orientation"), [((160, 128), 1), ((525, 351), 6), ((1, 1), 1), ((6000, 4000), 8)])
def test_triton_returns_the_masks_of_predict(trained, finished_run, demo, tmp_path, size, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.open(demo / "JPEGImages/val_01.jpg").resize(size).save(file := tmp_path / "a.jpg", exif=exif)
    served, local = (one.segment(file, confidence=True) for one in (trained[1], masksift.Predictor(finished_run)))
    assert (served.mask.dtype, served.mask.shape) == (np.uint8, size[::-1] if orientation == 1 else size)
    assert (served.mask == local.mask).mean() > 0.9999
    assert (served.confidence == local.confidence).mean() > 0.999
    assert (served.classes, served.digest) == (local.classes, local.digest)


def test_a_mask_does_not_depend_on_its_neighbours_in_a_batch(trained, demo):
    images = sorted(demo.glob("JPEGImages/val*"))
    assert trained[1].card()["precision"] == "int8"
    assert all(map(np.array_equal, trained[1].predict_all(images), list(map(trained[1].predict, images))))


def test_a_plain_client_gets_the_mask_alone_and_can_read_the_card(trained, finished_run):
    server, client = trained
    answer = infer(server, np.array([RED], object))
    assert [output.name for output in answer.get_response().outputs] == ["MASK"]
    assert np.array_equal(answer.as_numpy("MASK"), client.predict(RED))
    card, stored = client.card(), Repository(finished_run / "model_repository").card(1)
    assert (card["version"], card["digest"], card["classes"]) == (1, stored.digest, stored.classes)
    assert (card["colours"][0], len(card["colours"])) == ("#000000", 4)


def test_large_images_are_served_in_tiles(toy, tiled_run):
    cells = np.random.default_rng(0).integers(3, size=(20, 30))
    picture = Image.fromarray(255 * np.eye(3, dtype=np.uint8)[cells]).resize((900, 600), Image.Resampling.NEAREST)
    picture.save(buffer := io.BytesIO(), "PNG")
    mask = toy[1].predict(buffer.getvalue())
    assert np.array_equal(mask, masksift.Predictor(tiled_run).predict(buffer.getvalue()))
    assert np.array_equal(mask[15::30, 15::30], (cells + 1) % 3)


def huge_header():
    Image.new("1", (13000, 13000)).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()[:200]


@pytest.mark.parametrize(
    ("value", "datatype", "expected"),
    [
        (np.array([b"not an image"], object), "BYTES", "cannot be read"),
        (np.array([RED[:-40]], object), "BYTES", "truncated"),
        (np.array([b""], object), "BYTES", "is empty"),
        (np.array([huge_header()], object), "BYTES", "more than 160,000,000 pixels"),
        (np.array([RED, RED], object), "BYTES", "unexpected shape"),
        (np.zeros(1, np.float32), "FP32", "expects 'BYTES'"),
    ],
)
def test_a_bad_request_is_refused_as_invalid(toy, value, datatype, expected):
    with pytest.raises(InferenceServerException, match=f"INVALID_ARGUMENT.*{expected}"):
        infer(toy[0], value, datatype)


@pytest.mark.slow
def test_memory_stays_flat_over_10000_good_and_bad_requests(toy):
    server, client = toy
    files, processes = [RED, b"junk", RED[:-40], b""], psutil.Process(server.process.pid)

    def outcome(number):
        try:
            return is_red(client.segment(files[number % 4]))
        except MasksiftError as error:
            return "INVALID_ARGUMENT" in str(error) and "refused"

    def memory_after(count):
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(outcome, range(count))) == [True, "refused", "refused", "refused"] * (count // 4)
        return sum(one.memory_info().rss for one in (processes, *processes.children(recursive=True)))

    warm = memory_after(1000)
    assert memory_after(10000) - warm < 8 * 2**20


def test_serving_writes_nothing_that_would_make_triton_reload(toy, tiled_run):
    assert not list(tiled_run.rglob("*.pyc"))


def test_clients_can_neither_load_models_nor_redirect_logs(toy):
    with grpc.InferenceServerClient(toy[0].grpc_address) as plain:
        with pytest.raises(InferenceServerException, match="polling is enabled"):
            plain.unload_model("segnet")
        with pytest.raises(InferenceServerException, match="restricted"):
            plain.get_log_settings()


@contextmanager
def under_load(client):
    """Every answer must be red by its own class list. The client does not retry."""
    stop = threading.Event()

    def ask():
        digests = set()
        while not stop.wait(0.005):
            answer = client.segment(RED)
            assert is_red(answer)
            digests.add(answer.digest)
        return digests

    seen = set()
    with ThreadPoolExecutor(4) as pool:
        askers = [pool.submit(ask) for _ in range(4)]
        try:
            yield seen
        finally:
            stop.set()
        seen.update(*(asker.result() for asker in askers))


@contextmanager
def paused(server):
    """So that it never sees a version whole."""
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def workers(server, version):
    """The processes that have metrics for a version."""
    return set(re.findall(rf'version="{version}",worker="(\d+)"', fetch(server.metrics_address)))


@pytest.mark.slow
def test_ten_swaps_and_a_rollback_under_load_lose_no_request(tmp_path):
    """The image size changes, and so do the number and order of the classes."""
    toy_models.deploy(tmp_path)
    with serving(tmp_path) as (server, client), under_load(client) as seen:
        for number in range(2, 12):
            toy_models.deploy(tmp_path, number, side=32 + 8 * (number // 4))
            eventually(lambda: client.card()["version"] == number)  # noqa: B023
            time.sleep(0.1)
        assert "Version 10 is live again, as version 12" in cli("rollback", tmp_path).stderr
        eventually(lambda: client.card()["version"] == 12)
        assert client.card()["digest"] == Repository(tmp_path / "model_repository").card(10).digest
        eventually(lambda: not workers(server, 11))
    assert len(seen) == 11


@pytest.mark.slow
def test_the_old_network_stands_in_for_a_late_one_and_then_leaves_the_metrics(tmp_path):
    toy_models.deploy(tmp_path)
    with serving(tmp_path) as (server, client), under_load(client):
        with paused(server):
            toy_models.deploy(tmp_path, 1)
            late = (network := tmp_path / "model_repository/segnet/2").rename(tmp_path / "late")
        eventually(lambda: len(workers(server, 2)) == 4 and workers(server, 1) == workers(server, 2))
        assert client.card()["version"] == 1
        late.rename(network)
        eventually(lambda: not workers(server, 1))
        assert (client.card()["version"], len(workers(server, 2))) == (2, 4)


@pytest.mark.parametrize(("damaged", "number"), [("segnet/2/model.onnx", 2), ("segment/2/model.py", 1)])
def test_a_version_that_fails_to_load_leaves_the_old_one_serving(tmp_path, damaged, number, capfd):
    toy_models.deploy(tmp_path)
    with serving(tmp_path) as (server, client), under_load(client):
        with paused(server):
            toy_models.deploy(tmp_path, number)
            (tmp_path / "model_repository" / damaged).write_text("damaged")
        eventually(lambda: "failed to load 'segment'" in capfd.readouterr().err)
        time.sleep(1)
        assert client.card()["version"] == 1
        with paused(server):  # the next network comes late, so that the damaged version would be its stand-in
            toy_models.deploy(tmp_path, 3)
            late = (network := tmp_path / "model_repository/segnet/3").rename(tmp_path / "late")
        eventually(lambda: len(workers(server, 3)) == 4)
        time.sleep(1)
        late.rename(network)
        eventually(lambda: client.card()["version"] == 3)


def test_rollbacks_go_further_back_each_time(tmp_path):
    for number in (1, 2, 3):
        toy_models.deploy(tmp_path, number)
    repository = Repository(tmp_path / "model_repository")
    assert [repository.roll_back(), repository.roll_back()] == [(2, 4), (1, 5)]
    assert "no earlier version" in cli("rollback", tmp_path).stderr
    assert repository.roll_back(3) == (3, 6)
    assert [repository.is_withdrawn(repository.identity(version)) for version in (1, 2, 3)] == [True, True, False]


def test_a_config_that_the_native_backend_would_refuse_is_refused(tmp_path):
    toy_models.deploy(tmp_path)
    config = tmp_path / "model_repository/segnet/config.pbtxt"
    config.write_text(config.read_text().replace("TYPE_FP32", "TYPE_FP16"))
    with pytest.raises(MasksiftError, match="the config wants logits"), running_triton(config.parents[1]):
        pass


@pytest.mark.parametrize("device", ["cuda", "tensorrt"])
def test_a_repository_for_gpus_is_valid_and_also_serves_on_a_cpu(tmp_path, device):
    toy_models.deploy(tmp_path, device=device, precision="float16")
    config = text_format.Parse(segnet_config(Repository(tmp_path / "model_repository").card(1)), ModelConfig())
    accelerators = config.optimization.execution_accelerators.gpu_execution_accelerator
    assert [one.parameters["precision_mode"] for one in accelerators] == ["FP16"] * (device == "tensorrt")
    with serving(tmp_path) as (_, client):
        assert is_red(client.segment(RED))


def test_the_client_gives_up_on_an_absent_or_silent_server():
    address = f"127.0.0.1:{(port := free_port())}"
    with masksift.Client(address) as client, pytest.raises(MasksiftError, match="UNAVAILABLE"):
        client.predict(RED)
    with socket.create_server(("127.0.0.1", port)), masksift.Client(address, timeout=0.2) as client:  # says nothing
        with pytest.raises(MasksiftError, match="DEADLINE_EXCEEDED"):
            client.predict(RED)


@pytest.mark.parametrize(("retries", "attempts"), [(0, 1), (2, 3)])
def test_retries_are_bounded(retries, attempts):
    import grpc as raw
    from tritonclient.grpc import service_pb2_grpc as service

    calls = []

    class Busy(service.GRPCInferenceServiceServicer):
        def ModelInfer(self, request, context):
            calls.append(request)
            context.abort(raw.StatusCode.UNAVAILABLE, "busy")

    service.add_GRPCInferenceServiceServicer_to_server(Busy(), busy := raw.server(ThreadPoolExecutor(1)))
    address = f"127.0.0.1:{busy.add_insecure_port('127.0.0.1:0')}"
    busy.start()
    with masksift.Client(address, retries=retries) as client, pytest.raises(MasksiftError, match="busy"):
        client.predict(bytes(2**20))
    busy.stop(0)
    assert len(calls) == attempts


def test_predict_asks_a_server_over_mutual_tls(tiled_run, tmp_path):
    (certificate, key), image = self_signed(tmp_path, "IP:127.0.0.1"), save(tmp_path / "in/a.jpg", RED)
    with running_triton(tiled_run / "model_repository", tls=Tls(certificate, key, certificate)) as server:
        call = ["predict", image, "--server", server.grpc_address, "--retries", "0", "--out", tmp_path / "out"]
        for too_little in ([], ["--tls-ca", certificate]):
            assert "UNAVAILABLE" in cli(*call, *too_little).stderr
        secure = ["--tls-ca", certificate, "--tls-cert", certificate, "--tls-key", key]
        for _ in range(2):
            assert cli(*call, *secure, "--overlays", "--metrics-file", tmp_path / "m.prom").returncode == 0
    assert np.array_equal(Image.open(tmp_path / "out/a.png"), masksift.Predictor(tiled_run).predict(image))
    assert Image.open(tmp_path / "out/overlays/a.jpg").size == (50, 40)
    assert "masksift_client_request_seconds_count 2.0" in (tmp_path / "m.prom").read_text()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_serve_keeps_to_loopback_and_leaves_no_process_behind(tiled_run, stop):
    ports = [option for name in ("grpc", "http", "metrics") for option in (f"--{name}-port", "0")]
    with subprocess.Popen(
        [sys.executable, "-m", "masksift", "serve", tiled_run, *ports], stdout=subprocess.PIPE
    ) as serve:
        try:
            line = serve.stdout.readline().decode()
            children = psutil.Process(serve.pid).children(recursive=True)
            listening = {one.laddr.ip for one in children[0].net_connections() if one.status == "LISTEN"}
            assert {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}
            assert line.startswith("Ready on the CPU")
            assert json.loads(fetch(line.split()[-3].rstrip(","), "/v2"))["name"] == "triton"
            port = line.split(":")[-1].strip()
            assert f"Port {port} cannot be used" in cli("serve", tiled_run, "--grpc-port", port).stderr
        finally:
            serve.send_signal(stop)
    assert serve.returncode == (0 if stop == signal.SIGTERM else -stop)
    assert len(children) > 5
    assert eventually(lambda: all(map(has_ended, children)), 30)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_try_draws_an_overlay(run_copy):
    assert Image.open(cli("try", run_copy).stdout.strip()).size == (160, 128)
