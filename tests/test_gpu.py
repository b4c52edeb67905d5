"""The CUDA code, on a simulated GPU. With --real-gpu, as `make test-gpu` gives it, on a real one."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch

import masksift
from masksift import MasksiftError
from masksift.cluster.resources import require_gpus
from masksift.config import METHODS, Config, ExportConfig, PseudoLabelConfig, TrainConfig
from masksift.data.dataset import Dataset
from masksift.data.evidence import PseudoLabelStore
from masksift.data.records import Box
from masksift.evaluation.baselines import evaluate_baselines
from masksift.imaging import Layout
from masksift.inference.model_card import ModelCard
from masksift.inference.versions import Provenance
from masksift.labeling.choice import cut_outs_by
from masksift.labeling.labeler import Job
from masksift.labeling.sam import SamLabeler
from masksift.networks.device import Compute
from masksift.serving.repository import Repository
from masksift.serving.triton.server import running_triton
from masksift.stages.export import export
from masksift.stages.pseudo_label import pseudo_label
from masksift.stages.train import train
from masksift.training import loop, losses
from masksift.training.methods import omni
from masksift.training.plan import planned
from masksift.training.setup import new_network
from masksift.training.streams import streams_of
from tests.simulated_gpu import gpu_in_sight, simulated_gpu

pytestmark = pytest.mark.filterwarnings("ignore:'pin_memory' argument", "ignore:This process .* is multi-threaded")

TINY = {"steps": 4, "batch_size": 2, "network.image_size": 56, "metaseg.meta_every": 1}


@pytest.fixture
def real(request):
    return request.config.getoption("--real-gpu")


@pytest.fixture
def gpu(real, tmp_path, monkeypatch):
    """With a cache of its own, or nothing would be left to compute."""
    monkeypatch.setenv("MASKSIFT_CACHE", str(tmp_path / "cache"))
    require_gpus(int(real))
    with nullcontext() if real else simulated_gpu() as device:
        yield
        assert real or device.operations


@pytest.fixture(scope="module")
def data(finished_run):
    dataset = Dataset.load(finished_run / "stages/ingest")
    few = [sample for kind in ("mask", "boxes", "unlabeled") for sample in dataset.training(kind)[:2]]
    return replace(dataset, samples=few), PseudoLabelStore(finished_run / "stages/pseudo_label")


def settings(**changes):
    return Config().with_settings({f"train.{key}": value for key, value in (TINY | changes).items()}).train


def trained(data, checkpoint=None, **changes):
    config = settings(**changes)
    network = new_network(data[0], config, 0)
    return network, loop.fit(network, *data, config, 0, checkpoint).curves


def test_a_gpu_plans_the_recipe_of_a_cpu(data):
    on_cpu, on_gpu = (
        planned(
            data[0], streams_of(*data), Layout((392, 392)), TrainConfig(), Compute(torch.device(name), torch.bfloat16)
        )
        for name in ("cpu", "cuda")
    )
    assert (on_cpu.trunk_steps, on_gpu.trunk_steps) == (0, on_gpu.steps // 4)
    assert on_gpu.model_copy(update={"trunk_steps": 0}) == on_cpu


@pytest.mark.parametrize("method", METHODS)
def test_each_method_trains_its_head_and_then_its_trunk(data, gpu, method):
    dataset, labels = data
    if method == "ideal-weights":  # it needs the truth behind the boxes
        masked = dataset.training("mask")
        dataset = replace(dataset, samples=[masked[0], replace(masked[1], boxes=(Box(1, 0, 0, 9, 9),), withheld=True)])
    network, curves = trained((dataset, labels), method=method, trunk_steps=1)
    assert [point["step"] for point in curves] == [1, 2, 3, 4, 5]
    assert {parameter.device.type for parameter in network.parameters()} == {"cpu"}
    assert not network.frozen


@pytest.mark.parametrize("method", ["metaseg", "mutual-correction"])
def test_the_papers_networks_train_whole(data, gpu, method):
    network = {"trunk": "resnet10t", "head": "deeplabv3plus", "pretrained": False, "image_size": 64}
    _, curves = trained(data, method=method, network=network, steps=2, **{"metaseg.decoupled_layers": 2})
    assert ("meta_loss" if method == "metaseg" else "correction_loss") in curves[-1]


def test_a_tensor_left_on_the_cpu_is_caught(data, gpu, monkeypatch):
    def misplaced(labels, class_count):
        return (labels[:, None] == torch.arange(class_count)[:, None, None]).float()

    assert omni.one_hot is losses.one_hot
    monkeypatch.setattr(omni, "one_hot", misplaced)
    with pytest.raises(RuntimeError, match="same device"):
        trained(data)


def test_a_module_left_on_the_cpu_and_a_missing_way_back_are_caught(gpu):
    on_gpu = torch.ones(2, 3, device=Compute.choose().device)
    with pytest.raises(RuntimeError, match="device"):
        torch.nn.Linear(3, 1)(on_gpu)
    with pytest.raises(TypeError, match="numpy"):
        (2 * on_gpu).numpy()
    assert (2 * on_gpu).cpu().numpy().sum() == 12


@pytest.mark.parametrize(
    "stop",
    [pytest.param(3, marks=pytest.mark.slow), pytest.param(5, marks=pytest.mark.slow), 6],
    ids=["head", "between", "trunk"],
)
def test_training_resumes_in_either_phase(data, gpu, real, tmp_path, monkeypatch, stop):
    steps, real_step = [], omni.Omni.step

    def fail_once(self, step, batches):
        steps.append(step)
        if len(steps) == 6 + stop:
            raise KeyboardInterrupt
        return real_step(self, step, batches)

    monkeypatch.setattr(omni.Omni, "step", fail_once)
    monkeypatch.setattr(loop, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    small = {"trunk_steps": 2, "network": {"trunk": "resnet18.a1_in1k", "head": "fcn", "image_size": 32}}
    undisturbed, _ = trained(data, **small)
    with pytest.raises(KeyboardInterrupt):
        trained(data, tmp_path / "state.pt", **small)
    resumed, _ = trained(data, tmp_path / "state.pt", **small)
    assert steps[6:] == [*range(stop), *range(stop - 1, 6)]
    # CUDA sums some gradients in any order.
    torch.testing.assert_close(resumed.state_dict(), undisturbed.state_dict(), rtol=0, atol=0.02 if real else 0)


@pytest.mark.slow
def test_the_train_stage_with_its_baseline_and_inspection(finished_run, gpu, tmp_path):
    inputs = (finished_run / "stages" / name for name in ("ingest", "pseudo_label", "validate"))
    train(*inputs, tmp_path / "checkpoints", tmp_path / "model", settings(trunk_steps=1), 0)
    dataset = Dataset.load(finished_run / "stages/ingest")
    assert [len(one.cells) for one in evaluate_baselines(tmp_path / "model", dataset, dataset.validation[:2])] == [2]


@pytest.mark.parametrize("labeler", ["bap", "self-training"])
def test_the_labelers_that_use_the_trunk(finished_run, data, gpu, tmp_path, labeler):
    pseudo_label(
        finished_run / "stages/ingest",
        tmp_path / "out",
        PseudoLabelConfig(labeler=labeler, teacher=settings().model_dump()),
    )
    assert all(sample in PseudoLabelStore(tmp_path / "out") for sample in data[0].training("boxes"))


def test_sam_cuts_out_objects(data, gpu):
    jobs = [Job(sample, sample.boxes) for sample in data[0].training("boxes")]
    found = list(SamLabeler(PseudoLabelConfig().sam_weights, 256, Compute.choose()).cut_outs(data[0], jobs))
    assert [[cut_out.shape for cut_out in one] for one in found] == [[box.size for box in job.boxes] for job in jobs]
    assert 0.4 < np.mean([cut_out.mean() for one in found for cut_out in one]) < 0.95


def test_sam_keeps_to_the_device_that_training_was_given(data, real, tmp_path, monkeypatch):
    monkeypatch.setenv("MASKSIFT_CACHE", str(tmp_path))
    placed = []
    monkeypatch.setattr(SamLabeler, "cut_outs", lambda self, *_: placed.append(self._compute.is_gpu) or 1 / 0)
    for device in ("cpu", "auto"):
        config = Config().with_settings({"train.device": device}).resolved().pseudo_label
        with nullcontext() if real else gpu_in_sight(), pytest.raises(ZeroDivisionError):
            cut_outs_by("sam", data[0], [Job(sample, sample.boxes) for sample in data[0].training("boxes")], config)
    assert placed == [False, True]


@pytest.mark.slow
def test_export_chooses_float16_which_predicts_and_serves(finished_run, demo, real, tmp_path):
    with nullcontext() if real else gpu_in_sight():
        export(
            *(finished_run / "stages" / name for name in ("ingest", "pseudo_label", "train")),
            tmp_path / "export",
            ExportConfig(),
        )
    card, graph = ModelCard.load(tmp_path / "export"), onnx.load(tmp_path / "export/model.onnx").graph
    assert (card.device, card.precision) == ("cuda", "float16")
    assert card.trial["float16"] == pytest.approx(card.trial["float32"], abs=0.1)
    assert "MultiHeadAttention" in {node.op_type for node in graph.node}
    (repository := Repository(tmp_path / "model_repository")).add_version(tmp_path / "export", [], Provenance())
    predictor, image = masksift.Predictor(tmp_path), demo / "JPEGImages/val_00.jpg"
    with running_triton(repository.root) as server, masksift.Client(server.grpc_address) as client:
        assert (client.predict(image) == predictor.predict(image)).mean() > 0.999
        assert (predictor.device, server.device) == (("GPU", "GPU") if real else ("CPU", "CPU"))


def test_asking_for_more_gpus_than_there_are_stops(monkeypatch):
    with pytest.raises(MasksiftError, match="asked for 99 GPUs, but PyTorch finds"):
        require_gpus(99)
    monkeypatch.setenv("LOCAL_RANK", "99")
    with pytest.raises(MasksiftError, match="GPU"):
        Compute.choose("cuda")
